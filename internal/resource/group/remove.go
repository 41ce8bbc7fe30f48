package group

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// remove takes a member out of service and deletes it, from whichever step an earlier run had reached.
func (j *job) remove(a rolling.Action) []rolling.Step {
	current := j.current()
	server := current.Server
	if server != nil && server.Locked != nil {
		return []rolling.Step{{Name: "delete the server", Do: func(context.Context) error { return server.Locked }}}
	}

	// The facts are taken now, as hooks and gates need them after the server has gone.
	facts := j.facts()
	target := func() command.Target { return j.targetOf(facts) }
	gated := j.gated(func() command.Facts { return facts })

	state := current.Marks().State
	served := current.HasServed()
	alive := j.member.State == rolling.Ready || j.member.State == rolling.Unproven
	mode := j.gateMode(j.member.State, served)
	needsProbe := j.member.State == rolling.Ready && j.member.Health == rolling.Unknown && len(j.Hooks) > 0
	// A hook's failure is only a warning for a member that may not be serving, or that never served.
	mayBeDown := !alive || !served || state == cloud.Updating || j.knownNotToServe()
	neverServed := (!served && facts.ID == "") || state == cloud.Starting

	secure := func(ctx context.Context) error { return j.secureSuccessor(ctx, a.Successor, a.Undo) }
	release := func(ctx context.Context) error {
		if server != nil && !served {
			// A zone in which a server never became ready does not bind the slot.
			return j.servers.Release(ctx, j.spec(), "")
		}
		return j.servers.Release(ctx, j.spec(), facts.Zone)
	}
	return slices.Concat(
		when(a.Successor != "" && alive && served, j.step("secure what its successor needs", secure)),
		when(alive && !current.Duplicate, j.Gates.LockAndDrain(gated, mode)),
		when(needsProbe, j.step("probe", j.learnHealth)),
		when(alive && state == cloud.Ready, j.markState("unmark", cloud.Leaving)),
		// A hook is never cut short: it may be handing over data.
		when(j.member.State != rolling.Deleting && !current.Duplicate, j.hooks(hook.BeforeStop, target, mayBeDown)),
		cancelOnFloor(j.leaveAllPools()),
		when(alive && j.shutsDown(), cancelOnFloor(j.cloudStep("stop the server", j.servers.Stop))),
		when(server != nil, cancelOnFloor(j.step("delete the server", j.deleteServer))),
		when(server != nil, j.cloudStep("wait until the server is gone", j.servers.AwaitDeletion)),
		when(!current.Duplicate, j.Gates.RemoveNode(gated, mode)),
		when(!current.Duplicate, j.hooks(hook.AfterDelete, target, neverServed)),
		ifAtItsTurn(j.slotNeedsNoSuccessor, j.Gates.UnlockDeleted(gated)),
		// The member's other objects go last. Until then they are the record that the steps above are due.
		j.step("release its addresses", release),
	)
}

// putBack undoes a removal that was called off, from whichever step the removal had reached.
func (j *job) putBack() []rolling.Step {
	j.keepOwnPools()
	gated := j.gated(j.facts)
	return slices.Concat(
		j.undoServerChanges(),
		j.takeTraffic(),
		j.Gates.Uncordon(gated),
		j.hooks(hook.AfterHealthy, j.target, false),
		j.Gates.FreeLock(gated),
		j.markState("mark ready", cloud.Ready),
	)
}

// undoServerChanges undoes what a removal did to the server itself.
func (j *job) undoServerChanges() []rolling.Step {
	if j.addresses == nil {
		return j.start()
	}
	return slices.Concat(j.cloudStep("attach its ports", j.addresses.RestorePorts), j.start())
}

// cancelOnFloor lets the engine end the steps when the floor needs the member back (P1).
func cancelOnFloor(steps []rolling.Step) []rolling.Step {
	for i := range steps {
		steps[i].CancelOn = rolling.OnFloor
	}
	return steps
}

