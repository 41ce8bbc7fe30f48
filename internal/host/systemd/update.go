package systemd

import (
	"context"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// An update is Stage, Begin, Install, Start, Retire and Commit. A rollback has Restore in place of Install.
// Each step saves the record before it changes the host, so the record covers whatever a killed run leaves.

// Begin marks the unit as not ready. If the unit was serving, Begin backs up the files that were edited by hand.
func (d *Deployment) Begin(ctx context.Context, u Unit) error { return d.begin(ctx, u, true) }

// BeginRemoval is [Deployment.Begin] without the backup, and so needs no free space.
func (d *Deployment) BeginRemoval(ctx context.Context, u Unit) error { return d.begin(ctx, u, false) }

func (d *Deployment) begin(ctx context.Context, u Unit, keepEdits bool) error {
	running := d.current()
	d.mu.Lock()
	released := d.released
	staged := d.staged[u.Revision()]
	d.mu.Unlock()
	_, err := d.change(ctx, quickTimeout, func(s *scripts.Script, r *record) (*record, error) {
		if keepEdits {
			// The disk may have filled since the staging.
			checkRoom(s, staged.artifacts, staged.name, r)
		}
		switch {
		case r == nil:
			r = &record{Current: running, Units: running.Units, Creating: d.Creating, Unfinished: d.Creating}
			r.Current.Name = u.Name
			if running.Revision == Unmanaged {
				r.Previous = &running
			}
		case r.Phase == phaseReady:
			previous := r.Current
			previous.Released = released
			r.Previous = &previous
			r.Backup = "backup-" + rolling.NewID(4)
			if keepEdits {
				for _, path := range previous.Paths {
					s.Call("back_up_if_edited", path, previous.Copy, r.Backup)
				}
			}
		default:
			// An earlier update is unfinished. Its previous install is still what a rollback restores.
			return r, nil
		}
		r.Phase = phaseBegun
		r.save(s)
		return r, nil
	})
	return err
}

// Unmark marks the unit as not ready. Unlike [Deployment.Begin], it leaves the previous install as the target of a rollback.
func (d *Deployment) Unmark(ctx context.Context) error {
	return d.amend(ctx, func(r *record) {
		if r.Phase == phaseReady {
			r.Phase = phaseWritten
		}
	})
}

// Retire stops the old slices of an overlap, and gives back the files and the units that only they used.
func (d *Deployment) Retire(ctx context.Context) error {
	_, err := d.change(ctx, quickTimeout+d.Timeout, func(s *scripts.Script, r *record) (*record, error) {
		if r == nil || !r.hasLeftovers() {
			return r, nil
		}
		back := r.toGiveBack(r.Current)
		stopLeaving(s, *r, r.Current)
		giveBackFiles(s, without(r.Paths, r.Current.Paths))
		giveBackLinks(s, back)
		if len(r.Current.Also) > 0 {
			setEnabled(s, r.Current)
		}
		s.Call("reload_daemon", false)
		s.Call("set_job_timeout", int(d.jobTimeout().Seconds()))
		restartOriginals(s, startPlan{mode: Restart, returning: toRestart(back)})
		d.expectReturning(r, toRestart(back))
		r.dropLeftovers()
		r.save(s)
		return r, nil
	})
	return err
}

// Commit marks the unit as ready. With a nil trigger, the record keeps its trigger.
func (d *Deployment) Commit(ctx context.Context, trigger *string) error {
	d.mu.Lock()
	var staged []string
	for _, files := range d.staged {
		staged = append(staged, files.name)
	}
	d.mu.Unlock()
	var unmanaged *install
	_, err := d.change(ctx, quickTimeout, func(s *scripts.Script, r *record) (*record, error) {
		if r == nil {
			return nil, nil
		}
		if r.Current.Revision == Unmanaged {
			// A rollback has restored the unmanaged unit, so the owner keeps nothing on the host.
			unmanaged = &r.Current
			removeDirs(s, r.Dirs, nil)
			prune(s, nil, nil)
			return nil, nil
		}
		r.Phase = phaseReady
		r.ReadyAt = time.Now().UTC()
		r.Services = nil
		r.dropLeftovers()
		r.Originals = r.notGivenBack()
		r.RestartDue = false
		r.Dirs = removeDirs(s, r.Dirs, r.Paths)
		if trigger != nil {
			r.Trigger = *trigger
		}
		r.save(s)
		prune(s, r, staged)
		return r, nil
	})
	if err != nil {
		d.needsSweep.Store(true)
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if unmanaged != nil {
		d.unmanaged = unmanaged
		clear(d.staged)
	}
	d.needsSweep.Store(len(d.staged) > 0)
	d.services = nil
	d.drifted = ""
	d.editedStart = false
	d.host.KeepShell(false)
	return nil
}

// Untouched reports that an update has begun on a unit that was ready, and has changed no file yet.
func (d *Deployment) Untouched() bool {
	r := d.record()
	return r != nil && r.Phase == phaseBegun && r.Previous != nil
}
