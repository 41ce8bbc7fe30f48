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
	// maxPacedProbes bounds the probes in one interval while none has failed. A larger fleet also takes
	// longer to roll, so without a bound a run's probes would grow with the square of the size.
	maxPacedProbes = 500
	// confirmingProbes is how many probes in a row must fail before the failure counts as confirmed.
	confirmingProbes = 3
)

// monitor keeps probing the ready and the leaving members for the length of a run.
type monitor struct {
	runner *Runner
	// changed is signalled when a member's health changes.
	changed chan struct{}
	// probing is a semaphore for the probes that run at once.
	probing chan struct{}
	probers sync.WaitGroup
	// allPassing lasts until the first probe that fails, which calls endPacing.
	allPassing context.Context
	endPacing  context.CancelFunc

	mu          sync.Mutex
	watched     map[string]*probeState
	lastProbeAt time.Time
	// updated counts the watched members of the wanted revision. Proven counts only the members that this run proved.
	proven, updated int
}

// probeState is what the probes of one member have shown.
type probeState struct {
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
	allPassing, endPacing := context.WithCancel(context.Background())
	return &monitor{
		runner:     r,
		changed:    make(chan struct{}, 1),
		probing:    make(chan struct{}, maxProbes),
		allPassing: allPassing,
		endPacing:  endPacing,
		watched:    map[string]*probeState{},
	}
}

// proofAge is how recently this run has proven a member. A stale proof is older than the policy's Interval.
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
	proven := age != noProof
	fresh := age == freshProof
	v := &probeState{stop: stop, probed: fresh, wasUp: proven}
	if fresh {
		v.Health = Up
	}
	policy := mon.runner.Policy
	paced := !mon.countCanary(m, proven) && policy.WatchInterval == 0
	mon.watched[m.ID] = v
	mon.probers.Go(func() {
		for first := true; ; first = false {
			// Only a member with no fresh proof is probed at once.
			if fresh || !first {
				if Sleep(ctx, cmp.Or(policy.WatchInterval, policy.Interval)) != nil {
					return
				}
				if paced && !mon.awaitProbeTime(ctx) {
					return
				}
			}
			mon.probing <- struct{}{}
			reading := mon.runner.Driver.Probe(ctx, m)
			<-mon.probing
			if ctx.Err() == nil {
				mon.record(m, v, reading)
			}
		}
	})
}

// countCanary reports whether the member is among the first to get the new revision or the new settings.
// A canary's probes are never paced, as no other member would show its failure. The caller holds the lock.
func (mon *monitor) countCanary(m Member, proven bool) bool {
	if !mon.runner.Want.isRelease(m.Slot, m.Revision) {
		return false
	}
	mon.updated++
	if proven {
		mon.proven++
	}
	return mon.updated <= mon.runner.Policy.Canary || (proven && mon.proven <= mon.runner.Policy.Canary)
}

// awaitProbeTime spreads a large fleet's probes evenly, so that a fault in many members
// soon fails some probe, which ends the pacing. It returns false if ctx has ended.
func (mon *monitor) awaitProbeTime(ctx context.Context) bool {
	mon.mu.Lock()
	if mon.allPassing.Err() != nil || len(mon.watched) <= maxPacedProbes {
		mon.mu.Unlock()
		return true
	}
	wait := max(0, time.Until(mon.lastProbeAt.Add(mon.runner.Policy.Interval/maxPacedProbes)))
	mon.lastProbeAt = time.Now().Add(wait)
	mon.mu.Unlock()
	select {
	case <-time.After(wait):
	case <-mon.allPassing.Done():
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
// it has passed for as long as a new member must.
func (mon *monitor) record(m Member, v *probeState, reading Reading) {
	mon.mu.Lock()
	defer mon.mu.Unlock()
	now := time.Now()
	before := v.Reading
	first := !v.probed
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
		v.Reading = reading
		v.passingSince = time.Time{}
		mon.endPacing()
		if v.failingSince.IsZero() {
			v.failingSince = now
			mon.runner.emit(MemberEvent(m, MemberDown, reading.Detail))
		}
	case v.failingSince.IsZero():
		v.Reading = reading
	default:
		if v.passingSince.IsZero() {
			v.passingSince = now
		}
		v.Health = Unknown
		if now.Sub(v.passingSince) >= mon.runner.Policy.MinHealthy {
			v.Reading = reading
			v.failingSince = time.Time{}
			v.downSince = time.Time{}
			mon.runner.emit(MemberEvent(m, MemberUp, "healthy again"))
		}
	}
	v.wasUp = v.wasUp || v.Health == Up
	if first || v.Health != before.Health || v.Impaired != before.Impaired || v.failures == confirmingProbes {
		signal(mon.changed)
	}
}

// fillInHealth fills in the members' health, and reports whether all have been probed.
func (mon *monitor) fillInHealth(members []Member) (complete bool) {
	mon.mu.Lock()
	defer mon.mu.Unlock()
	complete = true
	for i, m := range members {
		v := mon.watched[m.ID]
		if v == nil || (m.State != Ready && !m.Leaving) {
			continue
		}
		m.Health = v.Health
		m.StatusOnly = v.StatusOnly
		m.Impaired = v.Impaired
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
