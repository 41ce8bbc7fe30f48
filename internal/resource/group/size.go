package group

import (
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
)

// A group with scaling has no size in its configuration. A plan and an apply take the size that the controller
// has reached, within the bounds, and leave the slots that the controller is still adding or removing to the controller.

// Amounts are the arguments of the rollout block that may be a share of the size.
type Amounts struct {
	MaxSurge, MaxUnavailable, Canary, UpdateLimit rolling.Amount
}

// resized is the spec at another size.
func (s Spec) resized(size int) Spec {
	s.Size = size
	s.Policy.MaxSurge, s.Policy.MaxUnavailable, _ = rolling.Budget(size, s.Amounts.MaxSurge, s.Amounts.MaxUnavailable)
	s.Policy.Canary = s.Amounts.Canary.RoundedUp(size)
	s.Policy.UpdateLimit = s.Amounts.UpdateLimit.RoundedUp(size)
	return s
}

// limitsUpdate reports whether update_limit is anything but all members.
func (s Spec) limitsUpdate() bool {
	return s.Amounts.UpdateLimit != rolling.Amount{Value: 100, Percent: true}
}

// Sized gives each spec that has scaling its size, from the record.
func (c Change) Sized() Change {
	reached := c.Record.reachedSize()
	if c.Prior.Scaling != nil {
		c.Prior = c.Prior.resized(c.Prior.Scaling.Bound(reached))
	}
	if c.Spec.Scaling == nil {
		return c
	}
	size := max(reached, c.Prior.Size)
	for slot := range c.adopting() {
		size = max(size, scaling.SizeWith(slot))
	}
	c.Spec = c.Spec.resized(c.Spec.Scaling.Bound(size))
	sameHold := c.Prior.Amounts.UpdateLimit == c.Spec.Amounts.UpdateLimit && c.Prior.Revision() == c.Spec.Revision()
	if c.Record.HeldLimit > 0 && sameHold {
		// A limit of "25%" must not call for a further canary because the group has grown.
		c.Spec.Policy.UpdateLimit = c.Record.HeldLimit
	}
	return c
}

// reachedSize includes each slot that has a ready member, and each slot that has lost its member.
func (r Record) reachedSize() (size int) {
	for _, slot := range r.Filled {
		size = max(size, scaling.SizeWith(slot))
	}
	for _, o := range r.Snapshot.Members {
		if o.State == rolling.Ready {
			size = max(size, scaling.SizeWith(o.Slot))
		}
	}
	return size
}

// leaveToController takes the slots that the controller is adding or removing out of a plan's scope, so that scaling
// shows as no work. An empty slot among the others stays in a scope that has further work, as the floor counts that slot.
func (c Change) leaveToController(scope rolling.Scope) rolling.Scope {
	if c.Spec.Scaling == nil {
		return scope
	}
	// A member that keep_failed has kept occupies its slot too, as only an apply removes that member.
	occupied := map[string]bool{}
	for _, o := range c.Record.Snapshot.Members {
		occupied[o.Slot] = occupied[o.Slot] || o.State == rolling.Ready || o.Kept()
	}
	maps.DeleteFunc(scope.Goals, func(slot string, goal rolling.Goal) bool {
		beingRemoved := goal.Aim == rolling.Vacate && !occupied[slot]
		if beingRemoved {
			scope.Pending--
		}
		return beingRemoved
	})
	adopting := c.adopting()
	for slot := range scope.Goals {
		isNew := !occupied[slot] && !slices.Contains(c.Record.Filled, slot)
		isAboveMin := slotIndex(slot) >= c.Spec.Scaling.Min
		beingAdded := c.Prior.Scaling != nil && isNew && isAboveMin && adopting[slot] == ""
		if !beingAdded {
			return scope
		}
	}
	return rolling.Scope{Goals: map[string]rolling.Goal{}, Pending: scope.HeldBack, HeldBack: scope.HeldBack}
}

// controllerIsScaling reports whether a slot is being added or removed. What looks untidy is then the controller's work.
func (c Change) controllerIsScaling() bool {
	inUnfilledSlot := func(o cloud.Observed) bool { return !slices.Contains(c.Record.Filled, o.Slot) }
	controlled := c.Prior.Scaling != nil && c.Spec.Scaling != nil && !c.Record.Link.Stale
	return controlled && slices.ContainsFunc(c.Record.Snapshot.Members, inUnfilledSlot)
}

// ChangesMembers reports whether the apply may leave the slots with other members or revisions than the record has.
func (c Change) ChangesMembers(p Preview) bool {
	for _, goal := range p.scope.Goals {
		if goal.MayReplace() || goal.Aim == rolling.Vacate {
			return true
		}
	}
	return c.Prior.Size != c.Spec.Size || c.Prior.Revision() != p.Revision
}
