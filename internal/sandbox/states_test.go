package sandbox_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

func (c *cloud) shown(id string) *servers.Server {
	c.t.Helper()
	srv, err := servers.Get(c.t.Context(), c.nova, id).Extract()
	c.ok(err)
	return srv
}

// tryBootWithVolume boots app-v1 on a new port, with a data volume.
func (c *cloud) tryBootWithVolume(volume string) (*servers.Server, error) {
	return servers.Create(c.t.Context(), c.nova, servers.CreateOpts{
		Name: "db", ImageRef: c.ImageID("app-v1"), FlavorRef: "1", Networks: []servers.Network{{Port: c.port("private")}},
		BlockDevice: []servers.BlockDevice{{SourceType: "volume", DestinationType: "volume", UUID: volume, BootIndex: -1}},
	}, nil).Extract()
}

func (c *cloud) bootWithVolume(volume string) string {
	c.t.Helper()
	srv, err := c.tryBootWithVolume(volume)
	c.ok(err)
	return srv.ID
}

func TestActionsReachTheGuest(t *testing.T) {
	c := start(t, sandbox.Options{})
	srv := c.boot("app-v1", "")
	for _, step := range []struct{ action, status, answer string }{
		{`{"os-resetState": {"state": "error"}}`, "ERROR", "200 v1"},
		{`{"os-stop": null}`, "SHUTOFF", noAnswer},
		{`{"os-resetState": {"state": "active"}}`, "ACTIVE", noAnswer},
		{`{"reboot": {"type": "HARD"}}`, "ACTIVE", "200 v1"},
		{`{"pause": null}`, "PAUSED", noAnswer},
		{`{"unpause": null}`, "ACTIVE", "200 v1"},
		{`{"suspend": null}`, "SUSPENDED", noAnswer},
		{`{"resume": null}`, "ACTIVE", "200 v1"},
		{`{"shelve": null}`, "SHELVED_OFFLOADED", noAnswer},
		{`{"unshelve": null}`, "ACTIVE", "200 v1"},
		{`{"rescue": null}`, "RESCUE", noAnswer},
		{`{"unrescue": null}`, "ACTIVE", "200 v1"},
		{fmt.Sprintf(`{"rebuild": {"imageRef": %q}}`, c.ImageID("app-v2")), "ACTIVE", "200 v2"},
		{`{"resize": {"flavorRef": "2"}}`, "VERIFY_RESIZE", "200 v2"},
		{`{"revertResize": null}`, "ACTIVE", "200 v2"},
	} {
		c.ok(c.Act(srv.ID, step.action))
		c.equal(step.action, []string{c.shown(srv.ID).Status, c.app(srv.Addresses[0])}, []string{step.status, step.answer})
	}
	c.equal("the flavor after a revert", c.server(srv.ID).Flavor, "small")
	c.equal("a refused action is an error", c.Act(srv.ID, `{"unpause": null}`) != nil, true)
}

func TestDeadGuestStaysActive(t *testing.T) {
	c := start(t, sandbox.Options{})
	srv := c.boot("app-v1", "")
	c.SetGuestDead(srv.ID, true)
	c.ok(servers.Stop(t.Context(), c.nova, srv.ID).Err)
	c.ok(servers.Start(t.Context(), c.nova, srv.ID).Err)
	c.equal("after a restart", []string{c.shown(srv.ID).Status, c.app(srv.Addresses[0])}, []string{"ACTIVE", noAnswer})
	c.SetGuestDead(srv.ID, false)
	c.equal("revived", c.app(srv.Addresses[0]), "200 v1")
}

func TestDeadHypervisorNeverEndsAStop(t *testing.T) {
	c := start(t, sandbox.Options{SoftDelete: true})
	returns, lost := c.boot("app-v1", ""), c.boot("app-v1", "")
	for _, srv := range []sandbox.Server{returns, lost} {
		c.SetHypervisorDead(srv.ID, true)
		c.equal("the guest", c.app(srv.Addresses[0]), noAnswer)
		c.ok(servers.Stop(t.Context(), c.nova, srv.ID).Err)
		c.equal("the state", []string{c.shown(srv.ID).Status, c.shown(srv.ID).TaskState}, []string{"ACTIVE", "powering-off"})
		c.refused(servers.Stop(t.Context(), c.nova, srv.ID).Err, http.StatusConflict, "task_state powering-off")
	}
	c.SetHypervisorDead(returns.ID, false)
	c.equal("once the hypervisor is back", c.shown(returns.ID).Status, "SHUTOFF")
	c.ok(servers.Delete(t.Context(), c.nova, lost.ID).Err)
	c.equal("servers", len(c.Servers()), 1)
}

