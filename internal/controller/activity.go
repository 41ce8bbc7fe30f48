package controller

import (
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
)

// activity follows the events of a run. It is safe for concurrent use.
type activity struct {
	mu sync.Mutex
	// last is when the run began, or last took a step. It is zero before the run.
	last     time.Time
	inFlight map[actionKey]bool
	// toFill holds the slots that the run has yet to give a member.
	toFill map[string]bool
	// failed holds the names of the members whose action has failed.
	failed map[string]bool
	// size is the number of the run's wanted slots, and toVacate holds the slots that the run empties.
	size     int
	toVacate map[string]bool
}

// actionKey is an action, as events name it.
type actionKey struct {
	slot, member string
	verb         rolling.Verb
}

func (a *activity) start(goals map[string]rolling.Goal, size int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last = time.Now()
	a.inFlight = map[actionKey]bool{}
	a.failed = map[string]bool{}
	a.toFill = map[string]bool{}
	a.toVacate = map[string]bool{}
	a.size = size
	for slot, goal := range goals {
		a.toFill[slot] = goal.Aim == rolling.Fill
		a.toVacate[slot] = goal.Aim == rolling.Vacate
	}
}

// removesAny reports whether the run empties one of the slots.
func (a *activity) removesAny(slots []string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.ContainsFunc(slots, func(slot string) bool { return a.toVacate[slot] })
}

// isBeyondSize reports a slot that a group with scaling has got since the run began. The run's growth fills that slot.
func (a *activity) isBeyondSize(slot string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return scaling.SizeWith(slot) > a.size
}

func (a *activity) note(event rolling.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if event.Type == rolling.Stopping {
		// A repair that has stopped builds nothing more.
		clear(a.toFill)
	}
	if a.last.IsZero() || event.Action == "" {
		return
	}
	a.last = time.Now()
	key := actionKey{event.Slot, event.Member, event.Action}
	switch event.Type {
	case rolling.ActionStarted:
		a.inFlight[key] = true
	case rolling.ActionFinished:
		delete(a.inFlight, key)
		if event.Action != rolling.Remove {
			delete(a.toFill, event.Slot)
		}
	case rolling.ActionFailed:
		delete(a.inFlight, key)
		a.failed[event.Member] = true
	case rolling.ActionCalledOff:
		delete(a.inFlight, key)
	default:
	}
}

// quietSince reports whether the run had begun by the given time, and has taken no step since.
func (a *activity) quietSince(t time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.last.IsZero() && !a.last.After(t)
}

// covers reports whether the run is at work on the needed action's slot, or will come to that slot.
func (a *activity) covers(needed rolling.Action) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for running := range a.inFlight {
		// The removal of an old member, which may be stuck, is no reason for the slot to stay empty.
		// The removal of a member that has just failed does cover the slot, which is about to back off.
		removesOld := running.verb == rolling.Remove && !a.failed[running.member]
		if running.slot == needed.Member.Slot && (needed.Verb != rolling.Create || !removesOld) {
			return true
		}
	}
	return a.toFill[needed.Member.Slot]
}
