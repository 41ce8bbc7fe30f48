package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func groupRolloutBlock() schema.Block {
	arguments := merged(rolloutArguments(), attributes{
		"max_surge": textArg("How many servers may exist beyond `size`: a count, or a percentage such as `\"25%\"`, rounded up. " +
			"Default: `1`, or `0` with `stable_identity`."),
		"max_unavailable": textArg("How many members may be out of service: a count, or a percentage, rounded down. " +
			"Members that are already down count. " +
			"If rounding leaves both limits at 0, this becomes 1. Default: `0`, or `1` with `stable_identity`."),
		"keep_failed": flagArg("Keep the server whose failure stopped the rollout, out of the load balancer, until the next apply. " +
			"It takes one place of the budget, so with `max_surge = 0` its slot is not refilled. Default: `false`."),
	})
	return singleBlock("How members are replaced. Changing it touches no member.", arguments, nil)
}

func hostRolloutBlock() schema.Block {
	arguments := merged(rolloutArguments(), attributes{
		"max_unavailable": textArg("How many hosts may be in mid-update or down: a count, or a percentage, rounded down to no less than 1. " +
			"`0` needs an `on_change` that keeps a host serving, and updates one at a time. Default: `1`."),
		"keep_failed": flagArg("Leave the host whose failure stopped the rollout as it is, to debug. Default: `false`."),
	})
	return singleBlock("How hosts are updated. Changing it touches no host.", arguments, nil)
}

func rolloutArguments() attributes {
	return attributes{
		"canary": textArg("How many members of a new revision must be proven before the rest start: a count, or a percentage, rounded up. " +
			"`0` turns it off. A first create starts all members at once. Default: `1`."),
		"lockstep": flagArg("Roll whole batches, one after another. Default: `false`, which reuses a freed place at once."),
		"pause":    textArg("How long to wait after the canary, and between lockstep batches. Default: `\"0s\"`."),
		"bake_time": textArg("How long the apply keeps watching the members and the alarms after the last member of a new revision. " +
			"A failure meanwhile is the rollout's, and `on_failure` decides. Default: `\"0s\"`."),
		"update_limit": textArg("Hold the rollout, with an empty plan, once this many members have the new revision: a count, " +
			"or a percentage, rounded up. " +
			"Raise it to promote. Default: `\"100%\"`."),
		"when_closed": textArg("What to do once the remaining work needs a `window` and none is open: `\"fail\"`, `\"wait\"` for the next, " +
			"or `\"defer\"`, which warns, succeeds and leaves the work pending. Default: `\"fail\"`."),
		"last": textArg("A command for `/bin/sh` (`cmd` on Windows) that exits with 0 for a member that must go last, such as a leader, " +
			"and with 1 for any other. It runs just before each healthy member's turn, with the member's facts as `ROLLING_*` variables. " +
			"A member for which it gives no answer within 30 seconds is not begun. Default: none."),
		"last_on": textArg("Where `last` runs: `\"local\"` or `\"member\"`, as for a hook's `on`. Default: `\"local\"`."),
		"one_zone_at_a_time": flagArg("Finish the members of one zone before those of the next begin, within the budget. " +
			"A group must list its zones or locations, and each host needs a `zone`, which `cloud_hosts` takes from the server. " +
			"Default: `false`."),
		"max_failures": numberArg("How many failed attempts are retried before the rollout stops. Default: `0`."),
		"on_failure": textArg("`\"halt\"` undoes the failed member and keeps the good new ones. " +
			"`\"rollback\"` returns every member to the last good revision. Default: `\"halt\"`."),
	}
}

// readSharedRollout reads the arguments that every resource's rollout block has.
func readSharedRollout(v value, size int) rolling.Policy {
	return rolling.Policy{
		Canary:      readCanary(v).RoundedUp(size),
		Lockstep:    v.get("lockstep").flag(false),
		Pause:       v.get("pause").duration(0, 0),
		UpdateLimit: readUpdateLimit(v).RoundedUp(size),
		MaxFailures: v.get("max_failures").integer(0, 0, 10_000),
		Rollback:    v.get("on_failure").choice("halt", "rollback") == "rollback",
		KeepFailed:  v.get("keep_failed").flag(false),
		Last:        readLast(v),

		OneZoneAtATime: v.get("one_zone_at_a_time").flag(false),
	}
}

