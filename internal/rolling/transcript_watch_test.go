package rolling_test

import (
	"context"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func alwaysFires(context.Context) error { return rolling.ErrAlarmFired }

// baking is a policy that rolls back, and bakes for 20s.
func baking(surge, unavailable int) rolling.Policy {
	return tuned(policy(surge, unavailable), func(p *rolling.Policy) { p.Rollback, p.BakeTime = true, 20*time.Second })
}

func seconds(from, to time.Duration) period { return period{from * time.Second, to * time.Second} }

var watchStories = map[string]story{
	"alarm_canary": {
		about: "The canary passes its probe and raises the error rate. The alarm is read before the old member goes.",
		size:  3, revision: "harm", policy: baking(1, 0), watch: &watch{},
	},
	"alarm_halt": {
		about: "The alarm fires while slot 1 boots. Slot 0 is finished and stays, and slot 1 keeps its old member.",
		size:  3, revision: "harm", policy: policy(1, 0), watch: &watch{harmDelay: 2 * time.Second},
	},
	"alarm_in_removal": {
		about: "The alarm fires while the old member's hook runs. The rollback puts that member back, and builds nothing.",
		size:  2, revision: "harm", policy: baking(1, 0), watch: &watch{harmDelay: 4 * time.Second},
		lies: always(lies{hookTime: 10 * time.Second}),
	},
	"alarm_surplus": {
		about: "An earlier run left the release in slot 2, beyond the size, and slot 0 empty. The rollback removes that member, and so gets room.",
		size:  3, revision: "harm", policy: baking(0, 1), watch: &watch{},
		tune: func(c *config) { c.size, c.standing.Unbaked = 2, true },
		before: func(w *world) {
			members := w.sorted()
			delete(w.machines, members[0].id)
			members[2].revision, members[2].runs = "harm", "harm"
		},
	},
	"alarm_before": {
		about: "The alarm fires already, so the release is not begun.",
		size:  2, revision: "v2", policy: baking(1, 0), watch: &watch{incident: seconds(0, 99)},
	},
	"alarm_blind": {
		about: "The alarm has no data for a while, which holds host 1 back. A pause later stops the clock of the bake.",
		kind:  hosts, size: 2, revision: "v2", policy: baking(0, 1), watch: &watch{blind: seconds(3, 15), paused: seconds(30, 40)},
	},
	"alarm_server_down": {
		about: "The alarm's server stops answering. That says nothing about the release, so the rollout only halts.",
		size:  2, revision: "v2", policy: baking(1, 0), watch: &watch{blind: seconds(3, 99), serverDown: true},
	},
	"alarm_irreversible": {
		about: "The alarm fires after host 0, which has no way back.",
		kind:  hosts, size: 2, revision: "harm", policy: baking(0, 1), watch: &watch{}, tune: func(c *config) { c.irreversible = true },
	},
	"alarm_window": {
		about: "The alarm fires while the rollout waits for its next window. The rollback needs no window.",
		size:  2, revision: "harm", gates: behind(0, 0, 3, 300, 900), watch: &watch{harmDelay: time.Minute},
		policy: tuned(baking(1, 0), func(p *rolling.Policy) { p.WhenClosed = rolling.Wait }),
	},
	"alarm_settings": {
		about: "The alarm fires already, and the new settings may be a revert, so they go ahead.",
		size:  1, revision: "v1", policy: baking(0, 1), watch: &watch{incident: seconds(0, 99)},
		before: func(w *world) { w.sorted()[0].drift, w.sorted()[0].mayCutOff = rolling.Risky, true },
	},
	"bake_alarm": {
		about: "The harm shows only in the bake, and every member goes back.",
		size:  2, revision: "harm", policy: baking(1, 0), watch: &watch{harmDelay: 15 * time.Second},
	},
	"bake_resumed": {
		about: "An earlier run was killed in its bake. This run bakes again, finds a member down, and rolls back.",
		size:  2, revision: "v2", policy: baking(1, 0), watch: &watch{},
		tune: func(c *config) { c.standing.Unbaked = true },
		before: func(w *world) {
			for _, m := range w.machines {
				m.moveToV2()
			}
			w.sorted()[1].downAt = time.Now().Add(9500 * time.Millisecond)
		},
	},
	"abort_sick": {
		about: "The new member will never be healthy. An abort does not wait for its timeout.",
		size:  2, revision: "bad", policy: policy(1, 0), watch: &watch{abortAt: 4 * time.Second, then: rolling.Halt},
	},
	"abort_sick_emptied": {
		about: "The same, in a slot whose old member has gone. The slot is filled from the last good revision.",
		size:  2, revision: "bad", policy: policy(0, 1), watch: &watch{abortAt: 5 * time.Second, then: rolling.Halt},
	},
	"abort_sick_host": {
		about: "The same, on a host. The host goes back to what it ran.",
		kind:  hosts, size: 2, revision: "bad", policy: policy(0, 1), watch: &watch{abortAt: 4 * time.Second, then: rolling.Halt},
	},
	"pause_abort": {
		about: "A pause comes while slot 0 is empty, and the slot is filled. An abort then rolls back, although the policy would halt.",
		size:  2, revision: "v2", policy: policy(0, 1),
		watch: &watch{paused: period{time.Second / 2, time.Hour}, abortAt: 20 * time.Second, then: rolling.RollBack},
	},
}
