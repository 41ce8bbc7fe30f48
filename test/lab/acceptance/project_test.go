//go:build lab

package acceptance

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// project is one test's part of the lab. It starts with a network named "net".
type project struct {
	client
	admin    client
	id, name string
	net      network
	// api is the provider's way to the lab. The tests' own calls go around it.
	api *relay
}

type network struct {
	id, subnet string
	// prefix is an address less its last number.
	prefix string
}

func (n network) address(host int) string { return fmt.Sprint(n.prefix, host) }

func newProject(t *testing.T) *project {
	t.Helper()
	admin := asAdmin(t)
	p := &project{admin: admin, name: "acceptance-" + strings.ToLower(rand.Text()[:10])}
	p.id = admin.create(keystone+"/projects", "project", object{"name": p.name}).id()
	t.Cleanup(func() { admin.remove(keystone + "/projects/" + p.id) })
	user := admin.create(keystone+"/users", "user", object{"name": p.name, "password": password}).id()
	t.Cleanup(func() { admin.remove(keystone + "/users/" + user) })
	for _, role := range admin.list(keystone+"/roles", "roles") {
		if name := role.text("name"); name == "member" || name == "load-balancer_member" {
			admin.call(http.MethodPut, keystone+"/projects/"+p.id+"/users/"+user+"/roles/"+role.id(), nil)
		}
	}
	session, err := login(t.Context(), p.name)
	succeeds(t, err)
	p.client = client{t, session}
	t.Cleanup(p.empty)
	p.net = p.newNetwork("net")
	p.api = newRelay(t)
	return p
}

// workspace returns a new state whose commands log in to the project.
func (p *project) workspace(cli harness.CLI) *harness.Fixture {
	p.t.Helper()
	tf := harness.New(p.t, cli,
		"OS_AUTH_URL="+p.api.authURL, "OS_REGION_NAME=RegionOne", "OS_USERNAME="+p.name, "OS_PASSWORD="+password,
		"OS_PROJECT_NAME="+p.name, "OS_USER_DOMAIN_NAME=Default", "OS_PROJECT_DOMAIN_NAME=Default")
	p.t.Cleanup(func() {
		if p.t.Failed() {
			var lines []string
			for _, event := range tf.Events() {
				e := object(event)
				lines = append(lines, fmt.Sprintf("%.23s %s %s", e.text("time"), e.text("member"), e.text("message")))
			}
			p.t.Logf("the last events:\n%s", strings.Join(lines[max(0, len(lines)-50):], "\n"))
		}
	})
	return tf
}

// start is for the tests that need one state, and that show nothing about the CLI.
func start(t *testing.T) (*project, *harness.Fixture) {
	t.Helper()
	t.Parallel()
	p := newProject(t)
	return p, p.workspace(harness.CLIs(t)[0])
}

// withEachCLI gives the test a project and a state for each CLI, side by side.
func withEachCLI(t *testing.T, test func(*testing.T, *project, *harness.Fixture)) {
	t.Helper()
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		// A parallel subtest queues again, behind all other tests. With -short there is one CLI, which can begin at once.
		if !testing.Short() {
			t.Parallel()
		}
		p := newProject(t)
		test(t, p, p.workspace(cli))
	})
}

func (p *project) newNetwork(name string) network {
	p.t.Helper()
	return p.newNetworkOf(p.client, object{"name": name})
}

var choosingRange sync.Mutex

// newNetworkOf takes a range that no project uses, as one bridge carries them all.
func (p *project) newNetworkOf(owner client, fields object) network {
	p.t.Helper()
	n := network{id: owner.create(neutron+"/networks", "network", fields).id()}
	choosingRange.Lock()
	defer choosingRange.Unlock()
	taken := column(p.admin.list(neutron+"/subnets?fields=cidr", "subnets"), "cidr")
	for third := 128; third < 240; third++ {
		n.prefix = fmt.Sprintf("198.18.%d.", third)
		if cidr := n.prefix + "0/24"; !slices.Contains(taken, cidr) {
			n.subnet = owner.create(neutron+"/subnets", "subnet", object{"network_id": n.id, "ip_version": 4, "cidr": cidr}).id()
			return n
		}
	}
	p.t.Fatal("the lab has no free address range")
	return n
}

func (p *project) publicNetwork() string {
	return p.list(neutron+"/networks?name=public", "networks")[0].id()
}

// addRouter makes floating IPs possible.
func (p *project) addRouter() {
	p.t.Helper()
	router := p.create(neutron+"/routers", "router", object{"external_gateway_info": object{"network_id": p.publicNetwork()}})
	p.call(http.MethodPut, neutron+"/routers/"+router.id()+"/add_router_interface", object{"subnet_id": p.net.subnet})
}

func (p *project) volumesURL() string { return cinder + "/" + p.id + "/volumes" }

func (p *project) owned(kinds string) []object {
	p.t.Helper()
	return p.list(neutron+"/"+strings.ReplaceAll(kinds, "_", "-")+"?project_id="+p.id, kinds)
}

func (p *project) servers() []object     { return p.list(nova+"/servers/detail", "servers") }
func (p *project) serverIDs() []string   { return column(p.list(nova+"/servers", "servers"), "id") }
func (p *project) floatingIPs() []object { return p.owned("floatingips") }
func (p *project) volumes() []object     { return p.list(p.volumesURL()+"/detail", "volumes") }

// ports leaves out those of routers.
func (p *project) ports() []object {
	return slices.DeleteFunc(p.owned("ports"), func(port object) bool {
		return strings.HasPrefix(port.text("device_owner"), "network:")
	})
}

// holdings counts the kinds of object that a group makes.
type holdings struct{ Servers, Ports, FloatingIPs, Volumes int }

func (p *project) mustHold(when string, want holdings) {
	p.t.Helper()
	// Nova has Cinder delete a server's volumes, and does not wait for that.
	var volumes []object
	eventually(p.t, func() error {
		if volumes = p.volumes(); slices.Contains(column(volumes, "status"), "deleting") {
			return fmt.Errorf("%s, a volume is still being deleted", when)
		}
		return nil
	})
	if got := (holdings{len(p.serverIDs()), len(p.ports()), len(p.floatingIPs()), len(volumes)}); got != want {
		p.t.Errorf("%s, the project holds %+v, want %+v", when, got, want)
	}
}

// empty deletes all that the project holds. It does without the provider, which
// may be what has failed.
func (p *project) empty() {
	removeAll := func(url string, objects []object) {
		for _, o := range objects {
			p.remove(url + "/" + o.id())
		}
	}
	// An administrator can delete a locked server too.
	for _, id := range p.serverIDs() {
		p.admin.remove(nova + "/servers/" + id)
	}
	removeAll(p.volumesURL(), p.volumes())
	removeAll(neutron+"/floatingips", p.floatingIPs())
	for _, router := range p.owned("routers") {
		p.call(http.MethodPut, neutron+"/routers/"+router.id()+"/remove_router_interface", object{"subnet_id": p.net.subnet})
		p.remove(neutron + "/routers/" + router.id())
	}
	removeAll(neutron+"/ports", p.ports())
	removeAll(neutron+"/networks", p.owned("networks"))
	// Neutron makes the default group again whenever the project itself looks.
	for _, group := range p.owned("security_groups") {
		p.admin.remove(neutron + "/security-groups/" + group.id())
	}
}
