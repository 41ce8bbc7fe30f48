package rolling

import "context"

// Driver connects the engine to one kind of member. Its methods are called concurrently.
type Driver interface {
	// Observe lists the members, with no health. It may answer from a recent
	// reading, but must reflect every step that has returned.
	Observe(ctx context.Context) ([]Member, error)
	// Name is what a new member with this id, slot and revision will be called.
	Name(m Member) string
	// Steps lists the work of an action, in order. Every step must be safe to
	// repeat, and leave what it has done where Observe finds it.
	Steps(a Action) []Step
	// Probe judges a ready or leaving member, once, by the check of its own revision.
	Probe(ctx context.Context, m Member) Reading
	// GoesLast runs the command once for a ready member. An error means that the command gave no answer.
	GoesLast(ctx context.Context, m Member, command LastCommand) (bool, error)
	// Evidence returns what may explain a member's failure, such as its log.
	Evidence(ctx context.Context, m Member) []LogExcerpt
}

// Step is one part of an action. It has either Do or Await, unless it is only a point at which the action can be cancelled.
type Step struct {
	Name string
	Do   func(ctx context.Context) error
	// Await is asked at every interval until it says Up. An error ends the wait, unless it is [ErrRetrying].
	Await func(ctx context.Context) (Reading, error)
	// Hold makes Await pass without a break for the policy's MinHealthy.
	Hold bool
	// ResetTimeout gives Await the whole timeout, whatever earlier waits have used.
	ResetTimeout bool
	// Tries, if set, is how many probes may say Down before the step fails, during a hold too.
	Tries int
	// CancelOn lets the action be cancelled before or during the step. Except with [OnFloor], that includes the step's end.
	CancelOn CancelOn
	// Retract takes back the action so far, when a step with CancelOn fails or is
	// cancelled. Its context may have ended.
	Retract func(ctx context.Context)
	// Undo takes back a removal when this step has failed. The planner undoes the other actions.
	Undo func(ctx context.Context) error
}

// Reading is the result of one probe.
type Reading struct {
	Health Health
	// StatusOnly is set when the member has no check, so that Health only repeats the platform's claim.
	StatusOnly bool
	// Impaired is set with Up when another service on the member's machine is down.
	Impaired bool
	// TooEarly is set with Unknown when nothing objects, but a pass counts only after a fixed time, as with a pool's monitor.
	// That time does not use up the timeout.
	TooEarly bool
	// Starting is set with Down when a new process runs, but has not passed its check yet. The next probe then comes sooner.
	Starting bool
	// Detail says what was seen, such as an HTTP status. It holds no secret.
	Detail string
	// Output is what a user's command printed. It is shown in errors, never in events.
	Output string
}

// OutputError is an error with the output of the command behind it. The output
// stays out of the message, and so out of events and logs.
type OutputError struct {
	Err    error
	Output string
}

func (e *OutputError) Error() string { return e.Err.Error() }
func (e *OutputError) Unwrap() error { return e.Err }

type leaseKey struct{}

// WithLease returns a context in which [CheckLease] calls check, so that work changes things only while a lease is held.
// The check returns an error once the lease's deadline has passed.
func WithLease(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, leaseKey{}, check)
}

// CheckLease must pass immediately before each write. A process that was suspended
// past its lease resumes before any timer has cancelled its context.
func CheckLease(ctx context.Context) error {
	if check, leased := ctx.Value(leaseKey{}).(func() error); leased {
		return Classify(check(), errLeaseLost)
	}
	return nil
}
