package rolling

import (
	"cmp"
	"slices"
)

// undo is the direction of a run whose rollout has stopped. A halt undoes only what is unfinished.
// A rollback also returns the finished members. It needs Policy.Rollback and a failure of the release (P11).
//
//	Case                                    Halt                        Rollback               Decided in
//	An update or removal is in flight       cancelled, if it can be     the same               cancelForwardActions
//	  and it removes a last good member     goes on                     put back               wantsBack
//	A [Stop] finds a member in its wait     it fails, if it can go back the same               giveUpHealthWaits
//	A new member failed                     removed                     the same               removeUnusable
//	  and keep_failed is set                parked                      the same               reasonToPark
//	A slot has a good member                stays                       to last good           target
//	  and a [Stop] finds the old one there  the new member is removed   to last good           target
//	A slot was left with no good member     refilled from last good     the same               target
//	A member failed an update in place      to the revision that it had to last good           target
//	  and the update had changed nothing    stays                       the same               unchangedByUpdate
//	A slot that this run adds is vacant     stays vacant                the same               plan
//	A surplus member runs the last good     stays                       goes only to make room rollbackRemoves
//	A surplus member runs another revision  stays                       removed                rollbackRemoves
//	A fixed machine failed                  to [Previous]               to last good           fixedTarget
//	A fixed machine was finished            stays                       to last good           fixedTarget
//	A fixed machine had nothing before      uninstalled if unfinished   uninstalled            uninstall
//	A fixed machine is irreversible         stays                       the same               fixedTarget
//	New settings failed                     restored                    the same               restoreSettings
//	New settings were proven                stay                        restored               restoreSettings
//	A removal was refused                   the member is put back      the same               cannotRemove
//	The undo has failed too                 only vacant slots are filled; nothing is replaced  beginReplacements
//
// Where no last good revision can be built, a member that was updated in place returns to the revision that it had.
// An undo keeps to the floor and the ceiling. It waits for no window, canary or pause.
type undo struct{ *pass }

func (u undo) plan() {
	u.Policy.Rollback = u.rollbackDue(u.Policy) && !u.Policy.CallerRollsBack
	if u.Policy.KeepFailed && u.releaseFailed() {
		u.keptAsFailed = map[string]bool{u.cause.Member.ID: true}
	}
	for _, m := range u.Members {
		if u.unchangedByUpdate(m) {
			delete(u.rejected, m.ID)
		}
	}
	// A scale-out that was given up leaves the group at the size that it reached.
	givenUp := count(u.slots, u.neverFilled)
	u.size -= givenUp
	u.vacantCount -= givenUp
	u.setDirection(u)

	u.chooseCancellations()
	u.cancelForwardActions()
	u.giveUpHealthWaits()
	u.putBackLeaving()
	for _, s := range u.allSlots() {
		u.uninstall(s)
		u.removeUnusable(s)
	}
	for _, s := range u.slots {
		u.removeOneOfTwo(s)
		u.bringUpKeeperThenRemoveOld(s)
	}
	u.restoreSettings()
	u.endSettingsTrials()
	u.scaleInToSize()
	u.beginReplacements()
	if u.idle() {
		u.scaleInToFloor()
	}
	if u.idle() {
		u.findBlockers()
	}
	u.markActions()
}

func (u undo) markActions() {
	for i := range u.Actions {
		a := &u.Actions[i]
		a.Undo = true
		a.InWindow = false
		if a.Verb == Prove {
			// The undo rests on this member, so the member's failure counts.
			a.FromEarlierRun = false
		}
	}
}

// cancelForwardActions ends the updates and removals of ready members that began before the stop.
func (u undo) cancelForwardActions() {
	for _, a := range u.InFlight {
		switch {
		case a.Undo || !a.disruptsReadyMember() || u.Cancellations[a.Member.ID] == floorNeedsMember:
		case a.Verb == Remove && u.wantsBack(a.Member):
			u.Cancellations[a.Member.ID] = rollbackWantsMember
		default:
			u.Cancellations[a.Member.ID] = rolloutStopped
		}
	}
}

// wantsBack reports whether a member that is being removed runs the revision that a rollback needs in its slot.
func (u undo) wantsBack(m Member) bool {
	wantsItsRevision := func(s *slot) bool { return s.name == m.Slot && s.target == m.Revision && s.keeper == nil }
	sound := u.couldServeAgain(m) && !m.MustReplace && m.Claim == Running
	return u.Policy.Rollback && sound && slices.ContainsFunc(u.slots, wantsItsRevision)
}

