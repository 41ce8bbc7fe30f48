package rolling

import (
	"cmp"
	"slices"
)

// This file orders the members that serve: by zone with [Policy.OneZoneAtATime], and by the answers to [Policy.Last].
// Slots that are vacant or degraded go before all of these (P8).

// inOrder takes the healthy slots that need a new member, and returns those whose turn has come.
// An undo must not wait for a member that cannot move (P8), so it gets every slot, in order.
func (p *pass) inOrder(healthy []*slot) []*slot {
	if !p.Policy.OneZoneAtATime && p.Policy.Last.Run == "" {
		return healthy
	}
	zone := func(s *slot) string {
		if !p.Policy.OneZoneAtATime {
			return ""
		}
		return p.leastUseful(s).Zone
	}
	byTurn := func(a, b *slot) int {
		return cmp.Or(cmp.Compare(p.rank(a), p.rank(b)), cmp.Compare(zone(a), zone(b)))
	}
	slices.SortStableFunc(healthy, byTurn)
	p.saidLast = filter(healthy, func(s *slot) bool { return p.rank(s) == goesLast })
	p.saidLast = p.saidLast[:min(len(p.saidLast), mostQuestions)]
	if p.goingBack() {
		return healthy
	}
	p.unanswered = filter(healthy, func(s *slot) bool { return p.rank(s) == noAnswer })
	return filter(healthy, func(s *slot) bool { return byTurn(s, healthy[0]) == 0 && p.rank(s) != noAnswer })
}

// goingBack reports whether the pass undoes this run or an earlier run.
func (p *pass) goingBack() bool { return p.stopped() || p.Policy.UndoesEarlierRuns }

// begunWork lists the actions, in flight or just chosen, that change what serves in a wanted slot.
func (p *pass) begunWork() []Action {
	return filter(slices.Concat(p.InFlight, p.Actions), func(a Action) bool {
		changesService := a.provesHealth() || a.Verb.takesDown()
		return changesService && p.Scope.Goals[a.Member.Slot].Aim != Vacate
	})
}

// orderAllows reports whether the replacement of a slot's active member may begin beside the work that has begun.
func (p *pass) orderAllows(s *slot, m Member) bool {
	if !p.zoneAllows(m) {
		p.degradedWaitsForZone = p.degradedWaitsForZone || m.degraded()
		return false
	}
	return m.degraded() || (!p.degradedWaitsForZone && p.answerAllows(s))
}

// zoneAllows reports whether all work that has begun is in the member's zone.
func (p *pass) zoneAllows(m Member) bool {
	if !p.Policy.OneZoneAtATime {
		return true
	}
	return !slices.ContainsFunc(p.begunWork(), func(a Action) bool { return p.zoneOf(a) != m.Zone })
}

// zoneOf is the zone whose service an action concerns. For a new member, that is the zone of the member that it replaces.
// The zone is "" for a slot that was empty when the run began, so that no zone is disrupted until that slot is filled.
func (p *pass) zoneOf(a Action) string {
	if a.Verb != Create {
		return a.before().Zone
	}
	for _, m := range p.Members {
		if m.Slot == a.Member.Slot && m.State == Ready && m.ID != a.Member.ID {
			return m.Zone
		}
	}
	for _, o := range slices.Backward(p.Outcomes) {
		if o.Verb == Remove && o.Member.Slot == a.Member.Slot {
			return o.Member.Zone
		}
	}
	return ""
}
