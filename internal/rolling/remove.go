package rolling

import "slices"

// removalCanStart leaves the budget to its callers.
func (p *pass) removalCanStart(m Member) bool {
	return !p.hasAction(m.ID) && !p.direction.cannotRemove(m) && !p.leavingButNeeded(m)
}

func (p *pass) emitRemove(s *slot, m Member, reason string) {
	p.emitDisruption(s, m, Action{Verb: Remove, Member: m, Reason: reason, Successor: p.successorToSecure(s, m)})
}

// successorToSecure is the [Action.Successor] of the member's removal, or "" if the slot needs no new member.
func (p *pass) successorToSecure(s *slot, m Member) string {
	stays := func(other Member) bool {
		return other.ID != m.ID && (p.active(other) || p.busy[other.ID].bringsUp() || s.isKeeper(other))
	}
	switch {
	case p.Want.Fixed || !p.direction.scopeAllowsNewMember(s) || slices.ContainsFunc(s.members, stays):
		return ""
	case s.target == "" && !p.lastWorkWasCreate(m.ID):
		// This run has nothing to build, and a later run needs what the member holds, such as its volumes.
		return s.goal.Revision
	default:
		return s.target
	}
}

// scopeAllowsRemoval lets a member that the plan showed as kept stay, even if the member has broken since (P6).
func (p *pass) scopeAllowsRemoval(s *slot) bool {
	keptMemberBroke := s.goal.Aim == Keep && s.keeper == nil && !p.direction.scopeAllowsNewMember(s)
	return s.goal.Aim != NoWork && !keptMemberBroke
}

// removeUnusable removes the members that cannot serve and will not be proven, which costs no budget. It also parks
// the active member of [pass.parksInItsSlot], which does need budget. A fixed machine in a wanted slot is updated instead.
func (p *pass) removeUnusable(s *slot) {
	if !p.scopeAllowsRemoval(s) || (p.Want.Fixed && s.wanted) {
		return
	}
	toUpdate, _ := p.memberToUpdate(s)
	for _, m := range s.members {
		var reason string
		switch {
		case p.active(m) && p.parksInItsSlot(m) && p.budgetAllowsVacancy(m, p.Policy.MaxUnavailable):
			reason = "it failed"
		case m.State == Ready || m.ID == toUpdate.ID || s.isKeeper(m):
			continue
		case p.rejected[m.ID]:
			reason = "it failed"
		case m.Leaving:
			reason = "its removal had begun"
		case m.State == Unproven:
			reason = "it is not marked ready, and is not needed"
		case m.State == Broken:
			reason = "it is broken"
		default:
			reason = "it is partly deleted"
		}
		p.direction.tryRemoveOrPark(s, m, reason)
	}
}

// removeOneOfTwo removes the less useful of a slot's two active members when neither can stay, to make room for a new member.
func (p *pass) removeOneOfTwo(s *slot) {
	if !p.needsMember(s) || len(p.activeIn(s)) < 2 {
		return
	}
	m := p.leastUseful(s)
	if !p.replacementWaits(s, m) && p.floorCanSpare(m, p.floor()) {
		p.direction.tryRemoveOrPark(s, m, "its slot is doubled")
	}
}

// bringUpKeeperThenRemoveOld proves the slot's keeper or puts it back. Once the keeper serves, the members that it replaces go.
func (p *pass) bringUpKeeperThenRemoveOld(s *slot) {
	if s.keeper == nil || p.busy[s.keeper.ID].bringsUp() {
		return
	}
	keeper := *s.keeper
	switch {
	case keeper.State == Unproven && keeper.Leaving:
		p.emitPutBack(keeper, slotWantsMember)
	case keeper.State == Unproven:
		p.emit(Action{Verb: Prove, Member: keeper, Reason: "it is not marked ready", FromEarlierRun: true})
	case keeper.serving():
		p.removeReplaced(s, keeper)
	}
}

func (p *pass) removeReplaced(s *slot, keeper Member) {
	if p.held() && p.AwaitsAlarms {
		// The old member is the cheapest way back, so it stays until the alarms have seen the new member.
		return
	}
	reason := keeper.Name + " has replaced it"
	if p.stoppedFromOutside() && keeper.Revision != s.goal.Revision && !p.provenByRun(keeper.ID) {
		reason = "the rollout has stopped, and " + keeper.Name + " still serves"
	}
	for _, m := range p.activeIn(s) {
		if m.ID == keeper.ID || p.trials[m.ID] {
			continue
		}
		// A replacement that this run began is finished even if the window has closed since.
		begun := p.provenByCreate(keeper.ID) && !p.cancelled[m.ID]
		if (begun || !p.replacementWaits(s, m)) && p.floorCanSpare(m, p.floor()) {
			p.direction.tryRemoveOrPark(s, m, reason)
		}
	}
}