func TestStuckDeleteHoldsItsPort(t *testing.T) {
	c := start(t, sandbox.Options{})
	id := c.boot("app-v1", c.port("private")).ID
	c.SetDeleteStuck(id, true)
	c.ok(servers.Delete(t.Context(), c.nova, id).Err)
	c.ok(servers.ForceDelete(t.Context(), c.nova, id).Err)
	c.equal("while stuck", []string{c.shown(id).TaskState, c.Ports()[0].DeviceID}, []string{"deleting", id})
	c.SetDeleteStuck(id, false)
	c.equal("afterwards", []any{len(c.Servers()), c.Ports()[0].DeviceID}, []any{0, ""})
}

func TestSoftDeleteKeepsPortsAndVolumes(t *testing.T) {
	c := start(t, sandbox.Options{SoftDelete: true})
	id := c.bootWithVolume(c.AddVolume(1))
	holders := func() []string { return []string{c.Ports()[0].DeviceID, c.Volumes()[0].ServerID} }
	c.ok(servers.Delete(t.Context(), c.nova, id).Err)
	c.equal("the status", c.shown(id).Status, "SOFT_DELETED")
	c.equal("listed", c.count(c.nova, "servers/detail", "servers"), 0)
	c.equal("holders", holders(), []string{id, id})
	c.equal("serving", c.server(id).Serving, false)
	c.ok(c.Act(id, `{"restore": null}`))
	c.equal("serving after a restore", c.server(id).Serving, true)

	c.ok(servers.Delete(t.Context(), c.nova, id).Err)
	c.ok(servers.ForceDelete(t.Context(), c.nova, id).Err)
	c.equal("holders after forceDelete", holders(), []string{"", ""})
}

func TestVolumeRecordsWhetherItsServerShutDown(t *testing.T) {
	c := start(t, sandbox.Options{})
	volume := c.AddVolume(1)
	var want []sandbox.Detachment
	for _, test := range []struct{ stop, deadHypervisor, clean bool }{{}, {stop: true, clean: true}, {stop: true, deadHypervisor: true}} {
		id := c.bootWithVolume(volume)
		c.SetHypervisorDead(id, test.deadHypervisor)
		if test.stop {
			c.ok(servers.Stop(t.Context(), c.nova, id).Err)
		}
		c.ok(servers.Delete(t.Context(), c.nova, id).Err)
		want = append(want, sandbox.Detachment{ServerID: id, Clean: test.clean})
	}
	c.equal("detachments", c.Volumes()[0].Detachments, want)
}

func TestMicroversionsGateMultiattachAndBandwidth(t *testing.T) {
	c := start(t, sandbox.Options{})
	volume := c.AddVolume(1)
	c.SetMultiattach(volume, true)
	c.nova.Microversion = "2.59"
	_, err := c.tryBootWithVolume(volume)
	c.refused(err, http.StatusBadRequest, "2.60")
	c.nova.Microversion = "2.60"
	first, second := c.bootWithVolume(volume), c.bootWithVolume(volume)
	c.DeleteServer(first)
	c.equal("the shared volume", []string{c.Volumes()[0].Status, c.Volumes()[0].ServerID}, []string{"in-use", second})

	port := c.port("guaranteed")
	c.nova.Microversion = "2.71"
	_, err = c.tryBoot("app-v1", port)
	c.refused(err, http.StatusBadRequest, "2.72")
	c.nova.Microversion = "2.72"
	c.equal("serving", c.boot("app-v1", port).Serving, true)
	c.SetMaxMicroversion(71)
	c.refused(servers.Get(t.Context(), c.nova, second).Err, http.StatusNotAcceptable, "maximum is 2.71")
}

func TestRoutedNetworkGivesTheAddressAtBinding(t *testing.T) {
	c := start(t, sandbox.Options{})
	port := c.port("routed")
	c.equal("addresses before the boot", len(c.Ports()[0].Addresses), 0)
	srv := c.boot("app-v1", port)
	c.equal("the guest", c.app(srv.Addresses[0]), "200 v1")
	c.DeleteServer(srv.ID)
	c.equal("addresses after the delete", c.Ports()[0].Addresses, srv.Addresses)
	c.equal("serving without port security", c.boot("app-v1", c.port("unsecured")).Serving, true)
}

func TestDeactivatedImageDoesNotBoot(t *testing.T) {
	c := start(t, sandbox.Options{})
	c.SetImageDeactivated("app-v1", true)
	_, err := c.tryBoot("app-v1", "")
	c.refused(err, http.StatusBadRequest, "is not active")
}
