package controller

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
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