// beginReplacements starts on the slots that need another member.
func (u undo) beginReplacements() {
	queue := u.queueSlots()
	for _, s := range queue.vacant {
		u.tryFill(s)
	}
	if u.undoFailed {
		return
	}
	if u.pausesForScaleIn() {
		queue.healthy = nil
	}
	surge := u.surgeUse()
	for _, s := range u.replaceable(queue) {
		u.tryReplace(s, &surge)
	}
}

// neverFilled reports a slot that this run adds, and that has no active member yet.
func (u undo) neverFilled(s *slot) bool { return u.Want.New[s.name] && u.vacant(s) }

// unchangedByUpdate reports a member whose update failed before it changed anything,
// so that there is nothing to undo. A server that is down is still worth replacing.
func (u undo) unchangedByUpdate(m Member) bool {
	last := u.last[m.ID]
	if last.Verb != Update || last.Err == nil || m.State == Unproven {
		return false
	}
	same := m.State == last.From.State && m.Revision == last.From.Revision && m.ReadyAt.Equal(last.From.ReadyAt)
	return same && (u.Want.Fixed || m.Health != Down)
}

// target is the last good revision for every slot in a rollback. In a halt,
// it is that only for the slots that the failure left with no good member.
func (u undo) target(s *slot) string {
	switch {
	case !s.goal.MayReplace():
		return s.goal.Revision
	case u.Want.Fixed:
		return u.fixedTarget(s)
	case slices.ContainsFunc(s.members, u.parksInItsSlot):
		return ""
	}
	lastGood := u.Want.LastGoodOf(s.name)
	beforeUpdate := u.revisionBeforeUpdate(s)
	good := filter(u.activeIn(s), func(m Member) bool { return !u.rejected[m.ID] })
	canBuild := lastGood != "" && !u.unbuildable[slotRevision{s.name, lastGood}] && !u.neverFilled(s)
	has := func(revision string) bool {
		return slices.ContainsFunc(good, func(m Member) bool { return m.Revision == revision })
	}
	old := slices.IndexFunc(good, func(m Member) bool { return m.Revision != s.goal.Revision && m.serving() })
	switch {
	case u.Policy.Rollback && (canBuild || has(lastGood)):
		return lastGood
	case u.Policy.Rollback && beforeUpdate != "":
		return beforeUpdate
	case u.stoppedFromOutside() && old >= 0:
		// An alarm or an operator outweighs the new member's passing check.
		return good[old].Revision
	case has(s.goal.Revision):
		return s.goal.Revision
	case len(good) > 0:
		return good[0].Revision
	case beforeUpdate != "":
		return beforeUpdate
	case canBuild:
		return lastGood
	default:
		return ""
	}
}

// fixedTarget is the target of a fixed machine. Each machine gets one try to go back.
func (u undo) fixedTarget(s *slot) string {
	last := u.last[s.name]
	tried := last.Undo && last.Verb != Adjust
	if u.Want.Irreversible || len(s.members) == 0 || tried || u.Want.New[s.name] {
		return ""
	}
	m := s.members[0]
	lastGood := u.Want.LastGoodOf(s.name)
	failed := u.rejected[m.ID] || m.State == Unproven
	switch {
	case u.keptAsFailed[m.ID]:
		return ""
	case failed && u.Policy.Rollback:
		return cmp.Or(lastGood, Previous)
	case failed:
		return Previous
	case !u.Policy.Rollback:
		return ""
	case lastGood != "" && m.Revision != lastGood:
		return lastGood
	case lastGood == "" && u.provenByRun(m.ID):
		return Previous
	default:
		return ""
	}
}

// revisionBeforeUpdate is the revision that the slot's member served before this run updated the member,
// or "" if the member cannot go back in place. The member has its own copy of that revision, so no template is needed.
func (u undo) revisionBeforeUpdate(s *slot) string {
	for _, m := range s.members {
		before, updated := u.servedBefore[m.ID]
		wentBack := u.proof[m.ID].Verb == Update && u.proof[m.ID].Undo
		if !updated || wentBack || u.busy[m.ID].takesDown() || u.stuck[m.ID] {
			continue
		}
		// Beside another active member, m would be replaced, which does need a template.
		alone := !slices.ContainsFunc(u.activeIn(s), func(other Member) bool { return other.ID != m.ID })
		if alone && !u.unbuildable[slotRevision{s.name, before}] && u.Want.Method(m, before) != Replace {
			return before
		}
	}
	return ""
}

func (u undo) scopeAllowsNewMember(s *slot) bool {
	return s.goal.Aim == Fill || (s.goal.Revertible && u.Policy.Rollback)
}

// goodEnoughToKeep takes any member of the target: an undo repairs nothing that the run did not break.
func (u undo) goodEnoughToKeep(*slot, Member) bool { return true }

