package sandbox_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// count returns the length of a listing.
func (c *cloud) count(service *gophercloud.ServiceClient, path, key string) int {
	c.t.Helper()
	var body map[string][]any
	_, err := service.Get(c.t.Context(), service.ServiceURL(path), &body, nil) //nolint:bodyclose // gophercloud closes it.
	c.ok(err)
	return len(body[key])
}

func TestOutageIsCountedFromItsFirstRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule, err := sandbox.Dialect.ParseRule("service=network skip=1 status=503 for=30s")
		if err != nil {
			t.Fatal(err)
		}
		for i, step := range []struct {
			wait  time.Duration
			fires bool
		}{{time.Hour, false}, {time.Hour, true}, {29 * time.Second, true}, {time.Second, false}} {
			time.Sleep(step.wait)
			if _, fired := core.FirstFault([]*core.Rule{rule}, sandbox.Request{Service: sandbox.Network}); fired != step.fires {
				t.Errorf("request %d: fired is %v", i, fired)
			}
		}
	})
}

func TestRulesFalsifyReplies(t *testing.T) {
	c := start(t, sandbox.Options{})
	port := c.port("private")
	id := c.boot("app-v1", port).ID

	c.Inject("service=network empty times=1")
	c.ok(ports.Get(t.Context(), c.neutron, port).Err)
	c.equal("two listings", []int{c.count(c.neutron, "ports", "ports"), c.count(c.neutron, "ports", "ports")}, []int{0, 1})

	remove := c.Inject("server-status=ERROR server=^db")
	c.equal("a server of another name", c.shown(id).Status, "ACTIVE")
	remove()
	remove = c.Inject("server-status=ERROR server=^web")
	c.equal("shown and true", []string{c.shown(id).Status, c.server(id).Status}, []string{"ERROR", "ACTIVE"})
	remove()
	c.equal("without the rule", c.shown(id).Status, "ACTIVE")

	c.Inject(`status=500 message="no \x1b[31mhost"`)
	c.refused(servers.Get(t.Context(), c.nova, id).Err, http.StatusInternalServerError, `no \u001b[31mhost`)
}

func TestRulesOverHTTPCauseAndUndoAccidents(t *testing.T) {
	c := start(t, sandbox.Options{})
	send := func(method, rule string) int {
		request, err := http.NewRequestWithContext(t.Context(), method, c.FaultsURL(), strings.NewReader(rule))
		c.ok(err)
		response, err := client.Do(request)
		c.ok(err)
		defer response.Body.Close()
		return response.StatusCode
	}
	srv := c.boot("app-v1", "")
	member := c.join("web", srv.Addresses[0])
	c.equal("a bad rule", send(http.MethodPost, "kill"), http.StatusBadRequest)

	send(http.MethodPost, "balancer-error times=1")
	c.refused(c.weigh("web", member, 0), http.StatusConflict, "immutable")
	c.equal("traffic in ERROR", c.sample("web", 1), map[string]int{"200 v1": 1})
	send(http.MethodPost, "kill-guest server=^web times=1")
	c.equal("a killed guest", []string{c.shown(srv.ID).Status, c.app(srv.Addresses[0])}, []string{"ACTIVE", noAnswer})

	send(http.MethodDelete, "")
	c.ok(c.weigh("web", member, 0))
	c.equal("the guest afterwards", c.app(srv.Addresses[0]), "200 v1")
}

func TestListingsLag(t *testing.T) {
	c := start(t, sandbox.Options{})
	old := c.boot("app-v1", "")
	c.SetLag(sandbox.Lag{Listings: forever})
	c.ok(servers.Delete(t.Context(), c.nova, old.ID).Err)
	c.boot("app-v1", "")
	srv := c.boot("app-v2", "")
	c.join("web", srv.Addresses[0])
	c.AddVolume(1)
	c.AddFloatingIP()
	counts := func() []int {
		return []int{
			c.count(c.nova, "servers/detail", "servers"), c.count(c.neutron, "ports", "ports"),
			c.count(c.neutron, "floatingips", "floatingips"), c.count(c.cinder, "volumes/detail", "volumes"),
			c.count(c.octavia, "lbaas/pools/"+sandbox.WebPoolID+"/members", "members"),
		}
	}
	c.equal("every listing lags", counts(), []int{1, 1, 0, 0, 0})
	c.equal("a read by id", c.shown(srv.ID).Status, "ACTIVE")

	c.SetLag(sandbox.Lag{Listings: forever, Reads: forever, Only: []string{"servers"}})
	c.equal("only servers lag", counts(), []int{1, 2, 1, 1, 1})
	c.refused(servers.Get(t.Context(), c.nova, srv.ID).Err, http.StatusNotFound, srv.ID)
	c.equal("a deleted server, as it was", c.shown(old.ID).Status, "ACTIVE")

	c.SetLag(sandbox.Lag{Listings: 20 * time.Millisecond})
	c.DeleteServer(srv.ID)
	c.boot("app-v1", "")
	c.boot("app-v1", "")
	c.await("the listing to catch up", func() bool { return c.count(c.nova, "servers/detail", "servers") == 3 })
}
