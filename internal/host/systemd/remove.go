package systemd

import (
	"context"
	"errors"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
)

// Removal is why a unit is removed. It decides which other services must still run afterwards.
type Removal int

const (
	// Leave is for a host that stays in use. Its unmanaged services must still run.
	// Its managed units need not, as their resources may be removing them too.
	Leave Removal = iota
	// Destroy lets the services that require the unit stop with it.
	Destroy
)

// Uninstall restores the host's original files and links. [Deployment.Start] then restarts the units that ran before.
// The record stays until [Deployment.Forget]: it allows a rollback, and shows that hooks may still be due.
func (d *Deployment) Uninstall(ctx context.Context, why Removal, mode OnChange) error {
	if err := d.refreshRecord(ctx); err != nil {
		return err
	}
	if r := d.record(); r == nil || (r.Phase == phaseBegun && r.Current.Revision == Unmanaged) {
		// The owner has changed nothing on the host.
		return nil
	}
	nothing := install{Revision: Unmanaged}
	running := d.runningInstalls()
	managed := unitsOf(d.host.managedComponents())
	return d.changeFiles(ctx, nothing, func(s *scripts.Script, r record) record {
		returning := toRestart(r.Originals)
		if len(returning) == 0 {
			r.Services = maps.Clone(r.Services)
			maps.DeleteFunc(r.Services, func(unit string, _ Expectation) bool {
				return why == Destroy || slices.Contains(managed, unit)
			})
		}
		r.Phase = phaseRemoving
		d.expectReturning(&r, returning)
		plan := startPlan{mode: mode, running: running, returning: returning, networks: networksToGiveBack(r.Originals, mode)}
		d.planStart(plan)
		s.Call("save_record", r.encode())
		stopLeaving(s, r, nothing)
		giveBackFiles(s, r.Paths)
		giveBackLinks(s, r.Originals)
		s.Call("reload_daemon", false)
		if len(returning) == 0 {
			// Nothing ran before, so no call of Start follows.
			checks := giveBackNetworks(s, plan.networks)
			s.Append(checks)
		}
		return r
	})
}

// Reinstall takes back a removal that has harmed the host. The unit stays marked as not ready.
func (d *Deployment) Reinstall(ctx context.Context, configured Unit) error {
	if r := d.record(); r == nil || r.Previous == nil || r.Previous.Revision == Unmanaged {
		return errNeverServed
	}
	if err := d.Restore(ctx, configured); err != nil {
		return err
	}
	return d.Start(ctx)
}

var errNeverServed = errors.New("no revision has served on the host")

// Forget deletes the record, with every copy.
func (d *Deployment) Forget(ctx context.Context) error {
	_, err := d.change(ctx, quickTimeout, func(s *scripts.Script, r *record) (*record, error) {
		if r != nil {
			removeDirs(s, r.Dirs, nil)
		}
		s.Call("remove_record")
		prune(s, nil, nil)
		return nil, nil
	})
	if err == nil {
		d.host.KeepShell(false)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.unmanaged = nil
		d.needsSweep.Store(false)
		clear(d.staged)
	}
	return err
}

// removing reports whether the unit has been taken off, and its record is still there.
func (d *Deployment) removing() bool {
	r := d.record()
	return r != nil && r.Phase == phaseRemoving
}
