package hetzner

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/lockserver"
)

func TestMain(m *testing.M) { harness.Main(m) }

type (
	set    = harness.Args
	object = map[string]any
)

// project is a root module with the group "web", and the simulator that it runs in.
type project struct {
	*harness.Fixture
	t      *testing.T
	cli    harness.CLI
	sim    core.Cloud
	config set
}

func newProject(t *testing.T) *project {
	t.Parallel()
	sim := harness.Sandbox(t, "hetzner", core.Options{BuildTime: 100 * time.Millisecond, DeleteTime: 100 * time.Millisecond})
	clis := harness.CLIs(t)
	cli := clis[len(t.Name())%len(clis)]
	return &project{Fixture: harness.New(t, cli, sim.Env()...), t: t, cli: cli, sim: sim, config: set{
		"name": "web", "size": 2, "hetzner.image": "app-v1", "hetzner.server_type": "cx23",
		"health.http.port": 8080, "health.http.timeout": "1m", "health.interval": "200ms", "health.min_healthy_time": "0s",
	}}
}

func (p *project) edit(changes set) {
	p.config = p.config.With(changes)
	p.Write(p.config.Resource("rolling_group", "web"))
	p.sim.ResetRequests()
}

// ask makes a request as another client would.
func (p *project) ask(method, path string, body object) (answer object) {
	p.t.Helper()
	encoded, _ := json.Marshal(body)
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.sim.Endpoint()+path, bytes.NewReader(encoded))
	if err != nil {
		p.t.Fatal(err)
	}
	request.Header = http.Header{"Authorization": {"Bearer " + hetznersim.Token}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer["error"] != nil {
		p.t.Fatalf("%s %s gives %v (%v)", method, path, answer, err)
	}
	return answer
}

// identities gives each server's name, addresses and volumes.
func (p *project) identities() (all []string) {
	for _, s := range p.sim.Servers() {
		all = append(all, strings.Join(slices.Concat([]string{s.Name, s.Location}, s.Addresses, s.Volumes), " "))
	}
	slices.Sort(all)
	return all
}

func TestTheExampleRolls(t *testing.T) {
	p := newProject(t)
	p.Copy("examples/hetzner", ".")
	p.WriteFile("quick_override.tf", set{
		"health.http.port": 8080, "health.http.timeout": "1m", "health.min_healthy_time": "0s", "rollout.max_surge": 3, "rollout.canary": 3,
	}.Resource("rolling_group", "web"))
	p.Setenv("TF_VAR_ssh_key=demo", "TF_VAR_load_balancer_id="+p.sim.PoolID("web"))
	p.MustApply()
	p.sim.ResetExtremes()
	p.MustApply("-var=image=app-v2")
	isNew := func(s core.Server) bool {
		return s.Image == "app-v2" && slices.Contains(p.sim.PoolServers("web"), s.ID)
	}
	if fewest, _ := p.sim.Extremes(); fewest < 3 || len(slices.DeleteFunc(p.sim.Servers(), isNew)) > 0 || len(p.sim.Servers()) != 3 {
		t.Errorf("as few as %d served, and the servers are %+v", fewest, p.sim.Servers())
	}
}

func TestAStableGroupWithEveryArgumentIsRolledAndImported(t *testing.T) {
	p := newProject(t)
	floating := []string{p.sim.AddFloatingIP(), p.sim.AddFloatingIP()}
	var primary []string
	for _, location := range []string{"fsn1", "nbg1"} {
		made := p.ask("POST", "/primary_ips", object{"name": location, "type": "ipv4", "location": location, "auto_delete": false})
		primary = append(primary, made["primary_ip"].(object)["ip"].(string))
	}
	subnet := p.ask("GET", "/networks/1", nil)["network"].(object)["subnets"].([]any)[0].(object)["ip_range"].(string)
	prefix := subnet[:strings.LastIndex(subnet, ".")]
	before := p.sim.Objects()
	p.edit(set{
		"stable_identity": true, "hetzner.locations": []string{"fsn1", "nbg1"}, "hetzner.ssh_keys": []string{"demo"},
		"hetzner.labels": map[string]string{"role": "db"}, "hetzner.firewall_ids": []int{1}, "hetzner.placement_group_id": 1,
		"hetzner.public_net.fixed_ips": primary, "hetzner.floating_ip.addresses": floating,
		"hetzner.network.subnet_id": "1-" + subnet, "hetzner.network.fixed_ips": []string{prefix + ".101", prefix + ".102"},
		"hetzner.data_volume.size": 10, "hetzner.data_volume.format": "ext4", "hetzner.data_volume.delete_on_destroy": true,
		"hetzner.load_balancer.id": 1, "hetzner.load_balancer.use_private_ip": true, "hetzner.load_balancer.drain_time": "0s",
		// The simulated guests have no floating IP configured, so only the load balancer judges them.
		"health.http": nil, "health.load_balancer": true,
	})
	p.MustApply()
	first := p.identities()
	if want := strings.Join([]string{"web-1 nbg1", primary[1], prefix + ".102", floating[1]}, " "); !strings.HasPrefix(first[1], want) {
		t.Errorf("slot 1 is %q, want %q and a volume", first[1], want)
	}
	p.edit(set{"hetzner.image": "app-v2"})
	p.MustApply()
	if now := p.identities(); !slices.Equal(now, first) || p.sim.Servers()[0].Image != "app-v2" {
		t.Errorf("the slots had %q, and now have %q", first, now)
	}
	p.edit(nil)
	p.MustPlanNothing()
	if requests := p.sim.Requests(); len(requests) > 6 {
		t.Errorf("a plan with no change made these requests, want at most 6: %+v", requests)
	}

	// With the state lost, the generated configuration describes the group.
	lost := harness.New(t, p.cli, p.sim.Env()...)
	lost.Write(`import {
  to = rolling_group.web
  id = "` + p.State().ID + `"
}`)
	lost.MustSucceed(lost.Plan("-generate-config-out=generated.tf"), "1 to import, 0 to add, 0 to change")
	generated, _ := os.ReadFile(filepath.Join(lost.Dir, "generated.tf"))
	for _, want := range []string{primary[1], floating[1], prefix + ".102", `"nbg1"`, `"demo"`, `"db"`, "use_private_ip = true", `"ext4"`} {
		if !strings.Contains(string(generated), want) {
			t.Errorf("the generated configuration lacks %s:\n%s", want, generated)
		}
	}

	p.MustDestroy()
	if after := p.sim.Objects(); !slices.Equal(after, before) {
		t.Errorf("after the destroy the project has %q, want %q", after, before)
	}
}

