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

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const (
	// leaseTime is how long a lease in etcd outlives a holder that has died.
	leaseTime = 20 * time.Second
	// stopTime is how long before it could pass on that a holder which has lost
	// touch counts its lease as lost. Requests in flight need that long to end.
	stopTime  = 5 * time.Second
	heartbeat = time.Second
)

// ErrLost means that a lease has expired or was taken away.
var ErrLost = errors.New("the lease in the store was lost")

// Holder says who has a lease. Its JSON form is stored.
type Holder struct {
	// Role is what it does, such as "apply".
	Role string `json:"role"`
	User string `json:"user,omitempty"`
	Host string `json:"host,omitempty"`
	PID  int    `json:"pid,omitempty"`
	// Since is when it asked for the lease.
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

// Name leaves out the time.
func (h Holder) Name() string {
	return fmt.Sprintf("%s by %s on %s (pid %d)", h.Role, cmp.Or(h.User, "someone"), cmp.Or(h.Host, "an unknown machine"), h.PID)
}

func (h Holder) String() string { return h.Name() + " since " + h.Since.Format(time.RFC3339) }

// Lease is held from [Store.Acquire] until it is released or lost.
type Lease struct {
	store *Store
	at    place
	// alive ends with the reason why the lease is no longer held.
	alive   context.Context
	lose    context.CancelCauseFunc
	beating sync.WaitGroup
	renewed atomic.Pointer[renewal]

	wanted chan struct{}
}

// renewal is the store's latest word that a lease is held.
type renewal struct {
	// asked is when the question was sent, so that the deadline is early rather than late.
	asked    time.Time
	deadline time.Time
}

// passed goes by both clocks. The monotonic clock stands still while the
// machine sleeps, and the wall clock can be set back.
func passed(moment time.Time) bool {
	now := time.Now()
	return !now.Before(moment) || !now.Round(0).Before(moment.Round(0))
}

func (l *Lease) fenced() (*Store, place) { return l.store, l.at }

// Acquire takes a lease, after those who asked earlier. Each time that another
// is found to hold it, wait is asked, and an error from it ends the attempt.
func (s *Store) Acquire(ctx context.Context, name string, self Holder, wait func(Holder) error) (*Lease, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	asked := time.Now()
	at, err := call(ctx, s, func(ctx context.Context) (place, error) { return s.backend.join(ctx, name, self) })
	if err != nil {
		return nil, err
	}
	l := &Lease{store: s, at: at, wanted: make(chan struct{})}
	alive, lose := context.WithCancelCause(context.WithoutCancel(ctx))
	l.alive, l.lose = alive, lose
	if err := l.awaitTurn(ctx, wait); err != nil {
		l.Release(ctx)
		return nil, err
	}
	if time.Since(asked) > heartbeat {
		asked = time.Now()
		life, err := call(ctx, s, func(ctx context.Context) (time.Duration, error) { return s.backend.life(ctx, at) })
		if err != nil {
			l.Release(ctx)
			return nil, err
		}
		asked = asked.Add(life - leaseTime)
	}
	l.renewed.Store(&renewal{asked: asked, deadline: asked.Add(leaseTime - stopTime)})
	l.beating.Go(func() { l.beat(alive) })
	return l, nil
}

func (l *Lease) awaitTurn(ctx context.Context, wait func(Holder) error) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, heartbeat/2) {
		queue, position, err := l.position(ctx)
		if err != nil || position == 0 {
			return err
		}
		if err := wait(queue[0].Holder); err != nil {
			return err
		}
		if err := rolling.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (s *Store) queue(ctx context.Context, name string) ([]ticket, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	return call(ctx, s, func(ctx context.Context) ([]ticket, error) { return s.backend.queue(ctx, name) })
}

func (l *Lease) position(ctx context.Context) (queue []ticket, position int, err error) {
	queue, err = l.store.queue(ctx, l.at.lease)
	position = slices.IndexFunc(queue, func(t ticket) bool { return t.Token == l.at.token })
	if err == nil && position < 0 {
		err = fmt.Errorf("%w: it has expired, or was taken away with rollingctl unlock", ErrLost)
	}
	return queue, position, err
}

// beat ends the lease at the deadline, which only an answer from the store moves.
func (l *Lease) beat(alive context.Context) {
	announce := sync.OnceFunc(func() { close(l.wanted) })
	for rolling.Sleep(alive, min(heartbeat, time.Until(l.renewed.Load().deadline))) == nil {
		asked := time.Now()
		ctx, cancel := context.WithDeadline(alive, l.renewed.Load().deadline)
		queue, _, err := l.position(ctx)
		var life time.Duration
		if err == nil {
			life, err = call(ctx, l.store, func(ctx context.Context) (time.Duration, error) { return l.store.backend.life(ctx, l.at) })
		}
		cancel()
		if err == nil {
			l.renewed.Store(&renewal{asked: asked, deadline: asked.Add(life - stopTime)})
		}
		if errors.Is(err, ErrLost) {
			l.lose(err)
		}
		if l.expired() == nil && len(queue) > 1 {
			announce()
		}
	}
}

// expired says why the lease is no longer held, by the clocks alone.
func (l *Lease) expired() error {
	if passed(l.renewed.Load().deadline) {
		l.lose(fmt.Errorf("%w: it could not be renewed in time at %s, as the store did not answer or this process was suspended", ErrLost, l.store.url))
	}
	return context.Cause(l.alive)
}

// check comes before each write. After missed heartbeats it also asks the store,
// as the lease may have been taken from a suspended process before its deadline.
func (l *Lease) check(ctx context.Context) error {
	if l.expired() == nil && passed(l.renewed.Load().asked.Add(2*heartbeat)) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), heartbeat)
		defer cancel()
		// If the store does not answer, the deadline decides.
		_ = l.Confirm(ctx)
	}
	return l.expired()
}

