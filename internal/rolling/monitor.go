package rolling

import (
	"cmp"
	"context"
	"sync"
	"time"
)

const (
	// maxProbes bounds the probes of ready members that run at once.
	maxProbes = 64
	// calmProbes bounds those in one interval while none has failed. A larger fleet also
	// takes longer to roll, so their number would grow with the square of its size.
	calmProbes = 500
	// confirmingProbes is how many probes in a row must fail before that is more than a blip.
	confirmingProbes = 3
)

// monitor keeps probing the ready and the leaving members for the length of a run.
type monitor struct {
	runner *Runner
	// changed is signalled when a member's health changes.
	changed chan struct{}
	places  chan struct{}
	probers sync.WaitGroup
	// calm lasts until the first probe that fails, which calls alarm.
	calm  context.Context
	alarm context.CancelFunc

	mu       sync.Mutex
	watched  map[string]*vitals
	lastTurn time.Time
	// proven and updated count the members that came to be watched after a proof, and on the wanted revision.
	proven, updated int
}

type vitals struct {
	stop   context.CancelFunc
	probed bool
	Reading
	// failingSince is when the member last stopped counting as up.
	failingSince time.Time
	passingSince time.Time
	// downSince is like failingSince, but an Unknown reading clears it, as that says nothing against the member.
	downSince time.Time
	// failures counts the Down readings since the last that was Up.
	failures int
	wasUp    bool
}

func newMonitor(r *Runner) *monitor {
	calm, alarm := context.WithCancel(context.Background())
	return &monitor{
		runner:  r,
		changed: make(chan struct{}, 1),
		places:  make(chan struct{}, maxProbes),
		calm:    calm,
		alarm:   alarm,
		watched: map[string]*vitals{},
	}
}

// proofAge is how recently this run has proven a member.
type proofAge int

const (
	noProof proofAge = iota
	staleProof
	freshProof
)

// watch starts probing a member. A member with a fresh proof starts as up.
func (mon *monitor) watch(ctx context.Context, m Member, age proofAge) {
	mon.mu.Lock()
	defer mon.mu.Unlock()
	if mon.watched[m.ID] != nil {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	proven, fresh := age != noProof, age == freshProof
	v := &vitals{stop: stop, probed: fresh, wasUp: proven}
	if fresh {
		v.Health = Up
	}
	policy := mon.runner.Policy
	paced := !mon.admitCanary(m, proven) && policy.WatchInterval == 0
	mon.watched[m.ID] = v
	mon.probers.Go(func() {
		for wait := fresh; !wait || Sleep(ctx, cmp.Or(policy.WatchInterval, policy.Interval)) == nil; wait = true {
			if wait && paced && !mon.awaitTurn(ctx) {
				return
			}
			mon.places <- struct{}{}
			reading := mon.runner.Driver.Probe(ctx, m)
			<-mon.places
			if ctx.Err() == nil {
				mon.record(m, v, reading)
			}
		}
	})
}

// admitCanary reports one of the first members to show a change, whether of its
// revision or in place. Its failure would show in no other. The caller holds the lock.
func (mon *monitor) admitCanary(m Member, proven bool) bool {
	if m.Revision != mon.runner.Want.Revision {
		return false
	}
	if mon.updated++; proven {
		mon.proven++
	}
	return mon.updated <= mon.runner.Policy.Canary || proven && mon.proven <= mon.runner.Policy.Canary
}

// awaitTurn spreads a large fleet's probes evenly, so that what hits many members
// is soon seen in one, which ends the pacing. It returns false if ctx has ended.
func (mon *monitor) awaitTurn(ctx context.Context) bool {
	mon.mu.Lock()
	if mon.calm.Err() != nil || len(mon.watched) <= calmProbes {
		mon.mu.Unlock()
		return true
	}
	wait := max(0, time.Until(mon.lastTurn.Add(mon.runner.Policy.Interval/calmProbes)))
	mon.lastTurn = time.Now().Add(wait)
	mon.mu.Unlock()
	select {
	case <-time.After(wait):
	case <-mon.calm.Done():
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (mon *monitor) forget(id string) {
	mon.mu.Lock()
	defer mon.mu.Unlock()
	if v := mon.watched[id]; v != nil {
		v.stop()
		delete(mon.watched, id)
	}
}

// record applies a reading. A member that has failed counts again only after
// it has passed for as long as a new one must.
func (mon *monitor) record(m Member, v *vitals, reading Reading) {
	mon.mu.Lock()
	defer mon.mu.Unlock()
	now, before, first := time.Now(), v.Reading, !v.probed
	v.probed = true
	switch reading.Health {
	case Up:
		v.failures = 0
	case Down:
		v.failures++
		if v.downSince.IsZero() {
			v.downSince = now
		}
	case Unknown:
		v.downSince = time.Time{}
	}
	switch {
	case reading.Health != Up:
		v.Reading, v.passingSince = reading, time.Time{}
		mon.alarm()
		if v.failingSince.IsZero() {
			v.failingSince = now
			mon.runner.emit(About(m, MemberDown, reading.Detail))
		}
	case v.failingSince.IsZero():
		v.Reading = reading
	default:
		if v.passingSince.IsZero() {
			v.passingSince = now
		}
		v.Health = Unknown
		if now.Sub(v.passingSince) >= mon.runner.Policy.MinHealthy {
			v.Reading, v.failingSince, v.downSince = reading, time.Time{}, time.Time{}
			mon.runner.emit(About(m, MemberUp, "healthy again"))
		}
	}
	v.wasUp = v.wasUp || v.Health == Up
	if first || v.Health != before.Health || v.Impaired != before.Impaired || v.failures == confirmingProbes {
		select {
		case mon.changed <- struct{}{}:
		default:
		}
	}
}

// annotate fills in the members' health, and reports whether all have been probed.
func (mon *monitor) annotate(members []Member) (complete bool) {
	mon.mu.Lock()
	defer mon.mu.Unlock()
	complete = true
	for i, m := range members {
		v := mon.watched[m.ID]
		if v == nil || (m.State != Ready && !m.Leaving) {
			continue
		}
		m.Health, m.StatusOnly, m.Impaired = v.Health, v.StatusOnly, v.Impaired
		m.Unconfirmed = v.Health == Down && v.failures < confirmingProbes
		m.Lapsed = v.wasUp && v.Health != Up
		switch {
		case m.Claim == Running || m.Detail == "" || v.StatusOnly:
			m.Detail = v.Detail
		case v.Health != Up && v.Detail != "":
			m.Detail += "; " + v.Detail
		}
		members[i] = m
		complete = complete && v.probed
	}
	return complete
}

// failingFor is how long the member has not counted as up since a probe said that it was down.
func (mon *monitor) failingFor(id string) time.Duration {
	mon.mu.Lock()
	defer mon.mu.Unlock()
	if v := mon.watched[id]; v != nil && !v.downSince.IsZero() {
		return time.Since(v.downSince)
	}
	return 0
}
