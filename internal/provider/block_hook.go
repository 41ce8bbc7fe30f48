package provider

import (
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
)

const whenOptions = "`\"after_healthy\"`, `\"before_stop\"` or `\"after_delete\"`."

const groupWhenOptions = "`\"before_create\"`, " + whenOptions + " The first and the last cannot run on the member."

const whenOptionsWithoutDelete = "`\"after_healthy\"` or `\"before_stop\"`."

const rolloutHookOptions = " Also `\"before_rollout\"` or `\"after_rollout\"`, which run once for each new revision, " +
	"as for a migration, and never for a revert or a repair. With `on = \"member\"` they run on one member."

func hookBlock(whenDescription string) schema.Block {
	return repeatedBlock("A command to run at a point in each member's life, or around a rollout. "+
		"It runs at least once, so it must be safe to repeat. "+
		"It gets the member's facts as `ROLLING_*` variables.", attributes{
		"when":    requiredText(whenDescription + rolloutHookOptions),
		"run":     requiredText("The command, for `/bin/sh` (`cmd` on Windows)."),
		"on":      onArg(),
		"timeout": textArg("How long it may take. Default: `\"5m\"`."),
		"on_failure": textArg("`\"fail\"` stops the rollout, and `\"continue\"` warns. " +
			"For a member that is dead or never served, a failure of `before_stop` only warns. Default: `\"fail\"`."),
	}, nil)
}

// readHooks takes the points that only this kind of resource has.
func readHooks(v value, ownPoints ...string) []hook.Hook {
	points := slices.Concat(ownPoints, []string{
		string(hook.AfterHealthy), string(hook.BeforeStop), string(hook.AfterDelete), string(hook.BeforeRollout), string(hook.AfterRollout),
	})
	var hooks []hook.Hook
	for _, block := range v.items() {
		hooks = append(hooks, hook.Hook{
			When:     hook.When(block.get("when").choice("", points...)),
			Run:      block.get("run").nonEmpty(),
			OnMember: runsOnMember(block),
			Timeout:  block.get("timeout").duration(5*time.Minute, shortestDuration),
			Continue: block.get("on_failure").choice("fail", "continue") == "continue",
		})
	}
	return hooks
}

// readUpdateHooks is for a resource that deletes nothing.
func readUpdateHooks(v value, resource string) []hook.Hook {
	hooks := readHooks(v)
	for i, block := range v.items() {
		if hooks[i].When == hook.AfterDelete {
			block.get("when").errorf(`%s deletes nothing, so this would never run. Use "before_stop" or "after_healthy".`, resource)
		}
	}
	return hooks
}
