package digitalocean

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/oceansim"
)

func TestABalancerTrustsAMemberByTheEndOfItsWarmUp(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"web", "web-next"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := start(t, core.Options{NoRateLimit: true})
			pool := cloud.Pool{ID: sim.PoolID(name)}
			r := open(t, sim, cloud.Group{Owner: ours, Settings: cloud.Settings{Pools: []cloud.Pool{pool}}})
			m := r.build("a")
			expectEqual(t, "the droplets before the probe", len(sim.PoolServers(name)), 0)

			sim.SetHealthCheck(name, 7, 4)
			must(t, r.Listing().Reload(t.Context()))
			facts, err := r.Pool(t.Context(), pool.ID)
			must(t, err)
			expectEqual(t, "the facts", facts, cloud.PoolFacts{WarmUp: 35 * time.Second})

			sim.Inject("mutating times=1 drop after-effect")
			_, err = r.Join(t.Context(), m, pool, 1)
			must(t, err)
			expectEqual(t, "the droplets", sim.PoolServers(name), []string{r.Member("a").ServerID})

			// A run with no configuration finds the load balancer in the marks.
			next := open(t, sim, cloud.Group{Owner: ours})
			expectEqual(t, "the pools", next.Member("a").Pools, []cloud.Pool{pool})
			sim.Inject("mutating times=1 drop after-effect")
			must(t, next.StopTraffic(t.Context(), m, pool.ID))
			must(t, next.DeleteEntry(t.Context(), m, pool.ID))
			expectEqual(t, "the droplets and entries", len(sim.PoolServers(name))+len(next.Member("a").Entries), 0)
			next.destroy()
			expectEqual(t, "the load balancer's tag stays", cloud.ContainsAll(sim.Tags(), []string{oceansim.BalancerTag}), true)
		})
	}
}

func TestABusyBalancerIsAskedAgain(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true})
	pool := cloud.Pool{ID: sim.PoolID("web-next")}
	r := open(t, sim, cloud.Group{Owner: ours, Settings: cloud.Settings{Pools: []cloud.Pool{pool}}})
	m := r.build("a")
	var writes atomic.Int64
	sim.Intercept(func(r core.Request) core.Fault {
		if r.Mutating && writes.Add(1)%2 == 1 {
			return core.Fault{Status: http.StatusForbidden, Message: "Load Balancer can't be updated while it processes previous actions"}
		}
		return core.Fault{}
	})
	_, err := r.Join(t.Context(), m, pool, 1)
	must(t, err)
	expectEqual(t, "the droplets after the join", len(sim.PoolServers("web-next")), 1)
	must(t, r.StopTraffic(t.Context(), m, pool.ID))
	expectEqual(t, "the droplets after the drain", len(sim.PoolServers("web-next")), 0)
}

func TestAMemberKeepsATagThatItsNewSettingsNeed(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true})
	answer, err := rest.Call(t.Context(), logIn(t, sim).(*client), http.MethodPost, "load_balancers", map[string]any{
		"name": "twin", "region": "fra1", "tag": oceansim.BalancerTag,
		"forwarding_rules": []godo.ForwardingRule{{EntryProtocol: "http", EntryPort: 18080, TargetProtocol: "http", TargetPort: 8080}},
	})
	must(t, err)
	twin, err := rest.Decode[godo.LoadBalancer](answer, "load_balancer")
	must(t, err)

	before := cloud.Settings{Tags: []string{oceansim.BalancerTag}}
	open(t, sim, cloud.Group{Owner: ours, Settings: before}).build("a")
	for _, settings := range []cloud.Settings{{Pools: []cloud.Pool{{ID: sim.PoolID("web")}}}, {Pools: []cloud.Pool{{ID: twin.ID}}}, before} {
		r := open(t, sim, cloud.Group{Owner: ours, Settings: settings, Before: before})
		must(t, r.Configure(t.Context(), r.spec("a"), func(*cloud.Marks) {}))
		for _, old := range before.Pools {
			must(t, r.StopTraffic(t.Context(), r.spec("a"), old.ID))
		}
		if !slices.Contains(sim.Servers()[0].Tags, oceansim.BalancerTag) {
			t.Fatalf("the change from %+v to %+v took the member out of its load balancer", before, settings)
		}
		before = settings
	}
}