func readLast(rollout value) rolling.LastCommand {
	on := rollout.get("last_on")
	if on.present() && rollout.get("last").absent() {
		on.errorf("It says where the command of last runs, and there is no such command. Set last, or remove this.")
	}
	return rolling.LastCommand{Run: rollout.get("last").nonEmpty(), OnMember: on.choice("local", "member") == "member"}
}

func readCanary(rollout value) rolling.Amount {
	return rollout.get("canary").amount(rolling.Amount{Value: 1})
}

func readUpdateLimit(rollout value) rolling.Amount {
	return rollout.get("update_limit").amount(rolling.Amount{Value: 100, Percent: true})
}

// readHostRollout rounds max_unavailable down, but not to 0: "10%" of 3 hosts is 1. Only 0 and "0%" give 0.
func readHostRollout(v value, size int) rolling.Policy {
	policy := readSharedRollout(v, size)
	if unavailable := v.get("max_unavailable").amount(rolling.Amount{Value: 1}); unavailable.Value > 0 {
		policy.MaxUnavailable = max(1, unavailable.RoundedDown(size))
	}
	return policy
}

// readHostPolicy reads a resource's health, rollout and window blocks. The policy
// depends on the number of hosts, which may not be known yet.
func readHostPolicy(root value) (health.Check, func(size int) rolling.Policy) {
	// Read once here, for the errors.
	rollout := root.get("rollout")
	policy := readHostRollout(rollout, 0)
	check := readHealth(root.get("health"), &policy)
	readWindows(root, &policy)
	readWatch(root, &policy)
	checkPause(rollout)

	// Later readings report no error again.
	rollout.diags = &diag.Diagnostics{}
	return check, func(size int) rolling.Policy {
		counts := readHostRollout(rollout, size)
		sized := policy
		sized.Canary = counts.Canary
		sized.UpdateLimit = counts.UpdateLimit
		sized.MaxUnavailable = counts.MaxUnavailable
		return sized
	}
}

// checkPause refuses a pause that would never come.
func checkPause(v value) {
	if !v.known() || v.get("pause").duration(0, 0) == 0 {
		return
	}
	hasCanary := readCanary(v).Value > 0
	if !hasCanary && !v.get("lockstep").flag(false) {
		v.get("pause").errorf("A pause comes after the canary and between lockstep batches, and there is neither. " +
			"Set canary or lockstep, or remove it.")
	}
}

// readGroupRollout leaves the policy's health timings to [readHealth].
func readGroupRollout(v value, size int, stableIdentity bool) (rolling.Policy, group.Amounts) {
	var defaultSurge, defaultUnavailable rolling.Amount
	if stableIdentity {
		defaultUnavailable.Value = 1
	} else {
		defaultSurge.Value = 1
	}
	surge := v.get("max_surge").amount(defaultSurge)
	unavailable := v.get("max_unavailable").amount(defaultUnavailable)
	policy := readSharedRollout(v, size)
	policy.StableSlots = stableIdentity
	policy.MaxSurge, policy.MaxUnavailable, _ = rolling.Budget(size, surge, unavailable)
	return policy, group.Amounts{MaxSurge: surge, MaxUnavailable: unavailable, Canary: readCanary(v), UpdateLimit: readUpdateLimit(v)}
}

// checkBudget refuses a budget under which a rollout could not move. It needs
// the size and the block to be known.
func checkBudget(v value, size int, policy rolling.Policy) {
	switch width := policy.MaxSurge + policy.MaxUnavailable; {
	case policy.StableSlots && v.get("max_surge").amount(rolling.Amount{}).Value > 0:
		v.get("max_surge").errorf("With stable_identity a new member needs its predecessor's addresses and volumes, " +
			"so the two cannot run side by side. " +
			"Remove max_surge, and use max_unavailable.")
	case width == 0:
		v.get("max_unavailable").errorf("%s. Set max_unavailable = 1 to replace one member at a time, "+
			"or raise max_surge.", rolling.ErrNoBudget)
	case width == 1 && size > 1 && policy.KeepFailed && policy.Rollback:
		v.get("keep_failed").errorf("A kept server takes the budget's only place, and a rollback needs another. " +
			"Raise max_surge or max_unavailable by one, or drop one of the two.")
	}
}
