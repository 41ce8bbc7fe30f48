package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

// identity is what a stable slot keeps.
type identity struct {
	Name, Zone, FloatingIP string
	Addresses, Ports       []string
	Volumes                []string
}

func (f *fleet) identities() []identity {
	f.t.Helper()
	var all []identity
	for slot := range f.ids() {
		s := f.member(slot)
		id := identity{Name: s.Name, Zone: s.Zone, Addresses: s.Addresses, Volumes: s.Volumes}
		id.Ports = pluck(f.portsOf(s), func(p sandbox.Port) string { return p.ID })
		for _, ip := range f.cloud.FloatingIPs() {
			if slices.Contains(id.Ports, ip.PortID) {
				id.FloatingIP = ip.Address
			}
		}
		all = append(all, id)
	}
	return all
}

func (f *fleet) volumeIDs() []string {
	return pluck(f.cloud.Volumes(), func(v sandbox.Volume) string { return v.ID })
}

// kubernetes/kops#10178: a reused port is awaited until it is unbound.
func TestStableSlotsKeepTheirIdentity(t *testing.T) {
	t.Parallel()
	f := running(t, set{
		"size": 3, "stable_identity": true, "openstack.availability_zones": []string{"az2", "az1"}, "openstack.network[1].name": "backend",
		"openstack.floating_ip.pool": "public", volume + ".size": 10, volume + ".volume_type": "ssd",
	})
	want := f.identities()
	equal(t, "slots", pluck(want, func(id identity) string {
		return fmt.Sprint(id.Name, " ", id.Zone, " ", len(id.Ports), len(id.Volumes), id.FloatingIP != "")
	}),
		[]string{"web-0 az2 2 1 true", "web-1 az1 2 1 true", "web-2 az2 2 1 true"})
	for _, v := range f.cloud.Volumes() {
		equal(t, "volume", []any{v.Size, v.Type}, []any{10, "ssd"})
	}

	f.cloud.SetLatencies(sandbox.Latencies{DeleteTime: 100 * time.Millisecond, UnbindTime: time.Second})
	f.apply(set{image: "app-v2"})
	f.cloud.SetLatencies(sandbox.Latencies{})
	f.wantAll("app-v2")
	f.wantWithin(2, 3)
	equal(t, "after a roll", f.identities(), want)
	equal(t, "conflicts", f.requests(func(r sandbox.Request) bool { return r.Status == http.StatusConflict }), nil)

	f.fail(brokenRelease)
	f.wantAll("app-v2")
	f.wantWithin(2, 3)
	equal(t, "after a broken release", f.identities(), want)

	f.cloud.DeleteServer(f.ids()[1])
	f.apply(set{image: "app-v2"})
	equal(t, "after a repair", f.identities(), want)

	f.refuse(set{"openstack.availability_zones": []string{"az1"}}, "openstack.availability_zones", "Slot 0 would move")
	f.refuse(set{volume + ".volume_type": "multiattach"}, "openstack.data_volume[0]", "would change their type")
	f.refuse(set{"openstack.network[1].name": "isolated"}, "openstack.network[1]", "would lose their ports")
}

func TestDataVolumesSurvive(t *testing.T) {
	t.Parallel()
	f := running(t, set{"stable_identity": true, volume + ".size": 1, "rollout.on_failure": "rollback"})
	volumes, before := f.volumeIDs(), f.identities()
	equal(t, "volumes", len(volumes), 2)

	f.killBuild(2)
	f.edit(set{image: "app-v2"})
	f.MustFail(f.Apply())
	f.wantAll("app-v1")
	equal(t, "slots after an undo", f.identities(), before)

	f.apply(set{image: "app-v1", "size": 0})
	equal(t, "volumes after scale-in", f.volumeIDs(), volumes)
	f.apply(set{"size": 2})
	for slot, id := range f.identities() {
		equal(t, "volumes after scale-out", id.Volumes, before[slot].Volumes)
	}

	f.MustSucceed(f.destroy(), "Data volumes were kept", volumes[0], volumes[1])
	f.wantNothingLeft(0, 2)
	equal(t, "volumes after destroy", f.volumeIDs(), volumes)
}