func TestADropletHasItsFirewallFromItsCreate(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true})
	settings := cloud.Settings{Tags: []string{oceansim.FirewallTag}, SecurityGroups: []string{oceansim.TagFirewallID}}
	r := open(t, sim, cloud.Group{Owner: ours, Settings: settings})
	must(t, r.api.CheckSettings(t.Context(), r.template.Shape, settings, 11))
	must(t, r.ask(r.spec("a")))
	expectEqual(t, "the tag is there", cloud.ContainsAll(sim.Servers()[0].Tags, settings.Tags), true)
	must(t, r.AwaitBoot(t.Context(), r.spec("a")))
	expectEqual(t, "the guarded droplets", sim.FirewallDroplets(oceansim.TagFirewallID), []string{r.Member("a").ServerID})
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true})
	login := logIn(t, sim).(*client)
	const missing = "00000000-0000-4000-8000-00000000ffff"
	in := func(name string) []cloud.Pool { return []cloud.Pool{{ID: sim.PoolID(name)}} }
	for says, settings := range map[string]cloud.Settings{
		"would boot exposed":              {SecurityGroups: []string{oceansim.FirewallID}, Tags: []string{"web"}},
		"no firewall":                     {SecurityGroups: []string{missing}},
		"traffic before its health check": {Pools: in("web"), Tags: []string{oceansim.BalancerTag}},
		"Let it select a tag":             {Pools: in("web-next")},
		"no load balancer":                {Pools: []cloud.Pool{{ID: missing}}},
	} {
		expectError(t, login.CheckSettings(t.Context(), smallDroplet("app-v1"), settings, 11), says)
	}
	unknown := cloud.Settings{SecurityGroups: []string{"", oceansim.FirewallID}, Tags: []string{""}, Pools: []cloud.Pool{{}}}
	must(t, login.CheckSettings(t.Context(), smallDroplet("app-v1"), unknown, 11))

	var shape cloud.Shape
	snapshot := strconv.Itoa(oceansim.SnapshotID)
	for says, o := range map[string]Options{
		"available region":     {Region: "nyc2"},
		"no size in fra1":      {Region: "fra1", Size: "c-2"},
		"is not in ams3":       {Region: "ams3", Image: snapshot},
		"needs a disk of 50":   {Region: "fra1", Image: snapshot, Size: "s-1vcpu-1gb"},
		"This VPC is in fra1":  {Region: "ams3", VPC: oceansim.VPCID},
		"has no SSH key 12345": {SSHKeys: []string{oceansim.SSHKeyFingerprint, "12345"}},
	} {
		o.Apply(&shape)
		_, err := login.Resolve(t.Context(), shape, "")
		expectError(t, err, says)
	}
	Options{Region: "fra1", VPC: oceansim.VPCID}.Apply(&shape)
	expectError(t, login.CheckSettings(t.Context(), shape, cloud.Settings{Pools: in("web")}, 11), "another region or VPC")
}

func TestAReservedIPAndAVolumePassToTheNextMember(t *testing.T) {
	t.Parallel()
	// Each action makes the droplet refuse the next for a while.
	sim := start(t, core.Options{NoRateLimit: true, DeleteTime: 300 * time.Millisecond})
	address := sim.AddFloatingIP()
	config := cloud.Group{Owner: ours, Identities: cloud.Identities{FloatingIPs: []string{address}}}
	r := open(t, sim, config)
	r.template.Shape.Stable, r.template.Shape.FloatingIP = true, &cloud.FloatingIP{Supplied: true}
	r.template.Shape.DataVolumes = []cloud.DataVolume{{Size: 10}}
	sim.Inject("service=volumes mutating times=1 drop after-effect")
	for _, id := range []string{"a", "b"} {
		m := r.build(id)
		sim.Inject("mutating times=1 drop after-effect")
		must(t, r.AttachFloatingIP(t.Context(), m))
		got := open(t, sim, config).Member(id)
		if volumes := sim.Volumes(); len(volumes) != 1 || got.FloatingIP != address || got.Damaged || got.Volumes[0] != volumes[0].ID {
			t.Fatalf("the member is %+v, and the volumes are %+v", got.Observed, volumes)
		}

		config.Owner = theirs
		expectError(t, open(t, sim, config).CheckAddresses(t.Context(), r.template, []string{"0"}), "Unassign it there first")
		config.Owner = ours
		must(t, r.Stop(t.Context(), m))
		must(t, r.remove(id))
	}
	expectEqual(t, "unclean detachments", sim.Volumes()[0].UncleanDetachments, 0)
}

func TestADeletionOutlastsABuildAndAPendingEvent(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true, BuildTime: 500 * time.Millisecond})
	r := open(t, sim, cloud.Group{Owner: ours})
	// The cloud accepts this deletion, and loses it.
	must(t, r.ask(r.spec("a")))
	must(t, r.Delete(t.Context(), r.spec("a")))
	must(t, r.AwaitDeletion(t.Context(), r.spec("a")))
	expectEqual(t, "the droplets", len(sim.Servers()), 0)

	m := r.build("b")
	sim.SetLocked(r.Member("b").ServerID, true)
	r.BootTimeout = 200 * time.Millisecond
	if err := r.Delete(t.Context(), m); !errors.Is(err, rolling.ErrStuck) || errors.Is(err, rolling.ErrPlatform) {
		t.Errorf("a droplet that stays locked gives %v", err)
	}
	r.BootTimeout = time.Minute
	time.AfterFunc(200*time.Millisecond, func() { sim.SetLocked(r.Member("b").ServerID, false) })
	must(t, r.remove("b"))
	expectEqual(t, "the droplets", len(sim.Servers()), 0)
}
