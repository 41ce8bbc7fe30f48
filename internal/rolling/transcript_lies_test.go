package rolling_test

import (
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func exclusive(p *rolling.Policy) { p.StableSlots = true }

func everyMember(change func(*machine)) func(*world) {
	return func(w *world) {
		for _, m := range w.machines {
			change(m)
		}
	}
}

func callFaulty(m *machine)     { m.claim = rolling.Faulty }
func changeFirewall(m *machine) { m.drift, m.mayCutOff = rolling.Risky, true }

func always(l lies) func() lies { return func() lies { return l } }

func outageAt(from, length time.Duration, writesOnly bool) func() lies {
	return func() lies { return lies{outage: outage{time.Now().Add(from), length, writesOnly}} }
}

var lieStories = map[string]story{
	"claim_false": {
		about: "The cloud calls both servers faulty, but they pass their probes. They are replaced within the budget.",
		size:  2, revision: "v1", policy: policy(1, 0), before: everyMember(callFaulty),
	},
	"claim_true": {
		about: "The cloud calls all three faulty, and they keep failing their probes. The stable group is rebuilt together.",
		size:  3, revision: "v1", policy: tuned(policy(0, 1), exclusive),
		before: everyMember(func(m *machine) { m.claim, m.downAt = rolling.Faulty, time.Now() }),
	},
	"claim_unchecked": {
		about: "With no check, the cloud's word is one signal. It empties one slot at a time.",
		size:  2, revision: "v1", policy: tuned(policy(0, 1), exclusive), before: everyMember(callFaulty), lies: always(lies{unchecked: true}),
	},
	"claim_stopped": {
		about: "Slot 0 is started. Slot 1 does not come up and is replaced, which is no failure. Slot 2 is suspended, and is left alone.",
		size:  3, revision: "v1", policy: tuned(policy(1, 0), rollBack),
		before: func(w *world) {
			for i, m := range w.sorted() {
				m.downAt, m.off = time.Now(), i == 0
				m.claim = []rolling.Claim{rolling.Stopped, rolling.Stopped, rolling.Suspended}[i]
			}
		},
	},
	"put_back": {
		about: "The successor dies while the old member's hook runs. The old member is put back, and the run does not idle.",
		size:  1, revision: "flaky", policy: policy(1, 0), lies: always(lies{hookTime: 10 * time.Second}),
	},
	"put_back_next_run": {
		about: "A killed run left slot 0 leaving, and slot 1 has died since. Slot 0 is put back until slot 1 serves again.",
		size:  2, revision: "v2", policy: policy(0, 1),
		before: func(w *world) {
			all := w.sorted()
			all[0].readyAt, all[0].leaving = time.Time{}, true
			all[1].downAt = time.Now()
		},
	},
	"outage": {
		about: "The cloud is away for longer than the timeout. The roll waits, and succeeds.",
		size:  2, revision: "v2", policy: tuned(policy(1, 0), rollBack), lies: outageAt(8500*time.Millisecond, 30*time.Second, false),
	},
	"outage_too_long": {
		about: "The driver gives up on the successor in slot 1. Slot 0 keeps the release, and the emptied slot is refilled.",
		size:  2, revision: "v2", policy: tuned(policy(0, 1), rollBack), lies: outageAt(8500*time.Millisecond, 50*time.Second, true),
	},
	"removal_refused": {
		about: "The old member of slot 1 cannot be drained. That halts the roll, and rolls nothing back.",
		size:  2, revision: "v2", policy: tuned(policy(0, 1), rollBack), refused: []string{"1 v1 drain"},
	},
	"stuck": {
		about: "The old member of slot 0 stays in deletion. The roll goes on in the room that is left, and then fails at once.",
		size:  2, revision: "v2", policy: tuned(policy(2, 0), rollBack), lies: always(lies{stuckSlot: "0"}),
	},
	"stuck_locked": {
		about: "The member of slot 0 is locked. It is put back, so that slot 1 can use the budget.",
		size:  2, revision: "v2", policy: tuned(policy(0, 1), exclusive), lies: always(lies{stuckSlot: "0", locked: true}),
	},
	"rollback_retry": {
		about: "One boot fails during the rollback. It is retried, as max_failures allows.",
		size:  2, revision: "v2", doomed: "1", boots: map[string]time.Duration{"1": time.Hour}, refusedOnce: "0 v1 boot",
		policy: tuned(policy(1, 0), func(p *rolling.Policy) { p.Rollback, p.MaxFailures = true, 1 }),
	},
	"settings_trial": {
		about: "There is no budget, so an extra member proves the firewall rules and serves while the others get them.",
		size:  2, revision: "v1", policy: policy(1, 0), before: everyMember(changeFirewall),
	},
	"settings_trial_fails": {
		about: "The firewall rules cut the extra member off. No other member is touched.",
		size:  2, revision: "v1", policy: policy(1, 0), before: everyMember(changeFirewall), lies: always(lies{walledSlots: []string{"0", "1"}}),
	},
	"settings_cut_off": {
		about: "With a budget of 1 the rules go to one member, which they cut off. It gets its old ones back after three probes.",
		size:  2, revision: "v1", policy: policy(1, 1), before: everyMember(changeFirewall), lies: always(lies{walledSlots: []string{"0", "1"}}),
	},
	"settings_trial_left": {
		about: "A killed run left its extra member in slot 0. It is used again, and nothing is replaced.",
		size:  2, revision: "v1", policy: policy(1, 0),
		before: func(w *world) {
			extra := *w.sorted()[0]
			everyMember(changeFirewall)(w)
			extra.id, extra.isTrial = "extra", true
			w.machines[extra.id] = &extra
		},
	},
	"stable_scale_in": {
		about: "A stable group goes from 4 to 2, one member at a time.",
		size:  4, revision: "v1", policy: tuned(policy(0, 1), exclusive), tune: func(c *config) { c.size = 2 },
	},
	"stable_scale_in_harms": {
		about: "Slot 0 stops passing after the first removal, so there is no second.",
		size:  4, revision: "v1", policy: tuned(policy(0, 1), exclusive), tune: func(c *config) { c.size = 2 },
		before: func(w *world) { w.sorted()[0].downAt = time.Now().Add(1500 * time.Millisecond) },
	},
	"scale_in_last_serving": {
		about: "The one slot that stays is down. Although the floor is 0, the last member that serves is not removed.",
		size:  3, revision: "v1", policy: policy(0, 1), tune: func(c *config) { c.size = 1 },
		before: func(w *world) { w.sorted()[0].downAt = time.Now() },
	},
	"window_revert": {
		about: "No window is open. A return to the last good revision needs none.",
		size:  2, revision: "v1", gates: behind(0, 300, 900), policy: policy(1, 0), before: func(w *world) { w.sorted()[0].moveToV2() },
	},
}
