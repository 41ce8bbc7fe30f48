package published

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

const (
	// followInterval is how often an apply reads its record, and so how soon it sees a request.
	followInterval = 500 * time.Millisecond
	// countdownLifetime is how long a countdown stays in the store. A write for each second would fill etcd's history.
	countdownLifetime = 10 * time.Second
	// collectTime is how long an apply that has ended leaves an answer for the operator's command.
	collectTime = 3 * time.Second
	// mostLiveEvents bounds [Rollout.Events].
	mostLiveEvents = 50
)

// Steerable is the apply that a [Follower] reports on, and passes requests to.
type Steerable interface {
	Progress() Progress
	// Answer carries out a request, or refuses it. The request comes again for as long as it gets no answer.
	Answer(Request) Request
}

// Subject is a resource whose apply is to be followed.
type Subject struct {
	// Store is nil for a runner that has none.
	Store          *store.Store
	ID, Kind, Name string
}

// Follower keeps a running apply's [Rollout] up to date, and brings the apply the operators' requests.
type Follower struct {
	Subject
	target Steerable
	run    string
	// apply is nil for a kind that needs no lease for its work. The follower then takes the lease, to show that the apply is running.
	apply   *Apply
	session *Session
	stop    func()

	// answered holds the requests that have been answered, by id, so that none is carried out twice.
	answered map[string]Request
	// shown is the progress that was last stored, and shownAt when. Counted is the progress that the history last got.
	shown, counted Progress
	shownAt        time.Time
	// stored is set once the record has been written, and err is why the latest attempt failed.
	stored bool
	err    error

	mu     sync.Mutex
	events []Event
}

// NewFollower does nothing until [Follower.Start]. Apply may be nil.
func NewFollower(subject Subject, apply *Apply, target Steerable) *Follower {
	f := &Follower{Subject: subject, target: target, run: rolling.NewID(8), apply: apply, answered: map[string]Request{}}
	if apply != nil {
		f.session = apply.Session
	}
	return f
}

// Start follows the apply until [Follower.Stop]. While the store does not answer, the apply goes on, or stays paused if it is paused.
func (f *Follower) Start(ctx context.Context) {
	// An update that is cut short could store its record after the record's deletion.
	work := context.WithoutCancel(ctx)
	waits, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		PruneRollouts(waits, f.Store)
		f.update(work)
		for rolling.Sleep(waits, followInterval) == nil {
			f.update(work)
		}
	})
	f.stop = func() {
		cancel()
		running.Wait()
	}
}

// Stop deletes the record, once the operator has the answer to the last request.
// Stop returns an error if the record could never be written, so that no operator could steer the apply.
func (f *Follower) Stop(ctx context.Context) error {
	f.stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*collectTime)
	defer cancel()
	if f.err == nil {
		deadline := time.Now().Add(collectTime)
		for f.update(ctx) && time.Now().Before(deadline) {
			_ = rolling.Sleep(ctx, 50*time.Millisecond)
		}
	}
	if f.session != nil {
		// A record that stays means nothing once the lease is free.
		_ = Rollouts.Delete(ctx, f.session.Lease, f.ID)
	}
	if f.apply == nil && f.session != nil {
		f.session.Release(ctx)
	}
	if f.stored {
		return nil
	}
	return f.err
}

// AddEvent keeps an event for the record, if its type belongs in a history.
func (f *Follower) AddEvent(event rolling.Event) {
	if inHistory(RoleApply, event.Type) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.events = append(f.events, historyEvent(store.Self(RoleApply), event))
		f.events = f.events[max(0, len(f.events)-mostLiveEvents):]
	}
}

// update reads the record, answers a request, and stores what has changed. It reports whether the record still has a request.
func (f *Follower) update(ctx context.Context) (hasRequest bool) {
	if f.err = f.ensureLease(ctx); f.err != nil {
		return false
	}
	hasHistory := f.apply != nil && f.apply.published.Load()
	f.err = Rollouts.Update(ctx, f.session.Lease, f.ID, func(stored *Rollout) (*Rollout, error) {
		next := &Rollout{Kind: f.Kind, Name: f.Name, Run: f.run, By: f.session.self}
		if stored != nil && stored.Run == f.run && stored.Request != nil {
			next.Request = new(f.answer(*stored.Request))
		}
		hasRequest = next.Request != nil
		next.Progress = f.progress()
		if !hasHistory {
			f.mu.Lock()
			defer f.mu.Unlock()
			next.Events = slices.Clone(f.events)
		}
		return next, nil
	})
	switch {
	case errors.Is(f.err, store.ErrKey):
		// Another key has sealed the record. The next update writes a new record.
		_ = Rollouts.Delete(ctx, f.session.Lease, f.ID)
	case f.err == nil && hasHistory && f.session.hasEvents():
		// The events stay for the next attempt, and the end of the apply reports a history that cannot be written.
		_ = f.session.FlushHistory(ctx)
	}
	f.stored = f.stored || f.err == nil
	return hasRequest && f.err == nil
}

// ensureLease takes the lease for an apply that has none of its own, also after an outage of the store has ended that lease.
func (f *Follower) ensureLease(ctx context.Context) (err error) {
	if f.apply != nil || (f.session != nil && !errors.Is(f.err, store.ErrLost)) {
		return nil
	}
	if f.session != nil {
		f.session.Release(ctx)
	}
	f.session, err = Begin(ctx, f.Store, f.ID, RoleApply, func(holder store.Holder) error {
		return errors.New("the resource's lease is held for " + holder.String())
	})
	return err
}

func (f *Follower) answer(request Request) Request {
	if earlier, found := f.answered[request.ID]; found {
		return earlier
	}
	request = f.target.Answer(request)
	if request.Answer != "" {
		f.answered[request.ID] = request
	}
	return request
}

// progress is what to store. It also gives the history a count for each tenth of the members.
func (f *Follower) progress() Progress {
	now := f.target.Progress()
	tenth := func(p Progress) int { return 10 * p.Done / max(1, p.Total) }
	if now.Done > 0 && (tenth(now) != tenth(f.counted) || now.Total != f.counted.Total) {
		event := rolling.Event{Time: time.Now(), Type: Progressed, Message: now.Count}
		f.AddEvent(event)
		f.session.AddEvent(event)
	}
	f.counted = now

	if !sameButForCountdown(now, f.shown) || time.Since(f.shownAt) >= countdownLifetime {
		f.shown = now
		f.shownAt = time.Now()
	}
	return f.shown
}

// sameButForCountdown reports whether the apply waits in both a and b, and only [Progress.Waiting] may differ.
func sameButForCountdown(a, b Progress) bool {
	bothWait := a.Waiting != "" && b.Waiting != ""
	a.Waiting = b.Waiting
	return bothWait && reflect.DeepEqual(a, b)
}
