package systemd

import (
	"context"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
)

// enableAndLoad makes systemd read the files, and fails before any unit is restarted if systemd cannot load them.
// A group checks its units later, in [Move.Activate], as a Quadlet loads only once the Quadlets that it names are there.
func (d *Deployment) enableAndLoad(s *scripts.Script, i install, keepRunning bool) {
	setEnabled(s, i)
	s.Call("reload_daemon", keepRunning)
	if !isMemberOwner(d.owner) {
		s.Call("check_loaded", unitsOf(i.components()))
	}
}

func (d *Deployment) checkLoaded(ctx context.Context) error {
	_, err := d.host.Call(ctx, "check_loaded", unitsOf(d.current().components()))
	return err
}

func setEnabled(s *scripts.Script, i install) {
	// Podman enables a Quadlet by its [Install] section, and an unmanaged unit gets back the links that it had.
	units := unitsOf(slices.DeleteFunc(i.components(), func(c component) bool { return c.Quadlet || i.Revision == Unmanaged }))
	if i.Packaged {
		units = without(units, i.Units)
		s.Call("set_host_unit_enabled", i.Units[0], !i.Disabled)
	}
	if i.Disabled {
		s.Call("disable_units", units)
	} else {
		s.Call("enable_units", units)
	}
}

// SetEnabled changes whether the unit starts at boot, and restarts nothing.
func (d *Deployment) SetEnabled(ctx context.Context, u Unit) error {
	return d.edit(ctx, quickTimeout+d.Timeout, func(s *scripts.Script, r *record) {
		leavesDormancy := r.Current.Dormant && !u.Dormant()
		r.Current.Disabled = u.Handling.Disabled
		r.Current.Dormant = u.Dormant()
		r.Current.OnChange = u.Handling.onChange()
		setEnabled(s, r.Current)
		s.Call("reload_daemon", true)
		s.Call("set_job_timeout", int(d.jobTimeout().Seconds()))
		if leavesDormancy {
			for _, unit := range unitsOf(r.Current.watched()) {
				s.Call("start_units", unit)
			}
		}
		r.save(s)
	})
}
