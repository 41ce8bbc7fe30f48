package rolling

import "slices"

// This file holds a rollout: the members in flight finish, and no further member begins.

// noteHold sets the reason for which the planner holds the rollout, and tells of each change.
func (r *run) noteHold(reason string) {
	switch {
	case r.stopping:
		reason = ""
	case reason == r.hold:
	case reason == "":
		r.emit(Event{Type: Resumed, Message: "the hold is over"})
	default:
		r.emit(Event{Type: Held, Message: "holding: " + reason})
	}
	r.hold = reason
}

var rolloutHeld = &CancelReason{Reason: "the rollout is held", Level: OnAnyReason}

// held reports whether the run may only finish the work that it has begun.
func (p *pass) held() bool { return !p.stopped() && (p.Hold != "" || p.AwaitsAlarms) }

// finishBegunSlots is the end of [forward.plan] for a rollout that is held. A slot that this run
// has emptied is filled. A member that still waits for its lock has not begun, and is left as it is.
func (f forward) finishBegunSlots() {
	canaries := f.canaryLimit()
	for _, s := range f.queueSlots().vacant {
		inSlot := func(o Outcome) bool { return o.Member.Slot == s.name && !o.Cancelled }
		if slices.ContainsFunc(f.Outcomes, inSlot) && canaries.admits(s) {
			f.tryFill(s)
		}
	}
	for _, a := range f.InFlight {
		beginsSlot := a.Verb == Update || a.Successor != ""
		if f.Hold != "" && beginsSlot && a.disruptsReadyMember() && f.Cancellations[a.Member.ID] == nil {
			f.Cancellations[a.Member.ID] = rolloutHeld
		}
	}
}
