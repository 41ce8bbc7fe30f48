package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// defaultSoak is the provider's default for health.min_healthy_time.
const defaultSoak = 10 * time.Second

// defaultRoll sets nothing but an HTTP check. Members then go one at a time, so the canary adds nothing to the ideal schedule.
// The two rolls run at once, as they do little but wait.
func (b *bench) defaultRoll(ctx context.Context, r *row) error {
	servers := timetable{boots: slices.Repeat([]time.Duration{10 * b.second}, b.rolled), start: 5 * b.second, soak: defaultSoak}
	hosts := timetable{boots: make([]time.Duration, b.hostCount), start: time.Second, soak: defaultSoak}
	r.Work = fmt.Sprintf("roll %d servers and %d hosts with the default budget, canary and soak", b.rolled, b.hostCount)
	group := r.add("servers", fmt.Sprintf("on the sandbox: %s to boot, %s to start", servers.boots[0], servers.start))
	unit := r.add("hosts", fmt.Sprintf("a unit that starts in %s", hosts.start))
	b.say("rolling a group and a unit, for about %s", servers.ideal(1))
	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() error { return b.rollServersByDefault(ctx, servers, group, r.Runs) })
	all.Go(func() error { return b.rollHostsByDefault(ctx, hosts, unit, r.Runs) })
	if err := all.Wait(); err != nil {
		return err
	}
	r.want("servers, times the ideal schedule", group.median(wall)/group.median(ideal), atMost, 1.10)
	r.want("hosts, times the ideal schedule", unit.median(wall)/unit.median(ideal), atMost, 1.10)
	return nil
}

// noSoak shortens a first create, which is not measured.
var noSoak = harness.Args{"health.min_healthy_time": "0s"}

func (b *bench) rollServersByDefault(ctx context.Context, t timetable, into *series, runs int) error {
	return b.simulate(ctx, len(t.boots), func(sim simulation) error {
		err := install(ctx, sim.tf, sim.hcl("app-v1", noSoak))
		if err == nil {
			err = succeeded(sim.tf.Apply(ctx))
		}
		sim.cloud.SetLatencies(sandbox.Latencies{BuildTime: t.boots[0], StartTime: t.start})
		images := []string{"app-v1", "app-v2"}
		for run := 1; run <= runs && err == nil; run++ {
			err = into.record(func(s *sample) error {
				s.Figures[ideal] = seconds(t.ideal(1))
				return sim.deploy(ctx, images[run%2], harness.Args{}, s)
			})
		}
		return err
	})
}

func (b *bench) rollHostsByDefault(ctx context.Context, t timetable, into *series, runs int) error {
	return b.withService(ctx, len(t.boots), func(v service, tf *harness.Workspace) error {
		err := install(ctx, tf, v.hcl(release(0), noSoak))
		if err == nil {
			err = succeeded(tf.Apply(ctx))
		}
		for run := 1; run <= runs && err == nil; run++ {
			next := release(run)
			err = into.record(func(s *sample) error {
				s.Figures[ideal] = seconds(t.ideal(1))
				return v.prober().watch(ctx, next, s, func() error { return apply(ctx, tf, v.hcl(next, harness.Args{}), s) })
			})
		}
		return err
	})
}
