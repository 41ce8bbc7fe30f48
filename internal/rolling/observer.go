package rolling

import (
	"context"
	"fmt"
	"time"
)

// An Observer is told what is going on between a run's events, so that it can show progress.
// Its methods are called concurrently, and must not block.
type Observer interface {
	// SetStatus is called after each pass of the planner, except while the members cannot be listed.
	SetStatus(Status)
	// BeginStep is called before a step. The step runs with the returned context, and end is called after it.
	BeginStep(ctx context.Context, m Member, name string) (stepCtx context.Context, end func())
	// Note reports the latest thing seen, such as a probe's result. It belongs to the step whose context is ctx, or else to the run.
	Note(ctx context.Context, seen string)
}

// Status is how far a run has come.
type Status struct {
	// Total counts the slots that have work, and Done those of them that are finished.
	// In a rollback, they count the slots that must go back. In a halt, both are 0.
	Done, Total int
	// Result is what a finished slot is called, such as "replaced" or "rolled back".
	Result string
	// Halting is set once the rollout has stopped with no rollback.
	Halting bool
	// Serving counts the members that are marked ready and pass their probe, less those that an action is taking down.
	// The first status of a run has the count from before its first actions.
	Serving int
	// Probed is false if no slot is wanted, as in a destroy or with size = 0. Serving then means nothing.
	Probed bool
	// Left estimates the time until all slots are finished. It is 0 if there is no estimate.
	Left time.Duration
	// Waiting says what keeps the next member from beginning, if that is a pause, a window, a hold or another member's health.
	// During a bake, it says how much of the bake is left.
	Waiting string
}

func (r *run) reportStatus(ctx context.Context, planned *pass, bakeLeft time.Duration) {
	observer, observed := observerOf(ctx)
	if !observed && r.Status == nil {
		return
	}
	status := r.tally.status(planned, r.rollsBack(planned.history))
	if bakeLeft > 0 {
		status.Waiting = fmt.Sprintf("baking for another %s", bakeLeft.Round(time.Second))
	}
	if observed {
		observer.SetStatus(status)
	}
	if r.Status != nil {
		r.Status(status)
	}
}

type observerKey struct{}

// WithObserver returns a context whose runs report to the observer. With nil, they report to none.
func WithObserver(ctx context.Context, observer Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, observer)
}

func observerOf(ctx context.Context) (Observer, bool) {
	observer, found := ctx.Value(observerKey{}).(Observer)
	return observer, found
}

func note(ctx context.Context, seen string) {
	if observer, found := observerOf(ctx); found {
		observer.Note(ctx, seen)
	}
}

func beginStep(ctx context.Context, m Member, name string) (context.Context, func()) {
	if observer, found := observerOf(ctx); found {
		return observer.BeginStep(ctx, m, name)
	}
	return ctx, func() {}
}
