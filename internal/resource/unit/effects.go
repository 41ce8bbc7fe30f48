package unit

import (
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Effects says what the previewed apply does to the hosts, and why. The preview must know the hosts.
func (c Change) Effects(p Preview) rolling.Effects {
	seen := c.Record.byLocation()
	whyDue := func(m rolling.Member) rolling.Cause {
		h := seen[p.hosts[m.Slot].Location()]
		switch {
		case h.triggered(c.Spec, m.Slot):
			return rolling.Triggered
		case h.Status.ReplacementPending || h.Missed:
			return rolling.Unfinished
		default:
			return rolling.Mismatch
		}
	}
	// To the engine, every host without the unit is new. A host that was configured before has lost the unit.
	want := p.want
	want.New = map[string]bool{}
	configuredBefore := c.Prior.matching(c.Prior.Hosts)
	for key, endpoint := range p.hosts {
		before, found := configuredBefore[key]
		want.New[key] = !found || before.Location() != endpoint.Location()
	}
	effects := rolling.Predict(want, p.scope, p.members, p.policy, whyDue)
	// The count differs from the engine's: it has the hosts that leave, and not those that could not be read.
	effects.Ready = 0
	for _, h := range c.Record.others(nil) {
		if h.Unreachable == "" {
			effects.Ready += rolling.CountReady([]rolling.Member{h.judge(c.Spec, h.Key)})
		}
	}

	leaving := c.Record.others(p.hosts)
	for _, h := range leaving {
		effects.Causes[rolling.OtherSlots] = true
		if i := slices.Index(effects.Create, h.Key); i >= 0 {
			effects.Create = slices.Delete(effects.Create, i, i+1)
			effects.Replace = append(effects.Replace, h.Key)
		} else {
			effects.Remove = append(effects.Remove, h.Key)
			effects.Total++
		}
	}
	if len(leaving) > 0 {
		// The budget for taking the unit off is a share of all hosts, those that leave included.
		budget := c.Spec.Policy(len(p.hosts) + len(leaving)).MaxUnavailable
		effects.Floor = max(0, len(p.hosts)-budget)
	}
	return effects
}

// EffectsOnAnyHost is the worst case of a plan that cannot tell which hosts keep the unit:
// each host that has the unit is updated, or loses it.
func (c Change) EffectsOnAnyHost() rolling.Effects {
	var keys []string
	for _, h := range c.Record.others(nil) {
		keys = append(keys, h.Key)
	}
	return rolling.Effects{
		Update: keys, Remove: keys, Total: len(keys), Rolls: len(keys) > 0, Interrupts: true,
		Causes:    map[rolling.Cause]bool{rolling.OtherSlots: true, rolling.OtherRevision: true},
		RollsBack: c.Spec.Policy(len(keys)).Rollback,
	}
}

// WithNewRevision is the worst case of a change whose unit has unknown values: no host runs the wanted revision.
func (c Change) WithNewRevision() Change {
	c.Spec.Unit.Triggers = map[string]string{"unknown": "revision " + c.Prior.Unit.Revision()}
	c.Spec.Unit = c.Spec.Unit.WithHostRevisions()
	if slices.ContainsFunc(c.Record.others(nil), func(h Seen) bool { return h.Status.Revision != c.Record.lastGoodOn(h) }) {
		// The values may turn out to be those of the last good revision, and a return to that ignores update_limit.
		limited := c.Spec.Policy
		c.Spec.Policy = func(size int) rolling.Policy {
			policy := limited(size)
			policy.UpdateLimit = size
			return policy
		}
	}
	return c
}

// WithEveryHostDue is the change with each host to be updated, whatever its revision.
func (c Change) WithEveryHostDue() Change {
	c.Record.Hosts = slices.Clone(c.Record.Hosts)
	for i := range c.Record.Hosts {
		c.Record.Hosts[i].Missed = true
	}
	return c
}
