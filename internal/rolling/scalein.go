package rolling

import (
	"slices"
	"time"
)

// scaleIn removes surplus members while at least minServing serve, the degraded members first.
// A member that fails its probe may be serving all the same (P9), so it goes only if minActive members stay active.
func (p *pass) scaleIn(minServing, minActive int) {
	for _, degraded := range []bool{true, false} {
		for _, s := range p.surplus {
			for _, m := range p.activeIn(s) {
				if s.goal.Aim != Vacate || !p.mayScaleIn(m) || degraded != m.degraded() || p.stuck[m.ID] || p.waitsForWindow() {
					continue
				}
				spare := p.enoughServeWithout(m, minServing)
				if degraded {
					spare = m.surelyDown() || p.activeCount > minActive
				}
				if spare && p.paceAllowsScaleIn() {
					p.direction.tryRemoveOrPark(s, m, "it is no longer wanted")
				}
			}
		}
	}
}

// mayScaleIn is true of every surplus member until the rollout stops.
func (p *pass) mayScaleIn(m Member) bool { return !p.stopped() || undo{p}.rollbackRemoves(m) }

// scaleInToSize removes the surplus members that the group can lose without spending its budget.
func (p *pass) scaleInToSize() { p.scaleIn(p.size, p.size) }

// scaleInToFloor spends the budget on the scale-in. A floor of 0 does not let the
// last serving member go (P13), unless an empty slot can get room in no other way.
func (p *pass) scaleInToFloor() {
	minServing := p.floor()
	if p.size > 0 && (p.vacantCount == 0 || p.Policy.MaxSurge > 0) {
		minServing = max(1, minServing)
	}
	minActive := p.size - p.probeAllowance()
	p.scaleIn(minServing, minActive)
}

// shrinksInSteps reports whether surplus members go one at a time. Members with an
// identity tend to form a quorum, which has to recover after each loss (P13).
func (p *pass) shrinksInSteps() bool { return p.Policy.StableSlots && len(p.slots) > 0 }

// paceAllowsScaleIn reports whether a further surplus member may be removed now, beside or after the others.
func (p *pass) paceAllowsScaleIn() bool {
	removals := 0
	for _, verb := range p.busy {
		if verb.takesDown() {
			removals++
		}
	}
	switch {
	case p.Want.Fixed:
		// A fixed machine outlives its removal, which can fail and harm the machine (P12).
		return removals < max(1, p.Policy.MaxUnavailable)
	case !p.shrinksInSteps():
		return true
	case removals > 0:
		return false
	}
	var lastRemoval time.Time
	for _, o := range p.Outcomes {
		if o.Verb == Remove && !o.Cancelled && p.Scope.Goals[o.Member.Slot].Aim == Vacate {
			lastRemoval = o.At
		}
	}
	if lastRemoval.IsZero() {
		return true
	}
	// A surplus member that has lapsed does not delay the scale-in: that member is the next to go.
	for _, s := range p.slots {
		if slices.ContainsFunc(p.activeIn(s), func(m Member) bool { return m.Lapsed }) {
			return false
		}
	}
	// One more interval makes sure that a probe has run at the end of MinHealthy.
	return !forward{p}.pausesUntil(lastRemoval.Add(p.Policy.MinHealthy + p.Policy.Interval))
}

// stillShrinking reports whether a scale-in that goes in steps has members left to remove.
func (f forward) stillShrinking() bool {
	return f.shrinksInSteps() && slices.ContainsFunc(f.surplus, func(s *slot) bool {
		return s.goal.Aim == Vacate && s.roomTaken() > 0 && !f.hasStuckMember(s)
	})
}

// rollbackRemoves reports a surplus member that a rollback cannot leave: the member does not run
// the last good revision, or it holds the room that a vacant slot needs. The plan has shown its removal (P6).
func (u undo) rollbackRemoves(m Member) bool {
	if !u.Policy.Rollback || u.undoFailed || u.Want.Fixed || u.Want.LastGood == "" {
		return false
	}
	lacksRoom := u.roomUsed >= u.ceiling() && len(u.queueSlots().vacant) > 0
	return m.Revision != u.Want.LastGoodOf(m.Slot) || (lacksRoom && u.idle())
}

// pausesForScaleIn reports whether stable slots must keep their members until a surplus member has gone (P13).
func (u undo) pausesForScaleIn() bool {
	beingRemoved := func(m Member) bool { return u.busy[m.ID].takesDown() }
	hasRemoval := slices.ContainsFunc(u.surplus, func(s *slot) bool { return slices.ContainsFunc(s.members, beingRemoved) })
	return u.shrinksInSteps() && (hasRemoval || !u.PauseUntil.IsZero())
}
