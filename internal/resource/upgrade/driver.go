package upgrade

import (
	"context"
	"fmt"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/upgrade/ostree"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func newDriver(o *Operation) rolling.Driver {
	members := map[string]host.Member{}
	for _, m := range o.fleet {
		members[m.key] = upgradeMember{o, m}
	}
	return host.NewDriver(members)
}

// upgradeMember is an upgrade's [host.Member].
type upgradeMember struct {
	op *Operation
	*machine
}

func (m upgradeMember) Observe() rolling.Member {
	member := m.snapshot().judge(m.op.Spec, m.key)
	member.Zone = m.endpoint.Zone
	return member
}

func (m upgradeMember) Probe(ctx context.Context) rolling.Reading {
	if m.skipped {
		return rolling.Reading{Health: rolling.Down, Detail: m.err.Error()}
	}
	return m.host.WithImpairment(ctx, m.check(ctx), m.spec.Check.IgnoreUnits)
}

func (m upgradeMember) GoesLast(ctx context.Context, last rolling.LastCommand) (bool, error) {
	return m.target().GoesLast(ctx, last)
}

// check counts a reboot between two probes as a failure, as a host in a boot loop is often up.
func (m upgradeMember) check(ctx context.Context) rolling.Reading {
	progress, err := m.upgrade.Progress(ctx)
	if err != nil {
		return rolling.Reading{Health: rolling.Down, Detail: err.Error()}
	}
	m.mu.Lock()
	rebooted := m.boot != "" && m.boot != progress.Boot
	m.boot = progress.Boot
	m.mu.Unlock()
	switch {
	case rebooted:
		return rolling.Reading{Health: rolling.Down, Detail: "it has rebooted"}
	case progress.GoingDown:
		return rolling.Reading{Health: rolling.Down, Detail: "a shutdown is scheduled or under way"}
	}
	return m.op.gates.Probe(ctx, m.op.gated(m.machine), m.spec.Check.Probe(ctx, m.target()), true)
}

func (m upgradeMember) Evidence(ctx context.Context) []rolling.LogExcerpt {
	if m.launched && m.snapshot().Unread == "" {
		return m.upgrade.Log(ctx)
	}
	return nil
}

// job is one host's upgrade.
type job struct {
	upgradeMember
	host.Job
}

// Steps goes on from the host's record. A script that was launched is followed to its end, whatever version
// is wanted now, and is never launched again. If the host then needs a further upgrade, the engine plans that.
func (m upgradeMember) Steps(a rolling.Action) []rolling.Step {
	j := &job{m, host.Job{Action: a, Gates: m.op.gates, Hooks: m.spec.Hooks, Log: &m.op.Log, Target: m.target, Track: m.track}}
	seen, gated := m.snapshot(), m.op.gated(m.machine)
	hops, _, err := seen.route(*m.spec)
	var steps []rolling.Step
	switch {
	case seen.underWay():
		launched := hop{Hop: ostree.Hop{Version: seen.Upgrade.To, Identity: seen.Upgrade.Identity}}
		steps = slices.Concat(j.Gates.LockAndDrain(gated, gate.Begun), j.arrive(launched))
	case err != nil:
		return []rolling.Step{j.Step("find the way", func(context.Context) error { return err })}
	case len(hops) == 0:
		steps = []rolling.Step{j.awaitHealthy()}
	default:
		steps = slices.Concat(j.prepare(hops[0]), j.passGates(gated), j.beforeStop(), j.upgradeTo(hops[0]))
		// The host stays drained and locked from one barrier release to the next.
		for _, next := range hops[1:] {
			steps = slices.Concat(steps, j.prepare(next), j.upgradeTo(next))
		}
	}
	return slices.Concat(steps, []rolling.Step{host.LoginStep(m.host.CheckLogin)}, j.Commit(gated, j.markReady))
}

func (j *job) markReady(ctx context.Context) error {
	j.op.endDowntime(ctx, j.machine)
	return j.upgrade.SetPhase(ctx, systemd.Settled)
}

// beforeStop only warns of a failed hook on a host that may be down, as nothing should block its repair (P8).
func (j *job) beforeStop() []rolling.Step {
	phase := j.snapshot().Upgrade.Phase
	return j.HookSteps(hook.BeforeStop, j.Action.From.Health == rolling.Down || phase == systemd.Failed || phase == systemd.Arrived)
}

func (j *job) prepare(h hop) []rolling.Step {
	if j.spec.Script == nil {
		return []rolling.Step{j.Step("stage "+h.Version, func(ctx context.Context) error { return j.stage(ctx, h) })}
	}
	if h.prepare == "" || j.prepared == h.Version {
		return nil
	}
	return []rolling.Step{j.Step("prepare", func(ctx context.Context) error {
		if err := j.runWhileServing(ctx, h.prepare, h, "script.timeout"); err != nil {
			return err
		}
		j.prepared = h.Version
		// The script may have changed the version. Read it again, or that change would pass for an upgrade by someone else.
		_ = j.readVersion(ctx)
		return nil
	})}
}

// passGates ends with another look at the host's version: the gates may have taken
// hours, and whoever held them may have upgraded the host.
func (j *job) passGates(gated gate.Member) []rolling.Step {
	steps := j.Gates.LockAndDrain(gated, gate.Untouched)
	if j.snapshot().Upgrade.Phase != systemd.Settled {
		for i := range steps {
			// A host in mid-upgrade keeps its lock until it is proven.
			steps[i].Retract = nil
		}
		return steps
	}
	confirm := j.Step("check the version", func(ctx context.Context) error {
		before := j.snapshot().Running.Version
		if err := j.readVersion(ctx); err != nil {
			return err
		}
		if now := j.snapshot().Running.Version; now != before && before != "" {
			return &rolling.CancelReason{Reason: fmt.Sprintf("it has gone from %s to %s meanwhile", before, now)}
		}
		return j.expectDowntime(ctx, j.hookTime()+j.spec.Timeout+j.spec.RebootTimeout)
	})
	unmark := j.Step("unmark", func(ctx context.Context) error { return j.upgrade.SetPhase(ctx, systemd.Begun) })
	return append(steps, j.Gates.Tentative(gated, confirm), unmark)
}

func (j *job) upgradeTo(h hop) []rolling.Step {
	launch := j.Step("start the upgrade to "+h.Version, func(ctx context.Context) error { return j.launch(ctx, h) })
	return append([]rolling.Step{launch}, j.arrive(h)...)
}

// arrive lists the steps after a launch.
func (j *job) arrive(h hop) []rolling.Step {
	return []rolling.Step{
		j.Step("wait for the upgrade", j.awaitScript),
		j.Step("check the new version", func(ctx context.Context) error { return j.verify(ctx, h) }),
		j.awaitHealthy(),
	}
}

func (j *job) awaitHealthy() rolling.Step {
	check := func(ctx context.Context) (rolling.Reading, error) { return j.check(ctx), nil }
	step := host.AwaitHealthy(host.InTurn(check, j.upgrade.WatchServices(j.spec.Check.IgnoreUnits)))
	step.ResetTimeout = true
	return step
}
