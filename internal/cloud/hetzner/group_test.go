package hetzner

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
)

const owner = "5f0c6a1e9b7d42c38a10"

// run is one process's access to the group "web".
type run struct {
	*group
	t        *testing.T
	sim      *hetznersim.Sandbox
	template cloud.Template
	settings cloud.Settings
}

func start(t *testing.T, options core.Options, edit func(*cloud.Shape)) *run {
	t.Parallel()
	sim, login := simulate(t, options)
	shape := plainShape()
	shape.Name = "web"
	if edit != nil {
		edit(&shape)
	}
	resolved, err := login.Resolve(t.Context(), shape, "")
	must(t, err)
	r := &run{group: &group{api: login.(*client)}, t: t, sim: sim, template: cloud.Template{Shape: shape, Resolved: resolved}}
	return r.again()
}

// again is the next run, which knows only what the cloud shows.
func (r *run) again() *run {
	next := *r
	next.group = r.api.Open(&cloud.Group{Owner: owner, Name: "web", BootTimeout: time.Minute, Settings: r.settings}).(*group)
	must(r.t, next.Listing().Reload(r.t.Context()))
	return &next
}

func (r *run) spec(id string) cloud.MemberSpec {
	name := r.template.Shape.MemberName("0", id)
	return cloud.MemberSpec{ID: id, Name: name, Slot: "0", Revision: "r1", Template: r.template, Settings: r.settings}
}

func (r *run) build(m cloud.MemberSpec) error {
	marks := cloud.Marks{Owner: owner, Group: "web", Slot: m.Slot, Member: m.ID, Revision: m.Revision, State: cloud.Starting}
	if err := r.Create(r.t.Context(), m, marks); err != nil {
		return err
	}
	return r.AwaitBoot(r.t.Context(), m)
}

func setReady(marks *cloud.Marks) { marks.State = cloud.Ready }

func TestOnlyABadImageFailsTheRelease(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*run)
		want    error
	}{
		"no stock":      {func(r *run) { r.sim.SetStock("cx23", "fsn1", false) }, cloud.ErrNoHost},
		"no host":       {func(r *run) { r.sim.FailNextAction("create_server", "placement_error") }, cloud.ErrNoHost},
		"a failed host": {func(r *run) { r.sim.FailNextAction("create_server", "server_error") }, rolling.ErrPlatform},
		"the quota": {func(r *run) {
			must(r.t, r.build(r.spec("b")))
			r.sim.SetQuota(core.Quota{Servers: 1})
		}, cloud.ErrQuota},
		"a full placement group": {func(r *run) {
			r.template.Shape.PlacementGroup = "1"
			for n := range int64(MostInPlacement) {
				must(r.t, r.Create(r.t.Context(), r.spec(idText(n)), cloud.Marks{Owner: owner, Member: idText(n)}))
			}
		}, cloud.ErrNoHost},
		"a bad image": {func(r *run) { r.template.Resolved.ImageID = r.sim.AddImage("", "no-boot") }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, core.Options{}, nil)
			c.arrange(r)
			err := r.build(r.spec("a"))
			if err == nil || errors.Is(err, rolling.ErrPlatform) != (c.want != nil) || (c.want != nil && !errors.Is(err, c.want)) {
				t.Errorf("got %v, want an error of the kind %v", err, c.want)
			}
			if left := r.again().Member("a"); left.Server != nil && left.State != rolling.Broken {
				t.Errorf("the next run takes the failed server for %s", left.State)
			}
		})
	}
}

func TestLabelsThatOthersSetMeanwhileStay(t *testing.T) {
	r := start(t, core.Options{}, nil)
	m := r.spec("a")
	must(t, r.build(m))
	s := r.sim.Servers()[0]
	s.Labels["example.com/team"] = "blue"
	r.sim.SetLabels(s.ID, s.Labels)
	must(t, r.SetMarks(t.Context(), m, setReady))
	if got := r.sim.Servers()[0].Labels; got["example.com/team"] != "blue" || got["rolling/state"] != "ready" {
		t.Errorf("the labels are %v", got)
	}

	s.Labels["rolling/owner"] = "another"
	r.sim.SetLabels(s.ID, s.Labels)
	if err := r.SetMarks(t.Context(), m, func(marks *cloud.Marks) { marks.State = cloud.Leaving }); !errors.Is(err, errOtherOwner) {
		t.Errorf("a write to another group's server gives %v", err)
	}
}

func TestOnlyTheGroupsOwnFirewallsAreRemoved(t *testing.T) {
	r := start(t, core.Options{}, nil)
	r.settings.GroupIDs = []string{"1"}
	must(t, r.build(r.spec("a")))
	must(t, r.swapFirewalls(t.Context(), *r.ServerOf("a"), []string{"3"}, nil))

	// The run is killed after it has applied the firewall 2, and the next run no longer wants that.
	r.settings.GroupIDs = []string{"2"}
	remove := r.sim.Inject("path=remove_from_resources status=403")
	if err := r.Configure(t.Context(), r.spec("a"), setReady); err == nil {
		t.Fatal("the removal was not refused")
	}
	remove()
	if got := r.again().ServerOf("a").firewalls(); !slices.Equal(got, []string{"1", "2", "3"}) {
		t.Errorf("halfway the server has the firewalls %v", got)
	}
	r.settings.GroupIDs = nil
	next := r.again()
	must(t, next.Configure(t.Context(), next.spec("a"), setReady))
	if got := r.again().Member("a"); !slices.Equal(got.Groups, []string{"3"}) || got.SetGroups != "" {
		t.Errorf("the server has the firewalls %v, and %q as the group's", got.Groups, got.SetGroups)
	}
}

