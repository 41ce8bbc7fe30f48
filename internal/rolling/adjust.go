package rolling

import "slices"

// correctDrift adjusts the settings of the keepers. A risky correction is rolled
// like a release: the canary first, then as many at a time as the budget is wide.
func (f forward) correctDrift() {
	var risky []Member
	for _, s := range f.slots {
		if s.keeper == nil || !f.active(*s.keeper) || f.hasAction(s.keeper.ID) {
			continue
		}
		m := *s.keeper
		if m.Claim == Suspended || (m.Claim == Stopped && !m.serving()) {
			continue
		}
		if last := f.last[m.ID]; last.Verb == Adjust && last.Err != nil {
			// The settings may look right by now, but they have not been proven.
			m.Drift = max(m.Drift, last.Member.Drift)
		} else if last.Verb == Adjust {
			// If the change did not stick, making it again would never end.
			continue
		}
		switch m.Drift {
		case InSync:
		case Cosmetic:
			f.emit(Action{Verb: Adjust, Member: m, Reason: "its labels differ"})
		case Risky:
			risky = append(risky, m)
		}
	}
	if len(risky) == 0 || f.waitsForWindow() {
		return
	}
	capacity := f.adjustmentsAllowed()
	for _, m := range risky {
		a := Action{Verb: Adjust, Member: m, Reason: "its settings differ"}
		if capacity > 0 && f.zoneAllows(m) && (!m.MayCutOff || f.budgetAllowsCutOff(m)) {
			f.emit(a)
			f.stopCountingAtRisk(a)
			capacity--
		} else if m.MayCutOff {
			f.unadjusted = append(f.unadjusted, m)
		}
	}
}

// budgetAllowsCutOff reports whether the group would keep its floor if new settings ended the member's service (P1).
func (f forward) budgetAllowsCutOff(m Member) bool {
	atRisk := count(f.InFlight, Action.mayCutOff) + count(f.Actions, Action.mayCutOff)
	switch {
	case atRisk >= max(1, f.Policy.MaxUnavailable):
		return false
	case f.Policy.MaxUnavailable == 0 && !f.settingsProven():
		return false
	case m.Health == Down:
		// The new settings may be the fix (P8).
		return true
	case f.countsCutOffs():
		return f.enoughServeWithout(m, f.floor())
	default:
		return f.enoughServeWithout(m, f.floor()-1)
	}
}

// countsCutOffs reports whether a member that could be cut off counts against the floor. With no budget
// and no trial member nothing could make up for that member, so a new member has proven the settings instead.
func (p *pass) countsCutOffs() bool { return p.Policy.MaxUnavailable > 0 || p.trialActive }

// stopCountingAtRisk stops counting a member as serving while the action could cut it off.
func (p *pass) stopCountingAtRisk(a Action) {
	if !a.mayCutOff() || !p.countsCutOffs() {
		return
	}
	if slices.ContainsFunc(p.Members, func(m Member) bool { return m.ID == a.Member.ID && m.serving() }) {
		p.servingCount--
	}
}

// adjustmentsAllowed is how many more risky adjustments may begin now.
func (f forward) adjustmentsAllowed() int {
	running := count(f.InFlight, func(a Action) bool { return a.Verb == Adjust && a.provesHealth() })
	width := f.Policy.MaxSurge + f.Policy.MaxUnavailable
	done := len(f.adjustedAt)
	canary := f.Policy.Canary
	switch {
	case f.provenMemberIsDown():
		return 0
	case done < canary:
		return min(width, canary-done) - running
	case f.Policy.Lockstep && (running > 0 || (done > 0 && f.pausesAfter(f.adjustedAt[done-1]))):
		return 0
	case canary > 0 && f.pausesAfter(f.adjustedAt[canary-1]):
		return 0
	default:
		return width - running
	}
}
