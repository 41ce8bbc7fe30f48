package resource

import (
	"context"
	"errors"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// This file lets operators watch, pause and abort an apply, through the store.

// ErrAborted is among the causes of a rollout that `rollingctl abort` has stopped.
var ErrAborted = errors.New("the rollout was aborted")

const abortedSummary = "The rollout was aborted"

// follow shows the apply in the store, and heeds the operators' requests, until end is called.
// Preparing is the context for the work before [Lifecycle.endPreparation], which an abort interrupts.
func (l *Lifecycle) follow(ctx context.Context, verb Verb) (preparing context.Context, end func()) {
	if l.Subject.Store == nil {
		return ctx, func() {}
	}
	preparing, interrupt := context.WithCancelCause(ctx)
	l.control = &control{
		interrupt:       interrupt,
		steering:        &l.Steering,
		setClockStopped: func(stopped bool) { report.SetClockStopped(ctx, stopped) },
		destroying:      verb == Destroy,
		stage:           published.Preparing,
	}
	follower := published.NewFollower(l.Subject, l.store, l.control)
	events := l.Events
	l.control.events = func(event rolling.Event) {
		follower.AddEvent(event)
		events(event)
	}
	l.Events = func(event rolling.Event) {
		l.control.note(event)
		l.control.events(event)
	}
	follower.Start(ctx)
	return preparing, sync.OnceFunc(func() {
		l.control.end()
		if err := follower.Stop(ctx); err != nil && ctx.Err() == nil {
			l.WarnUnsteerable(err)
		}
	})
}

// endPreparation returns the error for the operator if an abort has interrupted the preparation.
func (l *Lifecycle) endPreparation(preparing context.Context) error {
	if c := l.control; c != nil {
		c.locked(func() { c.interrupt = nil })
	}
	cause := context.Cause(preparing)
	if !errors.Is(cause, ErrAborted) {
		return nil
	}
	l.Emit(rolling.Aborted, cause.Error())
	detail := "It was " + cause.Error() + " before any member was changed. " + NextStep(cause)
	return &report.Error{Summary: abortedSummary, Detail: progress.Printable(detail)}
}

// heedWithoutRollout follows the work of an apply. If that work has not run the engine, nothing has
// heeded the requests so far. A pause then keeps the apply from ending, and an abort makes it fail.
func (l *Lifecycle) heedWithoutRollout(ctx context.Context) error {
	if l.control == nil {
		return nil
	}
	for {
		if paused, abort := l.control.skipRollout(); !paused {
			return abort
		}
		if err := rolling.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// WarnUnsteerable says that the store did not show the apply.
func (l *Lifecycle) WarnUnsteerable(cause error) {
	l.Warn("rollingctl could not show, pause or abort this apply", cause.Error())
}

// RunSteered runs the engine, which operators can then hold or stop.
func (l *Lifecycle) RunSteered(ctx context.Context, runner rolling.Runner) error {
	runner.Steering = &l.Steering
	if l.control == nil {
		return runner.Run(ctx)
	}
	l.control.beginRun(runner.Want)
	err := runner.Run(ctx)
	if unheeded := l.control.endRun(); unheeded && (err == nil || WindowClosed(err)) {
		// The operator was told that the apply will fail. A further run begins with the stop.
		return runner.Run(ctx)
	}
	return err
}

// BeginWaitBetweenRuns comes after a run of the engine, where a wait and a further run may follow.
// Until [Lifecycle.EndWaitBetweenRuns], operators' requests are answered as during a run.
func (l *Lifecycle) BeginWaitBetweenRuns() {
	if c := l.control; c != nil {
		c.locked(func() { c.stage = published.Rolling })
	}
}

// EndWaitBetweenRuns reports whether the apply is paused or aborted. The caller must then run the engine again, which heeds that.
func (l *Lifecycle) EndWaitBetweenRuns() (steered bool) {
	if c := l.control; c != nil {
		c.locked(func() {
			c.stage = published.Finishing
			steered = c.pausedBy != "" || c.abortedBy != ""
		})
	}
	return steered
}
