package digitalocean

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/oceansim"
)

func isCreate(r core.Request) bool { return r.Mutating && r.Path == "/v2/droplets" }

func markTagsOf(sim *oceansim.Sandbox) []string { return cloud.Filter(sim.Tags(), isMark) }

func TestALostCreateWithLateTagsMakesOneDroplet(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true})
	// A droplet of the same name is another group's, and must not be taken.
	open(t, sim, cloud.Group{Owner: theirs}).build("a")
	sim.SetDelays(oceansim.Delays{Unseen: 200 * time.Millisecond, Tags: time.Second})
	sim.Intercept(func(r core.Request) core.Fault { return core.Fault{Drop: isCreate(r), AfterEffect: true} })
	r := open(t, sim, cloud.Group{Owner: ours})
	r.build("a")
	servers := sim.Servers()
	if len(servers) != 2 || r.Member("a").ServerID != servers[1].ID {
		t.Errorf("the member has the droplet %s of %+v", r.Member("a").ServerID, servers)
	}
}

func TestTheNextRunFindsADropletWhoseTagsAreLate(t *testing.T) {
	t.Parallel()
	for name, find := range map[string]func(*testing.T, *oceansim.Sandbox) string{
		"an update": func(t *testing.T, sim *oceansim.Sandbox) string {
			return open(t, sim, cloud.Group{Owner: ours}).Member("a").ServerID
		},
		"a first create": func(t *testing.T, sim *oceansim.Sandbox) string {
			anchors, err := logIn(t, sim).Anchors(t.Context())
			must(t, err)
			return cloud.ItemAt(anchors, 0).ServerID
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := start(t, core.Options{NoRateLimit: true})
			sim.SetDelays(oceansim.Delays{Unseen: 300 * time.Millisecond, Tags: time.Second})
			killed := open(t, sim, cloud.Group{Owner: ours, Creating: true})
			must(t, killed.ask(killed.spec("a")))
			expectEqual(t, "the droplet", find(t, sim), sim.Servers()[0].ID)
		})
	}
}

func TestTagsThatNeverComeAreAdded(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true, TagLag: time.Hour})
	r := open(t, sim, cloud.Group{Owner: ours, Settings: cloud.Settings{Tags: []string{oceansim.FirewallTag}}})
	r.BootTimeout = 2 * time.Second
	r.build("a")
	expectEqual(t, "the state", open(t, sim, cloud.Group{Owner: ours}).Member("a").State, rolling.Ready)
	expectEqual(t, "the guarded droplets", sim.FirewallDroplets(oceansim.TagFirewallID), []string{r.Member("a").ServerID})
}

func TestAKilledRunLeaksNoTagAndDeletesNoOther(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true})
	settings := cloud.Settings{Tags: []string{"shared"}}
	open(t, sim, cloud.Group{Owner: theirs, Settings: settings}).build("other")
	before := sim.Objects()
	for nth, reached := 1, true; reached; nth++ {
		r := open(t, sim, cloud.Group{Owner: ours, Settings: settings})
		m := r.build("a")
		r.build("b")
		reached = killedAt(sim, nth, func() {
			if r.SetMarks(t.Context(), m, func(marks *cloud.Marks) { marks.HostKey = strings.Repeat("key/", 50) }) == nil {
				_ = r.remove("a")
			}
		})
		next := open(t, sim, cloud.Group{Owner: ours, Known: cloud.Snapshot{Members: []cloud.Observed{{ID: "a", ServerID: "1"}}}})
		expectEqual(t, "the other member", next.Member("b").Marks(), r.Member("b").Marks())
		next.destroy()
		expectEqual(t, "the team's objects", sim.Objects(), before)
	}
}

func TestAKilledTakeoverLeavesNothingOfEitherOwner(t *testing.T) {
	t.Parallel()
	const killedOwner = "cccccccccccccccccccc"
	sim := start(t, core.Options{NoRateLimit: true})
	before := sim.Objects()
	takeOver := func(owner string) error {
		r := open(t, sim, cloud.Group{Owner: owner, Creating: true})
		anchors, err := r.api.Anchors(t.Context())
		must(t, err)
		takeover := cloud.Takeover{Anchors: anchors}
		for _, a := range anchors {
			takeover.Owners = append(takeover.Owners, append(a.From, a.Owner)...)
		}
		return r.TakeOver(t.Context(), takeover)
	}
	for nth, reached := 2, true; reached; nth += 3 {
		first := open(t, sim, cloud.Group{Owner: theirs, Creating: true})
		first.template.Shape.Stable, first.template.Shape.DataVolumes = true, []cloud.DataVolume{{Size: 1}}
		first.build("a")
		reached = killedAt(sim, nth, func() { _ = takeOver(killedOwner) })
		must(t, takeOver(ours))
		r := open(t, sim, cloud.Group{Owner: ours})
		expectEqual(t, "the state", r.Member("a").State, rolling.Ready)
		r.destroy()
		_, err := r.DisposeOfVolumes(t.Context(), []bool{true})
		must(t, err)
		expectEqual(t, "the team's objects", sim.Objects(), before)
	}
}

