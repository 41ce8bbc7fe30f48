package rolling

import "slices"

// putBackTries is how often a member may fail to be put back.
const putBackTries = 2

// floorFor is the floor that a removal goes by. An undoing answers only for the slots that the group had.
func (p *pass) floorFor(undo bool) int {
	if undo {
		return min(p.floor(), p.priorSize-p.Policy.MaxUnavailable)
	}
	return p.floor()
}

// shortfall is how many members the floor lacks. A seamless update may go beyond a budget of 0.
func (p *pass) shortfall(floor int) int {
	return floor - p.servingCount - p.seamlessCount
}

// couldServeAgain reports whether a server that is being removed passes its probe, or
// did when its removal began. The drain or the shutdown may have ended that since.
func (p *pass) couldServeAgain(was Member) bool {
	if p.Want.Fixed {
		return false
	}
	passes := func(m Member) bool { return m.ID == was.ID && m.Health == Up }
	return passes(was) || slices.ContainsFunc(p.Members, passes)
}

// mayPutBack reports whether a leaving member is worth a try. Once the rollout has
// stopped, one that is down gets a try too, as its own removal may have shut it down.
func (p *pass) mayPutBack(m Member) bool {
	failures := p.failedPutBacks[m.ID]
	return (m.Health != Down && failures < putBackTries) || (p.stopped() && failures == 0 && m.Claim != Faulty)
}

// isNeeded reports whether a leaving member must not be deleted for now (P1).
func (p *pass) isNeeded(m Member) bool {
	mayServe := m.Health == Up || (m.Health == Unknown && p.mayPutBack(m))
	return m.Leaving && mayServe && p.shortfall(p.floorFor(p.stopped())) > 0
}

// putBack returns leaving members to service: those whose removal was called
// off, those that the floor needs, and those that hold a slot and cannot be removed.
func (p *pass) putBack() {
	lacking := p.shortfall(p.floorFor(p.stopped()))
	for _, a := range p.InFlight {
		if a.Verb == PutBack {
			lacking--
		}
	}
	for _, s := range slices.Concat(p.slots, p.extras) {
		for _, m := range s.members {
			if !m.Leaving || m.State != Unproven || p.busy[m.ID] != "" || s.goal.Aim == 0 {
				continue
			}
			switch {
			case p.recalled[m.ID], lacking > 0 && p.isNeeded(m) && p.mayPutBack(m):
				p.emitPutBack(m, "too few members serve without it")
				lacking--
			case s.wanted && p.vacant(s) && !p.comingUp(s) && p.cannotRemove(m) && p.mayPutBack(m):
				p.emitPutBack(m, "it could not be removed")
				lacking--
			}
		}
	}
}

func (p *pass) emitPutBack(m Member, reason string) {
	p.emit(Action{Verb: PutBack, Member: m, Reason: reason, Inherited: true})
}
