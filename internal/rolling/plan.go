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
	// Hold is why no further member may begin, or "".
	Hold string
	// AwaitsAlarms holds the rollout too, until every alarm has given a fresh reading.
	AwaitsAlarms bool
	// Answers holds what [Policy.Last] has said, by slot.
	Answers map[string]Answer
}

// Decision is what to do next. The run is over when the decision is empty and no action is in flight.
type Decision struct {
	Actions []Action
	// PauseUntil is the end of a pause that holds the next members back, or zero.
	PauseUntil time.Time
	// Blockers name the members that are in the way of work which nothing in flight will unblock.
	Blockers []string
	// BlockedByRelease is set when a member of the release is among the blockers.
	BlockedByRelease bool
	// ClosedUntil is the start of the window that work waits for, or zero.
	ClosedUntil time.Time
	// Cancellations holds, by member id, the actions in flight that would not be started now.
	Cancellations map[string]*CancelReason
	// GivenUp holds the ids of the members in flight whose health waits are to fail now.
	GivenUp []string
	// Questions are the members for which to run [Policy.Last].
	Questions []Member
}

// Plan decides what to do next. With a size of 10, max_surge 2 and
// max_unavailable 1, the floor is 9 serving and the ceiling 12 members: two
// slots get a new member beside the old, and a third is emptied first.
func Plan(in Input) Decision { return decide(in).Decision }

// decide plans a second time if the first pass would begin a member that has no fresh answer.
func decide(in Input) *pass {
	p := newPass(in)
	p.planInItsDirection()
	if questions := p.questions(); len(questions) > 0 {
		p = newPass(in)
		p.Questions = questions
		p.awaitsAnswers = true
		p.planInItsDirection()
	}
	return p
}

func (p *pass) planInItsDirection() {
	if p.stopped() {
		undo{p}.plan()
	} else {
		forward{p}.plan()
	}
}

// direction holds the rules that differ between [forward] and [undo].
type direction interface {
	// target is the revision that the slot should end with, or "" for the slot to stay as it is.
	target(s *slot) string
	scopeAllowsNewMember(s *slot) bool
	// goodEnoughToKeep judges a ready or unproven member that has the slot's target.
	goodEnoughToKeep(s *slot, m Member) bool
	// whyUpdate is the reason for the update of [pass.memberToUpdate].
	whyUpdate(s *slot, m Member) string
	// tryRemoveOrPark does nothing if a rule forbids that for now. Only an undo parks. The caller checks the budget.
	tryRemoveOrPark(s *slot, m Member, reason string)
	// cannotRemove reports whether a failed removal of the member is final.
	cannotRemove(m Member) bool
	// removalFloor is how many members must still serve after a removal.
	removalFloor() int
	worthPuttingBack(m Member) bool
	// unfinished reports whether the slot has work left that the run must wait for.
	unfinished(s *slot) bool
}

// pass is one evaluation of the input. Its counts move as actions are chosen.
type pass struct {
	Input
	history
	Decision
	direction direction

	slots   []*slot         // the wanted slots, in order
	surplus []*slot         // the slots to vacate, highest first
	busy    map[string]Verb // the action on each member, in flight or just chosen

	// windowClosed is set while ready members must wait for a maintenance window.
	windowClosed bool
	// keptAsFailed holds the id of the member that keep_failed asks for. Only an undo has such a member.
	keptAsFailed map[string]bool
	// trialActive is set while a trial member is active.
	trialActive bool
	// unadjusted holds the members that wait for settings which could cut them off.
	unadjusted []Member
	// degradedWaitsForZone is set once a degraded member has to wait for work in another zone. No healthy member begins then (P8).
	degradedWaitsForZone bool
	// awaitsAnswers is set when some members could begin but for their answers to [Policy.Last].
	awaitsAnswers bool
	// saidLast holds the due slots whose members say that they go last, and unanswered those whose members give no answer.
	saidLast, unanswered []*slot
	// begunHealthy holds the healthy slots that this pass begins.
	begunHealthy []*slot

	size          int // the wanted slots, less the new slots that an undo gives up
	priorSize     int // the wanted slots that this run does not add
	servingCount  int // active members that count for the floor
	seamlessCount int // members in a seamless update for which there is no budget
	activeCount   int
	vacantCount   int // wanted slots with no active member
	roomUsed      int // members that count against the ceiling
}

func newPass(in Input) *pass {
	p := &pass{Input: in, history: readHistory(in.Outcomes, in.Policy.MaxFailures), busy: map[string]Verb{}}
	p.Members = make([]Member, len(in.Members))
	for i, m := range in.Members {
		if p.leaving[m.ID] && m.State == Ready {
			// The member's mark could not be changed, but the member may have left its pools.
			m.State = Unproven
			m.Leaving = true
		}
		p.Members[i] = m.effective()
	}
	bySlot := BySlot(p.Members)
	for _, a := range in.InFlight {
		p.noteInFlight(a, bySlot)
	}
	for _, name := range in.Want.Slots {
		p.slots = append(p.slots, &slot{name: name, wanted: true, goal: in.Scope.Goals[name], members: bySlot[name]})
		delete(bySlot, name)
	}
	for name, members := range bySlot {
		p.surplus = append(p.surplus, &slot{name: name, goal: in.Scope.Goals[name], members: members})
	}
	// Comparing lengths first puts slot "10" before slot "9".
	slices.SortFunc(p.surplus, func(a, b *slot) int {
		return cmp.Or(cmp.Compare(len(b.name), len(a.name)), cmp.Compare(b.name, a.name))
	})
	for _, s := range p.allSlots() {
		p.countSlot(s)
	}
	return p
}