func TestACreateThatWasKilledBeforeItsDropletCanBeTakenOver(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true})
	before := sim.Objects()
	for _, nth := range []int{2, 3} {
		killed := open(t, sim, cloud.Group{Owner: theirs, Creating: true})
		killedAt(sim, nth, func() { _ = killed.ask(killed.spec("a")) })
		r := open(t, sim, cloud.Group{Owner: ours, Creating: true})
		r.api.awaited.Store(theirs+"a", true) // There is no droplet to wait for.
		anchors, err := r.api.Anchors(t.Context())
		if len(anchors) != 1 || anchors[0].Creating != cloud.NameDigest("web") || anchors[0].Revision != "r1" {
			t.Fatalf("a kill at write %d leaves the anchors %+v (%v)", nth, anchors, err)
		}
		must(t, r.TakeOver(t.Context(), cloud.Takeover{Owners: []string{theirs}, Anchors: anchors}))
		expectEqual(t, "the team's objects", sim.Objects(), before)
	}
}

func TestAMemberOutlivesItsDroplet(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true})
	r := open(t, sim, cloud.Group{Owner: ours})
	r.build("a")
	known := cloud.Snapshot{Members: []cloud.Observed{r.Member("a").Observed}}
	sim.DeleteServer(r.Member("a").ServerID)
	next := open(t, sim, cloud.Group{Owner: ours, Known: known})
	if members := next.Members(); len(members) != 1 || members[0].State != rolling.Remains || members[0].Slot != "0" {
		t.Fatalf("the members are %+v", members)
	}
	must(t, next.remove("a"))
	expectEqual(t, "the tags", markTagsOf(sim), []string{})
}

func TestADropletThatOnlySeemsGoneKeepsItsTags(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true})
	r := open(t, sim, cloud.Group{Owner: ours})
	r.build("a")
	tags := sim.Tags()
	sim.Intercept(func(r core.Request) core.Fault {
		if strings.HasPrefix(r.Path, "/v2/droplets/") {
			return core.Fault{Status: 404}
		}
		return core.Fault{Empty: r.Path == "/v2/droplets"}
	})
	must(t, r.Listing().Reload(t.Context()))
	r.destroy()
	expectEqual(t, "the tags", sim.Tags(), tags)
}

func TestTheUsersTagsIgnoreLetterCase(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true})
	r := open(t, sim, cloud.Group{Owner: ours, Settings: cloud.Settings{Tags: []string{"env:old"}}})
	for _, tag := range []string{"Env:Old", "Env:New"} {
		_, err := r.api.createTag(t.Context(), tag)
		must(t, err)
	}
	m := r.build("a")
	m.Settings.Tags = []string{"env:new"}
	must(t, r.Configure(t.Context(), m, func(*cloud.Marks) {}))
	expectEqual(t, "the droplet's tags", slices.DeleteFunc(sim.Servers()[0].Tags, isMark), []string{"Env:New"})
	expectEqual(t, "the digest", open(t, sim, cloud.Group{Owner: ours}).Member("a").Labels,
		cloud.LabelsDigest(m.Settings.Fingerprints(), m.Settings.Tags, nil))
	r.destroy()
	if !cloud.ContainsAll(sim.Tags(), []string{"Env:Old", "Env:New"}) {
		t.Errorf("the team has only the tags %q", sim.Tags())
	}
}

func TestAFailedBuildIsBlamedOnTheReleaseAndLeavesNothing(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true, BuildTime: 100 * time.Millisecond})
	before := sim.Objects()
	r := open(t, sim, cloud.Group{Owner: ours})
	var err error
	r.template.Resolved, err = r.api.Resolve(t.Context(), smallDroplet("no-boot"), "")
	must(t, err)
	must(t, r.ask(r.spec("a")))
	if err := r.AwaitBoot(t.Context(), r.spec("a")); err == nil || errors.Is(err, rolling.ErrPlatform) {
		t.Errorf("the build gives %v", err)
	}
	r.destroy()
	expectEqual(t, "the team's objects", sim.Objects(), before)
}
