package rolling

import (
	"slices"
	"time"
)

// scaleIn removes surplus members while enough serve. One that fails its probe
// may be serving all the same, so for it enough must be standing.
func (p *pass) scaleIn(minServing, minStanding int) {
	if p.stopped() {
		return
	}
	for _, sick := range []bool{true, false} {
		for _, s := range p.extras {
			for _, m := range p.standingIn(s) {
				if s.goal.Aim != Vacate || sick != m.sick() || p.stuck[m.ID] || p.needsWindow() {
					continue
				}
				spare := p.canSpare(m, minServing)
				if sick {
					spare = m.surelyDown() || p.standingCount > minStanding
				}
				if spare && p.mayShrink() {
					p.takeDown(s, m, "its slot is no longer wanted")
				}
			}
		}
	}
}

// scaleInToFloor spends the budget on the scale-in. A floor of 0 does not let the
// last serving member go (P13), unless an empty slot can get room in no other way.
func (p *pass) scaleInToFloor() {
	minServing := p.floor()
	if p.size > 0 && (p.vacantCount == 0 || p.Policy.MaxSurge > 0) {
		minServing = max(1, minServing)
	}
	p.scaleIn(minServing, p.size-p.probeAllowance())
}

// shrinksInSteps reports whether surplus members go one at a time. Members with an
// identity tend to form a quorum, which has to settle after each loss (P13).
func (p *pass) shrinksInSteps() bool { return p.Policy.Exclusive && len(p.slots) > 0 }

// mayShrink reports whether the group has got over the last surplus member's removal.
func (p *pass) mayShrink() bool {
	removals := 0
	for _, verb := range p.busy {
		if verb.takesDown() {
			removals++
		}
	}
	switch {
	case p.Want.Fixed:
		// A fixed machine outlives its removal, which can fail and harm it (P12).
		return removals < max(1, p.Policy.MaxUnavailable)
	case !p.shrinksInSteps():
		return true
	case removals > 0:
		return false
	}
	var lastRemoval time.Time
	for _, o := range p.Outcomes {
		if o.Verb == Remove && !o.CalledOff && p.Scope.Goals[o.Member.Slot].Aim == Vacate {
			lastRemoval = o.At
		}
	}
	if lastRemoval.IsZero() {
		return true
	}
	// A surplus member that has lapsed holds nothing up: it is the next to go.
	for _, s := range p.slots {
		if slices.ContainsFunc(p.standingIn(s), func(m Member) bool { return m.Lapsed }) {
			return false
		}
	}
	// One more interval lets a probe speak for the end of that time.
	return !p.pauseUntil(lastRemoval.Add(p.Policy.MinHealthy + p.Policy.Interval))
}

// stillShrinking reports whether a scale-in that goes in steps has members left to remove.
func (p *pass) stillShrinking() bool {
	return p.shrinksInSteps() && !p.stopped() && slices.ContainsFunc(p.extras, func(s *slot) bool {
		return s.goal.Aim == Vacate && s.roomTaken() > 0 && !p.holdsStuck(s)
	})
}
