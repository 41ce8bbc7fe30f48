package unit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// errLeftBehind means that a host could not be reached, and still has the unit.
var errLeftBehind = errors.New("cannot take the unit off every host")

// uninstallUnwanted removes the unit from the hosts that are no longer wanted, within the budget.
func (o *Operation) uninstallUnwanted(ctx context.Context) error {
	var leaving, unreachable []*machine
	scope := rolling.Scope{Goals: map[string]rolling.Goal{}}
	keys := map[string]bool{}
	for _, m := range o.fleet.wanted() {
		keys[m.seen.Key] = true
	}
	for _, m := range o.fleet.machines {
		switch {
		case m.wanted || !m.seen.Status.Managed():
		case m.err != nil:
			unreachable = append(unreachable, m)
		default:
			// The configuration may now use this host's key for another host.
			if keys[m.seen.Key] {
				m.seen.Key += " at " + m.seen.Endpoint.Address
			}
			leaving = append(leaving, m)
			keys[m.seen.Key] = true
			scope.Goals[m.seen.Key] = rolling.Goal{Aim: rolling.Vacate}
		}
	}
	if len(leaving) > 0 {
		if err := o.remove(ctx, leaving, scope); err != nil {
			return err
		}
	}
	return o.forget(unreachable)
}

// remove rolls the unit off the leaving hosts. The engine watches the hosts that stay too, as they count towards the floor.
func (o *Operation) remove(ctx context.Context, leaving []*machine, scope rolling.Scope) error {
	staying := slices.DeleteFunc(o.fleet.wanted(), func(m *machine) bool { return m.seen.Status.State == rolling.Absent })
	want := rolling.Desired{Fixed: true}
	for _, m := range staying {
		want.Slots = append(want.Slots, m.seen.Key)
	}
	policy := o.Spec.Policy(len(staying) + len(leaving))
	policy.Rollback = false
	policy.KeepFailed = false
	policy.MaxFailures = 0
	err := each(leaving, func(m *machine) (err error) {
		if err := m.unit.CheckRemoval(ctx, o.Spec.Unit.Handling.OnChange); err != nil {
			return fmt.Errorf("nothing was stopped, as on host %s %w", m.seen.Key, err)
		}
		m.givesBack, err = m.unit.GivesBack(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if o.fleet.destroying {
		policy.Windows = nil
		if !slices.ContainsFunc(leaving, func(m *machine) bool { return m.givesBack }) {
			// No host goes back to a unit that it ran before, so nothing needs to keep serving (P13).
			policy.MaxUnavailable = len(leaving)
		}
	}
	d := newDriver(o.fleet, o.Change, &o.Log, slices.Concat(staying, leaving))
	runner := rolling.Runner{Driver: d, Want: want, Scope: scope, Policy: policy, Events: o.Events}
	err = o.UnlessDeferred(policy, o.RunSteered(ctx, runner))
	// The wanted hosts are finished, so the entry in the store is settled even if removals wait for a window.
	o.Deferred = false
	return err
}

// forget drops from the state the unreachable hosts that count as given up, and fails if any other is left.
func (o *Operation) forget(unreachable []*machine) error {
	var forgotten, kept []*machine
	for _, m := range unreachable {
		if o.givenUp(m) {
			m.seen.Status = systemd.Status{}
			forgotten = append(forgotten, m)
		} else {
			kept = append(kept, m)
		}
	}
	if len(forgotten) > 0 {
		o.Warn(o.Spec.Unit.Name+" is left on hosts that could not be reached",
			describeUnread(forgotten)+"\n\nThey are forgotten. If they come back, take the unit off them by hand.")
	}
	if len(kept) > 0 {
		return fmt.Errorf("%w. These still have it, and stay in the state:\n\n%s", errLeftBehind, describeUnread(kept))
	}
	return nil
}

// givenUp reports a host that may be skipped, or that is no longer in `hosts` and does not answer as itself.
// Terraform may have destroyed that machine in this very apply.
func (o *Operation) givenUp(m *machine) bool {
	endpoint := m.seen.Endpoint
	sameLocation := func(other host.Endpoint) bool { return other.Location() == endpoint.Location() }
	listed := slices.ContainsFunc(slices.Collect(maps.Values(o.Spec.Hosts)), sameLocation)
	vanished := errors.Is(m.err, ssh.ErrUnreachable) || errors.Is(m.err, ssh.ErrHostKey)
	delisted := !listed && endpoint.ServerID == ""
	return o.Spec.SkipUnreachable || (delisted && vanished)
}

func afterDestroy(err error) string {
	if errors.Is(err, errLeftBehind) {
		return "Destroy again once they can be reached. If they are gone for good, run `terraform state rm` on this resource."
	}
	return hook.AfterDestroy(err)
}
