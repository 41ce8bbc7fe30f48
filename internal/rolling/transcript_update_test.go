package rolling_test

import (
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func importing(c *config) { c.imported = true }

// moveToV2 makes a member serve v2, as an earlier run would have.
func (m *machine) moveToV2() {
	m.previous, m.revision, m.runs = m.revision, "v2", "v2"
}

var updateStories = map[string]story{
	"hosts_roll": {
		about: "Hosts are updated where they stand: the canary, then two at a time.",
		kind:  hosts, size: 3, revision: "v2", policy: policy(0, 2),
	},
	"hosts_halt": {
		about: "Host 1 never serves, and gets back what it ran. Host 0 stays on the new revision.",
		kind:  hosts, size: 3, revision: "v2", doomed: "1", policy: policy(0, 1),
	},
	"hosts_rollback": {
		about: "Host 1 never serves. It goes back first, and host 0 follows once the budget allows.",
		kind:  hosts, size: 3, revision: "v2", doomed: "1", policy: tuned(policy(0, 1), rollBack),
	},
	"hosts_rollback_added": {
		about: "With a budget of 0, the host that this run added loses the unit only once host 0 serves again.",
		kind:  hosts, size: 2, revision: "v2", doomed: "0", policy: tuned(policy(0, 0), rollBack),
		tune: func(c *config) { c.size, c.seamless = 3, true },
	},
	"hosts_rollback_adjusted": {
		about: "An earlier run updated host 0, and this one adjusts it. The rollback undoes both, one after the other.",
		kind:  hosts, size: 2, revision: "v2", policy: tuned(policy(0, 2), rollBack), refused: []string{"1 v2 stage"},
		before: func(w *world) { w.machines["0"].moveToV2(); w.machines["0"].drift = rolling.Cosmetic },
	},
	"units_roll": {
		about: "Only the units change, so every server stays, and the surge goes unused.",
		kind:  serversWithUnits, size: 3, revision: "a.v2", policy: policy(1, 1),
	},
	"units_unharmed": {
		about: "Staging fails while the server still serves, so there is nothing to undo.",
		kind:  serversWithUnits, size: 2, revision: "a.v2", policy: policy(1, 1), refused: []string{"0 a.v2 stage"},
	},
	"units_keep_failed": {
		about: "The failed server is kept in its slot. The plan showed no new server, so none is made.",
		kind:  serversWithUnits, size: 2, revision: "a.bad",
		policy: tuned(policy(1, 1), func(p *rolling.Policy) { p.KeepFailed = true }),
	},
	"units_stuck": {
		about: "The failed server cannot be put back. It is taken out of service, and the next apply replaces it.",
		kind:  serversWithUnits, size: 2, revision: "a.bad", policy: policy(1, 1), refused: []string{"0 a.v1 stage"},
	},
	"units_rollback_imported": {
		about: "No template is stored. The retry spares the server, and each one goes back to its own copy.",
		kind:  serversWithUnits, size: 3, revision: "a.v2", doomed: "1", tune: importing,
		policy: tuned(policy(1, 1), func(p *rolling.Policy) { p.Rollback, p.MaxFailures = true, 1 }),
	},
	"units_dies_later": {
		about: "The server is proven, has its labels corrected, and then dies. The run still answers for it.",
		kind:  serversWithUnits, size: 2, revision: "a.flaky",
		policy: tuned(policy(1, 1), func(p *rolling.Policy) { p.Pause = 10 * time.Second }),
		before: func(w *world) { w.sorted()[0].drift = rolling.Cosmetic },
	},
	"units_canary_in_place": {
		about: "There is no room to fill slot 0, so the canary is the unproven server of slot 1, which needs none.",
		kind:  serversWithUnits, size: 4, revision: "a.v2", policy: policy(0, 1),
		tune: func(c *config) { c.size = 3 },
		before: func(w *world) {
			all := w.sorted()
			delete(w.machines, all[0].id)
			all[1].readyAt = time.Time{}
		},
	},
}
