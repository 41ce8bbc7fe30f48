package group

import (
	"context"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// rollWithHooks runs the before_rollout and after_rollout hooks around the rollout.
func (o *Operation) rollWithHooks(ctx context.Context) error {
	hooks := o.RolloutHooks
	marks := hookMarks{driver: o.driver, final: hooks.FinalMark()}
	switch {
	case o.driver.Destroying:
		hooks = resource.RolloutHooks{}
	case o.Handed && !o.neverWhole:
		// A replacement of the resource is no new revision by itself.
		hooks.Prior = o.Prior.Revision()
		hooks.Alike = o.AlikeRevisions()
		switch {
		case !hooks.Any() || !hooks.KeepsRelease():
		case o.hasMemberOfAnotherRevision() || hooks.UnfinishedBy(marks.all()):
			// A stage or a closed window has put the revision in the state, and has left its rollout or its hooks unfinished.
			hooks.Prior = ""
		default:
			hooks.SetFinished()
		}
	}
	moves := resource.MovesMembers(o.plan.want, o.plan.scope, o.plan.members)
	return o.WithRolloutHooks(ctx, hooks, resource.HookSite{
		Marks:      marks,
		Moves:      moves,
		Begun:      hooks.Due() && o.rolloutHasBegun(moves),
		Memberless: o.neverWhole || (!o.Handed && hooks.Prior == ""),
		Facts:      command.Facts{Group: o.Spec.Shape.Name},
		Complete:   func() bool { return o.Spec.Size > 0 && o.plan.HeldBack == 0 },
		Member: func() (command.Target, bool) {
			m, found := resource.PreferHealthy(o.driver.runningMembers(), func(m rolling.Member) bool { return o.Down[m.ID] == "" })
			if !found {
				return command.Target{}, false
			}
			return o.driver.job(m, false).target(), true
		},
	}, func() error { return o.UnlessDeferred(o.Spec.Policy, o.rollAndGrow(ctx)) })
}

// AlikeRevisions lists the other stored revisions from which the wanted revision brings no new release.
// In each slot that the group has and keeps, such a revision builds the same server: see [Template.buildsLike].
func (c Change) AlikeRevisions() (alike []string) {
	c = c.Sized()
	wanted := c.Spec.template()
	for revision, stored := range c.Record.Templates {
		withBlocks := slices.Concat(slices.Collect(maps.Keys(wanted.Members)), slices.Collect(maps.Keys(stored.Members)))
		kept := slices.DeleteFunc(withBlocks, func(slot string) bool { return slotIndex(slot) >= min(c.Prior.Size, c.Spec.Size) })
		differs := func(slot string) bool { return !wanted.forSlot(slot).buildsLike(stored.forSlot(slot)) }
		if revision != wanted.Revision() && !slices.ContainsFunc(append(kept, noSlot), differs) {
			alike = append(alike, revision)
		}
	}
	slices.Sort(alike)
	return alike
}

// hasMemberOfAnotherRevision reports a ready member that has neither the prior nor the wanted revision.
func (o *Operation) hasMemberOfAnotherRevision() bool {
	prior := o.Prior.revisions()
	return slices.ContainsFunc(o.Record.Snapshot.Members, func(m cloud.Observed) bool {
		return m.State == rolling.Ready && m.Revision != prior.Of(m.Slot) && m.Revision != o.plan.want.RevisionOf(m.Slot)
	})
}

// rolloutHasBegun reports whether a slot has a server with a revision that is new to the slot.
// No server gets such a revision until the before_rollout hooks have finished.
// While members are left to move, a server does not count if another revision of the group may have built it.
func (o *Operation) rolloutHasBegun(moves bool) bool {
	earlier := o.Prior.revisions()
	switch {
	case o.neverWhole:
		earlier = rolling.Revisions{}
	case earlier.Whole == o.plan.Revision:
		// An earlier stage has put the wanted revision in the state.
		earlier = o.Record.revisionsOf(o.Record.LastGood)
	}
	return slices.ContainsFunc(o.Record.Snapshot.Members, func(m cloud.Observed) bool {
		isNew := m.Revision == o.plan.want.RevisionOf(m.Slot) && m.Revision != earlier.Of(m.Slot) && !m.Adopted
		return isNew && (!moves || !o.fitsAnotherRevision(m))
	})
}

// fitsAnotherRevision reports whether a stored revision other than the wanted one gives the slot what its server runs.
func (o *Operation) fitsAnotherRevision(m cloud.Observed) bool {
	for revision := range o.Record.Templates {
		if revision != o.plan.Revision && o.Record.revisionsOf(revision).Of(m.Slot) == m.Revision {
			return true
		}
	}
	return false
}

// runningMembers lists the ready members with which the cloud sees nothing wrong, by slot.
func (d *driver) runningMembers() []rolling.Member {
	members := slices.DeleteFunc(d.members(), func(m rolling.Member) bool { return m.State != rolling.Ready || m.Claim != rolling.Running })
	slices.SortFunc(members, func(a, b rolling.Member) int { return slotIndex(a.Slot) - slotIndex(b.Slot) })
	return members
}

// hookMarks keeps the hook mark on the servers of the highest slots, which a rollout replaces late.
type hookMarks struct {
	*driver
	// final is [resource.RolloutHooks.FinalMark].
	final string
}

func (h hookMarks) Read(context.Context) ([]string, error) { return h.all(), nil }

func (h hookMarks) all() (marks []string) {
	for _, m := range h.servers.Members() {
		if mark := m.Marks().Hooks; mark != "" {
			marks = append(marks, mark)
		}
	}
	return marks
}

func (h hookMarks) Write(ctx context.Context, mark string) error {
	const copies = 3
	members := h.runningMembers()
	return parallel.All(members[max(0, len(members)-copies):], func(m rolling.Member) error {
		j := h.job(m, false)
		if j.current().Marks().Hooks == mark {
			return nil
		}
		err := j.setMarks(ctx, func(marks *cloud.Marks) { marks.Hooks = mark })
		return j.withMemberName(j.invalidateOnError(err))
	})
}

// Finish leaves a mark, which goes with its servers. Without a mark, the servers would show a rollout that has only begun.
func (h hookMarks) Finish(ctx context.Context) error { return h.Write(ctx, h.final) }
