package rolling

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// perform runs an action's steps in order, up to the first that fails.
func (r *run) perform(ctx context.Context, a Action, c *canceller) Outcome {
	ctx = context.WithValue(ctx, cancellerKey{}, c)
	started := time.Now()
	// The health waits share the timeout. The steps between them, which may queue, do not use it up.
	left := r.Policy.Timeout
	begun := false
	var passedAt time.Time
	for _, step := range r.Driver.Steps(a) {
		work := func(ctx context.Context) error { return r.runStep(ctx, a, step, &left) }
		err := CheckLease(ctx)
		switch {
		case err != nil:
		case step.CancelOn != 0:
			err = r.runCancellable(ctx, a, step, c, work)
		default:
			err = work(ctx)
		}
		begun = begun || (a.Verb == Remove && step.CancelOn == OnFloor && !r.Want.Fixed)
		if err != nil {
			outcome := r.outcomeAt(ctx, a, step, err, begun)
			outcome.Begun = begun
			if step.Undo != nil && outcome.Err != nil && ctx.Err() == nil {
				outcome.Err = r.undoStep(ctx, a, step, outcome.Err)
			}
			return outcome
		}
		if step.Await != nil {
			passedAt = time.Now()
		}
	}
	took := time.Since(started).Round(100 * time.Millisecond)
	r.emit(a.event(ActionFinished, fmt.Sprintf("%s after %s", a.Verb.result(), took)))
	return Outcome{Action: a, At: time.Now(), passedAt: passedAt}
}

func (r *run) runStep(ctx context.Context, a Action, step Step, left *time.Duration) error {
	if ctx.Err() != nil || (step.Do == nil && step.Await == nil) {
		return context.Cause(ctx)
	}
	r.emit(a.event(StepStarted, step.Name))
	ctx, end := beginStep(ctx, a.Member, step.Name)
	defer end()
	if step.Await == nil {
		return step.Do(ctx)
	}
	if step.ResetTimeout {
		*left = r.Policy.Timeout
	}
	return UntilGivenUp(ctx, func(ctx context.Context) error { return r.await(ctx, step, left) })
}

func (r *run) undoStep(ctx context.Context, a Action, step Step, cause error) error {
	const name = "undo the removal"
	r.emit(a.event(StepStarted, name))
	ctx, end := beginStep(ctx, a.Member, name)
	defer end()
	if err := step.Undo(ctx); err != nil {
		return fmt.Errorf("%w; undoing the removal failed too: %w", cause, err)
	}
	return fmt.Errorf("%w; the removal was undone", cause)
}

// outcomeAt is the outcome of an action that ended at the step.
func (r *run) outcomeAt(ctx context.Context, a Action, step Step, err error, begun bool) Outcome {
	if !isCancellation(err) {
		return r.failure(ctx, a, fmt.Errorf("%s: %w", step.Name, err))
	}
	message := "left as it is: "
	if begun {
		message = "its removal is called off: "
	}
	r.emit(a.event(ActionCalledOff, message+err.Error()))
	return Outcome{Action: a, At: time.Now(), Cancelled: true}
}

func (r *Runner) failure(ctx context.Context, a Action, err error) Outcome {
	outcome := Outcome{Action: a, At: time.Now(), Err: err}
	if ctx.Err() != nil || outcome.lostLease() {
		return outcome
	}
	r.emit(a.event(ActionFailed, err.Error()))
	outcome.Evidence = OutputOf(err)
	if a.provesHealth() && outcome.blame() != BlamePlatform && !errors.Is(err, errGivenUp) {
		outcome.Evidence = append(outcome.Evidence, r.Driver.Evidence(ctx, a.Member)...)
	}
	return outcome
}

// await probes until the step passes, and subtracts the time that it takes from left. A hold that is
// unbroken at the deadline may finish. Time in an outage counts towards neither the deadline nor the hold.
func (r *run) await(ctx context.Context, step Step, left *time.Duration) error {
	var (
		passingSince time.Time
		waiting      outage
	)
	began := time.Now()
	deadline := began.Add(*left)
	defer func() {
		*left = time.Until(deadline)
		r.endOutage(&waiting)
	}()
	for failures := 0; ; {
		asked := time.Now()
		reading, err := step.Await(ctx)
		lost := r.noteOutage(&waiting, asked, err)
		deadline = deadline.Add(lost)
		passingSince = postpone(passingSince, lost)
		wait := r.Policy.Interval
		switch {
		case !waiting.counted.IsZero():
			// The platform does not answer, so the reading says nothing.
			note(ctx, err.Error())
		case err != nil:
			return err
		case reading.Health == Up:
			if passingSince.IsZero() {
				passingSince = time.Now()
				asked = passingSince
			}
			if !step.Hold || asked.Sub(passingSince) >= r.Policy.MinHealthy {
				return nil
			}
			note(ctx, fmt.Sprintf("healthy for %s of %s", time.Since(passingSince).Truncate(time.Second), r.Policy.MinHealthy))
			wait = min(wait, r.Policy.MinHealthy-time.Since(passingSince))
		case reading.TooEarly:
			note(ctx, reading.Detail)
			passingSince = time.Time{}
			deadline = deadline.Add(time.Since(asked) + wait)
		default:
			note(ctx, reading.Detail)
			passingSince = time.Time{}
			if reading.Health == Down {
				failures++
			}
			if step.Tries > 0 && failures >= step.Tries {
				return &OutputError{Err: fmt.Errorf("%w; last seen: %s", ErrUnhealthy, reading.Detail), Output: reading.Output}
			}
			if !time.Now().Before(deadline) {
				err := fmt.Errorf("%w within %s; last seen: %s", ErrUnhealthy, r.Policy.Timeout, reading.Detail)
				return &OutputError{Err: err, Output: reading.Output}
			}
			if reading.Starting && step.Tries == 0 {
				wait = min(wait, pauseWhileStarting(time.Since(began)))
			}
			wait = min(wait, time.Until(deadline))
		}
		if err := Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// pauseWhileStarting grows with the time waited. A service that takes 1.1 s to start
// is seen after 1.25 s, and after 4 s a slower service is probed once a second.
func pauseWhileStarting(waited time.Duration) time.Duration {
	return max(waited/4, 250*time.Millisecond)
}

// Sleep waits for d, or returns the reason why ctx ended.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// OutputOf is the output that an error carries, if any.
func OutputOf(err error) []LogExcerpt {
	if printed, ok := errors.AsType[*OutputError](err); ok && printed.Output != "" {
		return []LogExcerpt{{Title: "The command printed", Text: printed.Output}}
	}
	return nil
}

// KeepsFailing returns what was last seen if the member fails three probes in
// a row. It is for a refresh, which must not wait for health (P8).
func KeepsFailing(ctx context.Context, driver Driver, m Member, interval time.Duration) string {
	for left := confirmingProbes - 1; ; left-- {
		reading := driver.Probe(ctx, m)
		if reading.Health != Down {
			return ""
		}
		if left == 0 || Sleep(ctx, min(interval, time.Second)) != nil {
			return reading.Detail
		}
	}
}
