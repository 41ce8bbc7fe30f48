package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

const scheduleSurge = 10

// timetable is how long the members of one roll take, in the order of their creation.
type timetable struct {
	boots       []time.Duration
	start, soak time.Duration
	lockstep    bool
}

// spread returns n times at even steps from least to most, always in the same shuffled order.
func spread(n int, least, most time.Duration) []time.Duration {
	times := make([]time.Duration, n)
	for i, rank := range rand.New(rand.NewPCG(1, 1)).Perm(n) { //nolint:gosec // The order must repeat.
		times[i] = least + (most-least)*time.Duration(rank)/time.Duration(n-1)
	}
	return times
}

// ideal is how long the roll takes if everything else takes no time.
func (t timetable) ideal(surge int) time.Duration {
	free := make([]time.Duration, surge) // when each place is next free
	for i, boot := range t.boots {
		if t.lockstep && i%surge == 0 {
			free = slices.Repeat([]time.Duration{slices.Max(free)}, surge)
		}
		free[slices.Index(free, slices.Min(free))] += boot + t.start + t.soak
	}
	return slices.Max(free)
}

func (t timetable) args() harness.Args {
	return harness.Args{
		"rollout.max_surge": scheduleSurge, "rollout.canary": 0, "rollout.lockstep": t.lockstep, "health.min_healthy_time": t.soak.String(),
	}
}

// impose gives each new server its boot time. The sandbox has one setting for
// all, so creates pass one at a time.
func (t timetable) impose(cloud *sandbox.Sandbox) {
	var creating sync.Mutex
	created := 0
	cloud.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.Method != http.MethodPost || !strings.HasSuffix(r.Path, "/servers") {
			return sandbox.Fault{}
		}
		creating.Lock()
		cloud.SetLatencies(sandbox.Latencies{BuildTime: t.boots[created%len(t.boots)], StartTime: t.start})
		created++
		return sandbox.Fault{Then: creating.Unlock}
	})
}

// schedule makes its three rolls at once, as they do little but wait.
func (b *bench) schedule(ctx context.Context, r *row) error {
	even := timetable{boots: slices.Repeat([]time.Duration{10 * b.second}, b.scheduled), start: 5 * b.second, soak: 5 * b.second}
	uneven := even
	uneven.boots = spread(b.scheduled, 2*b.second, 18*b.second)
	batched := uneven
	batched.lockstep = true
	r.Work = fmt.Sprintf("roll %d members on the sandbox, with a surge of %d: %s to boot, %s to start, %s to soak",
		b.scheduled, scheduleSurge, even.boots[0], even.start, even.soak)

	add := func(name string, t timetable) *series {
		return r.add(name, fmt.Sprintf("boots of %s to %s; %s", slices.Min(t.boots), slices.Max(t.boots), describe(t.args())))
	}
	steady, sliding, lockstep := add("even boots", even), add("uneven, sliding", uneven), add("uneven, lockstep", batched)
	for range r.Runs {
		b.say("rolling three groups, for about %s", batched.ideal(scheduleSurge).Round(time.Second))
		all, ctx := errgroup.WithContext(ctx)
		// Setting up is the busy part, so the groups take turns at it.
		var turn sync.Mutex
		for into, t := range map[*series]timetable{steady: even, sliding: uneven, lockstep: batched} {
			all.Go(func() error { return b.rollOnTime(ctx, t, into, &turn) })
		}
		if err := all.Wait(); err != nil {
			return err
		}
	}
	r.want("times the ideal schedule", steady.median(wall)/steady.median(ideal), atMost, 1.10)
	r.want("with uneven boots, times faster than lockstep", ratio(wall, lockstep, sliding), over, 1)
	r.show("the same for the ideal schedules", ratio(ideal, lockstep, sliding))
	return nil
}

func (b *bench) rollOnTime(ctx context.Context, t timetable, into *series, turn *sync.Mutex) error {
	return b.simulate(ctx, len(t.boots), func(sim simulation) error {
		turn.Lock()
		err := install(ctx, sim.tf, sim.hcl("app-v1", noSoak))
		if err == nil {
			err = succeeded(sim.tf.Apply(ctx))
		}
		turn.Unlock()
		if err != nil {
			return err
		}
		t.impose(sim.cloud)
		return into.record(func(s *sample) error {
			s.Figures[ideal] = seconds(t.ideal(scheduleSurge))
			return sim.deploy(ctx, "app-v2", t.args(), s)
		})
	})
}
