package rolling

import (
	"context"
	"errors"
	"sync"
	"time"
)

// CancelOn says what can still cancel an action at one of its steps. Such a step, like the wait for a lock,
// can outlast the reasons for the action. Except with OnFloor, the step comes before the member is changed.
// Each level includes the reasons of the levels before it.
type CancelOn int

const (
	// OnFloor steps belong to a removal that has begun. They end only when the floor or a rollback needs the member back.
	OnFloor CancelOn = iota + 1
	// OnStop steps also end when the rollout has stopped.
	OnStop
	// OnAnyReason steps also end when the window has closed or the budget has gone.
	OnAnyReason
)

// CancelReason is the reason why an action would not be started now.
type CancelReason struct {
	Reason string
	// Level is the lowest [Step.CancelOn] that this reason cancels.
	Level CancelOn
}

func (c *CancelReason) Error() string { return c.Reason }

// whyCancel gives most of these reasons. The undo gives rolloutStopped and rollbackWantsMember, and the runner gives listingFails.
var (
	windowHasClosed     = &CancelReason{Reason: "the window has closed", Level: OnAnyReason}
	listingFails        = &CancelReason{Reason: "the other members cannot be seen", Level: OnAnyReason}
	budgetIsGone        = &CancelReason{Reason: "other members have gone down", Level: OnAnyReason}
	rolloutStopped      = &CancelReason{Reason: "the rollout has stopped", Level: OnStop}
	floorNeedsMember    = &CancelReason{Reason: "other members have gone down", Level: OnFloor}
	rollbackWantsMember = &CancelReason{Reason: "it runs what the rollback returns to", Level: OnFloor}
)

// chooseCancellations names the actions in flight that should go no further.
func (p *pass) chooseCancellations() {
	p.Cancellations = map[string]*CancelReason{}
	for _, a := range p.InFlight {
		if reason := p.whyCancel(a); reason != nil {
			p.Cancellations[a.Member.ID] = reason
		}
	}
}

func (p *pass) whyCancel(a Action) *CancelReason {
	floor := p.floor()
	if a.Undo {
		floor = p.undoFloor()
	}
	if a.Verb == Update {
		// A seamless update may run with a budget of 0, so every update may take one member out.
		floor = min(floor, p.size-1)
	}
	switch {
	case a.Verb == Remove && p.shortfall(floor) > 0 && p.couldServeAgain(a.Member):
		return floorNeedsMember
	case !a.disruptsReadyMember():
		return nil
	// The remaining reasons apply to both an update and a removal of a ready member.
	case a.InWindow && p.windowClosed:
		return windowHasClosed
	case a.before().countsForFloor() && p.servingCount < floor:
		return budgetIsGone
	default:
		return nil
	}
}

// canceller lets the runner end those steps of an action that have a [Step.CancelOn], and the work within [UntilGivenUp].
type canceller struct {
	// givenUp ends when giveUp is called.
	givenUp context.Context
	giveUp  context.CancelFunc

	mu sync.Mutex
	// reason is the planner's latest reason to cancel the action, or nil.
	reason *CancelReason
	// cancelOn and cancelStep belong to the step that is running.
	cancelOn   CancelOn
	cancelStep context.CancelCauseFunc
}

func newCanceller() *canceller {
	givenUp, giveUp := context.WithCancel(context.Background())
	return &canceller{givenUp: givenUp, giveUp: giveUp}
}

// cancellerKey gives a step's context the canceller of its action.
type cancellerKey struct{}

// UntilGivenUp runs a part of a step that an alarm or an operator's abort may cut short, such as the wait for a server's boot.
// The action then fails, and is undone. That happens only where the slot can do without the action. Every health wait is such a part.
func UntilGivenUp(ctx context.Context, work func(context.Context) error) error {
	c, inAction := ctx.Value(cancellerKey{}).(*canceller)
	if !inAction {
		return work(ctx)
	}
	if c.givenUp.Err() != nil {
		return errGivenUp
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(c.givenUp, func() { cancel(errGivenUp) }) //nolint:contextcheck // The work ends with either context.
	defer stop()
	err := work(ctx)
	if err != nil && !errors.Is(err, errLeaseLost) && errors.Is(context.Cause(ctx), errGivenUp) {
		// A request that was cut short must not pass for trouble with the platform.
		return errGivenUp
	}
	return err
}

// cancel ends the running step, or a later step, if the reason applies to that step. Nil withdraws an earlier reason.
func (c *canceller) cancel(reason *CancelReason) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reason = reason
	c.apply()
}

// attach says which step is running.
func (c *canceller) attach(cancelOn CancelOn, cancelStep context.CancelCauseFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancelOn = cancelOn
	c.cancelStep = cancelStep
	c.apply()
}

func (c *canceller) apply() {
	if c.reason != nil && c.cancelOn >= c.reason.Level {
		c.cancelStep(c.reason)
	}
}

// runCancellable runs a step that has a [Step.CancelOn]. If the step fails or is cancelled, it is retracted.
func (r *Runner) runCancellable(ctx context.Context, a Action, step Step, c *canceller, work func(context.Context) error) error {
	stepCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c.attach(step.CancelOn, cancel)
	err := work(stepCtx)
	c.attach(0, nil)
	if err == nil && step.CancelOn == OnFloor {
		// The step may have been the deletion. If it was not, the next step can be cancelled.
		return nil
	}
	if errors.Is(err, errLeaseLost) {
		return err
	}
	// The planner may be a moment behind the clock.
	if err == nil && step.CancelOn == OnAnyReason && a.InWindow && !r.Policy.Windows.Open(time.Now()) {
		cancel(windowHasClosed)
	}
	if cause := context.Cause(stepCtx); cause != nil {
		err = cause
	}
	if err != nil && step.Retract != nil {
		step.Retract(ctx)
	}
	return err
}

func isCancellation(err error) bool {
	_, ok := errors.AsType[*CancelReason](err)
	return ok
}
