package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

const (
	// apiLatency makes requests overlap, so that the bound on them shows.
	apiLatency = 10 * time.Millisecond
	// rateLimit is the most requests in a second before the sandbox answers 429.
	rateLimit = 50
)

// Budgets are shares, so that a roll has as many waves at either size.
var (
	groupScaling = harness.Args{"rollout.max_surge": "10%", "rollout.canary": 0, "health.min_healthy_time": "0s"}
	unitScaling  = harness.Args{"rollout.max_unavailable": "20%", "rollout.canary": 0, "health.min_healthy_time": "0s"}
)

// life is the steps that are measured at one size.
type life struct {
	size               int
	create, plan, roll *series
}

func newLife(r *row, size int, unit, settings string) life {
	add := func(step string) *series { return r.add(fmt.Sprintf("%s %d %s", step, size, unit), settings) }
	return life{size, add("create"), add("plan"), add("roll")}
}

func (l life) steps() []*series { return []*series{l.create, l.plan, l.roll} }

// most returns the highest value of a figure in any step and run.
func (l life) most(f figure) (most float64) {
	for _, step := range l.steps() {
		values := step.values(f)
		most = max(most, values[len(values)-1])
	}
	return most
}

func (b *bench) scale(ctx context.Context, r *row) error {
	r.Work = fmt.Sprintf("create, plan and roll %d and %d members on the sandbox, and a unit on %d and %d hosts",
		b.members[0], b.members[1], b.fleets[0], b.fleets[1])
	var groups, units [2]life
	settings := fmt.Sprintf("%s; %s for each request", describe(groupScaling), apiLatency)
	for i, size := range b.members {
		groups[i] = newLife(r, size, "members", settings)
	}
	limited := r.add(fmt.Sprintf("roll %d, rate-limited", b.members[0]),
		fmt.Sprintf("%s; 429, with no Retry-After, beyond %d requests in a second", settings, rateLimit))
	for i, size := range b.fleets {
		units[i] = newLife(r, size, "hosts", describe(unitScaling)+"; requests are commands under sudo")
	}

	// A part that fails takes only its own targets with it.
	repeat := func(measure func() error) (err error) {
		for run := 0; run < r.Runs && err == nil; run++ {
			err = measure()
		}
		return err
	}
	groupErr := repeat(func() error { return errors.Join(b.groupLife(ctx, groups[0]), b.groupLife(ctx, groups[1])) })
	if groupErr == nil {
		r.wantLinear(groups)
		r.want(fmt.Sprintf("peak MB at %d members", groups[1].size), groups[1].most(memory), under, 250)
		r.want(fmt.Sprintf("most requests in flight at %d members, against %d", groups[1].size, groups[0].size),
			groups[1].most(inFlight), atMost, groups[0].most(inFlight))
	}
	limitErr := repeat(func() error { return b.rollLimited(ctx, limited) })
	if limitErr == nil {
		r.want("429s in a roll that still succeeded", limited.values(refused)[0], atLeast, 1)
	}
	unitErr := errors.Join(
		repeat(func() error { return b.unitLife(ctx, units[0]) }),
		repeat(func() error { return b.unitLife(ctx, units[1]) }),
	)
	if unitErr == nil {
		r.wantLinear(units)
	}
	return errors.Join(groupErr, limitErr, unitErr)
}

func (r *row) wantLinear(ends [2]life) {
	small, large := ends[0], ends[1]
	for i, step := range large.steps() {
		for _, f := range []figure{cpu, memory, requests} {
			r.want(fmt.Sprintf("%s: times the %s of %d", step.Name, f, small.size),
				ratio(f, step, small.steps()[i]), atMost, float64(large.size)/float64(small.size))
		}
	}
}

// live takes a workspace through the steps. around adds its own figures to each.
func (b *bench) live(ctx context.Context, l life, tf *harness.Workspace, hcl func(release string) string,
	around func(release string, s *sample, run func() error) error,
) error {
	m, err := newMeter(tf)
	for _, step := range l.steps() {
		if err != nil {
			break
		}
		b.say("%s", step.Name)
		next := release(1)
		if step == l.roll {
			next = release(2)
		}
		err = step.record(func(s *sample) error {
			run := func() error { return apply(ctx, tf, hcl(next), s) }
			if step == l.plan {
				run = func() error { return planNothing(ctx, tf, s) }
			}
			if err := around(next, s, run); err != nil {
				return err
			}
			return m.take(s)
		})
	}
	return err
}

func (b *bench) groupLife(ctx context.Context, l life) error {
	return b.simulate(ctx, l.size, func(sim simulation) error {
		hcl := func(release string) string { return sim.hcl("app-"+release, groupScaling) }
		return b.live(ctx, l, sim.tf, hcl, func(release string, s *sample, run func() error) error {
			var api gate
			sim.cloud.Intercept(api.admit)
			err := sim.observe("app-"+release, s, run)
			s.Figures[inFlight] = float64(api.mostInFlight())
			return err
		})
	})
}

func (b *bench) rollLimited(ctx context.Context, into *series) error {
	b.say("%s", into.Name)
	return b.simulate(ctx, b.members[0], func(sim simulation) error {
		if err := sim.deploy(ctx, "app-v1", groupScaling, newSample()); err != nil {
			return err
		}
		api := gate{perSecond: rateLimit}
		sim.cloud.Intercept(api.admit)
		return into.record(func(s *sample) error {
			s.Figures[refused] = 0
			return sim.deploy(ctx, "app-v2", groupScaling, s)
		})
	})
}

func (b *bench) unitLife(ctx context.Context, l life) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return b.withService(ctx, l.size, func(v service, tf *harness.Workspace) error {
		hcl := func(release string) string { return v.hcl(release, unitScaling) }
		before, err := v.lab.commands(ctx, v.hosts)
		if err != nil {
			return err
		}
		return b.live(ctx, l, tf, hcl, func(release string, s *sample, run func() error) error {
			if err := run(); err != nil {
				return err
			}
			after, err := v.lab.commands(ctx, v.hosts)
			s.Figures[requests] = float64(after - before)
			before = after
			return errors.Join(err, v.prober().await(ctx, release))
		})
	})
}

// gate stands before the sandbox's API. It delays requests, counts those in
// flight, and refuses those beyond perSecond unless that is 0.
type gate struct {
	perSecond int

	mu             sync.Mutex
	inFlight, most int
	second         time.Time
	admitted       int
}

func (g *gate) admit(sandbox.Request) sandbox.Fault {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight++
	g.most = max(g.most, g.inFlight)
	fault := sandbox.Fault{Delay: apiLatency, Then: g.leave}
	if time.Since(g.second) >= time.Second {
		g.second, g.admitted = time.Now(), 0
	}
	if g.admitted++; g.perSecond > 0 && g.admitted > g.perSecond {
		fault.Status = http.StatusTooManyRequests
	}
	return fault
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight--
}

func (g *gate) mostInFlight() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.most
}
