package rolling

import "slices"

// findBlockers names what stands in the way, or nothing if there is no more to wait for.
func (p *pass) findBlockers() {
	all := slices.Concat(p.slots, p.extras)
	if !slices.ContainsFunc(all, p.unfinished) {
		return
	}
	// Waiting does not free a stuck member, and the run fails for it anyway.
	if len(p.stuck) > 0 && !p.awaitsVerdict() {
		return
	}
	for _, s := range all {
		if s.wanted && s.roomTaken() == 0 {
			p.Blockers = append(p.Blockers, "slot "+s.name+" (empty)")
		}
		for _, m := range s.members {
			if m.takesRoom() && !m.holdsFloor() {
				p.Blockers = append(p.Blockers, m.describe())
				p.BlockedByRelease = p.BlockedByRelease || p.speaksAgainstRelease(m)
			} else if m.Drift != InSync && p.last[m.ID].Verb == Adjust {
				p.Blockers = append(p.Blockers, m.Name+" (its settings do not stay as they were set)")
			}
		}
	}
	if len(p.Blockers) == 0 {
		p.Blockers = []string{"the budget (no room to add a member, and none to spare)"}
	}
}

// speaksAgainstRelease reports a member that is down, and has the new revision or the new settings.
func (p *pass) speaksAgainstRelease(m Member) bool {
	isNew := (m.Revision == p.Want.Revision && m.Revision != p.Want.LastGood) || p.vouchesFor(m.ID)
	return isNew && m.State == Ready && m.Health == Down && m.Claim == Running && !p.stuck[m.ID]
}

// awaitsVerdict reports whether the next probes may change what can be done.
func (p *pass) awaitsVerdict() bool {
	return len(p.slots) > 0 && slices.ContainsFunc(p.Members, func(m Member) bool {
		return p.standing(m) && !p.stuck[m.ID] && (m.Health == Unknown || m.Unconfirmed)
	})
}

func (p *pass) unfinished(s *slot) bool {
	switch {
	case p.stopped():
		// Only a rollback is worth waiting for.
		return p.Policy.Rollback && !p.abandoned && s.goal.MayReplace() &&
			s.target != "" && (s.target == p.Want.LastGood || s.target == Previous || s.target == p.cameFrom(s)) &&
			slices.ContainsFunc(p.standingIn(s), func(m Member) bool { return m.Revision != s.target })
	case s.goal.Aim == Vacate:
		return len(s.members) > 0
	case s.keeper == nil:
		return s.goal.Aim == Fill
	case len(s.members) > 1 || s.keeper.Drift != InSync:
		return true
	default:
		mustServe := p.vouchesFor(s.keeper.ID) || (s.goal.Aim == Fill && s.keeper.Claim != Suspended)
		return mustServe && !s.keeper.serving()
	}
}
