package rolling

import "slices"

// findBlockers names what is in the way of the unfinished slots. It names nothing if waiting cannot help.
func (p *pass) findBlockers() {
	all := p.allSlots()
	if !slices.ContainsFunc(all, p.direction.unfinished) {
		return
	}
	// Waiting does not free a stuck member, and the run fails for it anyway.
	if len(p.stuck) > 0 && !p.awaitsProbes() {
		return
	}
	p.blockOnUnanswered()
	for _, s := range all {
		if s.wanted && s.roomTaken() == 0 {
			p.Blockers = append(p.Blockers, "slot "+s.name+" (empty)")
		}
		for _, m := range s.members {
			if m.takesRoom() && !m.countsForFloor() {
				p.Blockers = append(p.Blockers, m.describe())
				p.BlockedByRelease = p.BlockedByRelease || p.implicatesRelease(m)
			} else if m.Drift != InSync && p.last[m.ID].Verb == Adjust {
				p.Blockers = append(p.Blockers, m.Name+" (its settings do not stay as they were set)")
			}
		}
	}
	if len(p.Blockers) == 0 {
		p.Blockers = []string{"the budget (no room to add a member, and none to spare)"}
	}
}

// implicatesRelease reports a member that is down, and has the new revision or the new settings.
func (p *pass) implicatesRelease(m Member) bool {
	isNew := (p.Want.isRelease(m.Slot, m.Revision) && m.Revision != p.Want.LastGoodOf(m.Slot)) || p.provenByRun(m.ID)
	return isNew && m.State == Ready && m.Health == Down && m.Claim == Running && !p.stuck[m.ID]
}

// awaitsProbes reports whether the next probes may change what can be done.
func (p *pass) awaitsProbes() bool {
	return len(p.slots) > 0 && slices.ContainsFunc(p.Members, func(m Member) bool {
		return p.active(m) && !p.stuck[m.ID] && (m.Health == Unknown || m.Unconfirmed)
	})
}
