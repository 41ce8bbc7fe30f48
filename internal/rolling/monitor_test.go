package rolling_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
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

// crowd is a fleet of ready members, to which a run adds the slots "fast" and "slow".
type crowd struct {
	rolling.Driver
	began time.Time
	// failsAt is when slot 1 stops passing.
	failsAt time.Duration

	mu      sync.Mutex
	members []rolling.Member
	probes  map[string][]time.Duration
}

const crowdRun = 40 * time.Second

func (c *crowd) Name(m rolling.Member) string { return m.Slot }

func (c *crowd) Observe(context.Context) ([]rolling.Member, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.members), nil
}

func (c *crowd) Steps(a rolling.Action) []rolling.Step {
	return []rolling.Step{{Do: func(context.Context) error {
		time.Sleep(map[string]time.Duration{"fast": time.Second, "slow": crowdRun}[a.Member.Slot])
		c.mu.Lock()
		defer c.mu.Unlock()
		a.Member.State = rolling.Ready
		c.members = append(c.members, a.Member)
		return nil
	}}}
}

func (c *crowd) Probe(_ context.Context, m rolling.Member) rolling.Reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := time.Since(c.began)
	c.probes[m.Slot] = append(c.probes[m.Slot], at)
	if m.Slot == "1" && at >= c.failsAt {
		return rolling.Reading{Health: rolling.Down}
	}
	return rolling.Reading{Health: rolling.Up}
}

// gaps returns the least and the most time between two probes of the slot, from the given moment on.
func (c *crowd) gaps(slot string, from time.Duration) [2]time.Duration {
	var gaps []time.Duration
	for i, at := range c.probes[slot][1:] {
		if before := c.probes[slot][i]; before >= from {
			gaps = append(gaps, at-before)
		}
	}
	return [2]time.Duration{slices.Min(gaps), slices.Max(gaps)}
}

func TestALargeFleetSharesItsProbesUntilOneFails(t *testing.T) {
	const settled = 20 * time.Second
	for name, c := range map[string]struct {
		size           int
		watch, failsAt time.Duration
		want           time.Duration
	}{
		"up to 500 members are not paced": {size: 499, failsAt: time.Hour, want: interval},
		"1,000 take turns":                {size: 1001, failsAt: time.Hour, want: 2 * time.Second},
		"a failure ends that":             {size: 1001, failsAt: settled - 2*time.Second, want: interval},
		"watch_interval is kept to":       {size: 1001, failsAt: time.Hour, watch: interval, want: interval},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				driver := &crowd{began: time.Now(), failsAt: c.failsAt, probes: map[string][]time.Duration{}}
				want := rolling.Desired{Slots: []string{"fast", "slow"}, Revision: "v1"}
				for i := range c.size {
					slot := strconv.Itoa(i)
					want.Slots = append(want.Slots, slot)
					driver.members = append(driver.members, rolling.Member{ID: slot, Slot: slot, Revision: "v1", State: rolling.Ready})
				}
				rules := rolling.Policy{Canary: 1, UpdateLimit: len(want.Slots), Interval: interval, WatchInterval: c.watch, Timeout: time.Hour}
				runner := rolling.Runner{Driver: driver, Want: want, Scope: rolling.Survey(want, driver.members, rules), Policy: rules}
				if err := runner.Run(t.Context()); err != nil {
					t.Fatal(err)
				}
				for _, slot := range want.Slots[3:] {
					if got := driver.gaps(slot, settled); got != [2]time.Duration{c.want, c.want} {
						t.Fatalf("slot %s was probed every %v, want %s", slot, got, c.want)
					}
				}
				// One was the first on the revision, and the other the first that the run proved.
				for _, canary := range []string{"0", "fast"} {
					if got := driver.gaps(canary, 0); got != [2]time.Duration{interval, interval} {
						t.Errorf("the canary %s was probed every %v, want %s", canary, got, interval)
					}
				}
			})
		})
	}
}
