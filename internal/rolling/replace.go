package rolling

import "slices"

// slotQueue holds the slots that need a new member, in the order in which they get their members (P8).
type slotQueue struct {
	vacant, degraded, healthy []*slot
}

func (p *pass) queueSlots() slotQueue {
	var queue slotQueue
	// A vacant slot has a member that can be updated, or nothing, or only members that are not active.
	var updatable, empty, withInactive []*slot
	for _, s := range p.slots {
		_, canUpdate := p.memberToUpdate(s)
		switch {
		case !p.needsMember(s):
		case p.hasStuckMember(s) && (p.Policy.StableSlots || p.roomUsed >= p.ceiling()):
			// The slot cannot start, so it must not be chosen as the canary.
		case canUpdate:
			updatable = append(updatable, s)
		case s.roomTaken() == 0:
			empty = append(empty, s)
		case p.vacant(s):
			withInactive = append(withInactive, s)
		case allDegraded(p.activeIn(s)):
			queue.degraded = append(queue.degraded, s)
		default:
			queue.healthy = append(queue.healthy, s)
		}
	}
	// The updatable slots go first: their members need no more room, and hold room that other slots may wait for.
	// The empty slots go before withInactive, so that room returns to the slot that gave it up. An emptied slot
	// holds its fleet lock until it is filled, and another slot's old member may wait for that lock.
	queue.vacant = slices.Concat(updatable, empty, withInactive)
	queue.healthy = p.inOrder(queue.healthy)
	return queue
}

func allDegraded(members []Member) bool { return count(members, Member.degraded) == len(members) }

// replaceable lists the queue's slots whose active member may be replaced now.
func (p *pass) replaceable(queue slotQueue) []*slot {
	givenUp := len(p.slots) - p.size // new slots that an undo leaves vacant, and that the floor does not count
	unrepairable := count(p.slots, func(s *slot) bool {
		return !p.servingIn(s) && !p.needsMember(s) && !p.comingUp(s)
	}) - givenUp
	if unrepairable > p.Policy.MaxUnavailable {
		// The floor would not let a healthy member leave, even once its successor was proven.
		return queue.degraded
	}
	return slices.Concat(queue.degraded, queue.healthy)
}

// tryFill gives a vacant slot a member, if there is a member to update or room for a new member (P2).
func (p *pass) tryFill(s *slot) {
	m, updatable := p.memberToUpdate(s)
	switch {
	case updatable && m.State == Absent:
		p.emitUpdate(s, m, "first installation")
	case updatable && s.target == Previous:
		p.emitUpdate(s, m, "it goes back to what it ran")
	case updatable:
		p.emitUpdate(s, m, p.direction.whyUpdate(s, m))
	case p.roomUsed < p.ceiling() && (!p.Policy.StableSlots || len(s.members) == 0):
		p.emitCreate(s, "its slot is empty")
	}
}

func (p *pass) emitCreate(s *slot, reason string) {
	p.emit(Action{Verb: Create, Member: Member{Slot: s.name, Revision: s.target, State: Unproven}, Reason: reason})
}

// emitUpdate moves a member to its slot's target in place.
func (p *pass) emitUpdate(s *slot, m Member, reason string) {
	next := Member{ID: m.ID, Name: m.Name, Slot: s.name, Revision: s.target, State: Unproven}
	p.emitDisruption(s, m, Action{Verb: Update, Member: next, From: m, Reason: reason})
}

// surge is how the room between the size and the ceiling is used, counted in members.
type surge struct {
	free      int // room that no empty slot will need
	replacing int // room that replacements under way hold
}

func (p *pass) surgeUse() surge {
	use := surge{free: p.ceiling() - p.roomUsed}
	filling := map[string]bool{}
	for _, a := range p.Actions {
		if a.Verb == Create {
			filling[a.Member.Slot] = true
		}
	}
	for _, s := range p.slots {
		taken := s.roomTaken()
		keeperIsNew := s.keeper != nil && p.provenByRun(s.keeper.ID)
		switch {
		case taken == 0 && !filling[s.name]:
			use.free--
		case taken > 1 && (p.comingUp(s) || keeperIsNew):
			use.replacing++
		}
	}
	return use
}

// tryReplace begins on a slot with an active member, if the order and the budget allow that.
func (p *pass) tryReplace(s *slot, use *surge) {
	m := p.leastUseful(s)
	if !p.orderAllows(s, m) {
		return
	}
	chosen := len(p.Actions)
	p.replaceWithinBudget(s, m, use)
	if len(p.Actions) > chosen && !m.degraded() {
		p.begunHealthy = append(p.begunHealthy, s)
	}
}

// replaceWithinBudget updates the slot's member in place if it can. Otherwise it adds a new member beside
// the old where there is room, or else removes the old member first where the budget allows.
func (p *pass) replaceWithinBudget(s *slot, m Member, use *surge) {
	reason := p.whyReplace(s, m)
	if method := p.Want.Method(m, s.target); method != Replace && len(p.activeIn(s)) == 1 {
		budget := p.Policy.MaxUnavailable
		if method == Seamless {
			budget = max(1, budget)
		}
		if !p.hasAction(m.ID) && p.budgetAllowsVacancy(m, budget) {
			p.emitUpdate(s, m, reason)
		}
		return
	}
	if use.free > 0 && !p.Policy.StableSlots {
		p.emitCreate(s, "replaces "+m.Name+": "+reason)
		use.free--
		use.replacing++
		return
	}
	// Room that clean-up is about to free is worth waiting for.
	surgeIsSpent := p.Policy.MaxUnavailable > 0 && use.replacing >= p.Policy.MaxSurge
	if (surgeIsSpent || p.idle()) && p.budgetAllowsVacancy(m, p.Policy.MaxUnavailable) {
		p.direction.tryRemoveOrPark(s, m, reason)
	}
}

func (p *pass) whyReplace(s *slot, m Member) string {
	switch {
	case p.rejected[m.ID]:
		return "it failed"
	case s.target == Previous:
		return "it goes back to what it ran"
	case m.Revision != s.target:
		return "it runs " + m.Revision + ", not " + s.target
	case m.Expired:
		return "it is older than max_member_age"
	case m.MustReplace:
		return "its replacement was asked for, or it was changed by hand"
	case m.Claim == Faulty:
		return "the platform reports a fault"
	case p.startFailed(m):
		return "it did not start"
	default:
		return "it fails its check"
	}
}
