package group

import (
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Effects says what the previewed apply does to the members, and why.
func (c Change) Effects(p Preview) rolling.Effects {
	observed := map[string]cloud.Observed{}
	for _, o := range c.Record.Snapshot.Members {
		observed[o.ID] = o
	}
	whyDue := func(m rolling.Member) rolling.Cause {
		o := observed[m.ID]
		switch trigger, given := c.Spec.Identities.Triggers[o.Slot]; {
		case given && o.Trigger != triggerDigest(trigger):
			return rolling.Triggered
		case o.ReplacementPending:
			return rolling.Unfinished
		default:
			return rolling.Mismatch
		}
	}
	effects := rolling.Predict(p.want, p.scope, p.members, c.Spec.Policy, whyDue)
	effects.Causes[rolling.Adopted] = len(p.adopting) > 0
	leavesPool := slices.ContainsFunc(c.Prior.Settings.Pools, func(old cloud.Pool) bool {
		return !slices.ContainsFunc(c.Spec.Settings.Pools, old.SameAs)
	})
	effects.Rolls = effects.Rolls || (leavesPool && len(effects.Update) > 0)
	return effects
}

// WithNewRevision is the worst case of a change whose template has unknown values: no member runs the wanted revision.
func (c Change) WithNewRevision() Change {
	c.Spec.Shape.Triggers = map[string]string{"unknown": "revision " + c.Prior.Revision()}
	lastGood := c.Record.revisionsOf(c.Record.LastGood)
	if slices.ContainsFunc(c.Record.Snapshot.Members, func(o cloud.Observed) bool { return o.Revision != lastGood.Of(o.Slot) }) {
		// The values may turn out to be those of the last good revision, and a return to that ignores update_limit.
		c.Spec.Policy.UpdateLimit = c.Spec.Size
	}
	return c
}

// WithEveryMemberDue is the change with each member to be replaced, whatever its revision.
func (c Change) WithEveryMemberDue() Change {
	c.Record.Snapshot.Members = slices.Clone(c.Record.Snapshot.Members)
	for i := range c.Record.Snapshot.Members {
		c.Record.Snapshot.Members[i].ReplacementPending = true
	}
	return c
}

// LastGoodImageIsGone reports whether reverting the configuration would ask for an image that no longer exists.
func (c Change) LastGoodImageIsGone() bool {
	return c.Record.Templates[c.Record.LastGood].Resolved.ImageGone
}

// GrowsVolumes reports whether a data_volume block gets a larger size.
func (c Change) GrowsVolumes() bool {
	for i, old := range c.Prior.Shape.DataVolumes {
		if cloud.ItemAt(c.Spec.Shape.DataVolumes, i).Size > old.Size {
			return true
		}
	}
	return false
}