func TestAStableSlotKeepsItsAddressesAcrossAKilledDeletion(t *testing.T) {
	r := start(t, core.Options{DeleteTime: 300 * time.Millisecond}, func(shape *cloud.Shape) { shape.Stable = true })
	before := r.sim.Objects()
	must(t, r.build(r.spec("a")))
	was := r.ServerOf("a").PublicNet
	must(t, r.Delete(t.Context(), r.spec("a")))
	if state := r.Member("a").State; state != rolling.Deleting {
		t.Errorf("a member whose deletion runs is %s", state)
	}

	r = r.again()
	must(t, r.build(r.spec("b")))
	if now := r.ServerOf("b").PublicNet; now.IPv4.ID != was.IPv4.ID || now.IPv6.ID != was.IPv6.ID || !r.Member("b").Lasting {
		t.Errorf("the slot had %+v, and now has %+v", was, now)
	}
	must(t, r.Delete(t.Context(), r.spec("b")))
	must(t, r.again().DeleteIdle(t.Context(), nil))
	if after := r.sim.Objects(); !slices.Equal(after, before) {
		t.Errorf("the project has %q, want %q", after, before)
	}
}

func TestWhatASuccessorCouldNotGetIsRefusedFirst(t *testing.T) {
	r := start(t, core.Options{}, func(shape *cloud.Shape) {
		shape.Stable = true
		shape.DataVolumes = []cloud.DataVolume{{Size: 10}}
	})
	_, err := r.PrepareVolumes(t.Context(), r.spec("a"))
	must(t, err)
	must(t, r.build(r.spec("a")))
	r.template.Shape.Zones = []string{"nbg1"}
	wantError(t, r.CheckAddresses(t.Context(), r.template, []string{"0"}), "primary_ip web-0-ipv4-5f0c6a1e, which cannot leave fsn1")
	wantError(t, r.CheckVolumes(t.Context(), r.template, []string{"0"}), "volume web-0-data0-5f0c6a1e, which cannot leave fsn1")

	plain := r.spec("b")
	plain.Name, plain.Slot, plain.Template.Shape.Stable = "web-1", "7", false
	must(t, r.build(plain))
	r.Identities.FixedIPs = [][]string{{"", r.Member("b").Address}}
	err = r.CheckAddresses(t.Context(), r.template, []string{"1"})
	wantError(t, err, "needs the name web-1", "Set its auto_delete to false", "which the server web-1 has")
}

