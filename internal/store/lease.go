package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/retry"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const (
	// leaseTime is how long a lease in etcd outlives a holder that has died.
	leaseTime = 20 * time.Second
	// stopTime is how much earlier a holder that cannot reach the store gives its lease up.
	// The holder's requests in flight need that long to end, before the lease can pass to another.
	stopTime  = 5 * time.Second
	heartbeat = time.Second
)

// ErrLost means that a lease has expired or was taken away.
var ErrLost = errors.New("the lease in the store was lost")

var errLeaseGone = fmt.Errorf("%w: it has expired, or was taken away with rollingctl unlock", ErrLost)

// Holder says who has a lease. Its JSON form is stored.
type Holder struct {
	// Role is what the holder does, such as "apply".
	Role string `json:"role"`
	User string `json:"user,omitempty"`
	Host string `json:"host,omitempty"`
	PID  int    `json:"pid,omitempty"`
	// Since is when the holder asked for the lease.
	Since time.Time `json:"since"`
}

// Self describes this process.
func Self(role string) Holder {
	holder := Holder{Role: role, PID: os.Getpid(), Since: time.Now().UTC().Truncate(time.Second)}
	holder.Host, _ = os.Hostname()
	if current, err := user.Current(); err == nil {
		holder.User = current.Username
	}
	return holder
}

// Name describes the holder, without the time.
func (h Holder) Name() string {
	return fmt.Sprintf("%s by %s (pid %d)", h.Role, h.Person(), h.PID)
}

// Person names the user and the machine.
func (h Holder) Person() string {
	return cmp.Or(h.User, "someone") + " on " + cmp.Or(h.Host, "an unknown machine")
}

func (h Holder) String() string { return h.Name() + " since " + h.Since.Format(time.RFC3339) }

// Lease is held from [Store.Acquire] until it is released or lost.
type Lease struct {
	store *Store
	cand  candidate
	// alive ends with the reason why the lease is no longer held.
	alive      context.Context
	lose       context.CancelCauseFunc
	heartbeats sync.WaitGroup
	renewed    atomic.Pointer[renewal]
	wanted     chan struct{}
}

// renewal is the store's latest confirmation that a lease is held.
type renewal struct {
	// at is no later than the confirmation, so that the deadline is early rather than late.
	at       time.Time
	deadline time.Time
}

// passed reports whether either clock has reached the moment. The monotonic clock stands still
// while the machine sleeps, and the wall clock, which Round(0) selects, can be set back.
func passed(moment time.Time) bool {
	now := time.Now()
	return !now.Before(moment) || !now.Round(0).Before(moment.Round(0))
}

func (l *Lease) fenced() (*Store, candidate) { return l.store, l.cand }

// Acquire takes a lease, after those who asked earlier. Each time that another holder
// is found, Acquire calls wait. An error from wait ends the attempt.
func (s *Store) Acquire(ctx context.Context, name string, self Holder, wait func(Holder) error) (*Lease, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	renewedAt := time.Now()
	cand, err := call(ctx, s, func(ctx context.Context) (candidate, error) { return s.backend.join(ctx, name, self) })
	if err != nil {
		return nil, err
	}
	l := &Lease{store: s, cand: cand, wanted: make(chan struct{})}
	alive, lose := context.WithCancelCause(context.WithoutCancel(ctx))
	l.alive, l.lose = alive, lose
	err = l.awaitTurn(ctx, wait)
	if err == nil && time.Since(renewedAt) > heartbeat {
		// The wait was long, so go by when the store last renewed the candidate.
		var ttl time.Duration
		asked := time.Now()
		ttl, err = l.ttl(ctx)
		renewedAt = asked.Add(ttl - leaseTime)
	}
	if err != nil {
		l.Release(ctx)
		return nil, err
	}
	l.renewed.Store(&renewal{at: renewedAt, deadline: renewedAt.Add(leaseTime - stopTime)})
	l.heartbeats.Go(func() { l.watch(alive) })
	return l, nil
}

func (l *Lease) awaitTurn(ctx context.Context, wait func(Holder) error) error {
	return retry.Policy{Pause: 10 * time.Millisecond, MaxPause: heartbeat / 2}.Do(ctx, func() error {
		queue, position, err := l.position(ctx)
		if err != nil || position == 0 {
			return err
		}
		if err := wait(queue[0].Holder); err != nil {
			return err
		}
		return retry.Again(nil)
	})
}

func (s *Store) queue(ctx context.Context, name string) ([]storedCandidate, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	return call(ctx, s, func(ctx context.Context) ([]storedCandidate, error) { return s.backend.queue(ctx, name) })
}

