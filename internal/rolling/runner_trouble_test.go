package rolling_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func TestALostLeaseStartsNoUndo(t *testing.T) {
	errExpired := errors.New("the lease has expired")
	// Only one check fails, as if the lease had been renewed just after it.
	for failing := 1; failing <= 30; failing++ {
		synctest.Test(t, func(t *testing.T) {
			w, c := newWorld(0), config{size: 2, revision: "v1", policy: tuned(policy(1, 0), rollBack)}
			if err := w.apply(c, trial{}, nil); err != nil {
				t.Fatal(err)
			}
			c.revision = "v2"
			w.plan(c)
			checks := 0
			ctx := rolling.WithLease(t.Context(), func() error {
				w.mu.Lock()
				defer w.mu.Unlock()
				if checks++; checks == failing {
					return errExpired
				}
				return nil
			})
			runner := rolling.Runner{Driver: w, Want: w.want, Scope: w.scope, Policy: c.policy}
			failure, failed := errors.AsType[*rolling.Failure](runner.Run(ctx))
			if !failed || !errors.Is(failure.Interrupted, errExpired) || len(failure.Outcomes) > 0 || failure.RolledBack || w.undoing {
				t.Errorf("check %d: got %#v, with an undo: %v", failing, failure, w.undoing)
			}
		})
	}
}

// blind is a world whose listing fails from some moment on.
type blind struct {
	*world
	from time.Time
	err  error
}

func (b blind) Observe(ctx context.Context) ([]rolling.Member, error) {
	if time.Now().After(b.from) {
		return nil, b.err
	}
	return b.world.Observe(ctx)
}

func TestARemovalIsCalledOffWithNoListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, c := newWorld(0), config{size: 1, revision: "v1", policy: policy(1, 0)}
		if err := w.apply(c, trial{bootTime: func() time.Duration { return usualBoot }}, nil); err != nil {
			t.Fatal(err)
		}
		old := w.sorted()[0]
		// The successor is proven after 5s, and dies after 9s.
		c.revision, w.hookTime = "flaky", 10*time.Second
		w.plan(c)
		runner := rolling.Runner{Driver: blind{w, time.Now().Add(7 * time.Second), errAPI}, Want: w.want, Scope: w.scope, Policy: c.policy}
		if err := runner.Run(t.Context()); !errors.Is(err, errAPI) {
			t.Errorf("got %v, want the listing's error", err)
		}
		if !slices.Contains(w.sorted(), old) || !old.takesTraffic() {
			t.Errorf("the only member that could serve is gone: %+v", old)
		}
	})
}

func TestAPlatformThatIsGivenUpEndsTheRunAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, c := newWorld(0), config{size: 1, revision: "v1", policy: policy(1, 0)}
		w.plan(c)
		runner := rolling.Runner{Driver: blind{w, time.Time{}, rolling.ErrPlatform}, Want: w.want, Scope: w.scope, Policy: c.policy}
		started := time.Now()
		failure, failed := errors.AsType[*rolling.Failure](runner.Run(t.Context()))
		if !failed || failure.Blame != rolling.BlamePlatform || time.Since(started) > 0 {
			t.Errorf("got %#v after %s", failure, time.Since(started))
		}
	})
}
