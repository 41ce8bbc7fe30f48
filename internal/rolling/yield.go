package rolling

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Yield says what can still call an action off at one of its steps. Such steps
// come before the member is changed or deleted, and can take so long that the reasons
// for the action no longer hold.
type Yield int

const (
	// ToFloor steps belong to a removal that has begun. They end only when the floor needs the member back.
	ToFloor Yield = iota + 1
	// ToStop steps end when the rollout has stopped.
	ToStop
	// ToAny steps also end when the window has closed or the budget has gone.
	ToAny
)

// CallOff is the reason why an action would not be started now.
type CallOff struct {
	Reason string
	// Reaches is the least that a step must yield to for this to end it.
	Reaches Yield
}

func (c *CallOff) Error() string { return c.Reason }

var (
	windowClosed = &CallOff{Reason: "the window has closed", Reaches: ToAny}
	outOfSight   = &CallOff{Reason: "the other members cannot be seen", Reaches: ToAny}
	floorNeedsIt = &CallOff{Reason: "other members have gone down", Reaches: ToFloor}
)

// needsWindow reports whether a ready member must be left alone for now, and notes that work waits.
func (p *pass) needsWindow() bool {
	if p.stopped() || !p.closed {
		return false
	}
	if p.ClosedUntil.IsZero() {
		p.ClosedUntil = p.Policy.Windows.Next(p.Now)
	}
	return true
}

// goesBack reports whether a member makes way for the last good revision. That needs no window.
func (p *pass) goesBack(s *slot, m Member) bool {
	return s.target != "" && s.target == p.Want.LastGood && m.Revision != s.target && m.Revision != Unmanaged
}

// waitsForWindow is needsWindow for a member that is to be replaced.
func (p *pass) waitsForWindow(s *slot, m Member) bool {
	wouldNotStart := p.starts[m.ID] != nil && m.surelyDown()
	return !p.goesBack(s, m) && !wouldNotStart && p.needsWindow()
}

// reconsider names the actions in flight that should go no further.
func (p *pass) reconsider() {
	p.CallOffs = map[string]*CallOff{}
	for _, a := range p.InFlight {
		was, floor := a.Member, p.floorFor(a.Undo)
		if a.Verb == Update {
			was, floor = a.From, min(floor, p.size-1)
		}
		switch {
		case a.Verb == Remove && p.shortfall(floor) > 0 && p.couldServeAgain(was):
			p.CallOffs[was.ID] = floorNeedsIt
		case was.State != Ready || (a.Verb != Update && a.Verb != Remove):
		case p.stopped() && !a.Undo:
			p.CallOffs[was.ID] = &CallOff{Reason: "the rollout has stopped", Reaches: ToStop}
		case a.InWindow && p.closed:
			p.CallOffs[was.ID] = windowClosed
		case was.holdsFloor() && p.servingCount < floor:
			p.CallOffs[was.ID] = &CallOff{Reason: "other members have gone down", Reaches: ToAny}
		}
	}
}

// leash lets the runner end an action's yielding steps.
type leash struct {
	mu      sync.Mutex
	callOff *CallOff
	// yield and cancel are those of the step that runs.
	yield  Yield
	cancel context.CancelCauseFunc
}

// pull takes the latest word on the action, which may be nil.
func (l *leash) pull(callOff *CallOff) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callOff = callOff; callOff != nil && l.yield >= callOff.Reaches {
		l.cancel(callOff)
	}
}

func (l *leash) attach(yield Yield, cancel context.CancelCauseFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.yield, l.cancel = yield, cancel; l.callOff != nil && yield >= l.callOff.Reaches {
		cancel(l.callOff)
	}
}

// tentatively runs a step that yields, and takes it back unless the action may go on.
func (r *Runner) tentatively(ctx context.Context, a Action, step Step, l *leash, work func(context.Context) error) error {
	leashed, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l.attach(step.Yield, cancel)
	err := work(leashed)
	l.attach(0, nil)
	if err == nil && step.Yield == ToFloor {
		// The step may have been the deletion. If it was not, the next step yields.
		return nil
	}
	if errors.Is(err, errLeaseLost) {
		return err
	}
	// The planner may be a moment behind the clock.
	if err == nil && step.Yield == ToAny && a.InWindow && !r.Policy.Windows.Open(time.Now()) {
		cancel(windowClosed)
	}
	if cause := context.Cause(leashed); cause != nil {
		err = cause
	}
	if err != nil && step.Retract != nil {
		step.Retract(ctx)
	}
	return err
}

func calledOff(err error) bool {
	_, ok := errors.AsType[*CallOff](err)
	return ok
}

// awaitWindow rests until a window opens, or ends the run, as the policy says.
func (r *run) awaitWindow(ctx context.Context, opens time.Time) error {
	closed := &Closed{Until: opens}
	if r.Policy.WhenClosed != Wait {
		return closed
	}
	r.emit(Event{Type: Paused, Message: "waiting: " + closed.Error()})
	for _, m := range r.members {
		r.monitor.forget(m.ID)
	}
	// Short naps follow the wall clock through a suspend.
	for opens = opens.Round(0); time.Now().Before(opens); {
		if err := Sleep(ctx, min(time.Until(opens), time.Minute)); err != nil {
			return err
		}
	}
	return nil
}

// Deferred returns the closed window that ended a run, if the policy takes
// that for success. It never does while a member that the run touched is unhealthy, or is stuck (P3).
func (p Policy) Deferred(err error) (*Closed, bool) {
	closed, ok := errors.AsType[*Closed](err)
	failure, _ := errors.AsType[*Failure](err)
	return closed, ok && p.WhenClosed == Defer && (failure == nil || (len(failure.Suspects) == 0 && failure.Blame == ""))
}
