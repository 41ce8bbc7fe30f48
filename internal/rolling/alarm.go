package rolling

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Alarm judges a release as a whole, as by the error rate that its users see.
type Alarm struct {
	// Name begins the alarm's messages, such as `alarm "errors"`.
	Name string
	// Read returns nil if all is well, and an error that matches [ErrAlarmFired] if the alarm fires.
	// Any other error means that the alarm cannot be read. The errors' text holds no secret.
	Read func(ctx context.Context) error
	// Interval is the longest time between two readings.
	Interval time.Duration
	// UnreadableTimeout is how long the alarm may stay unreadable before the rollout fails.
	UnreadableTimeout time.Duration
}

var (
	// ErrAlarmFired is a failure of the release.
	ErrAlarmFired = errors.New("an alarm has fired")
	// ErrAlarmUnreadable means that an alarm stayed unreadable. The release may be why the data is missing,
	// so this counts as a failure of the release, unless the reading's error matches [ErrPlatform] (P11).
	ErrAlarmUnreadable = errors.New("an alarm cannot be read")
	// ErrNotBegun comes with ErrAlarmFired or ErrAlarmUnreadable if no member had the release yet. Nothing is then rolled back.
	ErrNotBegun = errors.New("the release was not begun")
)

// alarmWatch keeps reading the alarms for the length of a run. A nil alarmWatch has no alarms.
type alarmWatch struct {
	readers sync.WaitGroup

	mu     sync.Mutex
	states []*alarmState
	// round counts the calls of readAgain. A reading is fresh if it was begun in the present round.
	round int
}

// alarmState is the latest reading of one alarm. An alarm that has fired is not read again.
type alarmState struct {
	Alarm
	wake chan struct{}
	// round is 0 before the first reading.
	round           int
	err             error
	unreadableSince time.Time
	// ignored is set for an alarm that was not quiet before a change of settings.
	ignored bool
}

// watchAlarms signals changed after each reading.
func (r *Runner) watchAlarms(ctx context.Context, changed chan<- struct{}) *alarmWatch {
	if r.Scope.Watch == Unwatched || len(r.Policy.Alarms) == 0 {
		return nil
	}
	w := &alarmWatch{round: 1}
	for _, alarm := range r.Policy.Alarms {
		w.states = append(w.states, &alarmState{Alarm: alarm, wake: make(chan struct{}, 1)})
	}
	for _, state := range w.states {
		w.readers.Go(func() {
			for w.read(ctx, r, state) {
				signal(changed)
				select {
				case <-time.After(state.Interval):
				case <-state.wake:
				case <-ctx.Done():
					return
				}
			}
			signal(changed)
		})
	}
	return w
}

// signal does not wait if an earlier signal is yet to be taken.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// read takes one reading, and reports whether further readings are of use.
func (w *alarmWatch) read(ctx context.Context, r *Runner, state *alarmState) bool {
	w.mu.Lock()
	round := w.round
	w.mu.Unlock()
	err := state.Read(ctx)
	if ctx.Err() != nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil && state.round == 0 && r.Scope.Watch == WatchSettings {
		state.ignored = true
		r.emit(Event{Type: Warning, Message: fmt.Sprintf("ignoring %s, as the new settings may be the cure: %v", state.Name, err)})
		return false
	}
	state.round = round
	state.err = err
	if err == nil {
		state.unreadableSince = time.Time{}
	} else if state.unreadableSince.IsZero() {
		state.unreadableSince = time.Now()
	}
	return !errors.Is(err, ErrAlarmFired)
}

// each calls do under the lock, for each alarm that is not ignored.
func (w *alarmWatch) each(do func(*alarmState)) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, state := range w.states {
		if !state.ignored {
			do(state)
		}
	}
}

// readAgain makes the readings so far stale, and asks for new readings at once.
func (w *alarmWatch) readAgain() {
	if w == nil {
		return
	}
	w.mu.Lock()
	w.round++
	w.mu.Unlock()
	w.each(func(state *alarmState) { signal(state.wake) })
}

// restartUnreadableTimeouts follows a wait in which an unreadable alarm has held nothing up.
func (w *alarmWatch) restartUnreadableTimeouts() {
	w.each(func(state *alarmState) {
		if state.err != nil {
			state.unreadableSince = time.Now()
		}
	})
}

func (w *alarmWatch) hasFired() (fired bool) {
	w.each(func(state *alarmState) { fired = fired || errors.Is(state.err, ErrAlarmFired) })
	return fired
}

func (w *alarmWatch) wait() {
	if w != nil {
		w.readers.Wait()
	}
}

// alarmVerdict is what the alarms say together.
type alarmVerdict struct {
	// unread is set while an alarm has yet to give its first reading.
	unread bool
	// stale is set while an alarm has yet to give a fresh reading.
	stale bool
	// hold names an alarm that cannot be read.
	hold string
	stop *Stop
}

func (w *alarmWatch) verdict() (v alarmVerdict) {
	w.each(func(state *alarmState) {
		v.unread = v.unread || state.round == 0
		v.stale = v.stale || state.round < w.round
		switch {
		case state.err == nil:
		case errors.Is(state.err, ErrAlarmFired):
			v.stop = &Stop{Err: fmt.Errorf("%s fires: %w", state.Name, state.err)}
		case time.Since(state.unreadableSince) < state.UnreadableTimeout:
			v.hold = fmt.Sprintf("%s cannot be read, and fails the rollout after %s: %v", state.Name, state.UnreadableTimeout, state.err)
		case v.stop == nil:
			v.stop = state.unreadableStop()
		}
	})
	return v
}

// unreadableStop is the stop for an alarm that has stayed unreadable past its timeout.
func (s *alarmState) unreadableStop() *Stop {
	// The reading's error is not wrapped: its ErrPlatform would pass for trouble with the members' cloud.
	err := fmt.Errorf("%s could not be read for %s: %s", s.Name, s.UnreadableTimeout, s.err.Error())
	if printed, ok := errors.AsType[*OutputError](s.err); ok {
		err = &OutputError{Err: err, Output: printed.Output}
	}
	stop := &Stop{Err: Classify(err, ErrAlarmUnreadable)}
	if errors.Is(s.err, ErrPlatform) {
		stop.Then = Halt
	}
	return stop
}

// heedAlarms stops or holds the rollout as the alarms and the steering say. The members must be known.
// It returns false until every alarm has been read once, and until then the run does nothing.
func (r *run) heedAlarms(ctx context.Context) bool {
	v := r.alarms.verdict()
	if v.stop != nil && !r.releaseBegun() {
		v.stop = &Stop{Err: Classify(v.stop.Err, ErrNotBegun), Then: Halt}
	}
	r.stopFromOutside(AlarmFailed, v.stop)
	if hold, _ := r.Steering.read(); hold != "" {
		v.hold = hold
	}
	r.noteHold(v.hold)
	r.awaitsAlarms = v.stale
	if v.unread && !r.stopping {
		note(ctx, "reading the alarms")
		return false
	}
	return true
}

// releaseBegun reports whether this run or an earlier run has given a member the release.
func (r *run) releaseBegun() bool {
	if r.Scope.Unbaked || len(r.inFlight)+len(r.outcomes) > 0 {
		return true
	}
	return r.Scope.Watch == WatchRelease && len(readyOnRelease(r.members, r.Want)) > 0
}
