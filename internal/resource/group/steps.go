package group

import (
	"context"
	"fmt"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Steps implements [rolling.Driver].
func (d *driver) Steps(a rolling.Action) []rolling.Step {
	j := d.job(a.Member, a.Undo)
	j.proving = a.Verb != rolling.Adjust
	j.trial = a.Trial
	switch a.Verb {
	case rolling.Create:
		return slices.Concat(
			when(j.addresses != nil, j.step("create ports", j.createPorts)),
			when(len(j.template.Shape.DataVolumes) > 0, j.step("prepare data volumes", j.prepareVolumes)),
			// A broken hook must not keep an undo from refilling a slot. The check still judges the member (P8).
			j.hooks(hook.BeforeCreate, j.futureTarget, a.Undo),
			j.build(),
			j.bringUp(),
		)
	case rolling.Update:
		return j.update(a.From, a.Undo)
	case rolling.Prove:
		state := j.current().Marks().State
		if state == cloud.Updating {
			return j.update(rolling.Member{}, a.Undo)
		}
		return slices.Concat(
			when(state == cloud.Leaving, j.undoServerChanges()),
			j.awaitBoot(),
			j.step("update settings", j.applySettings),
			j.bringUp(),
		)
	case rolling.Start:
		j.keepOwnPools()
		return slices.Concat(j.start(), j.prove(), j.hooks(hook.AfterHealthy, j.target, false))
	case rolling.PutBack:
		return j.putBack()
	case rolling.Adjust:
		return j.adjust(a)
	case rolling.Park:
		return slices.Concat(
			j.markState("mark failed", cloud.Failed),
			j.Gates.LockAndDrain(j.gated(j.facts), gate.Forced),
			j.leaveAllPools(),
		)
	default:
		return j.remove(a)
	}
}

// when gives the steps only if the condition holds now.
func when(condition bool, steps ...[]rolling.Step) []rolling.Step {
	if !condition {
		return nil
	}
	return slices.Concat(steps...)
}

// ifAtItsTurn skips each step unless the condition holds when that step's turn comes. The steps keep only Name and Do.
func ifAtItsTurn(condition func() bool, steps []rolling.Step) []rolling.Step {
	guarded := make([]rolling.Step, len(steps))
	for i, step := range steps {
		guarded[i] = rolling.Step{Name: step.Name, Do: func(ctx context.Context) error {
			if !condition() {
				return nil
			}
			return step.Do(ctx)
		}}
	}
	return guarded
}

// hooks gives the steps of the user's hooks for one point. With lenient, a failed hook is only a warning.
func (j *job) hooks(point hook.When, target func() command.Target, lenient bool) []rolling.Step {
	call := hook.Call{When: point, Target: func() command.Target { return j.withGroupFacts(target()) }, Lenient: lenient}
	call.Warn = func(message string) { j.log.HookFailed(j.member, message) }
	if point == hook.BeforeStop {
		call.Sick = j.failsProbe
		call.Dead = j.knownNotToServe()
	}
	return hook.Steps(j.Hooks, call)
}

func (j *job) checkTemplate() error {
	if !j.template.isResolved() {
		return fmt.Errorf("no template is stored for revision %s", j.member.Revision)
	}
	return nil
}

func (j *job) createPorts(ctx context.Context) error {
	if err := j.checkTemplate(); err != nil {
		return err
	}
	return j.addresses.CreatePorts(ctx, j.spec())
}

func (j *job) prepareVolumes(ctx context.Context) (err error) {
	j.volumeIDs, err = j.volumes.PrepareVolumes(ctx, j.spec())
	return err
}

func (j *job) createServer(ctx context.Context) error {
	if err := j.checkTemplate(); err != nil {
		return err
	}
	marks := j.newMarks()
	marks.State = cloud.Starting
	marks.Image = j.template.Resolved.ImageID
	marks.Pools = cloud.MergePools(j.settings.Pools, j.temporaryPools)
	marks.LabelFingerprints = j.settings.Fingerprints()
	return j.servers.Create(ctx, j.spec(), marks)
}

func (j *job) awaitBoot() []rolling.Step {
	return j.step("wait for the server", j.bootUntilGivenUp)
}

func (j *job) start() []rolling.Step {
	return j.step("start the server", func(ctx context.Context) error {
		wasOff, err := j.servers.Start(ctx, j.spec())
		if wasOff {
			j.disconnect()
		}
		return err
	})
}

// bringUp takes a server that has booted to ready.
func (j *job) bringUp() []rolling.Step {
	move := j.newMove(false)
	var attach []rolling.Step
	if j.template.Shape.FloatingIP != nil {
		attach = j.cloudStep("attach the floating IP", j.addresses.AttachFloatingIP)
	}
	return slices.Concat(
		attach,
		j.installUnits(move),
		when(j.template.Check.Console != "", await("wait for the console pattern", j.probeConsole)),
		j.prove(),
		j.commit(move, len(move.To) > 0),
	)
}

// prove gives a member traffic only once each of its checks has shown that it serves:
// a probe, its console, and any monitor that judges it, which sees the member at weight 0.
func (j *job) prove() []rolling.Step {
	monitorsFirst := j.judgedByMonitors() || slices.ContainsFunc(j.settings.Pools, j.isNewPort)
	return slices.Concat(
		when(len(j.settings.Pools) > 0 && monitorsFirst,
			j.step("join the load balancer with no traffic", j.joinForMonitors),
			await("wait for the pool's monitor", j.probeWithPools)),
		j.takeTraffic(),
	)
}

// takeTraffic joins the pools after a first healthy probe, and waits until the member has been healthy for long enough.
func (j *job) takeTraffic() []rolling.Step {
	return slices.Concat(
		when(len(j.settings.Pools) > 0,
			await("wait for a first healthy probe", j.probeOwn),
			j.step("join the load balancer", j.joinAndWarmUp)),
		[]rolling.Step{{Name: "wait until healthy", Await: j.probeWithPools, Hold: true}},
	)
}

// commit gives the last steps for a member that has been proven.
func (j *job) commit(move *systemd.Move, withUnits bool) []rolling.Step {
	gated := j.gated(j.facts)
	return slices.Concat(
		when(withUnits, j.checkLogin(move)),
		j.Gates.Uncordon(gated),
		j.hooks(hook.AfterHealthy, j.target, false),
		when(withUnits, j.step("mark the units ready", move.Commit)),
		when(!j.Creating, j.Gates.FreeLock(gated)),
		j.markStep("mark ready", j.markReady),
	)
}

// adjust changes a member's settings in place, and proves those that can affect traffic.
func (j *job) adjust(a rolling.Action) []rolling.Step {
	const cutOffProbes = 3
	update := j.step("update settings", j.applySettings)
	if a.Member.Drift != rolling.Risky {
		return update
	}
	j.temporaryPools = nil
	proof := j.prove()
	// A member that served a moment ago has nothing to start, so a few failed probes show that it is cut off.
	failsFast := a.Member.MayCutOff && !a.Undo && a.Member.Health == rolling.Up
	for i := range proof {
		if failsFast && proof[i].Await != nil {
			proof[i].Tries = cutOffProbes
		}
	}
	// The mark of the proven settings does not cover labels, so the next run would take new labels for proven ones.
	relabels := j.Configuration != nil && j.Configuration.LabelsSteerTraffic && j.current().Labels != labelsDigest(j.settings)
	return slices.Concat(
		when(relabels, j.markStep("mark the settings unproven", func(m *cloud.Marks) { m.ProvenSettings = settingsChanging })),
		update,
		proof,
		when(a.Undo, j.step("leave the new pools", j.leaveOtherPools)),
		j.markStep("mark the settings proven", func(m *cloud.Marks) { m.ProvenSettings = trafficDigest(j.settings) }),
	)
}
