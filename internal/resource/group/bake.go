package group

import (
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Members that all run one revision do not show that the revision has passed its bake. Only the record's Concluded does.

// WithBakedLastGood takes back a last good revision that [Record.withLastGood] has read from the members, if the
// revision needs a bake. A refresh cannot know that after a kill, as the state then lacks the new alarm and rollout blocks.
func (r Record) WithBakedLastGood(spec Spec) Record {
	if r.needsBake(spec) {
		r.LastGood = r.Concluded.Latest()
	}
	return r
}

func (r Record) needsBake(spec Spec) bool {
	return len(r.Concluded) > 0 && (spec.Policy.Watches() || r.WatchFailed)
}

// standing says whether the wanted revision is a revert, or a release whose bake is still due.
func (c Change) standing(want rolling.Desired) rolling.Standing {
	revision := want.Revision
	ready := cloud.Filter(c.Record.Snapshot.Members, func(o cloud.Observed) bool { return o.State == rolling.Ready })
	var begun, othersLeft bool
	for _, o := range ready {
		if o.Revision != want.RevisionOf(o.Slot) {
			othersLeft = true
		} else if !want.Skips(o.Slot) {
			begun = true
		}
	}
	if c.Handed && len(c.Record.Concluded) == 0 {
		// A tainted resource has no record, and its state has the configuration from before the replacement that failed.
		// A group that has never been whole has no prior size.
		isNew := c.Prior.Revision() != revision
		return rolling.Standing{Good: !isNew, Unbaked: isNew && begun && c.Prior.Size > 0}
	}
	concluded := c.Record.Concluded.Or(c.Record.LastGood)
	return rolling.Standing{
		Good:    slices.Contains(concluded, revision),
		Unbaked: len(concluded) > 0 && begun && (c.NewStage || !othersLeft),
	}
}
