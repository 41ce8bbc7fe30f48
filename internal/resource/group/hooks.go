package group

import (
	"context"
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
	switch {
	case o.driver.Destroying:
		hooks = resource.RolloutHooks{}
	case o.Handed && !o.neverWhole:
		// A replacement of the resource is no new revision by itself.
		hooks.Prior = o.Prior.Revision()
		switch {
		case !hooks.Any() || hooks.Prior != hooks.Revision:
		case o.hasMemberOfAnotherRevision():
			// A stage or a closed window has put the revision in the state, and has left its rollout unfinished.
			hooks.Prior = ""
		default:
			hooks.Record.SetFinished(hooks.Revision)
		}
	}
	moves := resource.MovesMembers(o.plan.want, o.plan.scope, o.plan.members)
	return o.WithRolloutHooks(ctx, hooks, resource.HookSite{
		Marks:      hookMarks{o.driver},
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

func (o *Operation) hasMemberOfAnotherRevision() bool {
	return slices.ContainsFunc(o.Record.Snapshot.Members, func(m cloud.Observed) bool {
		return m.State == rolling.Ready && m.Revision != o.plan.want.RevisionOf(m.Slot)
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
type hookMarks struct{ *driver }

func (h hookMarks) Read(context.Context) (marks []string, _ error) {
	for _, m := range h.servers.Members() {
		if mark := m.Marks().Hooks; mark != "" {
			marks = append(marks, mark)
		}
	}
	return marks, nil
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

// Finish leaves the last mark, which goes with its servers. Without a mark, the servers would show a rollout that has only begun.
func (hookMarks) Finish(context.Context) error { return nil }