// secureSuccessor runs before the removal of a member whose successor is built only afterwards.
// It checks or makes all that the successor needs, while the old member can still stay (P8, P10).
func (j *job) secureSuccessor(ctx context.Context, revision string, undo bool) error {
	next := j.job(rolling.Member{Slot: j.member.Slot, Revision: revision}, undo)
	next.member.Name = j.Name(next.member)
	if err := next.checkTemplate(); err != nil {
		return err
	}
	if id := next.template.Resolved.ImageID; id != "" {
		if image, err := j.Cloud.Image(ctx, id); !image.Usable {
			return cmp.Or(err, fmt.Errorf("the image %s of revision %s is gone, so no successor could be built", id, revision))
		}
	}
	if checker, offered := j.Cloud.(cloud.StockChecker); offered {
		zones := next.zonesToTry()
		if zones[0] == "" {
			// The cloud chooses the zone.
			zones = nil
		}
		if err := checker.CheckStock(ctx, next.template.Resolved.FlavorID, zones); err != nil {
			return rolling.Classify(err, rolling.ErrPlatform)
		}
	}
	if next.template.Shape.Stable && j.addresses != nil {
		if err := j.addresses.SecurePorts(ctx, next.spec(), j.member.ID); err != nil {
			return err
		}
	}
	if next.template.Shape.Stable && j.volumes != nil {
		return j.volumes.SecureVolumes(ctx, next.spec(), j.member.ID)
	}
	return nil
}

// learnHealth probes a member that the engine has not probed, as in a destroy.
func (j *job) learnHealth(ctx context.Context) error {
	j.member.Health = j.Probe(ctx, j.member).Health
	return nil
}

func (j *job) failsProbe() bool { return j.member.Health == rolling.Down }

// knownNotToServe needs more than the cloud's claim of a fault (P9).
func (j *job) knownNotToServe() bool {
	current := j.current()
	if s := current.Server; s == nil || s.Deleting || s.Building {
		return true
	}
	switch current.Claim {
	case rolling.Running:
		return false
	case rolling.Faulty:
		return !current.HasServed() || (j.failsProbe() && !j.member.StatusOnly)
	default:
		return j.member.Health != rolling.Up
	}
}

// shutsDown reports whether the server gets a clean shutdown before it is deleted. By default a
// faulty server does too, as nothing shows what state its disks and connections are in.
func (j *job) shutsDown() bool {
	current := j.current()
	if current.Server == nil || j.knownNotToServe() {
		return false
	}
	hasData := len(j.template.Shape.DataVolumes)+len(current.Volumes) > 0
	byDefault := hasData || current.Server.Claim == rolling.Faulty
	return j.StopBeforeDestroy || (byDefault && !j.NeverStop)
}

// deleteServer is the step after which a removal can no longer be called off.
func (j *job) deleteServer(ctx context.Context) error {
	j.disconnect()
	return j.servers.Delete(ctx, j.spec())
}

// Tidy does what must wait until every member is as wanted: members leave the pools that are no longer named,
// and the addresses that no slot needs are deleted. So a failed change of pool leaves the old pool whole,
// and a failed roll keeps every stable address.
func (d *driver) Tidy(ctx context.Context) error {
	// A wanted slot that has lost its member meanwhile keeps its addresses.
	empty := map[string]bool{}
	for _, slot := range Slots(d.Size) {
		empty[slot] = true
	}
	ready := slices.DeleteFunc(d.members(), func(m rolling.Member) bool { return m.State != rolling.Ready })
	for _, m := range ready {
		delete(empty, m.Slot)
	}
	err := parallel.All(ready, func(m rolling.Member) error {
		j := d.job(m, false)
		return j.withMemberName(j.leaveOtherPools(ctx))
	})
	if err != nil || d.addresses == nil {
		return err
	}
	return d.addresses.DeleteIdle(ctx, empty)
}
