package rolling_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// watched is a world that counts the probes of ready members in slot 0.
type watched struct {
	*world
	probes *atomic.Int64
}

func (w watched) Probe(ctx context.Context, m rolling.Member) rolling.Reading {
	if m.Slot == "0" {
		w.probes.Add(1)
	}
	return w.world.Probe(ctx, m)
}

func TestReadyMembersAreProbedAtTheWatchInterval(t *testing.T) {
	// The run adds slot 1, and ends between two probes of slot 0.
	for every, gap := range map[time.Duration]time.Duration{0: interval, 5 * time.Second: 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			w, c := newWorld(0), config{size: 1, revision: "v1", policy: policy(1, 0)}
			if err := w.apply(c, trial{bootTime: func() time.Duration { return 10 * time.Second }}, nil); err != nil {
				t.Fatal(err)
			}
			c.size, c.policy.WatchInterval, c.policy.MinHealthy = 2, every, minHealthy+interval/2
			w.plan(c)
			driver := watched{w, &atomic.Int64{}}
			runner := rolling.Runner{Driver: driver, Want: w.want, Scope: w.scope, Policy: c.policy}
			started := time.Now()
			err := runner.Run(t.Context())
			if want := int64(time.Since(started)/gap) + 1; err != nil || want < 3 || driver.probes.Load() != want {
				t.Errorf("with %s, slot 0 was probed %d times, want %d: %v", every, driver.probes.Load(), want, err)
			}
		})
	}
}
