package rolling

import (
	"errors"
	"time"
)

// This file ends a rollout that an alarm or an operator has stopped.

// Stop is a failure that no member's action has caused, such as an alarm's or an operator's.
type Stop struct {
	// Err says who has stopped the rollout, and why. It is shown in an event, and is among the causes of the run's [Failure].
	Err  error
	Then Consequence
}

func (s *Stop) Error() string { return s.Err.Error() }

func (s *Stop) Unwrap() error { return s.Err }

// Consequence is what follows a [Stop].
type Consequence int

const (
	// AsPolicySays takes the stop for a failure of the release.
	AsPolicySays Consequence = iota
	// Halt undoes only what is unfinished, whatever the policy says.
	Halt
	// RollBack returns the members of the run's scope, whatever the policy says, where they have a way back.
	RollBack
)

func (o Outcome) stop() (*Stop, bool) { return errors.AsType[*Stop](o.Err) }

// stoppedFromOutside reports whether a [Stop] has ended the rollout.
func (h history) stoppedFromOutside() bool {
	if !h.stopped() {
		return false
	}
	_, outside := h.cause.stop()
	return outside
}

// rollbackDue reports whether the failure that has stopped the rollout calls for a rollback (P11).
func (h history) rollbackDue(policy Policy) bool {
	if !h.stopped() {
		return false
	}
	if stop, outside := h.cause.stop(); outside && stop.Then == RollBack {
		return true
	}
	return policy.Rollback && h.releaseFailed()
}

// stopFromOutside fails the rollout, unless it has failed already.
func (r *run) stopFromOutside(kind EventType, stop *Stop) {
	if stop == nil || r.stopping {
		return
	}
	r.emit(Event{Type: kind, Message: stop.Error()})
	r.outcomes = append(r.outcomes, Outcome{At: time.Now(), Err: stop, Evidence: OutputOf(stop)})
	r.announceStop()
}

// stopIsWaiting reports whether the next turn will stop the rollout.
func (r *run) stopIsWaiting() bool {
	_, stop := r.Steering.read()
	return stop != nil || r.alarms.hasFired()
}

var errGivenUp = errors.New("given up, as the rollout has stopped")

// giveUpHealthWaits keeps a [Stop] from waiting for a member that may never be healthy, or that does harm meanwhile.
// The member fails as it would at its timeout, and is undone in the same way. Drivers mark further waits with [UntilGivenUp].
func (u undo) giveUpHealthWaits() {
	if !u.stoppedFromOutside() || u.Want.Irreversible {
		return
	}
	for _, s := range u.slots {
		for _, a := range u.InFlight {
			if !a.Undo && a.Member.Slot == s.name && u.canDoWithout(s, a) {
				u.GivenUp = append(u.GivenUp, a.Member.ID)
			}
		}
	}
}

// canDoWithout reports whether the undo can leave the slot as it was before the action, or on the last good revision.
func (u undo) canDoWithout(s *slot, a Action) bool {
	isNewSlot := u.Want.New[s.name]
	switch {
	case a.Verb == Update:
		return isNewSlot || (a.From.State == Ready && a.From.Revision != a.Member.Revision)
	case (a.Verb == Create || a.Verb == Prove) && !u.Want.Fixed:
		canRefill := u.Want.LastGood != "" && u.Want.LastGoodOf(s.name) != a.Member.Revision
		return isNewSlot || u.servingIn(s) || canRefill
	default:
		return false
	}
}
