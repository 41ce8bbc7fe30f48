package rolling

import "slices"

// forward is the direction of a run that has not stopped: each slot moves towards its goal.
type forward struct{ *pass }

// plan chooses actions in order of priority, as each choice uses up budget or room. First it restores the floor,
// then it frees room and finishes what is under way, and only then does it begin replacements.
// The steps under idle are last resorts, for when nothing else can move.
func (f forward) plan() {
	f.windowClosed = !f.Policy.Windows.Open(f.Now)
	f.setDirection(f)

	f.chooseCancellations()
	f.putBackLeaving()
	for _, s := range f.allSlots() {
		f.removeUnusable(s)
	}
	for _, s := range f.slots {
		f.removeOneOfTwo(s)
		if s.keeper != nil && f.needsStart(s, *s.keeper) {
			f.emit(Action{Verb: Start, Member: *s.keeper, Reason: "it is stopped", FromEarlierRun: true})
		} else {
			f.bringUpKeeperThenRemoveOld(s)
		}
	}
	if f.held() {
		f.finishBegunSlots()
		return
	}
	f.correctDrift()
	f.endSettingsTrials()
	f.scaleInToSize()
	f.beginReplacements()
	if f.idle() {
		f.scaleInToFloor()
	}
	if f.idle() {
		f.beginSettingsTrial()
	}
	if f.idle() && (f.ClosedUntil.IsZero() || f.provenMemberIsDown()) {
		f.findBlockers()
	}
	if f.idle() && f.ClosedUntil.IsZero() {
		f.findBlockersOfBake()
	}
}

// beginReplacements starts on the slots that need a new member, as windows, canaries and batches allow.
func (f forward) beginReplacements() {
	queue := f.queueSlots()
	canaries := f.canaryLimit()
	for _, s := range queue.vacant {
		if !f.awaitsEarlierSlot(s) && canaries.admits(s) {
			f.tryFill(s)
		}
	}
	waits := func(s *slot) bool { return f.replacementWaits(s, f.leastUseful(s)) }
	queue.degraded = slices.DeleteFunc(queue.degraded, waits)
	queue.healthy = f.paceRenewals(slices.DeleteFunc(queue.healthy, waits))
	if len(queue.degraded)+len(queue.healthy) == 0 || !f.batchMayStart() {
		return
	}
	if f.stillShrinking() {
		// An emptied slot would have no room for its next member.
		queue.healthy = nil
	}
	surge := f.surgeUse()
	for _, s := range f.replaceable(queue) {
		if canaries.admits(s) {
			f.tryReplace(s, &surge)
		}
	}
}

// awaitsEarlierSlot reports a new slot that [Desired.AddInOrder] keeps waiting.
func (f forward) awaitsEarlierSlot(s *slot) bool {
	if !f.Want.AddInOrder || !f.Want.New[s.name] {
		return false
	}
	earlier := f.slots[:slices.Index(f.slots, s)]
	return slices.ContainsFunc(earlier, func(other *slot) bool { return f.Want.New[other.name] && f.vacant(other) })
}

func (f forward) target(s *slot) string             { return s.goal.Revision }
func (f forward) scopeAllowsNewMember(s *slot) bool { return s.goal.Aim == Fill }
func (f forward) cannotRemove(m Member) bool        { return f.stuck[m.ID] }
func (f forward) removalFloor() int                 { return f.floor() }

func (f forward) goodEnoughToKeep(s *slot, m Member) bool {
	switch {
	case m.Leaving && m.Claim == Faulty:
		return false
	case m.State == Unproven:
		return !m.MustReplace
	case s.goal.Aim == Keep:
		return true
	case f.provenByRun(m.ID):
		// A member that this run proved gets time to recover, and is never made twice.
		return true
	case m.MustReplace || m.Claim == Faulty:
		return false
	case m.Claim == Suspended || f.busy[m.ID] == Start || f.needsStart(s, m):
		return true
	case m.Claim == Stopped && f.startFailed(m):
		return false
	default:
		return m.Health != Down
	}
}

// needsStart reports a ready member that is stopped, and that this run has not tried to start.
func (f forward) needsStart(s *slot, m Member) bool {
	_, tried := f.starts[m.ID]
	stopped := m.State == Ready && m.Claim == Stopped
	return stopped && s.goal.Aim == Fill && !tried && !f.hasAction(m.ID) && !f.provenByRun(m.ID)
}

func (f forward) whyUpdate(_ *slot, m Member) string {
	if f.rejected[m.ID] {
		return "it failed, and gets another try"
	}
	return "it is not serving"
}

func (f forward) tryRemoveOrPark(s *slot, m Member, reason string) {
	if f.removalCanStart(m) {
		f.emitRemove(s, m, reason)
	}
}

func (f forward) worthPuttingBack(m Member) bool {
	return m.Health != Down && f.failedPutBacks[m.ID] < putBackTries
}

func (f forward) unfinished(s *slot) bool {
	switch {
	case s.goal.Aim == Vacate:
		return len(s.members) > 0
	case s.keeper == nil:
		return s.goal.Aim == Fill
	case len(s.members) > 1 || s.keeper.Drift != InSync:
		return true
	default:
		mustServe := f.provenByRun(s.keeper.ID) || (s.goal.Aim == Fill && s.keeper.Claim != Suspended)
		return mustServe && !s.keeper.serving()
	}
}