func (p *pass) noteInFlight(a Action, bySlot map[string][]Member) {
	m := a.Member
	p.busy[m.ID] = a.Verb
	if a.Trial {
		p.trials[m.ID] = true
	}
	beyondBudget := p.Policy.MaxUnavailable == 0 && a.Verb == Update && a.From.countsForFloor()
	if beyondBudget && p.Want.Method(a.From, m.Revision) == Seamless {
		p.seamlessCount++
	}
	// Until an action ends, the member is as the action describes it, whatever the listing shows.
	if a.Verb != Adjust && a.Verb != Start {
		others := filter(bySlot[m.Slot], func(other Member) bool { return other.ID != m.ID })
		bySlot[m.Slot] = append(others, m)
	}
}

func (p *pass) countSlot(s *slot) {
	p.roomUsed += s.roomTaken()
	for _, m := range s.members {
		if p.active(m) {
			p.activeCount++
			if m.countsForFloor() {
				p.servingCount++
			}
		}
	}
	if !s.wanted {
		return
	}
	p.size++
	if !p.Want.New[s.name] {
		p.priorSize++
	}
	if p.vacant(s) {
		p.vacantCount++
	}
}

// setDirection gives each slot its target and its keeper, by the direction's rules.
func (p *pass) setDirection(d direction) {
	p.direction = d
	for _, s := range p.allSlots() {
		p.findTrial(s)
		if s.goal.Aim == Fill || s.goal.Aim == Keep {
			s.target = d.target(s)
			p.chooseKeeper(s)
		}
	}
	for _, a := range p.InFlight {
		p.stopCountingAtRisk(a)
	}
}

func (p *pass) allSlots() []*slot { return slices.Concat(p.slots, p.surplus) }

func (p *pass) floor() int   { return p.size - p.Policy.MaxUnavailable }
func (p *pass) ceiling() int { return len(p.slots) + p.Policy.MaxSurge }

// probeAllowance is how many slots may be vacant after a removal that rests on a probe alone (P9).
// Counting vacant slots, and not removals, makes the limit hold across runs.
func (p *pass) probeAllowance() int { return max(1, p.Policy.MaxUnavailable) }

// idle reports whether no action is in flight or chosen, no pause is running, and no answer is awaited.
func (p *pass) idle() bool {
	return len(p.InFlight)+len(p.Actions) == 0 && p.PauseUntil.IsZero() && !p.awaitsAnswers
}

func (p *pass) enoughServeWithout(m Member, floor int) bool {
	if m.countsForFloor() {
		return p.servingCount-1 >= floor
	}
	return p.servingCount >= floor
}

// floorCanSpare reports whether the member fails its probe anyway, or the floor holds without the member.
func (p *pass) floorCanSpare(m Member, floor int) bool {
	return m.Health == Down || p.enoughServeWithout(m, floor)
}

// budgetAllowsVacancy reports whether a slot's only member may be taken out of service (P1, P9).
func (p *pass) budgetAllowsVacancy(m Member, budget int) bool {
	if m.degraded() {
		return m.surelyDown() || p.vacantCount < p.probeAllowance()
	}
	return p.vacantCount < budget && p.enoughServeWithout(m, p.size-budget)
}

// waitsForWindow reports whether a ready member must be left alone for now, and notes that work waits.
func (p *pass) waitsForWindow() bool {
	if p.windowClosed && p.ClosedUntil.IsZero() {
		p.ClosedUntil = p.Policy.Windows.Next(p.Now)
	}
	return p.windowClosed
}

// replacementWaits reports whether the member's replacement must wait for a window, and if so notes that work waits.
// A return to the last good revision does not wait, and neither does a member that is down after a failed start.
// While the rollout is held, every replacement waits.
func (p *pass) replacementWaits(s *slot, m Member) bool {
	if p.held() {
		return true
	}
	failedToStart := p.startFailed(m) && m.surelyDown()
	return !p.makesWayForLastGood(s, m) && !failedToStart && p.waitsForWindow()
}

// makesWayForLastGood reports a replacement that needs no window.
func (p *pass) makesWayForLastGood(s *slot, m Member) bool {
	return s.target != "" && s.target == p.Want.LastGoodOf(s.name) && m.Revision != s.target && m.Revision != Unmanaged
}

func (p *pass) emit(a Action) {
	p.Actions = append(p.Actions, a)
	if a.Verb == Create {
		p.roomUsed++
	} else {
		p.busy[a.Member.ID] = a.Verb
	}
}

// emitDisruption emits an action after which the member is no longer active.
func (p *pass) emitDisruption(s *slot, m Member, a Action) {
	wasActive := p.active(m)
	a.InWindow = !p.windowClosed && !p.makesWayForLastGood(s, m)
	p.emit(a)
	if !wasActive {
		return
	}
	p.activeCount--
	if m.countsForFloor() {
		p.servingCount--
	}
	if s.wanted && p.vacant(s) {
		p.vacantCount++
	}
}