func wantError(t *testing.T, err error, says ...string) {
	t.Helper()
	for _, text := range says {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}

func TestATargetPassesOnlyOnEveryPort(t *testing.T) {
	for statuses, want := range map[string]cloud.Verdict{
		"":                  cloud.NoVerdict,
		"healthy":           cloud.NoVerdict,
		"healthy,unknown":   cloud.NoVerdict,
		"healthy,healthy":   cloud.Passing,
		"unhealthy,healthy": cloud.Failing,
	} {
		target := &schema.LoadBalancerTarget{HealthStatus: cloud.Convert(cloud.SplitList(statuses),
			func(status string) schema.LoadBalancerTargetHealthStatus {
				return schema.LoadBalancerTargetHealthStatus{Status: status}
			})}
		if got := entryOf(&schema.LoadBalancer{Services: make([]schema.LoadBalancerService, 2)}, "7", target); got.Verdict != want {
			t.Errorf("%q gives %+v", statuses, got)
		}
		if got := entryOf(&schema.LoadBalancer{}, "7", target); got.Verdict != cloud.Offline {
			t.Errorf("with no service, %q gives %+v", statuses, got)
		}
	}
}

func TestATargetSurvivesLostRepliesAndReportsItsHealth(t *testing.T) {
	r := start(t, core.Options{}, nil)
	m, pool := r.spec("a"), cloud.Pool{ID: hetznersim.WebPoolID}
	r.Settings.Pools = []cloud.Pool{pool}
	must(t, r.build(m))
	lost := map[string]bool{}
	r.sim.Intercept(func(request core.Request) core.Fault {
		first := request.Mutating && !lost[request.Path]
		lost[request.Path] = true
		return core.Fault{Drop: first, AfterEffect: first}
	})
	r.sim.SetSick(r.Member("a").ServerID, true)
	_, err := r.Join(t.Context(), m, pool, 1)
	must(t, err)
	must(t, cloud.Poll(t.Context(), time.Minute, func(ctx context.Context) (bool, error) {
		err := r.RefreshPoolEntries(ctx, time.Now())
		return r.Member("a").Entries[0].Verdict == cloud.Failing, err
	}))
	entry := r.Member("a").Entries[0]
	must(t, r.StopTraffic(t.Context(), m, entry.ID))
	must(t, r.DeleteEntry(t.Context(), m, entry.ID))
	if left := r.sim.PoolServers("web"); len(left)+len(r.Member("a").Entries) > 0 || !strings.HasPrefix(entry.Status, "unhealthy on port") {
		t.Errorf("the target was %q, and the load balancer still has %v", entry.Status, left)
	}
}

func TestASpentRateLimitOnlySlowsACreate(t *testing.T) {
	r := start(t, core.Options{}, nil)
	r.sim.SetRequestsLeft(0)
	must(t, r.build(r.spec("a")))
	refused := cloud.Filter(r.sim.Requests(), func(request core.Request) bool { return request.Status == http.StatusTooManyRequests })
	if len(refused) > 2 || len(r.sim.Servers()) != 1 {
		t.Errorf("%d requests were refused, and there are %d servers", len(refused), len(r.sim.Servers()))
	}
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	const script = "#!/bin/sh\nexport PASSWORD=swordfish"
	r := start(t, core.Options{}, nil)
	m := r.spec("a")
	m.UserData = []byte(script)
	r.sim.Intercept(func(core.Request) core.Fault {
		return core.Fault{Status: http.StatusBadRequest, Message: "the token " + hetznersim.Token[:32] + "... sent " + script}
	})
	err := r.build(m)
	wantError(t, err, "the token (token withheld)... sent (user data withheld)")
	if text := err.Error(); strings.Contains(text, hetznersim.Token[:8]) || strings.Contains(text, "swordfish") {
		t.Errorf("got %s", text)
	}
}

func TestALoginSaysWhatIsWrongWithIt(t *testing.T) {
	t.Setenv("HCLOUD_TOKEN", "")
	sim, _ := simulate(t, core.Options{})
	for want, config := range map[string]Config{
		"there is no token":               {Endpoint: sim.Endpoint()},
		"this one has 6 characters":       {Endpoint: sim.Endpoint(), Token: "secret\r\n"},
		"the endpoint is not a URL":       {Endpoint: "127.0.0.1", Token: hetznersim.Token},
		"a token that may read and write": {Endpoint: sim.Endpoint(), Token: strings.Repeat("x", 64)},
	} {
		login, err := Connect(config, "test")
		if err == nil {
			_, err = login.Resolve(t.Context(), plainShape(), "")
		}
		wantError(t, err, want)
	}
}

func TestNamesAreCheckedTogether(t *testing.T) {
	r := start(t, core.Options{}, nil)
	_, err := r.api.Resolve(t.Context(), cloud.Shape{
		ImageID: r.sim.AddImage("", "app-v1"), FlavorName: "cax11", Zones: []string{"ash"}, SSHKeys: []string{"nobody"},
		PlacementGroup: "99", Networks: []cloud.Network{{ID: Public}, {ID: "98"}},
	}, "")
	wantError(t, err, "is for x86, and cax11 is arm", `no cax11 in "ash"`, `"nobody"`, "placement group with the id 99", "network with the id 98")

	settings := cloud.Settings{SecurityGroups: []string{"97"}, Pools: []cloud.Pool{{ID: "96"}, {ID: "3", SubnetID: Private}}}
	r.template.Shape.Networks = []cloud.Network{{ID: Public}, {ID: "1"}, {ID: "2", SubnetID: "2-192.0.2.0/24"}}
	r.template.Shape.Zones = []string{"fsn1", "ash"}
	wantError(t, r.api.CheckSettings(t.Context(), r.template.Shape, cloud.Settings{Pools: []cloud.Pool{{ID: "2"}}}, 26),
		"load balancer web-next is in the network zone eu-central, and cannot reach ash", "takes 25 targets")
	r.template.Identities.FixedIPs = [][]string{nil, {"192.0.2.7"}}
	wantError(t, r.api.Preflight(t.Context(), &r.template, &settings, cloud.Needs{Building: true, Monitors: true}),
		"firewall with the id 97", "load balancer with the id 96", "none of the members' networks", "has no service",
		"192.0.2.7 is no address", "backend has no subnet", "network private is in the network zone")
}

func TestSelectors(t *testing.T) {
	for selector, want := range map[string]bool{
		"role=web": true, "role==web": true, "role": true, "!env": true, "env!=test": true, "role in (db, web)": true,
		"env notin (a,b)": true, "role=web,tier=": true, "rolling/group=web": true, "rolling/owner": true, "rolling/state!=leaving": true,
		"role=db": false, "env": false, "!role": false, "role!=web": false, "role notin (db,web)": false, "role in (db)": false,
		"role=web,env=prod": false, "role=web,!rolling/owner": false, "domain": false,
	} {
		if got := selects(selector, labels{"role": "web", "tier": ""}); got != want {
			t.Errorf("%s: got %v", selector, got)
		}
	}
}
