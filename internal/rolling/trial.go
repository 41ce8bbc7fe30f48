package rolling

import (
	"cmp"
	"slices"
)

// A trial member is built when settings could cut a member off, and max_unavailable
// is 0. It proves the settings, and serves while the others get them one at a time.

// isTrial reports whether a slot's member is a trial member that an earlier run
// left. Its ready mark has no time, and the member beside it has the same revision.
func isTrial(m Member, members []Member) bool {
	return m.State == Ready && m.ReadyAt.IsZero() && slices.ContainsFunc(members, func(other Member) bool {
		return other.State == Ready && !other.ReadyAt.IsZero() && other.Revision == m.Revision
	})
}

// readyIn lists a slot's ready members, other than a trial member.
func readyIn(members []Member) []Member {
	return filter(members, func(m Member) bool { return m.State == Ready && !isTrial(m, members) })
}

// foreseesTrial reports whether a run over the scope will build a trial member.
func foreseesTrial(want Desired, scope Scope, bySlot map[string][]Member, policy Policy) bool {
	if policy.MaxUnavailable > 0 {
		return false
	}
	needed := false
	for _, slot := range want.Slots {
		goal, members := scope.Goals[slot], bySlot[slot]
		staying := filter(members, func(m Member) bool { return goal.Aim != Fill || mayStay(want, m, goal.Revision) })
		if goal.Aim == Fill && len(staying) == 0 {
			// The slot's new member proves the settings.
			return false
		}
		for _, m := range staying {
			if !isTrial(m, members) {
				needed = needed || (m.State == Ready && m.weighed().Drift == Risky && m.MayCutOff)
			} else if m.Drift == InSync {
				return false
			}
		}
	}
	return needed
}

// mayStay reports whether a slot that is to be filled is expected to keep the member.
func mayStay(want Desired, m Member, revision string) bool {
	sound := !m.Expired && m.Claim != Faulty && (m.Health != Down || m.Claim != Running)
	exists := m.State == Ready || m.State == Unproven
	return exists && ((m.Revision == revision && sound) || want.Method(m, revision) != Replace)
}

// findTrial notes the slot's trial member. In a slot that is to be filled, one
// that an earlier run left is a member like any other, and may be the better one.
func (p *pass) findTrial(s *slot) {
	for _, m := range s.members {
		if s.goal.Aim == Keep && isTrial(m, s.members) {
			p.trials[m.ID] = true
		}
		if p.trials[m.ID] && p.mayBuild(s) && p.standing(m) && len(p.standingIn(s)) == 1 && !p.comingUp(s) {
			// The original has gone from a slot that is to be filled, and the trial member is all that the slot has.
			delete(p.trials, m.ID)
		}
		p.trialStands = p.trialStands || (p.trials[m.ID] && p.standing(m))
	}
}

// settingsProven reports whether a member serves that was built with the new settings.
func (p *pass) settingsProven() bool {
	return slices.ContainsFunc(p.Members, func(m Member) bool {
		built := p.proof[m.ID].Verb == Create || (p.trials[m.ID] && m.Drift == InSync && !p.rejected[m.ID])
		return built && p.standing(m) && m.serving()
	})
}

// beginTrial comes when nothing else is left to do, as any other new member would make it needless.
func (p *pass) beginTrial() {
	if len(p.unadjusted) == 0 || p.Policy.MaxUnavailable > 0 || p.trialStands || p.settingsProven() {
		return
	}
	if p.doubtful() || p.roomCount >= p.ceiling() {
		return
	}
	m := p.unadjusted[0]
	trial := Member{Slot: m.Slot, Revision: m.Revision, State: Unproven}
	if m.Revision != p.Want.Revision {
		// No other revision can be built.
		trial.Revision = cmp.Or(p.Want.LastGood, p.Want.Revision)
	}
	p.emit(Action{Verb: Create, Member: trial, Trial: true, Reason: "proves the new settings before " + m.Name + " gets them"})
	p.roomCount++
}

// endTrials removes the trial members that have failed, or that are needed no more.
func (p *pass) endTrials() {
	if len(p.trials) == 0 {
		return
	}
	adjusting := slices.ContainsFunc(slices.Concat(p.InFlight, p.Actions), func(a Action) bool {
		return a.Verb == Adjust || a.Verb == Start
	})
	for _, s := range p.slots {
		for _, m := range s.members {
			if !p.trials[m.ID] || s.goal.Aim == 0 {
				continue
			}
			usable := !p.rejected[m.ID] && (p.vouchesFor(m.ID) || (m.serving() && m.Drift == InSync))
			needed := usable && (adjusting || len(p.unadjusted) > 0)
			spare := m.State != Ready || m.Health == Down || p.canSpare(m, p.floor())
			if !needed && spare {
				p.takeDown(s, m, "its trial of the settings is over")
			}
		}
	}
}
