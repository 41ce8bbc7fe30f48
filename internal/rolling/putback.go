package rolling

import "slices"

// putBackTries is how often a member may fail to be put back.
const putBackTries = 2

const slotWantsMember = "its slot wants it after all"

// undoFloor is the floor of an undo's removals, which answer only for the slots that the group had before this run.
func (p *pass) undoFloor() int { return min(p.floor(), p.priorSize-p.Policy.MaxUnavailable) }

// shortfall is how many members the floor lacks. A seamless update may go beyond a budget of 0.
func (p *pass) shortfall(floor int) int {
	return floor - p.servingCount - p.seamlessCount
}

// couldServeAgain reports whether a server that is being removed passes its probe, or
// did when its removal began. The drain or the shutdown may have made the probe fail since.
func (p *pass) couldServeAgain(was Member) bool {
	if p.Want.Fixed {
		return false
	}
	passes := func(m Member) bool { return m.ID == was.ID && m.Health == Up }
	return passes(was) || slices.ContainsFunc(p.Members, passes)
}

// leavingButNeeded reports a leaving member that the floor needs, and that must not be deleted for now (P1).
func (p *pass) leavingButNeeded(m Member) bool {
	mayServe := m.Health == Up || (m.Health == Unknown && p.direction.worthPuttingBack(m))
	return m.Leaving && mayServe && p.shortfall(p.direction.removalFloor()) > 0
}

// putBackLeaving returns a leaving member to service if its removal was cancelled,
// if the floor needs the member, or if the member holds a wanted slot and cannot be removed.
func (p *pass) putBackLeaving() {
	returning := count(p.InFlight, func(a Action) bool { return a.Verb == PutBack })
	lacking := p.shortfall(p.direction.removalFloor()) - returning
	for _, s := range p.allSlots() {
		for _, m := range s.members {
			if !m.Leaving || m.State != Unproven || p.hasAction(m.ID) || s.goal.Aim == NoWork {
				continue
			}
			worthTrying := p.direction.worthPuttingBack(m)
			slotNeedsMember := s.wanted && p.vacant(s) && !p.comingUp(s)
			switch {
			case p.mustPutBack[m.ID] && lacking <= 0 && s.isKeeper(m):
				p.emitPutBack(m, slotWantsMember)
			case p.mustPutBack[m.ID], worthTrying && lacking > 0 && p.leavingButNeeded(m):
				p.emitPutBack(m, "too few members serve without it")
				lacking--
			case worthTrying && slotNeedsMember && p.direction.cannotRemove(m):
				p.emitPutBack(m, "it could not be removed")
				lacking--
			}
		}
	}
}

func (p *pass) emitPutBack(m Member, reason string) {
	p.emit(Action{Verb: PutBack, Member: m, Reason: reason, FromEarlierRun: true})
}
