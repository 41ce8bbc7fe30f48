package cloud

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/retry"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Source is a cloud's way to list one group.
type Source interface {
	// List reads the group's servers, and if all is set, its other objects too. It returns how long the
	// listing of the servers took. Trouble with the API matches [rolling.ErrPlatform]. Calls never overlap.
	List(ctx context.Context, all bool) (took time.Duration, err error)
	// Lagging reports whether the last listing may not show all our writes.
	Lagging() bool
	// RetriesLimited reports whether the user has asked for a few retries in place of a long wait.
	RetriesLimited() bool
}

// Listing decides when a group is listed. All waiters share each listing, so
// the number of requests does not grow with the number of members in flight.
type Listing struct {
	// ShortestPause and LongestPause bound the time between the listings of a wait.
	// A cloud with a rate limit raises them before the first listing.
	ShortestPause, LongestPause time.Duration

	source Source
	// turn is held for the length of a listing. The lock is a channel so that waiting can be cancelled.
	turn chan struct{}

	mu sync.Mutex
	// stale is set when a write's effect is unknown, so that everything must be listed again.
	stale bool
	// listedAt is when the last good listing began, and listTime how long the listing of its servers took.
	listedAt time.Time
	listTime time.Duration
	// changedAt is when the latest [Listing.Await] began, which is usually just after a write.
	changedAt time.Time
	// failingSince is zero unless the last listing failed.
	failingSince time.Time
}

// NewListing makes no request.
func NewListing(source Source) *Listing {
	return &Listing{ShortestPause: 40 * time.Millisecond, LongestPause: time.Second, source: source, turn: make(chan struct{}, 1), stale: true}
}

// Invalidate makes the next listing read everything.
func (l *Listing) Invalidate() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stale = true
}

// Reload lists everything now. Under [WaitOutOutages] it waits for a cloud that does not answer.
func (l *Listing) Reload(ctx context.Context) error {
	l.Invalidate()
	since := time.Now()
	outage := NewOutage(ctx)
	return retry.Policy{Pause: time.Second}.Do(ctx, func() error {
		err := l.refresh(ctx, since)
		if errors.Is(err, rolling.ErrPlatform) && !l.source.RetriesLimited() && outage.KeepWaiting(err) {
			return retry.Again(err)
		}
		return err
	})
}

// Refresh lists again unless the last listing is recent. It passes its error and shortLimit to [Listing.Retrying].
func (l *Listing) Refresh(ctx context.Context, shortLimit time.Duration) error {
	const maxAge = 2 * time.Second
	return l.Retrying(l.refresh(ctx, time.Now().Add(-maxAge-l.pollDelay())), shortLimit)
}

// refresh lists everything if the last listing is stale. Otherwise it lists only the servers, unless a listing
// began after since. It does not wait out an outage, because it holds the turn that all other readers wait for.
func (l *Listing) refresh(ctx context.Context, since time.Time) error {
	ctx = FailFast(ctx)
	return l.Exclusively(ctx, func() error {
		l.mu.Lock()
		stale := l.stale
		recent := l.listedAt.After(since)
		l.stale = false
		l.mu.Unlock()
		if !stale && recent {
			return nil
		}
		started := time.Now()
		took, err := l.source.List(ctx, stale)
		if err != nil {
			if stale {
				l.Invalidate()
			}
			l.NoteFailure(ctx)
			return err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.listedAt = started
		l.listTime = took
		l.failingSince = time.Time{}
		return nil
	})
}

// Exclusively runs list while no other listing runs.
func (l *Listing) Exclusively(ctx context.Context, list func() error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
		return list()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// NoteFailure records that a listing failed, unless the context was cancelled.
func (l *Listing) NoteFailure(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failingSince.IsZero() && ctx.Err() == nil {
		l.failingSince = time.Now()
	}
}

// Retrying turns a listing's [rolling.ErrPlatform] into [rolling.ErrRetrying], until the listings have
// failed for [OutageLimit]. Where the user has limited the retries, shortLimit applies instead.
func (l *Listing) Retrying(err error, shortLimit time.Duration) error {
	if !errors.Is(err, rolling.ErrPlatform) {
		return err
	}
	limit := OutageLimit
	if l.source.RetriesLimited() {
		limit = shortLimit
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.failingSince.IsZero() && time.Since(l.failingSince) >= limit {
		return fmt.Errorf("the cloud has not answered for %s: %w", limit, err)
	}
	return rolling.Classify(errors.New(err.Error()), rolling.ErrRetrying)
}

// AwaitWrites waits until the listings show our writes, so that the next plan or the controller finds them.
func (l *Listing) AwaitWrites(ctx context.Context) error {
	return Poll(ctx, ListingLag, func(ctx context.Context) (bool, error) {
		if !l.source.Lagging() {
			return true, nil
		}
		l.Invalidate()
		err := l.refresh(ctx, time.Now())
		return !l.source.Lagging(), err
	})
}

// pollDelay is short just after a change, and grows. It also keeps a slow
// cloud from being asked more than a quarter of the time.
func (l *Listing) pollDelay() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	delay := min(max(time.Since(l.changedAt)/3, l.ShortestPause), l.LongestPause)
	return max(delay, 3*l.listTime)
}

// Await calls done after each new listing, until done returns true or an error.
// Time in which the cloud does not answer is added to the limit.
func (l *Listing) Await(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	deadline := time.Now().Add(limit)
	l.mu.Lock()
	l.changedAt = time.Now()
	l.mu.Unlock()
	outage := NewOutage(ctx)
	for {
		since := time.Now()
		if err := rolling.Sleep(ctx, l.pollDelay()); err != nil {
			return err
		}
		err := l.Retrying(l.refresh(ctx, since), limit)
		if errors.Is(err, rolling.ErrRetrying) {
			outage.announce(err)
			deadline = deadline.Add(time.Since(since))
			continue
		}
		if err != nil {
			return err
		}
		outage = NewOutage(ctx)
		if ok, err := done(); ok || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return ErrTimedOut
		}
	}
}
