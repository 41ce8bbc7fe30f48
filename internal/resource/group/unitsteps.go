package group

import (
	"context"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func (j *job) newMove(undo bool) *systemd.Move {
	return &systemd.Move{To: j.template.Units, Undo: undo, Proven: j.ProvenUnits, Warn: j.Warn}
}

// checkLogin fails a member whose units have locked us out.
func (j *job) checkLogin(move *systemd.Move) []rolling.Step {
	return []rolling.Step{host.LoginStep(func(ctx context.Context) error { return move.Set.CheckLogin(ctx) })}
}

func (j *job) stage(move *systemd.Move) []rolling.Step {
	return j.step("stage and verify the units", func(ctx context.Context) (err error) {
		if move.Set, err = j.connect(ctx); err != nil {
			return err
		}
		return move.Stage(ctx)
	})
}

func (j *job) activate(move *systemd.Move) []rolling.Step {
	return j.step("install and start the units", func(ctx context.Context) error {
		j.watch = move.Watch()
		return move.Activate(ctx)
	})
}

// installUnits gives a new server its units. Any step may be given up, as the server is then deleted.
func (j *job) installUnits(move *systemd.Move) []rolling.Step {
	steps := slices.Concat(
		when(j.usesSSH(), j.step("wait for SSH", func(ctx context.Context) error { return j.firstLogin(ctx, move.To, true) })),
		when(len(move.To) > 0,
			j.stage(move),
			j.step("record the units", move.Begin),
			j.activate(move),
			j.step("retire what is left", move.Retire)),
	)
	for i, step := range steps {
		if step.Do != nil {
			steps[i].Do = func(ctx context.Context) error { return rolling.UntilGivenUp(ctx, step.Do) }
		}
	}
	return steps
}

// update changes a member's units in place. From is the member before the update,
// or the zero Member if an earlier run began the update.
func (j *job) update(from rolling.Member, undo bool) []rolling.Step {
	if _, known := j.Templates[j.member.Revision]; !known {
		return j.step("update the units", func(context.Context) error { return j.checkTemplate() })
	}
	if undo && from.State == rolling.Ready && from.Revision == j.member.Revision {
		// The update failed before it changed anything.
		return []rolling.Step{host.AwaitHealthy(j.probeOwn)}
	}
	move := j.newMove(undo)
	old := j.Templates[from.Revision].Units
	if from.Revision == j.member.Revision {
		old = nil
	}
	scopes := slices.Concat(move.To, old)
	if len(scopes) == 0 {
		// The member has the units of an unknown revision, which are to go. An empty unit makes the login read the system scope.
		scopes = systemd.Units{{}}
	}
	serving := from.State == rolling.Ready && from.Health != rolling.Down
	restart := host.Restart{
		// Failed slices are stopped at once, as they may be answering on a shared port.
		Overlap:     move.To.Overlap(old) && (serving || !undo),
		BeforeStop:  ifAtItsTurn(move.Changes, j.hooks(hook.BeforeStop, j.target, !serving)),
		Start:       slices.Concat(j.activate(move), j.checkLogin(move)),
		Retire:      j.step("retire what is left", move.Retire),
		NewWatch:    func() host.Watch { return j.probeOwn },
		ProvenLater: true,
	}
	if move.To.Method(old) != rolling.Seamless {
		drains := move.Changes
		if old == nil {
			// Only the member knows which units it has, and it may still be serving.
			drains = move.Disrupts
		}
		// The member stops serving before any unit starts, even if another of its units overlaps.
		restart.Start = slices.Concat(restart.BeforeStop, ifAtItsTurn(drains, j.leaveAllPools()), restart.Start)
		restart.BeforeStop = nil
	}
	return slices.Concat(
		j.step("log in", func(ctx context.Context) error { return j.firstLogin(ctx, scopes, false) }),
		j.stage(move),
		// An undo of a failed update finds the member inside the gates.
		when(!undo || from.State == rolling.Ready, j.Gates.LockAndDrain(j.gated(j.facts), j.gateMode(from.State, true))),
		j.markStep("unmark", j.markUpdating),
		j.step("record the units", move.Begin),
		restart.Steps(),
		j.step("update settings", j.applySettings),
		j.prove(),
		j.commit(move, true),
	)
}
