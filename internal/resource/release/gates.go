package release

import (
	"context"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func (o *Operation) gated(hw *hostWorkload) gate.Member {
	member := hw.reading().member(hw.workload, hw.key, o.Owner)
	gated := hw.endpoint.Gated(o.SSH, o.gates, hw.workload.Name, member, hw.host.MachineID())
	gated.Held = func() gate.Hold { return hw.reading().Record.Held }
	gated.Mark = func(ctx context.Context, hold gate.Hold) error {
		record := hw.unit.Record()
		record.Held = hold
		return hw.track(func() error { return hw.unit.Save(ctx, record) })
	}
	return gated
}

// passGates lets a host pass the gates, unless the unit does not run there.
func (j *job) passGates() []rolling.Step {
	switch j.Action.From.State {
	case rolling.Ready:
		return j.Gates.LockAndDrain(j.op.gated(j.hostWorkload), gate.Untouched)
	case rolling.Unproven:
		return j.Gates.LockAndDrain(j.op.gated(j.hostWorkload), gate.Begun)
	default:
		return nil
	}
}

// openGates frees what an interrupted run held, and makes sure that the hosts which are due are nodes.
func (o *Operation) openGates(ctx context.Context) (err error) {
	if !o.Preview.HostWork {
		return nil
	}
	if o.gates, err = gate.NewKeeper(o.Spec.Gates, o.Kubernetes, o.Spec.Workloads[0].Policy.Interval, &o.Log); err != nil {
		return err
	}
	for _, plan := range o.Preview.plans {
		var all, due []gate.Member
		for _, hw := range o.fleet.of(plan.Name) {
			gated, goal := o.gated(hw), plan.scope.Goals[hw.key]
			if gated.State == rolling.Broken && goal.Aim == rolling.NoWork {
				// No rollout will start this unit, so nothing else would free the host's hold.
				gated.State = rolling.Ready
			}
			all = append(all, gated)
			if gated.State == rolling.Ready && goal.Aim == rolling.Fill {
				due = append(due, gated)
			}
		}
		if err := o.gates.Open(ctx, all, due); err != nil {
			return err
		}
	}
	return nil
}
