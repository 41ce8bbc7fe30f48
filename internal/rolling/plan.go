package rolling

import (
	"cmp"
	"slices"
	"time"
)

// Input is all that the planner goes by.
type Input struct {
	Want     Desired
	Scope    Scope
	Policy   Policy
	Members  []Member
	InFlight []Action
	// Outcomes are this run's finished actions, oldest first.
	Outcomes []Outcome
	Now      time.Time
}

// Decision is what to do next. The run is over when it holds nothing and no
// action is in flight.
type Decision struct {
	Actions []Action
	// PauseUntil is set while a pause holds the next members back.
	PauseUntil time.Time
	// Blockers are set when work remains that nothing in flight will unblock.
	// They name the members that are in the way.
	Blockers []string
	// BlockedByRelease is set when a member of the release is among the blockers.
	BlockedByRelease bool
	// ClosedUntil is set while work waits for a window.
	ClosedUntil time.Time
	// CallOffs holds, by member id, the actions in flight that would not be started now.
	CallOffs map[string]*CallOff
}

// pass is one evaluation of the input. Its counts move as actions are chosen.
type pass struct {
	Input
	history
	Decision

	slots  []*slot // the wanted ones, in order
	extras []*slot // those to vacate, highest first
	busy   map[string]Verb
	closed bool // no window is open
	// trialStands is set while a trial member is ready.
	trialStands bool
	// unadjusted holds the members that wait for settings which could cut them off.
	unadjusted []Member

	size          int // the slots that are to be filled
	priorSize     int // the wanted slots that this run does not add
	servingCount  int // standing members that pass their check
	seamlessCount int // members in a seamless update for which there is no budget
	standingCount int
	vacantCount   int // wanted slots with no standing member
	roomCount     int // members that count against the ceiling
}

// Plan decides what to do next. With a size of 10, max_surge 2 and
// max_unavailable 1, the floor is 9 serving and the ceiling 12 members: two
// slots get a new member beside the old, and a third is emptied first.
func Plan(in Input) Decision {
	p := newPass(in)
	p.reconsider()
	p.putBack()
	for _, s := range slices.Concat(p.slots, p.extras) {
		p.clearOut(s)
	}
	for _, s := range p.slots {
		p.advance(s)
	}
	p.adjust()
	p.endTrials()
	p.scaleIn(p.size, p.size)
	p.begin()
	if p.idle() {
		p.scaleInToFloor()
	}
	if p.idle() {
		p.beginTrial()
	}
	if p.idle() && (p.ClosedUntil.IsZero() || p.doubtful()) {
		p.findBlockers()
	}
	return p.Decision
}

func newPass(in Input) *pass {
	p := &pass{Input: in, history: readHistory(in.Outcomes, in.Policy.MaxFailures), busy: map[string]Verb{}}
	p.closed = !in.Policy.Windows.Open(in.Now)
	if p.stopped() && !p.releaseFailed() {
		p.Policy.Rollback, p.Policy.KeepFailed = false, false
	}
	p.Members = make([]Member, len(in.Members))
	for i, m := range in.Members {
		if p.leaving[m.ID] && m.State == Ready {
			// Its mark could not be changed, but it may have left its pools.
			m.State, m.Leaving = Unproven, true
		}
		p.Members[i] = m.weighed()
		if p.stopped() && p.unharmed(p.Members[i]) {
			delete(p.rejected, m.ID)
		}
	}
	bySlot := BySlot(p.Members)
	for _, a := range in.InFlight {
		m := a.Member
		p.busy[m.ID] = a.Verb
		if a.Trial {
			p.trials[m.ID] = true
		}
		if in.Policy.MaxUnavailable == 0 && a.Verb == Update && in.Want.Method(a.From, m.Revision) == Seamless && a.From.holdsFloor() {
			p.seamlessCount++
		}
		// Until an action ends, its member is what it was, or is about to be.
		if a.Verb != Adjust && a.Verb != Start {
			others := filter(bySlot[m.Slot], func(other Member) bool { return other.ID != m.ID })
			bySlot[m.Slot] = append(others, m)
		}
	}
	for _, name := range in.Want.Slots {
		p.slots = append(p.slots, &slot{name: name, wanted: true, goal: in.Scope.Goals[name], members: bySlot[name]})
		delete(bySlot, name)
	}
	for name, members := range bySlot {
		p.extras = append(p.extras, &slot{name: name, goal: in.Scope.Goals[name], members: members})
	}
	slices.SortFunc(p.extras, func(a, b *slot) int {
		return cmp.Or(cmp.Compare(len(b.name), len(a.name)), cmp.Compare(b.name, a.name))
	})
	for _, s := range slices.Concat(p.slots, p.extras) {
		p.findTrial(s)
		p.aim(s)
		p.count(s)
	}
	for _, a := range in.InFlight {
		p.discount(a)
	}
	return p
}

