package unit

import (
	"context"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func (f *fleet) gated(m *machine, health rolling.Health) gate.Member {
	seen := m.snapshot()
	member := seen.judge(f.spec, seen.Key)
	member.Health = health
	gated := seen.Endpoint.Gated(f.SSH, f.gates, f.spec.Unit.Name, member, seen.MachineID)
	gated.Held = func() gate.Hold { return m.unit.CachedStatus().Held }
	gated.Mark = func(ctx context.Context, hold gate.Hold) error {
		return m.track(func() error { return m.unit.SetHeld(ctx, hold) })
	}
	return gated
}

// passGates lets a host pass the gates, unless the unit does not run there. A destroy
// does not drain, as that would empty every node at once.
func (j job) passGates(from rolling.Member) []rolling.Step {
	switch gated := j.gated(j.machine, from.Health); {
	case j.destroying:
		return nil
	case from.State == rolling.Ready:
		return j.gates.LockAndDrain(gated, gate.Untouched)
	case from.State == rolling.Unproven && !j.Action.Undo && j.unit.CachedStatus().Previous != "":
		return j.gates.LockAndDrain(gated, gate.Begun)
	default:
		return nil
	}
}

// openGates frees what an interrupted run held, and makes sure that the hosts which are due are nodes.
func (o *Operation) openGates(ctx context.Context, goals map[string]rolling.Goal) (err error) {
	f := o.fleet
	if f.gates, err = gate.NewKeeper(o.Spec.Gates, o.Kubernetes, o.Spec.Policy(0).Interval, &o.Log); err != nil {
		return err
	}
	for _, m := range f.machines {
		if held := m.seen.Status.Held; m.err != nil && !m.wanted && held.Taken() {
			// The host is about to be forgotten, and nothing else knows of its lock.
			if err := f.gates.UnlockRemovedHost(ctx, m.seen.label(), held); err != nil {
				return err
			}
		}
	}
	var all, due []gate.Member
	for _, m := range reached(f.machines) {
		gated := f.gated(m, rolling.Unknown)
		all = append(all, gated)
		if m.wanted && gated.State == rolling.Ready && goals[m.seen.Key].Aim == rolling.Fill {
			due = append(due, gated)
		}
	}
	return f.gates.Open(ctx, all, due)
}
