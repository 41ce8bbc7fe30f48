package systemd

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
)

// Installation is how a staged unit is to be installed.
type Installation struct {
	// Check is the health check that the unit must pass.
	Check health.Check
	// Undo is set where the unit goes back to an earlier revision after a failure.
	Undo bool
	// Forced is [Update.Forced].
	Forced bool
	// Superseded names the images that a release has set, and that the unit's own settings now replace.
	Superseded []string
}

// Install puts the staged files in place and makes systemd load them. With
// overlap, it picks new slices and leaves the old slices to [Deployment.Retire].
func (d *Deployment) Install(ctx context.Context, u Unit, how Installation) error {
	running := d.runningInstalls()
	next := d.describeInstall(u)
	next.Check = how.Check.Public()
	next.CheckKinds = how.Check.Kinds()
	mode := effectiveMode(d.onChangeTo(next.Revision, u, how.Forced), next, running)
	if err := d.pickSlices(ctx, u, mode, &next); err != nil {
		return err
	}
	// A routine update restarts one service whose dependencies stay the same. It skips two requests to systemd:
	// the links are there already, and a restart of a unit that cannot be loaded fails before it stops anything.
	links := u.links(d.host.Home(), next.Units[0])
	oneService := len(next.Units) == 1 && strings.HasSuffix(u.Name, ".service")
	alreadyLinked := d.keepsDependencies(next.DependencyDigest) && links != nil && !next.Disabled
	routine := oneService && mode == Restart && alreadyLinked
	d.mu.Lock()
	released := d.released
	staged := d.staged[next.Revision]
	next.Copy, next.OtherModes = staged.name, staged.otherModes
	d.attempt = next
	d.wentBack = how.Undo
	d.forced = how.Forced
	delete(d.staged, next.Revision)
	d.mu.Unlock()
	if d.record() == nil || next.Copy == "" {
		return errors.New("the update was not staged and begun")
	}

	return d.changeFiles(ctx, next, func(s *scripts.Script, r record) record {
		joining := r.joining()
		renamed := r.Current.unitFile() != next.unitFile()
		plan := startPlan{mode: mode, back: how.Undo, running: running}
		keepOld := mode == Overlap && renamed
		// A new program alone needs no daemon-reload, which takes longer than the rest of the install.
		samePaths := slices.Equal(r.Paths, next.Paths)
		maySkipReload := routine && samePaths && !joining && len(how.Superseded) == 0 && u.shipsProgram()
		if maySkipReload {
			for _, f := range u.unitFiles(d.host.Home()) {
				s.Call("note_if_unit_file_changes", f.Path, next.Copy)
			}
		}
		d.switchTo(s, &r, next, plan, keepOld, func(path string) {
			s.Call("install_copy", path, next.Copy)
		})
		if joining {
			writeImagesIfMissing(s, next, d.Joining)
		} else if !renamed {
			dropImages(s, next, released, how.Superseded)
		}
		keepRunning := mode == None && !how.Undo
		switch {
		case maySkipReload:
			s.Call("enable_unless_linked", next.Units[0], links)
			s.Call("reload_daemon_if_needed", next.Units[0])
		case routine:
			s.Call("enable_unless_linked", next.Units[0], links)
			s.Call("reload_daemon", keepRunning)
		default:
			d.enableAndLoad(s, next, keepRunning)
		}
		if mode == Reload {
			for _, unit := range next.Units {
				s.Call("check_reloadable", unit)
			}
		}
		return r
	})
}

// joining reports a host that must be given the release's drop-in:
// no revision has served there, or a removal has deleted the drop-in.
func (r record) joining() bool {
	return r.Previous == nil || r.Previous.Revision == Unmanaged || r.Phase == phaseRemoving
}

