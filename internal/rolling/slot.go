package rolling

import (
	"cmp"
	"slices"
)

// slot is the planner's view of one place in the group.
type slot struct {
	name   string
	wanted bool
	goal   Goal
	// members are those that exist or are being created.
	members []Member
	// target is the revision that the slot should end with, or "" to stay as it is.
	target string
	// keeper is the member that can stay, if there is one.
	keeper *Member
}

// standing reports whether a member is marked ready and is not being taken down.
// Unlike serving, it does not rest on a probe.
func (p *pass) standing(m Member) bool {
	return m.State == Ready && !p.busy[m.ID].takesDown() && !p.busy[m.ID].bringsUp()
}

func (p *pass) standingIn(s *slot) []Member { return filter(s.members, p.standing) }

func (p *pass) vacant(s *slot) bool { return !slices.ContainsFunc(s.members, p.standing) }

// neverFilled reports a slot that this run adds, and that has no ready member yet.
func (p *pass) neverFilled(s *slot) bool { return p.Want.New[s.name] && p.vacant(s) }

func (p *pass) servingIn(s *slot) bool {
	return slices.ContainsFunc(s.members, func(m Member) bool { return p.standing(m) && m.serving() })
}

func (s *slot) keeps(m Member) bool { return s.keeper != nil && s.keeper.ID == m.ID }

// roomTaken counts the slot's members against the ceiling.
func (s *slot) roomTaken() int {
	taken := 0
	for _, m := range s.members {
		if m.takesRoom() {
			taken++
		}
	}
	return taken
}

// aim sets the slot's target and keeper.
func (p *pass) aim(s *slot) {
	if s.goal.Aim != Fill && s.goal.Aim != Keep {
		return
	}
	s.target = p.target(s)
	for i, m := range s.members {
		if !p.canStay(s, m) {
			continue
		}
		if s.keeper == nil || p.merit(m) > p.merit(*s.keeper) ||
			p.merit(m) == p.merit(*s.keeper) && m.ReadyAt.After(s.keeper.ReadyAt) {
			s.keeper = &s.members[i]
		}
	}
}

// target is the goal's revision until the rollout stops. From then on it is the
// last good one for every slot in a rollback, and otherwise only for the slots
// that the failure left with nothing good.
func (p *pass) target(s *slot) string {
	if !p.stopped() || !s.goal.MayReplace() {
		return s.goal.Revision
	}
	if p.Want.Fixed {
		return p.wayBack(s)
	}
	if slices.ContainsFunc(s.members, p.keptInPlace) {
		return ""
	}
	lastGood, cameFrom := p.Want.LastGood, p.cameFrom(s)
	good := filter(p.standingIn(s), func(m Member) bool { return !p.rejected[m.ID] })
	canBuild := lastGood != "" && !p.unbuildable[[2]string{s.name, lastGood}] && !p.neverFilled(s)
	has := func(revision string) bool {
		return slices.ContainsFunc(good, func(m Member) bool { return m.Revision == revision })
	}
	switch {
	case p.Policy.Rollback && (canBuild || has(lastGood)):
		return lastGood
	case p.Policy.Rollback && cameFrom != "":
		return cameFrom
	case has(s.goal.Revision):
		return s.goal.Revision
	case len(good) > 0:
		return good[0].Revision
	case cameFrom != "":
		return cameFrom
	case canBuild:
		return lastGood
	default:
		return ""
	}
}

// cameFrom is the revision that a member served before this run updated it, if it
// can go back in place. It has its own copy of that, so no template is needed.
func (p *pass) cameFrom(s *slot) string {
	for _, m := range s.members {
		from, updated := p.servedBefore[m.ID]
		settled := p.busy[m.ID].takesDown() || p.stuck[m.ID] || (p.proof[m.ID].Verb == Update && p.proof[m.ID].Undo)
		// Beside another that stands, it would be replaced, which does need a template.
		alone := !slices.ContainsFunc(p.standingIn(s), func(other Member) bool { return other.ID != m.ID })
		if updated && alone && !settled && !p.unbuildable[[2]string{s.name, from}] && p.Want.Method(m, from) != Replace {
			return from
		}
	}
	return ""
}

// unharmed reports a member whose update failed before it changed anything, so
// that there is nothing to undo. A server that is down is still worth replacing.
func (p *pass) unharmed(m Member) bool {
	last := p.last[m.ID]
	from := last.From
	return last.Verb == Update && last.Err != nil && m.State != Unproven &&
		m.State == from.State && m.Revision == from.Revision && m.ReadyAt.Equal(from.ReadyAt) &&
		(p.Want.Fixed || m.Health != Down)
}

// keptInPlace reports whether keep_failed asks for a member that failed in an
// update. It keeps its slot, as the plan showed no new member there.
func (p *pass) keptInPlace(m Member) bool {
	_, updated := p.servedBefore[m.ID]
	return updated && p.keeps(m) && p.rejected[m.ID]
}

