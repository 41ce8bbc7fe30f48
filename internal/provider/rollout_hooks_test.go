package provider

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// hookedResource is a resource whose hooks write their names to a file. A hook fails while there is a file named fail-NAME.
type hookedResource struct {
	*protocolClient
	// newClient starts another provider.
	newClient func() *protocolClient
}

type hookedGroup struct {
	hookedResource
	project project
}

func (p project) hookedGroup() hookedGroup {
	return hookedGroup{hookedResource{p.client(), p.client}, p}
}

func (g hookedGroup) with(release string, more arguments) arguments {
	hookNamed := func(when, name string) arguments {
		return arguments{"when": when, "run": "echo " + name + " >>ran; echo oops; test ! -e fail-" + name}
	}
	return webGroup(merged(arguments{
		"triggers": map[string]string{"release": release},
		"hook": []arguments{
			hookNamed("after_rollout", "notify"), hookNamed("before_rollout", "backup"), hookNamed("before_rollout", "migrate"),
			hookNamed("after_rollout", "tidy"), hookNamed("after_healthy", "member"),
		},
	}, more), nil)
}

// run refreshes and applies, with the named hook failing if there is a name, and checks which hooks have run.
func (g hookedResource) run(args arguments, failing, want string) (said string) {
	g.t.Helper()
	noError(g.t, os.WriteFile("ran", nil, 0o600))
	noError(g.t, os.WriteFile("fail-"+failing, nil, 0o600))
	if !g.state.IsNull() {
		g.refresh()
	}
	said = g.apply(g.config(args))
	noError(g.t, os.Remove("fail-"+failing))
	if got := wordsIn(g.t, "ran"); !slices.Equal(got, strings.Fields(want)) || hasError(said) != (failing != "") {
		g.t.Fatalf("the hooks %v have run, want %s. The apply said: %s", got, want, said)
	}
	return said
}

// runUnsaved forgets what the apply would save, as when Terraform is killed.
func (g hookedGroup) runUnsaved(args arguments, failing, want string) {
	g.t.Helper()
	before := *g.protocolClient
	g.run(args, failing, want)
	*g.protocolClient = before
}

func newHookedGroup(t *testing.T) hookedGroup {
	g := newProject(t).hookedGroup()
	said := g.run(g.with("1", nil), "", "backup migrate member member notify tidy")
	wantSaid(t, said, "web: this plan runs hooks")
	return g
}

func TestRolloutHooksRunOnceForEachRevision(t *testing.T) {
	g := newHookedGroup(t)
	g.run(g.with("1", arguments{"size": 3}), "", "member")
	g.run(g.with("1", arguments{"member_triggers": map[string]string{"0": "again"}}), "", "member")

	servers := g.project.serverIDs()
	said := g.run(g.with("2", nil), "migrate", "backup migrate")
	wantSaid(t, said, "Hooks: before_rollout runs before the first member changes. after_rollout runs once", "hook[2] (before_rollout)", "oops")
	g.project.wantServers(servers)
	g.run(g.with("2", nil), "tidy", "migrate member member notify tidy")
	g.run(g.with("2", nil), "", "tidy")
	g.refresh()
	g.planNothing(g.config(g.with("2", nil)))

	g.run(g.with("1", nil), "", "member member")
	ownScript := arguments{"member": []arguments{{"slot": "1", "user_data": "#!/bin/sh\n"}}}
	g.run(g.with("1", ownScript), "", "backup migrate member notify tidy")
}

func TestRolloutHooksAreNotRepeatedAfterAKill(t *testing.T) {
	g := newHookedGroup(t)
	g.runUnsaved(g.with("2", nil), "migrate", "backup migrate")
	g.runUnsaved(g.with("2", nil), "tidy", "migrate member member notify tidy")
	g.runUnsaved(g.with("2", nil), "", "tidy")
	g.run(g.with("2", nil), "", "")
	g.refresh()
	g.planNothing(g.config(g.with("2", nil)))
}

func TestRolloutHooksSpanTheStages(t *testing.T) {
	g := newHookedGroup(t)
	stage := func(limit string) arguments {
		return g.with("2", arguments{"rollout": arguments{"update_limit": limit}})
	}
	g.run(stage("0"), "", "")
	wantSaid(t, g.run(stage("1"), "", "backup migrate member"), "after_rollout waits until update_limit")
	g.refresh()
	g.planNothing(g.config(stage("1")))

	// The state has the revision already, so only the record shows that hooks are left.
	shrunk := merged(stage("1"), arguments{"size": 1})
	g.run(shrunk, "notify", "notify")
	g.run(shrunk, "", "notify tidy")
}

func TestASlotThatIsAheadSkipsNoRolloutHook(t *testing.T) {
	g := newHookedGroup(t)
	scripts := func(first, second, limit string) arguments {
		members := []arguments{scripted("0", first), scripted("1", second)}
		return g.with("1", arguments{"member": members, "rollout": arguments{"update_limit": limit}})
	}
	g.run(scripts("a", "a", "2"), "", "backup migrate member member notify tidy")
	g.run(scripts("b", "b", "1"), "", "backup migrate member")
	// Slot 1 has the script "a" from the first of these revisions, which does not show that the third has begun.
	g.run(scripts("c", "a", "2"), "", "backup migrate member notify tidy")
}

