package rolling_test

import (
	"context"
	"errors"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const (
	alarmInterval = 4 * time.Second
	// alarmLatency keeps a reading from ending at the very moment at which something else happens.
	alarmLatency  = 130 * time.Millisecond
	alarmPatience = 30 * time.Second
)

// A revision with "harm" in its name passes its probe, and raises the error rate.
func isHarmful(revision string) bool { return strings.Contains(revision, "harm") }

// period is a part of one run. The zero value is empty.
type period struct{ from, to time.Duration }

func (p period) has(at time.Duration) bool { return p.from <= at && at < p.to }

// watch is what the alarm and the operator do in one run. Its times count from the start of the run.
type watch struct {
	// harmDelay is how long a harmful member has been ready before the error rate shows it.
	harmDelay time.Duration
	// incident is when the alarm fires for another cause than the release.
	incident period
	// blind is when the alarm has no data, or with serverDown, when its server does not answer.
	blind      period
	serverDown bool
	paused     period
	// abortAt is 0 for never.
	abortAt time.Duration
	then    rolling.Consequence

	started time.Time
	// fired is set once the alarm has told the run so, and passedAt is when the last reading that passed was begun.
	fired    bool
	passedAt time.Time
	// lastActionAt is when the last action ended, and provenAt when the last new member did.
	lastActionAt, provenAt time.Time
	// begun holds the slots in which the run has started an action.
	begun map[string]bool
}

var errAborted = errors.New("aborted by an operator")

func (w *world) alarm() rolling.Alarm {
	return rolling.Alarm{Name: "the alarm", Interval: alarmInterval, UnreadableTimeout: alarmPatience, Read: func(ctx context.Context) error {
		asked := time.Now()
		if err := rolling.Sleep(ctx, alarmLatency); err != nil {
			return err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		at := time.Since(w.watch.started)
		switch {
		case w.watch.blind.has(at) && w.watch.serverDown:
			return rolling.Classify(errors.New("no answer"), rolling.ErrPlatform)
		case w.watch.blind.has(at):
			return errors.New("no data")
		case w.watch.incident.has(at) || w.harmShows():
			w.watch.fired = true
			return rolling.Classify(errors.New("too many errors"), rolling.ErrAlarmFired)
		}
		w.watch.passedAt = asked
		return nil
	}}
}

func (w *world) harmShows() bool {
	return w.count(func(m *machine) bool {
		return m.serving() && isHarmful(m.runs) && time.Since(m.readyAt) >= w.watch.harmDelay
	}) > 0
}

// steer starts the run's clock and the operator. It returns nil for a run with no watch.
func (w *world) steer(ctx context.Context) *rolling.Steering {
	plan := w.watch
	if plan == nil {
		return nil
	}
	plan.started = time.Now()
	plan.lastActionAt = plan.started
	plan.begun = map[string]bool{}
	steering := &rolling.Steering{}
	at := func(when time.Duration, do func()) {
		if when > 0 {
			timer := time.AfterFunc(when+offBeat/2, do)
			context.AfterFunc(ctx, func() { timer.Stop() })
		}
	}
	at(plan.paused.from, func() { steering.Hold("paused by an operator") })
	at(plan.paused.to, func() { steering.Hold("") })
	at(plan.abortAt, func() { steering.Stop(rolling.Stop{Err: errAborted, Then: plan.then}) })
	return steering
}

// noteActionEnd is told of each event. The caller holds the lock.
func (w *world) noteActionEnd(e rolling.Event) {
	if w.watch != nil && e.Type == rolling.ActionFinished {
		w.watch.lastActionAt = e.Time
		if e.Action == rolling.Create || e.Action == rolling.Update {
			w.watch.provenAt = e.Time
		}
	}
}

// checkMayBegin holds the first action of a slot against the alarm and the operator.
func (w *world) checkMayBegin(a rolling.Action) {
	if w.watch == nil || a.Undo || w.watch.begun[a.Member.Slot] {
		return
	}
	w.watch.begun[a.Member.Slot] = true
	if a.Verb != rolling.Create && a.Verb != rolling.Update {
		return
	}
	at := time.Since(w.watch.started)
	heedsAlarm := w.scope.Watch == rolling.WatchRelease && len(w.policy.Alarms) > 0
	switch {
	case w.watch.paused.has(at) && w.watch.paused.has(at-offBeat):
		w.breach("pause", "%s begins in a pause", a.Member.Name)
	case w.watch.abortAt > 0 && at > w.watch.abortAt+offBeat:
		w.breach("abort", "%s begins after the abort", a.Member.Name)
	case !heedsAlarm:
	case w.watch.fired:
		w.breach("alarm", "%s begins after the alarm has fired", a.Member.Name)
	case w.watch.blind.has(at) && w.watch.blind.has(at-alarmInterval-2*alarmLatency):
		w.breach("alarm", "%s begins while the alarm cannot be read", a.Member.Name)
	case w.watch.passedAt.IsZero() || w.watch.passedAt.Before(w.watch.provenAt):
		w.breach("alarm", "%s begins before the alarm has seen the member before it", a.Member.Name)
	}
}

// checkBaked holds a success against the alarm and the bake.
func (w *world) checkBaked() {
	if w.watch == nil || w.scope.Watch != rolling.WatchRelease || (w.actions == 0 && !w.scope.Unbaked) {
		return
	}
	// The run may take one reading to notice that the alarm has gone blind.
	blindFrom := max(w.watch.blind.from+alarmInterval+2*alarmLatency, w.watch.lastActionAt.Sub(w.watch.started))
	unseen := max(0, min(w.watch.blind.to, time.Since(w.watch.started))-blindFrom)
	if len(w.policy.Alarms) == 0 {
		unseen = 0
	}
	switch bakeEnd := w.watch.lastActionAt.Add(w.policy.BakeTime); {
	case time.Now().Before(bakeEnd.Add(unseen)):
		w.breach("bake", "success %s after the last member, of which %s had no data", time.Since(w.watch.lastActionAt), unseen)
	case len(w.policy.Alarms) > 0 && (w.watch.fired || w.watch.passedAt.Before(bakeEnd)):
		w.breach("alarm", "success, although no reading has passed since the bake")
	}
}
