package sandbox_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

func (c *cloud) join(pool, address string) string {
	c.t.Helper()
	m, err := pools.CreateMember(c.t.Context(), c.octavia, c.PoolID(pool), pools.CreateMemberOpts{Address: address, ProtocolPort: 8080}).Extract()
	c.ok(err)
	return m.ID
}

func (c *cloud) weigh(pool, member string, weight int) error {
	return pools.UpdateMember(c.t.Context(), c.octavia, c.PoolID(pool), member, pools.UpdateMemberOpts{Weight: &weight}).Err
}

func (c *cloud) sample(pool string, requests int) map[string]int {
	answers := map[string]int{}
	for range requests {
		answers[fetch(c.t.Context(), c.PoolURL(pool))]++
	}
	return answers
}

// slowRequest returns once the pool's first member has been given the request.
func (c *cloud) slowRequest(pool, ms string) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- fetch(c.t.Context(), c.PoolURL(pool)+"/slow?ms="+ms) }()
	c.await("the request to be in flight", func() bool { return c.PoolMembers(pool)[0].InFlight == 1 })
	return answer
}

func TestProxySharesByWeightAndNeverRetries(t *testing.T) {
	c := start(t, sandbox.Options{})
	c.equal("an empty pool", c.sample("unmonitored", 1), map[string]int{"503 no": 1})

	first := c.join("unmonitored", c.boot("app-v1", "").Addresses[0])
	c.join("unmonitored", c.boot("app-v2", "").Addresses[0])
	c.join("unmonitored", c.boot("broken", "").Addresses[0])
	c.equal("equal weights", c.sample("unmonitored", 6), map[string]int{"200 v1": 2, "200 v2": 2, "502 member": 2})
	c.equal("status", c.PoolMembers("unmonitored")[2].Status, "NO_MONITOR")

	c.ok(c.weigh("unmonitored", first, 3))
	c.equal("unequal weights", c.sample("unmonitored", 10), map[string]int{"200 v1": 6, "200 v2": 2, "502 member": 2})
}

func TestDrainLetsRequestsFinish(t *testing.T) {
	c := start(t, sandbox.Options{})
	old := c.join("web", c.boot("app-v1", "").Addresses[0])
	answer := c.slowRequest("web", "1000")
	c.join("web", c.boot("app-v2", "").Addresses[0])
	c.ok(c.weigh("web", old, 0))
	c.equal("new requests", c.sample("web", 4), map[string]int{"200 v2": 4})
	c.equal("status", c.PoolMembers("web")[0].Status, "DRAINING")
	c.equal("the request in flight", <-answer, "200 v1")
}

func TestRequestsInFlightAreCut(t *testing.T) {
	for name, cut := range map[string]func(c *cloud, server, member string){
		"member deleted": func(c *cloud, _, member string) {
			c.ok(pools.DeleteMember(c.t.Context(), c.octavia, sandbox.WebPoolID, member).Err)
		},
		"server stopped": func(c *cloud, server, _ string) { c.StopServer(server) },
		"server deleted": func(c *cloud, server, _ string) { c.DeleteServer(server) },
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, sandbox.Options{})
			srv := c.boot("app-v1", "")
			member := c.join("web", srv.Addresses[0])
			answer := c.slowRequest("web", "60000")
			cut(c, srv.ID, member)
			c.equal("the request in flight", <-answer, "502 member")
		})
	}
}

func TestMonitorTrustsFirstAndJudgesLater(t *testing.T) {
	c := start(t, sandbox.Options{})
	srv := c.boot("app-v1", "")
	c.SetSick(srv.ID, true)
	joined := time.Now()
	c.join("web", srv.Addresses[0])
	status := func() string { return c.PoolMembers("web")[0].Status }

	c.await("ERROR", func() bool { return status() != "ONLINE" })
	c.equal("status", status(), "ERROR")
	c.equal("it was ONLINE for the monitor's delay", time.Since(joined) >= time.Second, true)
	c.equal("traffic while it is down", c.sample("web", 1), map[string]int{"503 no": 1})

	c.SetSick(srv.ID, false)
	c.await("ONLINE", func() bool { return status() == "ONLINE" })
	c.equal("traffic after it recovers", c.sample("web", 1), map[string]int{"200 v1": 1})
}

func TestChangesWaitForABusyLoadBalancer(t *testing.T) {
	c := start(t, sandbox.Options{})
	member := c.join("web", c.boot("app-v1", "").Addresses[0])
	c.SetLatencies(sandbox.Latencies{LoadBalancerBusy: forever})
	c.ok(c.weigh("web", member, 0))
	c.equal("traffic before the change is applied", c.sample("web", 1), map[string]int{"200 v1": 1})
	sibling := pools.CreateMember(t.Context(), c.octavia, sandbox.WebNextPoolID, pools.CreateMemberOpts{Address: c.FreeAddress("private"), ProtocolPort: 8080})
	c.refused(sibling.Err, http.StatusConflict, "immutable")
}

func TestProxyStaysInsideItsSandbox(t *testing.T) {
	c, neighbour := start(t, sandbox.Options{}), start(t, sandbox.Options{})
	c.join("unmonitored", neighbour.boot("app-v1", "").Addresses[0])
	c.equal("another sandbox's server", c.sample("unmonitored", 1), map[string]int{"502 member": 1})
}

func TestBatchUpdateResetsAndDeletes(t *testing.T) {
	c := start(t, sandbox.Options{})
	kept, added := c.boot("app-v1", "").Addresses[0], c.boot("app-v3", "").Addresses[0]
	c.ok(c.weigh("web", c.join("web", kept), 0))
	c.join("web", c.boot("app-v2", "").Addresses[0])
	c.ok(pools.BatchUpdateMembers(t.Context(), c.octavia, sandbox.WebPoolID, []pools.BatchUpdateMemberOpts{
		{Address: kept, ProtocolPort: 8080}, {Address: added, ProtocolPort: 8080},
	}).Err)
	c.equal("traffic", c.sample("web", 4), map[string]int{"200 v1": 2, "200 v3": 2})
}

func TestOVNDrainsOnlyByAdminState(t *testing.T) {
	c := start(t, sandbox.Options{LoadBalancerProvider: sandbox.OVN})
	old := c.join("web", c.boot("app-v1", "").Addresses[0])
	answer := c.slowRequest("web", "500")
	c.join("web", c.boot("app-v2", "").Addresses[0])
	c.ok(c.weigh("web", old, 0))
	c.equal("at weight 0", c.sample("web", 4), map[string]int{"200 v1": 2, "200 v2": 2})
	c.ok(pools.UpdateMember(t.Context(), c.octavia, sandbox.WebPoolID, old, pools.UpdateMemberOpts{AdminStateUp: new(false)}).Err)
	c.equal("when disabled", c.sample("web", 4), map[string]int{"200 v2": 4})
	c.equal("the request in flight", <-answer, "200 v1")
}

func TestMemberOfWeightZeroIsMonitored(t *testing.T) {
	c := start(t, sandbox.Options{})
	_, err := c.AddPool("extra", true)
	c.ok(err)
	srv := c.boot("app-v1", "")
	member := c.join("extra", srv.Addresses[0])
	c.equal("traffic", c.sample("extra", 1), map[string]int{"200 v1": 1})
	c.ok(c.weigh("extra", member, 0))
	c.equal("status", c.PoolMembers("extra")[0].Status, "DRAINING")
	c.SetSick(srv.ID, true)
	c.await("the monitor's verdict", func() bool { return c.PoolMembers("extra")[0].Status == "ERROR" })
}
