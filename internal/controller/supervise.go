package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

var errRestart = errors.New("a slot needs a member that this repair would not build, so the repair starts again")

// sizeInterval is how often a scale-in reads the stored size. A drain can be shorter than the time between two passes.
const sizeInterval = time.Second

// supervise runs a repair, and goes on examining the resource meanwhile. A run's scope is fixed,
// and a run that waits for a stuck server can take long. So when a slot needs a member
// that the run will not build, the run is interrupted, and the next run takes on all the work.
func (r *resourceState) supervise(ctx context.Context, entry *published.Entry, plan repairPlan) error {
	// restartedFor holds the slots that have interrupted a run. A slot interrupts again only
	// after it has been filled, or no run might ever end.
	restartedFor := map[string]bool{}
	for {
		attempt := &repair{resourceState: r, serial: entry.Serial, slots: plan.slots()}
		restart, err := attempt.watch(ctx, entry, restartedFor)
		if !restart || ctx.Err() != nil {
			return err
		}
	}
}

// watch starts the repair, and returns once it has ended. Restart says whether watch interrupted the repair.
func (r *repair) watch(ctx context.Context, entry *published.Entry, restartedFor map[string]bool) (restart bool, err error) {
	running, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	// acquired passes on the function that frees the repair's place within maxRepairs.
	acquired := make(chan func(), 1)
	ended := make(chan error, 1)
	go func() {
		err := r.repairLimit.Acquire(running, 1)
		if err == nil {
			release := sync.OnceFunc(func() { r.repairLimit.Release(1) })
			acquired <- release
			err = r.runUnderLease(running)
			release()
		}
		ended <- err
	}()
	sizeTicker := time.NewTicker(sizeInterval)
	defer sizeTicker.Stop()
	nextPass := time.After(r.Interval)
	for {
		select {
		case err := <-ended:
			return restart, err
		case <-sizeTicker.C:
			if !restart && r.takeRaisedSize(ctx, entry) {
				restart = true
				interrupt(errRestart)
			}
			continue
		case <-nextPass:
		}
		examinedAt := time.Now()
		plan := r.reexamine(ctx, r.serial, true)
		nextPass = time.After(r.Interval)
		if plan.goals != nil {
			maps.DeleteFunc(restartedFor, func(slot string, _ bool) bool { return !plan.fills(slot) })
		}
		if r.activity.removesAny(plan.Want.Slots) {
			// The load has risen during a scale-in. The next run puts the leaving members back.
			restart = true
			interrupt(errRestart)
			continue
		}
		if !r.activity.quietSince(time.Now().Add(-max(r.Interval, time.Second))) {
			continue
		}
		if len(acquired) > 0 {
			// A repair that only waits must not keep the repairs of other resources from beginning.
			release := <-acquired
			release()
		}
		if !r.activity.quietSince(examinedAt) {
			// The run took a step during the examination, so the plan may be out of date.
			continue
		}
		for _, a := range plan.actions {
			slot := a.Member.Slot
			grows := plan.scale.Size > 0 && r.activity.isBeyondSize(slot)
			if plan.fills(slot) && !grows && !restartedFor[slot] && !r.activity.covers(a) {
				restartedFor[slot] = true
				restart = true
				interrupt(errRestart)
			}
		}
	}
}

// takeRaisedSize reports whether `rollingctl scale` wants a slot that the run empties. If so, the next run goes by that size.
func (r *repair) takeRaisedSize(ctx context.Context, entry *published.Entry) bool {
	if entry.Scaling == nil || !r.activity.removesAny(group.Slots(entry.Scaling.Max)) {
		return false
	}
	stored, err := published.Scales.Get(ctx, r.Store, r.id)
	if err != nil || stored.Value == nil {
		// The next pass reports that.
		return false
	}
	scale := *stored.Value
	scale.Size = entry.Scaling.Bound(scale.Size)
	if !r.activity.removesAny(group.Slots(scale.Size)) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scaled = scale
	return true
}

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