func TestGrowthIsNoNewRelease(t *testing.T) {
	g := newProject(t).hookedGroup()
	grown := func(release string, size, gigabytes int, members ...arguments) arguments {
		hooked := g.with(release, nil)
		return withVolume(size, gigabytes, arguments{"member": members, "hook": hooked["hook"], "triggers": hooked["triggers"]})
	}
	wantNoHooks := func(args arguments, want string) {
		t.Helper()
		if said := g.run(args, "", want); strings.Contains(said, "_rollout") {
			t.Errorf("the plan announces hooks: %s", said)
		}
		g.refresh()
		g.planNothing(g.config(args))
	}
	g.run(grown("1", 1, 1), "", "backup migrate member notify tidy")
	wantNoHooks(grown("1", 2, 1, scripted("1", "a")), "member")
	wantNoHooks(grown("1", 2, 2, scripted("1", "a")), "")
	wantNoHooks(grown("1", 1, 2), "")

	// Growth neither repeats the finished hooks of a release, nor drops the others.
	g.run(grown("2", 1, 2), "notify", "backup migrate member notify")
	g.run(grown("2", 2, 2, scripted("1", "a")), "tidy", "member notify tidy")
	g.run(grown("2", 2, 3, scripted("1", "a")), "", "tidy")

	g.handOver(grown("2", 2, 4, scripted("1", "a")))
	g.run(grown("2", 2, 4, scripted("1", "a")), "", "member member")
}

// handOver is the Delete of a -replace. The next apply is the Create.
func (g hookedResource) handOver(args arguments) {
	g.t.Helper()
	// The CLI plans an update and then a create, and gives the Delete the private state of the create's plan.
	g.server = g.newClient().server
	update, said := g.plan(g.config(args))
	g.must(said)
	successor := g.withoutState()
	successor.private = update.PlannedPrivate
	create, said := successor.plan(g.config(args))
	g.must(said)
	// The apply has a provider of its own, which has not counted the planned create.
	g.server = g.newClient().server
	successor.server = g.server
	none := g.encode(successor.state)
	deleted, err := g.server.ApplyResourceChange(g.t.Context(), &tfprotov6.ApplyResourceChangeRequest{
		TypeName: g.typeName, PriorState: g.encode(g.state), Config: none, PlannedState: none, PlannedPrivate: create.PlannedPrivate,
	})
	noError(g.t, err)
	g.must(describeDiagnostics(deleted.Diagnostics))
	*g.protocolClient = *successor
}

func TestAReplacementRunsOnlyTheRolloutHooksThatAreLeft(t *testing.T) {
	g := newHookedGroup(t)
	replace := func(args arguments, failing, want string) {
		t.Helper()
		g.handOver(args)
		g.run(args, failing, want)
	}
	stage := func(release string) {
		t.Helper()
		g.run(g.with(release, arguments{"rollout": arguments{"update_limit": "0"}}), "", "")
	}
	// A hook that is added after the rollout has finished is not left.
	extended := g.with("1", nil)
	extended["hook"] = append(extended["hook"].([]arguments), arguments{"when": "after_rollout", "run": "echo added >>ran"})
	replace(extended, "", "member member")
	stage("2")
	replace(g.with("2", nil), "", "backup migrate member member notify tidy")

	// The state and the members have the revision, so only the members' marks show that a hook is left.
	stage("3")
	g.run(g.with("3", nil), "tidy", "backup migrate member member notify tidy")
	replace(g.with("3", nil), "tidy", "member member tidy")
	replace(g.with("3", nil), "", "tidy")
}

func TestAReplacementKeepsEachSlotsOwnValues(t *testing.T) {
	p := newProject(t)
	g := p.hookedGroup()
	g.settle(stableGroup(3, firstMember, scripted("1", "one")))
	next := stableGroup(3, firstMember, scripted("2", "two"))
	p.wantReplaced(func() { g.handOver(next) })
	p.wantReplaced(func() { g.settle(next) }, "0", "1", "2")
	p.wantSlots("db01.prod shared first", "web-1 shared any", "web-2 two any")
}

func TestAReplacementOfAUnitRunsTheRolloutHookThatIsLeft(t *testing.T) {
	h := newHosts(t, 1)
	unit := func(release string) arguments {
		hooks := []arguments{
			{"when": "before_rollout", "run": "echo migrate >>ran"},
			{"when": "after_rollout", "run": "echo notify >>ran; test ! -e fail-notify"},
		}
		return h.webUnit(arguments{"triggers": map[string]string{"release": release}, "hook": hooks}, 0)
	}
	u := hookedResource{protocolClient: h.client(), newClient: h.client}
	u.run(unit("1"), "", "migrate notify")
	u.run(unit("2"), "notify", "migrate notify")
	u.handOver(unit("2"))
	u.run(unit("2"), "", "notify")
	u.handOver(unit("2"))
	u.run(unit("2"), "", "")
}