func (p *pass) count(s *slot) {
	p.roomCount += s.roomTaken()
	for _, m := range s.members {
		if p.standing(m) {
			p.standingCount++
			if m.holdsFloor() {
				p.servingCount++
			}
		}
	}
	if s.wanted && !p.Want.New[s.name] {
		p.priorSize++
	}
	// A scale-out that was given up leaves the group at the size that it reached.
	if !s.wanted || p.stopped() && p.neverFilled(s) {
		return
	}
	p.size++
	if p.vacant(s) {
		p.vacantCount++
	}
}

func (p *pass) floor() int   { return p.size - p.Policy.MaxUnavailable }
func (p *pass) ceiling() int { return len(p.slots) + p.Policy.MaxSurge }

// probeAllowance is how many slots may be empty for one more to be emptied on
// the word of a probe (P9). Counting empty slots makes it hold across runs.
func (p *pass) probeAllowance() int { return max(1, p.Policy.MaxUnavailable) }

// idle reports whether nothing is happening, and nothing will by itself.
func (p *pass) idle() bool {
	return len(p.InFlight)+len(p.Actions) == 0 && p.PauseUntil.IsZero()
}

// canSpare reports whether at least floor members serve without this one.
func (p *pass) canSpare(m Member, floor int) bool {
	if m.holdsFloor() {
		return p.servingCount-1 >= floor
	}
	return p.servingCount >= floor
}

func (p *pass) emit(a Action) {
	a.Undo = p.stopped()
	p.Actions = append(p.Actions, a)
	if a.Verb != Create {
		p.busy[a.Member.ID] = a.Verb
	}
}

// takeDown removes a member, or parks it.
func (p *pass) takeDown(s *slot, m Member, reason string) {
	// What the stop has called off is not begun again, unless the slot is to go back.
	spared := p.stopped() && p.spared[m.ID] && !p.trials[m.ID] && (!p.Policy.Rollback || s.target == s.goal.Revision)
	if p.busy[m.ID] != "" || p.cannotRemove(m) || p.last[m.ID].Verb == Park || spared || p.isNeeded(m) {
		return
	}
	if why := p.reasonToKeep(s, m); why != "" {
		p.disrupt(s, m, Action{Verb: Park, Member: m, Reason: why})
		return
	}
	p.disrupt(s, m, Action{Verb: Remove, Member: m, Reason: reason, Successor: p.successor(s, m)})
}

// cannotRemove reports whether a failed removal of the member is final. Once the
// rollout has stopped, a refusal such as a hook's stands, and only clean-up gets a second try.
func (p *pass) cannotRemove(m Member) bool {
	switch last := p.last[m.ID]; {
	case p.stuck[m.ID]:
		return true
	case !p.stopped() || !last.Verb.takesDown() || last.Err == nil:
		return false
	case last.Undo && last.blame() == BlamePlatform:
		return p.undoOutages[m.Slot] >= platformTries
	default:
		return last.Undo || m.State == Ready || (m.State == Unproven && !m.dead())
	}
}

func (p *pass) holdsStuck(s *slot) bool {
	return slices.ContainsFunc(s.members, func(m Member) bool { return p.stuck[m.ID] })
}

// successor is the revision that will fill the slot once the member has gone, or "" if the slot needs none.
func (p *pass) successor(s *slot, m Member) string {
	stays := func(other Member) bool {
		return other.ID != m.ID && (p.standing(other) || p.busy[other.ID].bringsUp() || s.keeps(other))
	}
	switch {
	case p.Want.Fixed || !p.mayBuild(s) || slices.ContainsFunc(s.members, stays):
		return ""
	case s.target == "" && p.last[m.ID].Verb != Create:
		// This run has nothing to build, and a later run needs what the member holds.
		return s.goal.Revision
	default:
		return s.target
	}
}

// update moves a member to its slot's target in place.
func (p *pass) update(s *slot, m Member, reason string) {
	next := Member{ID: m.ID, Name: m.Name, Slot: s.name, Revision: s.target, State: Unproven}
	p.disrupt(s, m, Action{Verb: Update, Member: next, From: m, Reason: reason})
}