// position finds the lease's candidate in its queue. The candidate at 0 holds the lease.
func (l *Lease) position(ctx context.Context) (queue []storedCandidate, position int, err error) {
	queue, err = l.store.queue(ctx, l.cand.lease)
	position = slices.IndexFunc(queue, func(t storedCandidate) bool { return t.Token == l.cand.token })
	if err == nil && position < 0 {
		err = errLeaseGone
	}
	return queue, position, err
}

func (l *Lease) ttl(ctx context.Context) (time.Duration, error) {
	left, err := call(ctx, l.store, func(ctx context.Context) (time.Duration, error) { return l.store.backend.ttl(ctx, l.cand) })
	if err == nil && left < 0 {
		// That is etcd's answer for a lease that it no longer has.
		return 0, errLeaseGone
	}
	return left, err
}

// watch asks the store at every heartbeat about the lease, which the back end renews. Only an answer moves the deadline.
func (l *Lease) watch(alive context.Context) {
	announce := sync.OnceFunc(func() { close(l.wanted) })
	for rolling.Sleep(alive, min(heartbeat, time.Until(l.renewed.Load().deadline))) == nil {
		asked := time.Now()
		ctx, cancel := context.WithDeadline(alive, l.renewed.Load().deadline)
		queue, _, err := l.position(ctx)
		var ttl time.Duration
		if err == nil {
			ttl, err = l.ttl(ctx)
		}
		cancel()
		if err == nil {
			l.renewed.Store(&renewal{at: asked, deadline: asked.Add(ttl - stopTime)})
		}
		if errors.Is(err, ErrLost) {
			l.lose(err)
		}
		if l.endIfOverdue() == nil && len(queue) > 1 {
			announce()
		}
	}
}

// endIfOverdue ends a lease that is past its deadline. It returns why the lease is not held, or nil, and does not ask the store.
func (l *Lease) endIfOverdue() error {
	if passed(l.renewed.Load().deadline) {
		l.lose(fmt.Errorf("%w: it could not be renewed in time at %s, as the store did not answer or this process was suspended",
			ErrLost, l.store.url))
	}
	return context.Cause(l.alive)
}

// guardOutsideWork comes before each step and each write to a cloud, which the store cannot fence as it does its own writes.
// After missed heartbeats it asks the store, as the lease may have been taken from a suspended process before its deadline.
func (l *Lease) guardOutsideWork(ctx context.Context) error {
	if l.endIfOverdue() == nil && passed(l.renewed.Load().at.Add(2*heartbeat)) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), heartbeat)
		defer cancel()
		// If the store does not answer, the deadline decides.
		_ = l.Confirm(ctx)
	}
	return l.endIfOverdue()
}

// Bind returns a context that also ends, with [ErrLost], when the lease does. In
// that context, [rolling.CheckLease] checks this lease and those of the parent.
func (l *Lease) Bind(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	stop := context.AfterFunc(l.alive, func() { cancel(context.Cause(l.alive)) })
	check := func() error {
		err := cmp.Or(rolling.CheckLease(parent), l.guardOutsideWork(parent))
		if err != nil {
			// The caller must find its context ended, or it would blame a member for the error.
			cancel(err)
		}
		return err
	}
	return rolling.WithLease(ctx, check), func() {
		stop()
		cancel(nil)
	}
}

// Confirm asks the store whether the lease is still held.
func (l *Lease) Confirm(ctx context.Context) error {
	if err := l.endIfOverdue(); err != nil {
		return err
	}
	_, _, err := l.position(ctx)
	if errors.Is(err, ErrLost) {
		l.lose(err)
	}
	return err
}

// Wanted is closed once another process is waiting for the lease.
func (l *Lease) Wanted() <-chan struct{} { return l.wanted }

// Release frees the lease, even if ctx has ended. If the store cannot be told, the lease expires.
func (l *Lease) Release(ctx context.Context) {
	const limit = 3 * time.Second
	l.lose(fmt.Errorf("%w: it was released", ErrLost))
	l.heartbeats.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	_ = l.store.backend.leave(ctx, l.cand)
}

// HolderOf says who holds a lease. It returns nil for a lease that is free.
func (s *Store) HolderOf(ctx context.Context, name string) (*Holder, error) {
	queue, err := s.queue(ctx, name)
	if len(queue) == 0 {
		return nil, err
	}
	return &queue[0].Holder, err
}

// Evict takes a lease from its holder, and returns who that was, or nil. The holder can
// write no more, and stops at its next heartbeat.
func (s *Store) Evict(ctx context.Context, name string) (*Holder, error) {
	queue, err := s.queue(ctx, name)
	if len(queue) == 0 {
		return nil, err
	}
	err = s.do(ctx, func(ctx context.Context) error { return s.backend.leave(ctx, candidate{name, queue[0].Token}) })
	return &queue[0].Holder, err
}