func TestDeleteOnDestroy(t *testing.T) {
	t.Parallel()
	f := running(t, set{"stable_identity": true, volume + ".size": 1, "openstack.data_volume[1].size": 2})
	before := f.ids()
	f.apply(set{"size": 1, volume + ".delete_on_destroy": true})
	f.wantReplaced(before)
	equal(t, "volumes after scale-in", len(f.cloud.Volumes()), 4)
	f.destroy()
	equal(t, "sizes of the volumes that are left", pluck(f.cloud.Volumes(), func(v sandbox.Volume) int { return v.Size }), []int{2, 2})
}

// cluster-api-provider-openstack#668: a floating IP that the user supplied survives destroy.
func TestSuppliedAddressesAndVolumes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, sandbox.Options{})
	var fixed, floating, volumes []string
	for range 3 {
		fixed, floating, volumes = append(fixed, f.cloud.FreeAddress("private")), append(floating, f.cloud.AddFloatingIP()), append(volumes, f.cloud.AddVolume(1))
	}
	apply := func(size int, change set) {
		t.Helper()
		f.apply(change, set{
			"size": size, "stable_identity": true,
			"openstack.network[0].fixed_ips": fixed[:size], "openstack.floating_ip.addresses": floating[:size], volume + ".volume_ids": volumes[:size],
		})
		for slot, id := range f.identities() {
			equal(t, "what the slot has", slices.Concat(id.Addresses, []string{id.FloatingIP}, id.Volumes), []string{fixed[slot], floating[slot], volumes[slot]})
		}
	}
	apply(2, nil)
	before := f.ids()
	apply(3, nil)
	f.wantReplaced(before)

	before, floating[1] = f.ids(), f.cloud.AddFloatingIP()
	apply(3, nil)
	f.wantReplaced(before, 1)

	apply(2, set{image: "app-v2"})
	f.wantAll("app-v2")
	f.refuse(set{"openstack.network[0].fixed_ips": []string{fixed[0], fixed[2]}}, "fixed_ips", "Slot 1 would change its address")
	f.refuse(set{volume + ".volume_ids": []string{volumes[0], volumes[2]}}, "volume_ids", "Slot 1 would change its volume")

	f.destroy()
	f.wantNothingLeft(4, 3)
}

func TestStableIdentityCanBeTurnedOnAndOff(t *testing.T) {
	t.Parallel()
	f := running(t, set{"openstack.floating_ip.pool": "public"})
	for _, stable := range []bool{true, false} {
		before := f.ids()
		f.apply(set{"stable_identity": stable})
		f.wantAll("app-v1")
		f.wantReplaced(before, 0, 1)
		f.wantWithin(1, 3)
		equal(t, "has the slot's name", f.member(1).Name == "web-1", stable)
		equal(t, "floating IPs", len(f.cloud.FloatingIPs()), 2)
	}
	f.MustPlanNothing()
}

// rancher/rancher#43244: after three rolls the number of volumes is unchanged.
func TestBootVolumesGoWithTheirServers(t *testing.T) {
	t.Parallel()
	f := running(t, set{"openstack.block_device[0].volume_size": 1})
	for _, release := range []string{"app-v2", "app-v3", "app-v1"} {
		f.apply(set{image: release})
		f.wantAll(release)
		owners := map[string]bool{}
		for _, v := range f.cloud.Volumes() {
			owners[v.ServerID] = true
		}
		equal(t, "volumes", len(f.cloud.Volumes()), 2)
		equal(t, "their servers", slices.Sorted(maps.Keys(owners)), sorted(f.ids()))
	}
	f.apply(set{"openstack.block_device[0].delete_on_termination": false})
	f.destroy()
	f.wantNothingLeft(0, 2)
}

func TestKeepFailedInAStableSlot(t *testing.T) {
	t.Parallel()
	f := running(t, set{"stable_identity": true, volume + ".size": 1, "rollout.keep_failed": true})
	want := f.identities()
	for _, release := range []string{"broken", "broken-500"} {
		f.fail(set{image: release})
		f.wantWithin(1, 2)
		equal(t, "servers", pluck(f.cloud.Servers(), func(s sandbox.Server) string { return s.Image }), []string{"app-v1", release})
	}
	f.apply(set{image: "app-v1"})
	f.wantAll("app-v1")
	f.wantBuilt(1)
	equal(t, "slots", f.identities(), want)
}
