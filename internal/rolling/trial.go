package rolling

import (
	"cmp"
	"slices"
)

// A trial member is built when settings could cut a member off, and max_unavailable
// is 0. It proves the settings, and serves while the others get them one at a time.

// isTrial reports whether a slot's member is a trial member that an earlier run
// left. Such a member has no ReadyAt, and the slot's other member has the same revision.
func isTrial(m Member, members []Member) bool {
	return m.State == Ready && m.ReadyAt.IsZero() && slices.ContainsFunc(members, func(other Member) bool {
		return other.State == Ready && !other.ReadyAt.IsZero() && other.Revision == m.Revision
	})
}

// readyIn lists a slot's ready members, other than a trial member.
func readyIn(members []Member) []Member {
	return filter(members, func(m Member) bool { return m.State == Ready && !isTrial(m, members) })
}

// needsTrial reports whether a run over the scope will build a trial member.
func needsTrial(want Desired, scope Scope, bySlot map[string][]Member, policy Policy) bool {
	if policy.MaxUnavailable > 0 {
		return false
	}
	needed := false
	for _, slot := range want.Slots {
		goal := scope.Goals[slot]
		members := bySlot[slot]
		staying := filter(members, func(m Member) bool { return goal.Aim != Fill || expectedToStay(want, m, goal.Revision) })
		if goal.Aim == Fill && len(staying) == 0 {
			// The slot's new member proves the settings.
			return false
		}
		for _, m := range staying {
			if !isTrial(m, members) {
				needed = needed || (m.State == Ready && m.effective().Drift == Risky && m.MayCutOff)
			} else if m.Drift == InSync {
				return false
			}
		}
	}
	return needed
}

// expectedToStay is a forecast for a member of a slot that is to be filled.
func expectedToStay(want Desired, m Member, revision string) bool {
	sound := !m.MustReplace && m.Claim != Faulty && (m.Health != Down || m.Claim != Running)
	exists := m.State == Ready || m.State == Unproven
	return exists && ((m.Revision == revision && sound) || want.Method(m, revision) != Replace)
}

// findTrial notes the slot's trial member. In a slot that is to be filled, a trial member
// that an earlier run left is a member like any other, and may become the keeper.
func (p *pass) findTrial(s *slot) {
	for _, m := range s.members {
		if s.goal.Aim == Keep && isTrial(m, s.members) {
			p.trials[m.ID] = true
		}
		if !p.trials[m.ID] || !p.active(m) {
			continue
		}
		if p.direction.scopeAllowsNewMember(s) && len(p.activeIn(s)) == 1 && !p.comingUp(s) {
			// The original has gone from a slot that is to be filled, and the trial member is all that the slot has.
			delete(p.trials, m.ID)
		} else {
			p.trialActive = true
		}
	}
}

// settingsProven reports whether a member serves that was built with the new settings.
func (f forward) settingsProven() bool {
	return slices.ContainsFunc(f.Members, func(m Member) bool {
		built := f.provenByCreate(m.ID) || (f.trials[m.ID] && m.Drift == InSync && !f.rejected[m.ID])
		return built && f.active(m) && m.serving()
	})
}

// beginSettingsTrial creates a trial member. That comes last, as any other new member would prove the settings too.
func (f forward) beginSettingsTrial() {
	if len(f.unadjusted) == 0 || f.Policy.MaxUnavailable > 0 || f.trialActive || f.settingsProven() {
		return
	}
	if f.provenMemberIsDown() || f.roomUsed >= f.ceiling() {
		return
	}
	m := f.unadjusted[0]
	trial := Member{Slot: m.Slot, Revision: m.Revision, State: Unproven}
	if m.Revision != f.Want.RevisionOf(m.Slot) {
		// No other revision can be built.
		trial.Revision = cmp.Or(f.Want.LastGoodOf(m.Slot), f.Want.RevisionOf(m.Slot))
	}
	f.emit(Action{Verb: Create, Member: trial, Trial: true, Reason: "proves the new settings before " + m.Name + " gets them"})
}

// endSettingsTrials removes the trial members that have failed, or that are needed no more.
func (p *pass) endSettingsTrials() {
	if len(p.trials) == 0 {
		return
	}
	adjusting := slices.ContainsFunc(slices.Concat(p.InFlight, p.Actions), func(a Action) bool {
		return a.Verb == Adjust || a.Verb == Start
	})
	for _, s := range p.slots {
		for _, m := range s.members {
			if !p.trials[m.ID] || s.goal.Aim == NoWork {
				continue
			}
			usable := !p.rejected[m.ID] && (p.provenByRun(m.ID) || (m.serving() && m.Drift == InSync))
			needed := usable && (adjusting || len(p.unadjusted) > 0)
			spare := m.State != Ready || p.floorCanSpare(m, p.floor())
			if !needed && spare {
				p.direction.tryRemoveOrPark(s, m, "its trial of the settings is over")
			}
		}
	}
}
