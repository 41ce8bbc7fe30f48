package provider

import (
	"os"
	"slices"
	"strings"
	"testing"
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