// disrupt emits an action after which the member no longer stands.
func (p *pass) disrupt(s *slot, m Member, a Action) {
	wasStanding := p.standing(m)
	a.InWindow = !p.stopped() && !p.closed && !p.goesBack(s, m)
	p.emit(a)
	if wasStanding {
		p.standingCount--
		if m.holdsFloor() {
			p.servingCount--
		}
		if s.wanted && p.vacant(s) {
			p.vacantCount++
		}
	}
}

func (p *pass) reasonToKeep(s *slot, m Member) string {
	switch {
	case p.Want.Fixed || !p.stopped() || !p.rejected[m.ID] || p.trials[m.ID] || m.State == Deleting || m.State == Remains:
		return ""
	case p.keeps(m):
		return "keep_failed is set"
	case m.State == Unproven && m.Revision == p.Want.LastGood && p.vacant(s) && !p.Want.New[s.name] &&
		!p.last[m.ID].Inherited && p.unbuildable[[2]string{s.name, m.Revision}]:
		// The runner may be what is cut off, and there is nothing better to put there.
		return "it is all that the slot has, and of the last good revision"
	case m.State == Unproven && p.servedBefore[m.ID] != "" && s.target == "":
		return "it could not go back, and nothing can take its place"
	default:
		return ""
	}
}

// clearOut removes what cannot serve and will not be proven. That costs no budget.
func (p *pass) clearOut(s *slot) {
	// A member that the plan showed as kept stays even if it has broken since (P6).
	if s.goal.Aim == 0 || s.goal.Aim == Keep && s.keeper == nil && !p.mayBuild(s) {
		return
	}
	if p.Want.Fixed && s.wanted {
		p.uninstall(s)
		return
	}
	reused, _ := p.reusable(s)
	for _, m := range s.members {
		switch {
		case p.standing(m) && p.keptInPlace(m) && p.mayEmpty(m, p.Policy.MaxUnavailable):
			p.takeDown(s, m, "it failed")
		case m.State == Ready || m.ID == reused.ID || s.keeps(m):
		case p.rejected[m.ID]:
			p.takeDown(s, m, "it failed")
		case m.Leaving:
			p.takeDown(s, m, "its removal had begun")
		case m.State == Unproven:
			p.takeDown(s, m, "it is not marked ready, and is not needed")
		case m.State == Broken:
			p.takeDown(s, m, "it is broken")
		default:
			p.takeDown(s, m, "it is partly deleted")
		}
	}
}

// uninstall undoes a fixed machine that had nothing before this run. One that
// serves stays for as long as the earlier machines need it to hold their floor.
func (p *pass) uninstall(s *slot) {
	if !p.stopped() || !p.Want.New[s.name] {
		return
	}
	for _, m := range s.members {
		due := p.Policy.Rollback || p.rejected[m.ID] || m.State != Ready
		spare := m.State != Ready || m.Health == Down || p.canSpare(m, p.priorSize-p.Policy.MaxUnavailable)
		if due && spare && !p.keeps(m) {
			p.takeDown(s, m, "it had nothing before")
		}
	}
}

// advance brings a slot down to one ready member.
func (p *pass) advance(s *slot) {
	if p.needsMember(s) && len(p.standingIn(s)) > 1 {
		if m := p.leastUseful(s); !p.waitsForWindow(s, m) && (m.Health == Down || p.canSpare(m, p.floor())) {
			p.takeDown(s, m, "its slot is doubled")
		}
	}
	if s.keeper == nil || p.busy[s.keeper.ID].bringsUp() {
		return
	}
	keeper := *s.keeper
	switch {
	case keeper.State == Unproven && keeper.Leaving:
		p.emitPutBack(keeper, "its slot wants it after all")
		return
	case keeper.State == Unproven:
		p.emit(Action{Verb: Prove, Member: keeper, Reason: "it is not marked ready", Inherited: !p.stopped()})
		return
	case p.dueToStart(s, keeper):
		p.emit(Action{Verb: Start, Member: keeper, Reason: "it is stopped", Inherited: true})
		return
	case !keeper.serving():
		return
	}
	for _, m := range p.standingIn(s) {
		// A replacement that this run began is in flight until the old member has gone.
		inFlight := p.proof[keeper.ID].Verb == Create && !p.spared[m.ID]
		if m.ID != keeper.ID && !p.trials[m.ID] && (inFlight || !p.waitsForWindow(s, m)) && (m.Health == Down || p.canSpare(m, p.floor())) {
			p.takeDown(s, m, keeper.Name+" has replaced it")
		}
	}
}
