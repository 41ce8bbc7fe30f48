package rolling_test

import (
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// behind gives a story a lock that takes so long to come, and windows that open and close so many seconds from its start.
func behind(lockTime time.Duration, seconds ...time.Duration) func() *gates {
	return func() *gates {
		g := &gates{held: map[string]bool{}, lockTime: func() time.Duration { return lockTime }}
		for i := 0; i < len(seconds); i += 2 {
			g.spans = append(g.spans, span{time.Now().Add(seconds[i] * time.Second), (seconds[i+1] - seconds[i]) * time.Second})
		}
		return g
	}
}

var gateStories = map[string]story{
	"window_surge": {
		about: "The window closes at 3s. The replacement in flight finishes, and the next waits until it opens again.",
		size:  2, revision: "v2", gates: behind(0, 0, 3, 300, 900),
		policy: tuned(policy(1, 0), func(p *rolling.Policy) { p.WhenClosed = rolling.Wait }),
	},
	"window_refill": {
		about: "No window is open. The empty slot is filled, and the other is left alone.",
		size:  2, revision: "v2", gates: behind(0, 300, 900), policy: policy(1, 0),
		before: func(w *world) { delete(w.machines, w.sorted()[1].id) },
	},
	// coreos/zincati#1014
	"window_closes_at_the_lock": {
		about: "The lock takes 20s to come. The window closes at 30s, while host 1 waits for it.",
		kind:  hosts, size: 2, revision: "v2", gates: behind(20*time.Second, 0, 30), policy: policy(0, 1),
	},
	"lock_budget_gone": {
		about: "Host 1 goes down while host 0 waits for the lock. Host 0 steps back, and the broken one goes first.",
		kind:  hosts, size: 2, revision: "v2", gates: behind(20 * time.Second), policy: policy(0, 1),
		before: func(w *world) { w.machines["1"].downAt = time.Now().Add(4500 * time.Millisecond) },
	},
	"lock_rollback": {
		about: "Slot 0 fails while the v2 of slot 1 waits for the lock. That is called off, and then goes as part of the rollback.",
		size:  2, revision: "v3", gates: behind(30 * time.Second), boots: map[string]time.Duration{"0": time.Hour},
		policy: tuned(policy(2, 0), func(p *rolling.Policy) { p.Canary, p.Rollback = 0, true }),
		before: func(w *world) { w.sorted()[1].moveToV2() },
	},
	"hosts_irreversible": {
		about: "Host 1 never serves, and has no way back. It is left as it is, and host 2 is not begun.",
		kind:  hosts, size: 3, revision: "v2", doomed: "1", policy: policy(0, 1), tune: func(c *config) { c.irreversible = true },
	},
}
