package cloud

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/retry"
)

const (
	// OutageLimit is how long an apply or a repair waits for an API that does not answer.
	OutageLimit = 5 * time.Minute
	// ListingLag is how long a listing may take to show a write.
	ListingLag = 10 * time.Second
)

type (
	outageKey  struct{}
	urgentKey  struct{}
	routineKey struct{}
)

// WaitOutOutages returns a context in which requests wait up to [OutageLimit] for an API that does not answer (P11).
// In other contexts, and when the user has limited the retries, a request is retried only a few times.
// Notify is told when a wait begins.
func WaitOutOutages(ctx context.Context, notify func(message string)) context.Context {
	return context.WithValue(ctx, outageKey{}, notify)
}

// FailFast undoes [WaitOutOutages], for a caller that has other things to do during an outage.
func FailFast(ctx context.Context) context.Context { return WaitOutOutages(ctx, nil) }

// Urgent returns a context whose requests must not queue behind other requests.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// IsUrgent reports whether the context comes from [Urgent].
func IsUrgent(ctx context.Context) bool { return ctx.Value(urgentKey{}) != nil }

// Routine returns a context for reads that recur for ever. A [Transport] keeps them from using up a rate limit.
func Routine(ctx context.Context) context.Context { return context.WithValue(ctx, routineKey{}, true) }

// Outage is one wait for an API.
type Outage struct {
	// Limit starts as [OutageLimit].
	Limit time.Duration
	// notify is nil unless the context waits out outages.
	notify       func(message string)
	note         func(seen string)
	firstAttempt time.Time
	firstFailure time.Time
	announced    bool
}

// NewOutage is called before the first attempt.
func NewOutage(ctx context.Context) *Outage {
	notify, _ := ctx.Value(outageKey{}).(func(string))
	note := func(seen string) { progress.Note(ctx, seen) }
	return &Outage{Limit: OutageLimit, notify: notify, note: note, firstAttempt: time.Now()}
}

// KeepWaiting records a failed attempt, and reports whether to try again.
func (o *Outage) KeepWaiting(err error) bool {
	if o.firstFailure.IsZero() {
		o.firstFailure = time.Now()
	}
	o.announce(err)
	o.note("waiting for the cloud: " + err.Error())
	return o.notify != nil && time.Since(o.firstFailure) < o.Limit
}

// announce says once what the wait is for, unless the wait has been brief.
func (o *Outage) announce(err error) {
	const quietTime = 2 * time.Second
	if o.notify != nil && !o.announced && time.Since(o.firstAttempt) > quietTime {
		o.announced = true
		o.notify(fmt.Sprintf("waiting up to %s for the cloud: %v", o.Limit, err))
	}
}

// ErrTimedOut ends a [Poll] or a [Listing.Await] that has reached its limit.
var ErrTimedOut = errors.New("timed out")

// IfTimedOut gives explanation in place of [ErrTimedOut], and any other result of a wait as it is.
func IfTimedOut(err, explanation error) error {
	if errors.Is(err, ErrTimedOut) {
		return explanation
	}
	return err
}

// Poll calls done, more and more slowly, until done returns true or an error, or the limit has passed.
func Poll(ctx context.Context, limit time.Duration, done func(context.Context) (bool, error)) error {
	policy := retry.Policy{Pause: 50 * time.Millisecond, MaxPause: 2 * time.Second, Growth: 1.5, Jitter: 0.5}
	policy.Deadline = time.Now().Add(limit)
	return policy.Do(ctx, func() error {
		if ok, err := done(ctx); ok || err != nil {
			return err
		}
		return retry.Again(fmt.Errorf("%w after %s", ErrTimedOut, limit))
	})
}
