package sandbox_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

// forever is a latency that holds a passing state for the whole of a test.
const forever = time.Hour

// cloud is a sandbox with clients logged in as demo.
type cloud struct {
	*sandbox.Sandbox
	t                              *testing.T
	nova, neutron, octavia, cinder *gophercloud.ServiceClient
}

func start(t *testing.T, opts sandbox.Options) *cloud {
	t.Helper()
	s, err := sandbox.Start(opts)
	c := &cloud{Sandbox: s, t: t}
	c.ok(err)
	t.Cleanup(s.Close)
	provider, err := openstack.AuthenticatedClient(t.Context(), gophercloud.AuthOptions{
		IdentityEndpoint: s.AuthURL(), Username: "demo", Password: sandbox.Password, DomainName: "Default", TenantName: "demo",
	})
	c.ok(err)
	c.nova, err = openstack.NewComputeV2(provider, gophercloud.EndpointOpts{})
	c.ok(err)
	c.nova.Microversion = "2.67"
	c.neutron, err = openstack.NewNetworkV2(provider, gophercloud.EndpointOpts{})
	c.ok(err)
	c.octavia, err = openstack.NewLoadBalancerV2(provider, gophercloud.EndpointOpts{})
	c.ok(err)
	c.cinder, err = openstack.NewBlockStorageV3(provider, gophercloud.EndpointOpts{})
	c.ok(err)
	return c
}

func (c *cloud) ok(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cloud) equal(what string, got, want any) {
	c.t.Helper()
	if !reflect.DeepEqual(got, want) {
		c.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (c *cloud) refused(err error, status int, text string) {
	c.t.Helper()
	if !gophercloud.ResponseCodeIs(err, status) || !strings.Contains(err.Error(), text) {
		c.t.Errorf("got %v, want %d with %q", err, status, text)
	}
}

func (c *cloud) await(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// tryBoot boots on the port given, or else on the private network.
func (c *cloud) tryBoot(image, port string) (*servers.Server, error) {
	nic := servers.Network{Port: port}
	if port == "" {
		nic.UUID = c.NetworkID("private")
	}
	opts := servers.CreateOpts{Name: "web", ImageRef: c.ImageID(image), FlavorRef: "1", Networks: []servers.Network{nic}}
	return servers.Create(c.t.Context(), c.nova, opts, nil).Extract()
}

func (c *cloud) boot(image, port string) sandbox.Server {
	c.t.Helper()
	created, err := c.tryBoot(image, port)
	c.ok(err)
	return c.server(created.ID)
}

func (c *cloud) server(id string) sandbox.Server {
	all := c.Servers()
	return all[slices.IndexFunc(all, func(srv sandbox.Server) bool { return srv.ID == id })]
}

func (c *cloud) tryPort(network string) (*ports.Port, error) {
	return ports.Create(c.t.Context(), c.neutron, ports.CreateOpts{NetworkID: c.NetworkID(network)}).Extract()
}

func (c *cloud) port(network string) string {
	c.t.Helper()
	p, err := c.tryPort(network)
	c.ok(err)
	return p.ID
}

const noAnswer = "no answer"

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// fetch returns the status and the first word of the body, such as "200 v1".
func fetch(ctx context.Context, url string) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err.Error()
	}
	response, err := client.Do(request)
	if err != nil {
		return noAnswer
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	word, _, _ := strings.Cut(string(body), " ")
	return fmt.Sprint(response.StatusCode, " ", word)
}

func (c *cloud) app(address string) string { return fetch(c.t.Context(), "http://"+address+":8080") }
