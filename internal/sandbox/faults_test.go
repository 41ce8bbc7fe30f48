package sandbox_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

func TestFaults(t *testing.T) {
	for name, test := range map[string]struct {
		fault         sandbox.Fault
		ports, status int
	}{
		"none":          {sandbox.Fault{}, 1, http.StatusCreated},
		"status before": {sandbox.Fault{Status: 503}, 0, 503},
		"status after":  {sandbox.Fault{Status: 504, AfterEffect: true}, 1, 504},
		"drop before":   {sandbox.Fault{Drop: true}, 0, 0},
		"drop after":    {sandbox.Fault{Drop: true, AfterEffect: true}, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, sandbox.Options{})
			c.ResetRequests()
			// Both callbacks use the sandbox, which would deadlock under its lock.
			seen := make(chan int, 2)
			test.fault.Then = func() { seen <- len(c.Ports()) }
			c.Intercept(func(sandbox.Request) sandbox.Fault {
				seen <- len(c.Ports())
				return test.fault
			})

			_, err := c.tryPort("private")
			c.equal("succeeded", err == nil, test.status == http.StatusCreated)
			if test.fault.Status != 0 {
				c.refused(err, test.status, "NeutronError")
			}
			c.equal("callbacks before the reply", len(seen), 2)
			c.equal("ports that the callbacks saw", []int{<-seen, <-seen}, []int{0, test.ports})
			c.equal("requests", c.Requests(), []sandbox.Request{
				{Method: "POST", Path: "/network/v2.0/ports", Service: sandbox.Network, Mutating: true, Status: test.status},
			})
		})
	}
}

func TestDelayedRequestOutlivesItsClient(t *testing.T) {
	c := start(t, sandbox.Options{})
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	c.Intercept(func(sandbox.Request) sandbox.Fault {
		giveUp()
		return sandbox.Fault{Delay: 50 * time.Millisecond}
	})
	c.equal("the client gave up", ports.Create(ctx, c.neutron, ports.CreateOpts{NetworkID: c.NetworkID("private")}).Err != nil, true)
	c.await("the late effect", func() bool { return len(c.Ports()) == 1 })
}

func TestOnlyChangesCountAsMutating(t *testing.T) {
	c := start(t, sandbox.Options{})
	id := c.boot("app-v1", "").ID
	c.ok(servers.ShowConsoleOutput(t.Context(), c.nova, id, servers.ShowConsoleOutputOpts{}).Err)
	c.ok(servers.Stop(t.Context(), c.nova, id).Err)
	counts := c.Counts()
	c.equal("mutating requests", counts.Mutating, 2)
	c.equal("requests to Nova and Keystone", []int{counts.ByService[sandbox.Compute], counts.ByService[sandbox.Identity]}, []int{3, 1})

	var remote sandbox.Counts
	_, err := c.nova.Get(t.Context(), c.CountsURL(), &remote, nil) //nolint:bodyclose // gophercloud closes it.
	c.ok(err)
	c.equal("the counts over HTTP", remote, counts)
	_, err = c.nova.Delete(t.Context(), c.CountsURL(), nil) //nolint:bodyclose // gophercloud closes it.
	c.ok(err)
	c.equal("requests after a reset", len(c.Requests()), 0)
}

func TestTokensExpire(t *testing.T) {
	c := start(t, sandbox.Options{})
	c.ExpireTokens()
	c.refused(flavors.Get(t.Context(), c.nova, "1").Err, http.StatusUnauthorized, "requires authentication")

	c = start(t, sandbox.Options{TokenLifetime: time.Nanosecond})
	c.refused(flavors.Get(t.Context(), c.nova, "1").Err, http.StatusUnauthorized, "requires authentication")
}
