package rolling

import "slices"

// slot is the planner's view of one slot.
type slot struct {
	name   string
	wanted bool
	goal   Goal
	// members are those that exist or are being created.
	members []Member
	// target is the revision that the slot should end with, or "" to stay as it is.
	target string
	// keeper is the member that can stay, or nil.
	keeper *Member
}

func (s *slot) isKeeper(m Member) bool { return s.keeper != nil && s.keeper.ID == m.ID }

// roomTaken counts the slot's members against the ceiling.
func (s *slot) roomTaken() int { return count(s.members, Member.takesRoom) }

// active reports whether a member is marked ready, and no action is taking it down or bringing it up.
// Unlike serving, being active does not rest on a probe.
func (p *pass) active(m Member) bool {
	return m.State == Ready && !p.busy[m.ID].takesDown() && !p.busy[m.ID].bringsUp()
}

func (p *pass) hasAction(id string) bool { return p.busy[id] != "" }

func (p *pass) activeIn(s *slot) []Member { return filter(s.members, p.active) }

func (p *pass) vacant(s *slot) bool { return !slices.ContainsFunc(s.members, p.active) }

func (p *pass) servingIn(s *slot) bool {
	return slices.ContainsFunc(s.members, func(m Member) bool { return p.active(m) && m.serving() })
}

// comingUp reports whether a member is on its way to ready in the slot.
func (p *pass) comingUp(s *slot) bool {
	return slices.ContainsFunc(s.members, func(m Member) bool { return p.busy[m.ID].bringsUp() })
}

func (p *pass) hasStuckMember(s *slot) bool {
	return slices.ContainsFunc(s.members, func(m Member) bool { return p.stuck[m.ID] })
}

// needsMember reports whether the slot lacks a member of its target, with none on the way.
func (p *pass) needsMember(s *slot) bool {
	return p.direction.scopeAllowsNewMember(s) && s.target != "" && s.keeper == nil && !p.comingUp(s)
}

// chooseKeeper picks the best of the members that can stay. Of two equals, the newer stays.
func (p *pass) chooseKeeper(s *slot) {
	best := -1
	for i, m := range s.members {
		if !p.canBeKeeper(s, m) {
			continue
		}
		rank := p.keeperRank(m)
		if rank > best || (rank == best && m.ReadyAt.After(s.keeper.ReadyAt)) {
			s.keeper = &s.members[i]
			best = rank
		}
	}
}

// keeperRank is higher for a better keeper. Serving counts most, and being due for replacement only breaks a tie.
func (p *pass) keeperRank(m Member) int {
	rank := 0
	switch {
	case p.active(m) && m.serving():
		rank = 4
	case p.active(m) || p.busy[m.ID].bringsUp():
		rank = 2
	}
	if !m.MustReplace && m.Claim != Faulty {
		rank++
	}
	return rank
}

func (p *pass) canBeKeeper(s *slot, m Member) bool {
	switch {
	case m.Revision != s.target || p.busy[m.ID].takesDown() || p.rejected[m.ID] || p.trials[m.ID]:
		return false
	case s.goal.Aim == Keep && !p.direction.scopeAllowsNewMember(s) && (m.Leaving || p.wasPutBack[m.ID]):
		// The member is back only for the floor's sake, beside the member that the plan kept (P6).
		return false
	case p.busy[m.ID].bringsUp():
		return true
	case m.Leaving && !p.direction.worthPuttingBack(m):
		return false
	case m.State == Unproven:
		// A fixed machine may have been left at any step of an update, so it is updated again.
		return !p.Want.Fixed && s.goal.MayReplace() && p.direction.goodEnoughToKeep(s, m)
	default:
		return m.State == Ready && p.direction.goodEnoughToKeep(s, m)
	}
}

// parksInItsSlot reports a member that failed in an update, and that keep_failed is to park.
// Such a member keeps its slot, as the plan showed no new member there.
func (p *pass) parksInItsSlot(m Member) bool {
	_, updated := p.servedBefore[m.ID]
	return updated && p.keptAsFailed[m.ID] && p.rejected[m.ID]
}

// memberToUpdate finds the member of a vacant slot that can be updated in place to the slot's target.
func (p *pass) memberToUpdate(s *slot) (Member, bool) {
	if !p.needsMember(s) || !p.vacant(s) {
		return Member{}, false
	}
	if p.Want.Fixed && len(s.members) == 0 {
		return Member{ID: s.name, Slot: s.name}, true
	}
	for _, m := range s.members {
		if p.hasAction(m.ID) || p.keptAsFailed[m.ID] || p.stuck[m.ID] || p.retryNeedsNewMember(s, m) {
			continue
		}
		// The target's files come from the configuration, from the last good template, or from the member's own copy.
		hasFiles := p.Want.Fixed || s.target == s.goal.Revision || s.target == p.Want.LastGoodOf(s.name) ||
			s.target == p.servedBefore[m.ID]
		if hasFiles && p.Want.Method(m, s.target) != Replace {
			return m, true
		}
	}
	return Member{}, false
}

// retryNeedsNewMember reports a server that has already failed at the slot's target, so that a new server
// gets the next try. The server stays if the platform cut its update short, or if it holds the only way back.
func (p *pass) retryNeedsNewMember(s *slot, m Member) bool {
	last := p.last[m.ID]
	if p.Want.Fixed || !p.rejected[m.ID] || last.Member.Revision != s.target {
		return false
	}
	_, updated := p.servedBefore[m.ID]
	cutShort := last.Verb == Update && last.blame() == BlamePlatform
	onlyWayBack := updated && p.Want.LastGood == ""
	return !cutShort && !onlyWayBack
}

// leastUseful picks the active member to lose first: a member that fails its
// probe, or else a member that is not of the last good revision.
func (p *pass) leastUseful(s *slot) Member {
	active := p.activeIn(s)
	i := slices.IndexFunc(active, func(m Member) bool { return m.Health == Down })
	if i < 0 {
		i = slices.IndexFunc(active, func(m Member) bool { return m.Revision != p.Want.LastGoodOf(s.name) })
	}
	return active[max(0, i)]
}