// Bind returns a context that also ends, with [ErrLost], when the lease does. In
// that context, [rolling.CheckLease] checks this lease and those of the parent.
func (l *Lease) Bind(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	stop := context.AfterFunc(l.alive, func() { cancel(context.Cause(l.alive)) })
	check := func() error {
		err := cmp.Or(rolling.CheckLease(parent), l.check(parent))
		if err != nil {
			// The caller must find its context ended, or it would blame a member for the error.
			cancel(err)
		}
		return err
	}
	return rolling.WithLease(ctx, check), func() { stop(); cancel(nil) }
}

// Confirm asks the store whether the lease is still held.
func (l *Lease) Confirm(ctx context.Context) error {
	if err := l.expired(); err != nil {
		return err
	}
	_, _, err := l.position(ctx)
	if errors.Is(err, ErrLost) {
		l.lose(err)
	}
	return err
}

// Wanted is closed once another is waiting for the lease.
func (l *Lease) Wanted() <-chan struct{} { return l.wanted }

// Release frees the lease, even if ctx has ended. Where that fails, it expires.
func (l *Lease) Release(ctx context.Context) {
	const limit = 3 * time.Second
	l.lose(fmt.Errorf("%w: it was released", ErrLost))
	l.beating.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	_ = l.store.backend.leave(ctx, l.at)
}

// HolderOf is nil for a lease that is free.
func (s *Store) HolderOf(ctx context.Context, name string) (*Holder, error) {
	queue, err := s.queue(ctx, name)
	if len(queue) == 0 {
		return nil, err
	}
	return &queue[0].Holder, err
}

// Evict takes a lease from its holder, and returns who that was. The holder can
// write no more, and stops at its next heartbeat.
func (s *Store) Evict(ctx context.Context, name string) (*Holder, error) {
	queue, err := s.queue(ctx, name)
	if len(queue) == 0 {
		return nil, err
	}
	return &queue[0].Holder, s.do(ctx, func(ctx context.Context) error { return s.backend.leave(ctx, place{name, queue[0].Token}) })
}