func TestAdoptedServersKeepTheirPrimaryIPs(t *testing.T) {
	p := newProject(t)
	before := p.sim.Objects()
	for _, name := range []string{"web-0", "web-1"} {
		p.ask("POST", "/servers", object{
			"name": name, "image": "app-v1", "server_type": "cx23", "location": "fsn1", "labels": object{"team": "a"},
		})
	}
	p.edit(set{"stable_identity": true, "hetzner.locations": []string{"fsn1"}, "adopt": map[string]string{"0": "web-0", "1": "web-1"}})
	for slices.ContainsFunc(p.sim.Servers(), func(s core.Server) bool { return !s.Serving }) {
		time.Sleep(20 * time.Millisecond)
	}
	first := p.identities()
	p.MustApply()
	if s := p.sim.Servers()[0]; s.Labels["team"] != "a" || p.State().Members["0"].ID != s.ID {
		t.Errorf("the adopted server is %+v", s)
	}
	// Slot 0's server is lost before any rollout. Slot 1 holds the only lock, as after a kill that left no mark of that.
	lock := lockserver.Start(t, lockserver.Airlock, 1)
	lock.Hold("rolling:" + strings.TrimPrefix(p.State().ID, "hetzner:") + ":1")
	p.sim.DeleteServer(p.sim.Servers()[0].ID)
	p.edit(set{"adopt": nil, "fleet_lock.url": lock.URL})
	p.MustApply()
	if holders := lock.Holders(); len(holders) > 0 {
		t.Errorf("the lock is held by %v", holders)
	}
	p.edit(set{"hetzner.image": "app-v2"})
	p.MustApply()
	if now := p.identities(); !slices.Equal(now, first) {
		t.Errorf("the slots had %q, and now have %q", first, now)
	}
	p.MustDestroy()
	if after := p.sim.Objects(); !slices.Equal(after, before) {
		t.Errorf("after the destroy the project has %q, want %q", after, before)
	}
}

func TestFirewallsChangeInPlaceAndSelectorsAreRefused(t *testing.T) {
	p := newProject(t)
	p.edit(set{"hetzner.firewall_ids": []int{1}, "hetzner.labels": map[string]string{"role": "web"}})
	p.MustApply()
	first := p.identities()

	// The firewall 3 admits nothing, so the change fails on one server, and the members keep serving.
	p.sim.ResetExtremes()
	p.edit(set{"hetzner.firewall_ids": []int{3}, "health.timeout": "2s"})
	p.MustFail(p.Apply())
	if fewest, _ := p.sim.Extremes(); fewest < 2 {
		t.Errorf("as few as %d served", fewest)
	}
	p.edit(set{"hetzner.firewall_ids": []int{1, 2}, "health.timeout": nil})
	p.MustApply()
	applied := p.ask("GET", "/firewalls/2", nil)["firewall"].(object)["applied_to"].([]any)
	if now := p.identities(); !slices.Equal(now, first) || len(applied) != 2 {
		t.Errorf("the servers were %q and are %q, and the new firewall is on %v", first, now, applied)
	}

	p.ask("POST", "/load_balancers/2/actions/add_target", object{"type": "label_selector", "label_selector": object{"selector": "role=web"}})
	p.edit(set{"hetzner.image": "app-v2"})
	p.MustFail(p.Plan(), `web-next selects its targets by "role=web"`, "with no drain")
}