// wayBack is the target of a fixed machine once the rollout has stopped. Each gets one try.
func (p *pass) wayBack(s *slot) string {
	last := p.last[s.name]
	if p.Want.Irreversible || len(s.members) == 0 || last.Undo && last.Verb != Adjust || p.Want.New[s.name] || p.keeps(s.members[0]) {
		return ""
	}
	switch m, lastGood := s.members[0], p.Want.LastGood; {
	case p.rejected[m.ID] || m.State == Unproven:
		if p.Policy.Rollback {
			return cmp.Or(lastGood, Previous)
		}
		return Previous
	case !p.Policy.Rollback:
		return ""
	case lastGood != "" && m.Revision != lastGood:
		return lastGood
	case lastGood == "" && p.vouchesFor(m.ID):
		return Previous
	default:
		return ""
	}
}

// keeps reports whether the member is the one that keep_failed asks for.
func (p *pass) keeps(m Member) bool {
	return p.stopped() && p.Policy.KeepFailed && p.cause.Member.ID == m.ID
}

// reusable is the member of a vacant slot that can be updated to its target, if there is one.
func (p *pass) reusable(s *slot) (Member, bool) {
	if !p.needsMember(s) || !p.vacant(s) {
		return Member{}, false
	}
	if p.Want.Fixed && len(s.members) == 0 {
		return Member{ID: s.name, Slot: s.name}, true
	}
	for _, m := range s.members {
		// Where a new member can be made, a retry gets one, unless this one holds the only way back.
		from, updated := p.servedBefore[m.ID]
		last := p.last[m.ID]
		cutShort := last.Verb == Update && last.blame() == BlamePlatform
		retry := p.rejected[m.ID] && !cutShort && last.Member.Revision == s.target && !p.Want.Fixed && (!updated || p.Want.LastGood != "")
		hasFiles := p.Want.Fixed || s.target == s.goal.Revision || s.target == p.Want.LastGood || s.target == from
		available := p.busy[m.ID] == "" && !p.keeps(m) && !p.stuck[m.ID]
		if available && !retry && hasFiles && p.Want.Method(m, s.target) != Replace {
			return m, true
		}
	}
	return Member{}, false
}

func (p *pass) canStay(s *slot, m Member) bool {
	switch {
	case p.busy[m.ID].takesDown() || p.rejected[m.ID] || p.trials[m.ID]:
		return false
	case s.goal.Aim == Keep && !p.mayBuild(s) && (m.Leaving || p.returned[m.ID]):
		// It is back only for the floor's sake, beside the member that the plan kept (P6).
		return false
	case p.busy[m.ID].bringsUp():
		// Even towards a target that was given up: work in flight finishes.
		return m.Revision == s.target
	case m.Revision != s.target:
		return false
	case m.Leaving && (!p.mayPutBack(m) || (m.Claim == Faulty && !p.stopped())):
		return false
	case m.State == Unproven:
		// A fixed machine may have been left at any step, so it takes them all again.
		return !p.Want.Fixed && s.goal.MayReplace() && (p.stopped() || !m.Expired)
	case m.State != Ready:
		return false
	case p.stopped() || s.goal.Aim == Keep:
		return true
	case p.vouchesFor(m.ID):
		// A member that this run proved gets time to recover, and is never made twice.
		return true
	case m.Expired || m.Claim == Faulty:
		return false
	case m.Claim == Suspended || p.busy[m.ID] == Start || p.dueToStart(s, m):
		return true
	case m.Claim == Stopped && p.starts[m.ID] != nil:
		return false
	default:
		return m.Health != Down
	}
}

// dueToStart reports a stopped member that has not had its one try.
func (p *pass) dueToStart(s *slot, m Member) bool {
	_, tried := p.starts[m.ID]
	return m.Claim == Stopped && s.goal.Aim == Fill && !tried && p.busy[m.ID] == "" && !p.vouchesFor(m.ID) && !p.stopped()
}

func (p *pass) merit(m Member) int {
	merit := 0
	switch {
	case p.standing(m) && m.serving():
		merit = 4
	case p.standing(m) || p.busy[m.ID].bringsUp():
		merit = 2
	}
	if !m.Expired && m.Claim != Faulty {
		merit++
	}
	return merit
}

// comingUp reports whether a member is on its way to ready in the slot.
func (p *pass) comingUp(s *slot) bool {
	return slices.ContainsFunc(s.members, func(m Member) bool { return p.busy[m.ID].bringsUp() })
}

// needsMember reports whether the slot lacks a member of its target, with none on the way.
func (p *pass) needsMember(s *slot) bool {
	return p.mayBuild(s) && s.target != "" && s.keeper == nil && !p.comingUp(s)
}

func (p *pass) mayBuild(s *slot) bool {
	return s.goal.Aim == Fill || s.goal.Revertible && p.stopped() && p.Policy.Rollback
}