// imagesToRun are the released images that the unit will have once it is installed.
func (d *Deployment) imagesToRun() Images {
	if r := d.record(); r == nil || (r.Phase != phaseReady && r.joining()) {
		return d.Joining
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.released
}

// Restore goes back to the files that last served. Where the update had changed
// nothing yet, it restarts nothing. The configured unit says how the running processes take up the files.
func (d *Deployment) Restore(ctx context.Context, configured Unit) error {
	if err := d.refreshRecord(ctx); err != nil {
		return err
	}
	r := d.record()
	switch {
	case r == nil || r.Phase == phaseReady:
		return nil
	case r.Previous == nil:
		return errors.New("the host has nothing earlier to go back to")
	case r.Phase == phaseBegun:
		return nil
	}
	previous := *r.Previous
	running := d.runningInstalls()
	d.mu.Lock()
	reloadNeverCame := d.pendingStart.mode == Reload
	forced := d.forced
	d.wentBack = true
	d.mu.Unlock()
	mode := effectiveMode(d.onChangeTo(previous.Revision, configured, forced), d.withDigests(previous), running)
	sharesSlices := len(without(previous.Units, r.Current.Units)) < len(previous.Units)
	switch {
	case r.Phase == phaseRemoving && mode == Overlap:
		// The removal has stopped the slices, so there is nothing to overlap with.
		mode = Restart
	case mode == Overlap && sharesSlices && r.Current.Revision != previous.Revision:
		// A slice that both revisions use may run the failed revision.
		mode = Restart
	case mode == Reload && reloadNeverCame:
		// The process still has the earlier configuration.
		mode = None
	}
	return d.changeFiles(ctx, previous, func(s *scripts.Script, r record) record {
		moved := r.Phase == phaseRemoving || r.Current.unitFile() != previous.unitFile()
		backup := r.Backup
		keepOld := mode == Overlap && previous.Revision != Unmanaged
		d.switchTo(s, &r, previous, startPlan{mode: mode, back: true, running: running}, keepOld, func(path string) {
			s.Call("restore_copy", path, backup, previous.Copy)
		})
		if moved {
			writeImagesIfMissing(s, previous, previous.Released)
		}
		d.enableAndLoad(s, previous, false)
		return r
	})
}

// changeFiles runs a script that changes files, and notes the time for the journal.
// First it records what next takes over, and what else runs on the host.
func (d *Deployment) changeFiles(ctx context.Context, next install, build func(*scripts.Script, record) record) error {
	d.setInspection(inspection{})
	if err := d.refreshRecord(ctx); err != nil {
		return err
	}
	r := d.record()
	if r == nil {
		return errNoRecord
	}
	d.host.KeepShell(true)
	if err := d.recordOriginals(ctx, r, next); err != nil {
		return err
	}
	if r.Services == nil {
		ours := d.changedTogether(func(r *record) []string { return r.Units })
		var err error
		if r.Services, err = d.host.runningServices(ctx, slices.Concat(ours, r.Units, next.controlledUnits()), d.Timeout); err != nil {
			return err
		}
	}
	output, err := d.change(ctx, quickTimeout+d.Timeout, func(s *scripts.Script, _ *record) (*record, error) {
		s.Call("print_time")
		after := build(s, *r)
		d.mu.Lock()
		defer d.mu.Unlock()
		if after.Phase != phaseRemoving && !d.pendingStart.stopsLater(after.Current) && after.hasLeftovers() {
			// The script removes the leftovers, so [Deployment.Retire] has nothing to do.
			after.dropLeftovers()
			after.save(s)
		}
		return &after, nil
	})
	if since, _, _ := strings.Cut(output, "\n"); since != "" {
		current := d.current()
		d.mu.Lock()
		defer d.mu.Unlock()
		d.since = since
		d.attempt = current
	}
	return err
}

// switchTo appends the calls that replace the current install with next, and updates r. put appends the call that writes one file.
// With keepOld, the files that next does not have stay until [Deployment.Retire].
func (d *Deployment) switchTo(s *scripts.Script, r *record, next install, plan startPlan, keepOld bool, put func(path string)) {
	givesFileBack := next.Packaged && r.Current.unitFile() != ""
	keepOriginals(s, without(next.Paths, r.Paths))
	r.Paths = union(r.Paths, next.Paths)
	r.Units = union(r.Units, unitsOf(next.components()))
	r.Phase = phaseWritten
	r.Current = next
	r.RestartDue = r.RestartDue || (plan.back && plan.mode == Restart)
	stopsLater := plan.stopsLater(next)
	if !stopsLater {
		plan.returning = toRestart(r.toGiveBack(next))
		plan.networks = networksToGiveBack(r.toGiveBack(next), plan.mode)
	}
	d.expectReturning(r, plan.returning)
	d.planStart(plan)
	r.save(s)
	if !stopsLater {
		stopLeaving(s, *r, next)
	}
	for _, path := range next.Paths {
		put(path)
	}
	if !keepOld {
		giveBackFiles(s, without(r.Paths, next.Paths))
	}
	if !stopsLater {
		giveBackLinks(s, r.toGiveBack(next))
	}
	if givesFileBack {
		// The unit's links lead to the file that has gone.
		isOther := func(o original) bool { return !slices.Contains(next.Units, o.Unit) }
		giveBackLinks(s, slices.DeleteFunc(slices.Clone(r.Originals), isOther))
	}
}

// expectReturning has the host check watch the units that are given back, beside the services in the record.
func (d *Deployment) expectReturning(r *record, returning []original) {
	services := Services{}
	maps.Copy(services, r.Services)
	for _, o := range returning {
		services[o.Unit] = cmp.Or(o.Expected, Runs)
	}
	r.Services = services
	d.mu.Lock()
	defer d.mu.Unlock()
	d.services = r.Services
}
