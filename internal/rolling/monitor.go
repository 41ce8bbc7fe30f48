package rolling

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// maxProbes bounds the probes of ready members that run at once.
const maxProbes = 64

// monitor keeps probing the ready members for the length of a run.
type monitor struct {
	runner *Runner
	// changed is signalled when a member's health changes.
	changed chan struct{}
	places  chan struct{}
	probers sync.WaitGroup

	mu      sync.Mutex
	watched map[string]*vitals
}

type vitals struct {
	stop   context.CancelFunc
	probed bool
	Reading
	// failingSince is when the member last stopped counting as up.
	failingSince time.Time
	passingSince time.Time
}

func newMonitor(r *Runner) *monitor {
	return &monitor{
		runner:  r,
		changed: make(chan struct{}, 1),
		places:  make(chan struct{}, maxProbes),
		watched: map[string]*vitals{},
	}
}

// watch starts probing a member. A member that was just proven starts as up.
func (mon *monitor) watch(ctx context.Context, m Member, proven bool) {
	mon.mu.Lock()
	defer mon.mu.Unlock()
	if mon.watched[m.ID] != nil {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	v := &vitals{stop: stop, probed: proven}
	if proven {
		v.Health = Up
	}
	mon.watched[m.ID] = v
	mon.probers.Go(func() {
		for wait := proven; !wait || Sleep(ctx, cmp.Or(mon.runner.Policy.WatchInterval, mon.runner.Policy.Interval)) == nil; wait = true {
			mon.places <- struct{}{}
			reading := mon.runner.Driver.Probe(ctx, m)
			<-mon.places
			if ctx.Err() == nil {
				mon.record(m, v, reading)
			}
		}
	})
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
	now, before, first := time.Now(), v.Health, !v.probed
	v.probed = true
	switch {
	case reading.Health != Up:
		v.Reading, v.passingSince = reading, time.Time{}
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
			v.Reading, v.failingSince = reading, time.Time{}
			mon.runner.emit(About(m, MemberUp, "healthy again"))
		}
	}
	if first || v.Health != before {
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
		if v := mon.watched[m.ID]; v != nil && m.State == Ready {
			members[i].Health, members[i].Detail = v.Health, v.Detail
			complete = complete && v.probed
		}
	}
	return complete
}

// failingFor is how long the member has not counted as up.
func (mon *monitor) failingFor(id string) time.Duration {
	mon.mu.Lock()
	defer mon.mu.Unlock()
	if v := mon.watched[id]; v != nil && !v.failingSince.IsZero() {
		return time.Since(v.failingSince)
	}
	return 0
}
