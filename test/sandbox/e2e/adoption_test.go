package e2e

import (
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

func TestAdoptedServerKeepsItsAddressesInAStableSlot(t *testing.T) {
	t.Parallel()
	f := newFleet(t, sandbox.Options{})
	old, ip := f.boot("old", "app-v1"), f.cloud.AddFloatingIP()
	port := f.cloud.Ports()[0]
	f.ok(floatingips.Update(t.Context(), f.client(openstack.NewNetworkV2), f.cloud.FloatingIPs()[0].ID, floatingips.UpdateOpts{PortID: &port.ID}).Err)
	f.apply(set{"size": 1, "adopt": dict{"0": old}, "stable_identity": true, "openstack.floating_ip.addresses": []string{ip}})
	f.wantBuilt(0)
	f.apply(set{"adopt": nil})

	// Its port goes with it, so only the state knows the address.
	f.cloud.DeleteServer(old)
	f.apply(set{image: "app-v2"})
	f.wantAll("app-v2")
	id := f.identities()[0]
	equal(t, "addresses", append(id.Addresses, id.FloatingIP), append(port.Addresses, ip))
	f.destroy()
	f.wantNothingLeft(1, 0)
}

func TestAdoptedServersAddressIsTaken(t *testing.T) {
	t.Parallel()
	f := newFleet(t, sandbox.Options{})
	old := f.boot("old", "app-v1")
	f.apply(set{"size": 1, "adopt": dict{"0": old}, "stable_identity": true})
	ip := f.State().Members["0"].Address
	f.cloud.DeleteServer(old)
	f.ok(ports.Create(t.Context(), f.client(openstack.NewNetworkV2), ports.CreateOpts{NetworkID: f.cloud.NetworkID("private"), FixedIPs: []ports.IP{{IPAddress: ip}}}).Err)
	f.MustSucceed(f.apply(), "A slot has lost its address", ip)
	f.MustPlanNothing()
}

func TestImportIsGuarded(t *testing.T) {
	t.Parallel()
	lost := running(t, set{"size": 1, "user_data": "one", "stable_identity": true, volume + ".size": 1})
	f := lost.neighbour()
	f.edit()
	f.MustSucceed(f.Import(address, lost.State().ID))
	f.refuse(set{"lifecycle.ignore_changes": expr("[user_data]")}, "their replacements would have none", "ignore_changes")
	f.wantUntouched()
}

func TestKilledCreatesOfNamesakesStayApart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, sandbox.Options{})
	// Two are alike, and the third has another revision.
	f.edit(set{"count": 3, "size": 1, "user_data": expr("count.index < 2")})
	built := make(chan string, 1)
	f.onBuild(func(n int, s sandbox.Server) {
		if f.cloud.SetSick(s.ID, true); n == 3 {
			built <- s.ID
		}
	})
	apply := f.Start("apply", "-auto-approve")
	f.during(apply, built)
	f.ok(apply.SignalGroup(syscall.SIGKILL))
	<-apply.Gone()
	for _, s := range f.cloud.Servers() {
		f.cloud.SetSick(s.ID, false)
	}

	f.apply()
	f.wantBuilt(0)
	equal(t, "deletes", f.requests(deletesServer), nil)
	equal(t, "groups", len(f.Groups()), 3)
	f.MustPlanNothing()
}

// A create that is slow to look may have listed a namesake's ports while that was still being created.
func TestAFinishedNamesakeIsNotTakenOver(t *testing.T) {
	t.Parallel()
	f := newFleet(t, sandbox.Options{})
	f.extra = "resource \"terraform_data\" \"built\" {\n provisioner \"local-exec\" { command = \"until [ -e built ]; do sleep 0.05; done\" }\n}\n" +
		f.config.With(set{"size": 1, "depends_on": expr("[terraform_data.built]")}).Resource("rolling_group", "late")
	f.edit(set{"size": 1})
	var first atomic.Bool
	f.cloud.Intercept(func(r sandbox.Request) sandbox.Fault {
		switch {
		case createsServer(r) && first.CompareAndSwap(false, true):
			return sandbox.Fault{Then: func() {
				f.cloud.SetSick(f.cloud.Servers()[0].ID, true)
				f.WriteFile("built", "")
			}}
		case first.Load() && strings.HasSuffix(r.Path, "/servers/detail") && strings.Contains(r.Query, "group"):
			// The late one has listed the ports. It goes on once the first has ended.
			f.cloud.SetSick(f.cloud.Servers()[0].ID, false)
			for !slices.ContainsFunc(f.Events(), func(event map[string]any) bool { return event["type"] == "run_finished" }) && t.Context().Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			time.Sleep(300 * time.Millisecond)
		}
		return sandbox.Fault{}
	})
	f.MustApply()
	f.wantBuilt(2)
	f.MustPlanNothing()
}
