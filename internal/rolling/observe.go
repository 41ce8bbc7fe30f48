package rolling

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// observe reports whether every member and its health is known. Nothing is begun blind.
func (r *run) observe(ctx context.Context) (known bool, err error) {
	asked := time.Now()
	members, err := r.Driver.Observe(ctx)
	if lost := r.noteOutage(&r.outage, asked, err); lost > 0 {
		r.blindSince, r.blockedSince = postpone(r.blindSince, lost), postpone(r.blockedSince, lost)
	}
	if err != nil {
		r.reconsiderBlind()
		return false, r.noteBlindness(ctx, err)
	}
	r.blindSince = time.Time{}
	busy := r.busy()
	for i, m := range members {
		if m.ReadyAt.After(time.Now()) {
			// Another machine's clock must not stretch a pause.
			members[i].ReadyAt = r.started
		}
		// Destroying needs no health (P8).
		if (m.State == Ready || m.Leaving) && !busy[m.ID] && len(r.Want.Slots) > 0 {
			r.monitor.watch(ctx, m, noProof)
		}
	}
	r.listed = members
	return r.annotate(), nil
}

// annotate gives the listed members their present health, and reports whether all have been probed.
func (r *run) annotate() bool {
	r.members = slices.Clone(r.listed)
	return r.monitor.annotate(r.members)
}

// noteBlindness returns an error once the run must end for want of a listing.
func (r *run) noteBlindness(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, ErrPlatform):
		return fmt.Errorf("could not see the members: %w", err)
	case errors.Is(err, ErrRetrying):
	case r.blindSince.IsZero():
		r.blindSince = time.Now()
		r.emit(Event{Type: Warning, Message: "cannot see the members: " + err.Error()})
	case time.Since(r.blindSince) >= r.Policy.Timeout:
		return fmt.Errorf("could not see the members for %s: %w", r.Policy.Timeout, err)
	}
	return nil
}

// reconsiderBlind calls actions off while there is no listing. The budget may have gone, so no wait
// for a lock may end in a disruption. Probes still work, so they can show that the floor needs a member.
func (r *run) reconsiderBlind() {
	r.annotate()
	callOffs := r.plan().CallOffs
	for id, l := range r.leashes {
		if callOffs[id] == floorNeedsIt {
			l.pull(floorNeedsIt)
		} else {
			l.pull(outOfSight)
		}
	}
}

// outage follows one caller through a spell of [ErrRetrying].
type outage struct {
	// counted is the moment up to which the spell's time has been accounted for. It is zero outside a spell.
	counted time.Time
}

// noteOutage takes the result of a question to the driver, and returns how much more time an
// outage has taken. Of all the callers that one outage holds up, only the first gives a warning.
func (r *run) noteOutage(o *outage, asked time.Time, err error) (lost time.Duration) {
	retrying := errors.Is(err, ErrRetrying) && !errors.Is(err, ErrPlatform)
	if o.counted.IsZero() {
		if !retrying {
			return 0
		}
		o.counted = asked
		if r.waiters.Add(1) == 1 {
			r.emit(Event{Type: Warning, Message: "waiting for the platform: " + err.Error()})
		}
	}
	lost = time.Since(o.counted)
	o.counted = time.Now()
	if !retrying {
		r.endOutage(o)
	}
	return lost
}

func (r *run) endOutage(o *outage) {
	if !o.counted.IsZero() {
		o.counted = time.Time{}
		r.waiters.Add(-1)
	}
}

// postpone moves a moment later, unless it is unset.
func postpone(t time.Time, by time.Duration) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(by)
}