func (u undo) whyUpdate(s *slot, _ Member) string { return "it goes back to " + s.target }

func (u undo) tryRemoveOrPark(s *slot, m Member, reason string) {
	// An action that the stop has cancelled is not begun again, unless the slot is to go back.
	// After a [Stop] no member is in doubt, so no slot is left with two members.
	slotRollsBack := u.Policy.Rollback && (s.target != s.goal.Revision || (!s.wanted && u.rollbackRemoves(m)))
	staysCancelled := u.cancelled[m.ID] && !u.trials[m.ID] && !slotRollsBack && !u.stoppedFromOutside()
	if staysCancelled || u.last[m.ID].Verb == Park || !u.removalCanStart(m) {
		return
	}
	if why := u.reasonToPark(s, m); why != "" {
		u.emitDisruption(s, m, Action{Verb: Park, Member: m, Reason: why})
		return
	}
	u.emitRemove(s, m, reason)
}

// reasonToPark says why a failed member is kept, or is "" for a member that is to be removed.
func (u undo) reasonToPark(s *slot, m Member) string {
	if u.Want.Fixed || !u.rejected[m.ID] || u.trials[m.ID] || m.State == Deleting || m.State == Remains {
		return ""
	}
	isRefill := m.Revision == u.Want.LastGoodOf(s.name) && !u.Want.New[s.name] && !u.last[m.ID].FromEarlierRun
	switch {
	case u.keptAsFailed[m.ID]:
		return "keep_failed is set"
	case m.State != Unproven:
		return ""
	case isRefill && u.vacant(s) && u.unbuildable[slotRevision{s.name, m.Revision}]:
		// The member may be healthy, with the runner cut off from it, and the slot can get nothing better.
		return "it is all that the slot has, and of the last good revision"
	case u.servedBefore[m.ID] != "" && s.target == "":
		return "it could not go back, and nothing can take its place"
	default:
		return ""
	}
}

// cannotRemove takes a refusal, such as a hook's, as final. Only the clean-up of a broken member gets a second try.
func (u undo) cannotRemove(m Member) bool {
	last := u.last[m.ID]
	switch {
	case u.stuck[m.ID]:
		return true
	case !last.Verb.takesDown() || last.Err == nil:
		return false
	case last.Undo && last.blame() == BlamePlatform:
		return u.undoOutages[m.Slot] >= platformTries
	default:
		return last.Undo || m.State == Ready || (m.State == Unproven && !m.permanentlyDown())
	}
}

func (u undo) removalFloor() int { return u.undoFloor() }

// worthPuttingBack also gives one try to a member that is down, as the member's own removal may have shut it down.
func (u undo) worthPuttingBack(m Member) bool {
	firstTry := u.failedPutBacks[m.ID] == 0 && m.Claim != Faulty
	return firstTry || forward(u).worthPuttingBack(m)
}

// uninstall undoes a fixed machine that had nothing before this run. A machine that
// serves stays for as long as the earlier machines cannot hold their floor alone.
func (u undo) uninstall(s *slot) {
	if !u.Want.Fixed || !s.wanted || !u.Want.New[s.name] || !u.scopeAllowsRemoval(s) {
		return
	}
	for _, m := range s.members {
		mustGo := u.Policy.Rollback || u.rejected[m.ID] || m.State != Ready
		spare := m.State != Ready || u.floorCanSpare(m, u.priorSize-u.Policy.MaxUnavailable)
		if mustGo && spare && !u.keptAsFailed[m.ID] {
			u.tryRemoveOrPark(s, m, "it had nothing before")
		}
	}
}

// restoreSettings undoes each adjustment that failed and, in a rollback, every adjustment of this run.
func (u undo) restoreSettings() {
	for _, s := range u.slots {
		for _, m := range u.activeIn(s) {
			last := u.last[m.ID]
			adjusted := last.Verb == Adjust && !last.Undo
			if adjusted && !u.hasAction(m.ID) && (last.Err != nil || u.Policy.Rollback) {
				m.Drift = last.Member.Drift
				u.emit(Action{Verb: Adjust, Member: m, Reason: "back to its earlier settings"})
			}
		}
	}
}

// unfinished is true only of a slot that a rollback has yet to return. A halt waits for nothing.
func (u undo) unfinished(s *slot) bool {
	if !u.Policy.Rollback || u.undoFailed || !s.goal.MayReplace() || s.target == "" {
		return false
	}
	targetIsEarlier := s.target == u.Want.LastGoodOf(s.name) || s.target == Previous || s.target == u.revisionBeforeUpdate(s)
	return targetIsEarlier && slices.ContainsFunc(u.activeIn(s), func(m Member) bool { return m.Revision != s.target })
}
