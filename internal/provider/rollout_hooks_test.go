package provider

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// hookedGroup is a group whose hooks write their names to a file. A hook fails while there is a file named fail-NAME.
type hookedGroup struct {
	*protocolClient
	project project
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
func (g hookedGroup) run(args arguments, failing, want string) (said string) {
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
	p := newProject(t)
	g := hookedGroup{p.client(), p}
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

func TestAReplacementRunsOnlyTheRolloutHooksThatAreLeft(t *testing.T) {
	g := newHookedGroup(t)
	replace := func(args arguments, want string) {
		t.Helper()
		// The CLI plans an update and then a create, and gives the Delete the private state of the create's plan.
		g.server = g.project.client().server
		update, said := g.plan(g.config(args))
		g.must(said)
		successor := g.withoutState()
		successor.private = update.PlannedPrivate
		create, said := successor.plan(g.config(args))
		g.must(said)
		// The apply has a provider of its own, which has not counted the planned create.
		g.server = g.project.client().server
		successor.server = g.server
		none := g.encode(successor.state)
		deleted, err := g.server.ApplyResourceChange(t.Context(), &tfprotov6.ApplyResourceChangeRequest{
			TypeName: g.typeName, PriorState: g.encode(g.state), Config: none, PlannedState: none, PlannedPrivate: create.PlannedPrivate,
		})
		noError(t, err)
		g.must(describeDiagnostics(deleted.Diagnostics))
		*g.protocolClient = *successor
		g.run(args, "", want)
	}
	replace(g.with("1", nil), "member member")
	g.run(g.with("2", arguments{"rollout": arguments{"update_limit": "0"}}), "", "")
	replace(g.with("2", nil), "backup migrate member member notify tidy")
}
