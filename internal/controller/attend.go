package controller

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var errWiden = errors.New("another slot needs a repair, so this one starts again with that slot")

// attend runs a repair, and goes on examining the resource meanwhile. A run's scope
// is fixed, and one that waits for a stuck server can take long. So when another
// slot could get a member, the run is interrupted, and the next takes on both.
func (p *patient) attend(ctx context.Context, serial string, c course) error {
	// heard holds the slots that have interrupted a run. Each does so once for each need, so that runs can end.
	heard := map[string]bool{}
	for {
		r := &repair{patient: p, serial: serial, slots: c.slots()}
		widened, err := r.watch(ctx, heard)
		if !widened || ctx.Err() != nil {
			return err
		}
	}
}

// watch returns once the repair has ended, and says whether it was interrupted for another slot.
func (r *repair) watch(ctx context.Context, heard map[string]bool) (widened bool, err error) {
	running, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	places, ended := make(chan func(), 1), make(chan error, 1)
	go func() {
		leave, err := takePlace(running, r.mending)
		if err == nil {
			places <- leave
			err = r.underLease(running)
			leave()
		}
		ended <- err
	}()
	for {
		select {
		case err := <-ended:
			return widened, err
		case <-time.After(r.Interval):
		}
		c := r.look(ctx, r.serial, true)
		if c.goals != nil {
			maps.DeleteFunc(heard, func(slot string, _ bool) bool { return c.goals[slot].Aim != rolling.Fill })
		}
		if !r.activity.onlyWaits(max(r.Interval, time.Second)) {
			continue
		}
		if len(places) > 0 {
			// Repairs that only wait must not keep those of other resources from beginning.
			(<-places)()
		}
		for _, a := range c.actions {
			if c.goals[a.Member.Slot].Aim == rolling.Fill && !heard[a.Member.Slot] && r.activity.neglects(a) {
				heard[a.Member.Slot], widened = true, true
				interrupt(errWiden)
			}
		}
	}
}

// activity follows the events of a run. It is safe for concurrent use.
type activity struct {
	mu sync.Mutex
	// last is when the run began, or last took a step.
	last     time.Time
	inFlight map[work]bool
}

// work is an action, as events name it.
type work struct {
	slot, member string
	verb         rolling.Verb
}

func (a *activity) start() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last, a.inFlight = time.Now(), map[work]bool{}
}

func (a *activity) note(event rolling.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.inFlight == nil || event.Action == "" {
		return
	}
	a.last = time.Now()
	switch w := (work{event.Slot, event.Member, event.Action}); event.Type {
	case rolling.ActionStarted:
		a.inFlight[w] = true
	case rolling.ActionFinished, rolling.ActionFailed, rolling.ActionCalledOff:
		delete(a.inFlight, w)
	default:
	}
}

// onlyWaits reports whether the run has begun, and has taken no step for so long.
func (a *activity) onlyWaits(length time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.last.IsZero() && time.Since(a.last) >= length
}

// neglects reports whether the run is not at work on the action's slot. Removing a member does not count as building one.
func (a *activity) neglects(action rolling.Action) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for w := range a.inFlight {
		if w.slot == action.Member.Slot && (w.verb != rolling.Remove || action.Verb != rolling.Create) {
			return false
		}
	}
	return true
}
