package systemd

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// An update is Stage, Begin, Install, Start, Retire and Commit. Restore takes the
// place of Install to go back. Each saves the record before it does what the record
// announces, so a kill at any point leaves nothing that the record does not cover.

// Begin marks the unit as not ready. If it was serving, its files are kept as they are.
func (d *Deployment) Begin(ctx context.Context, u Unit) error {
	running := d.current()
	_, err := d.change(ctx, quickTimeout, func(s *script, r *record) (*record, error) {
		switch {
		case r == nil:
			r = &record{Current: running, Units: running.Units, Creating: d.Creating, Unfinished: d.Creating}
			r.Current.Name = u.Name
			if running.Revision == Unmanaged {
				r.Previous = &running
			}
		case r.Phase == phaseReady:
			previous := r.Current
			r.Previous, r.Backup = &previous, "backup-"+rolling.NewID(4)
			for _, path := range previous.Paths {
				s.add(`keep %s "$dir"/%s`, path, r.Backup)
			}
		default:
			// What last served is still the way back.
			return r, nil
		}
		r.Phase = phaseBegun
		s.add("save %s", r.encode())
		return r, nil
	})
	return err
}

// Unmark marks the unit as not ready, and keeps its way back as it is.
func (d *Deployment) Unmark(ctx context.Context) error {
	_, err := d.change(ctx, quickTimeout, func(s *script, r *record) (*record, error) {
		if r != nil && r.Phase == phaseReady {
			r.Phase = phaseWritten
			s.add("save %s", r.encode())
		}
		return r, nil
	})
	return err
}

// serving lists those of the record's units that run.
func (d *Deployment) serving(ctx context.Context) ([]string, error) {
	r := d.record()
	if r == nil || len(r.Units) == 0 {
		return nil, nil
	}
	states, err := d.host.states(ctx, r.Units)
	var names []string
	for _, state := range states {
		if state.active() {
			names = append(names, state.name)
		}
	}
	return names, err
}

// Install puts the staged files in place and makes systemd load them. With
// overlap, it picks new slices and leaves the old ones to [Deployment.Retire].
func (d *Deployment) Install(ctx context.Context, u Unit, check health.Check) error {
	mode := u.Handling.onChange()
	next := install{
		Name: u.Name, Revision: u.Revision(), Paths: u.Paths(d.home()), Units: u.instances(nil),
		Disabled: u.Handling.Disabled, Dormant: u.Dormant(), Quadlet: u.fileName().Quadlet(), Secret: u.WriteOnly(), Check: check.Public(),
		Ties: u.ties(),
	}
	if mode == Overlap {
		taken, err := d.serving(ctx)
		if err != nil {
			return err
		}
		if r := d.record(); r != nil && r.Previous != nil {
			taken = union(taken, r.Previous.Units)
		}
		next.Units = u.instances(taken)
	} else if current := d.current(); current.Name == u.Name && u.Slices > 0 && len(current.Units) == u.Slices && strings.Contains(current.Units[0], "@") {
		// After an overlap the slices have other numbers, and a reload must find them.
		next.Units = current.Units
	}
	// One service that keeps its ties has its links, and a restart that cannot load it stops nothing.
	routine := d.keepsTies(next.Ties) && mode == Restart && len(next.Units) == 1 && strings.HasSuffix(u.Name, ".service")
	links := u.links(d.home(), next.Units[0])
	d.mu.Lock()
	next.Copy, d.attempt = d.staged[next.Revision], next
	delete(d.staged, next.Revision)
	d.mu.Unlock()

	return d.activate(ctx, func(s *script, r *record) (*record, error) {
		if r == nil || next.Copy == "" {
			return nil, errors.New("the update was not staged and begun")
		}
		for _, path := range without(next.Paths, r.Paths) {
			s.add(`keep %s "$dir/originals"`, path)
		}
		renamed := len(r.Current.Paths) == 0 || r.Current.Paths[0] != next.Paths[0]
		d.startAs(mode)
		r = s.switchTo(*r, next, next.Copy, mode, mode == Overlap && renamed)
		if routine && links != nil && !next.Disabled {
			s.add("linked %s || enable %s", links, next.Units)
			s.line("ctl daemon-reload")
		} else {
			s.load(next)
		}
		if mode == Reload {
			for _, unit := range next.Units {
				s.add("reloadable %s || fail %s", unit, unit+` cannot be reloaded; give it an ExecReload=, or use on_change = "restart"`)
			}
		}
		return r, nil
	})
}

// Restore goes back to the files that last served. Where the update had changed
// nothing yet, it restarts nothing.
func (d *Deployment) Restore(ctx context.Context, mode OnChange) error {
	return d.activate(ctx, func(s *script, r *record) (*record, error) {
		switch {
		case r == nil || r.Phase == phaseReady:
			return r, nil
		case r.Previous == nil:
			return nil, errors.New("the host has nothing earlier to go back to")
		case r.Phase == phaseBegun:
			return r, nil
		}
		previous := *r.Previous
		if mode == Overlap && len(without(previous.Units, r.Current.Units)) < len(previous.Units) && r.Current.Revision != previous.Revision {
			mode = Restart
		}
		d.startBackAs(mode)
		r = s.switchTo(*r, previous, r.Backup, mode, mode == Overlap)
		s.load(previous)
		return r, nil
	})
}

func (d *Deployment) startAs(mode OnChange) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.due = mode
}

// reloadOrRestart is for going back to files that may have no ExecReload=.
const reloadOrRestart = "reload_or_restart"

func (d *Deployment) startBackAs(mode OnChange) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case mode != Reload:
		d.due = mode
	case d.due == Reload:
		// The reload never came, so the unit still runs as it did.
		d.due = None
	default:
		d.due = reloadOrRestart
	}
}

// Start makes the units take up the files that were last put in place, if any were.
func (d *Deployment) Start(ctx context.Context) error {
	d.mu.Lock()
	verb := map[OnChange]string{Restart: "restart", Reload: "reload", reloadOrRestart: "reload_or_restart", None: "start", Overlap: "start"}[d.due]
	d.due = ""
	d.mu.Unlock()
	units := time.Duration(len(d.current().Units))
	_, err := d.change(ctx, quickTimeout+units*d.patience(), func(s *script, r *record) (*record, error) {
		if r != nil && verb != "" && !r.Current.Dormant {
			s.add("patience=%s", int(d.patience().Seconds()))
			for _, unit := range r.Current.Units {
				s.add(verb+" %s", unit)
			}
		}
		return r, nil
	})
	return err
}

// patience is how long one unit may take to start. It has a floor, as the time
// that the old process takes to stop counts too.
func (d *Deployment) patience() time.Duration { return max(d.Timeout, 10*time.Second) }

// activate runs a script that changes files, and notes the time for the journal.
func (d *Deployment) activate(ctx context.Context, build func(*script, *record) (*record, error)) error {
	d.remember(inspection{})
	output, err := d.change(ctx, quickTimeout+d.Timeout, build)
	if since, _, _ := strings.Cut(output, "\n"); since != "" {
		current := d.current()
		d.mu.Lock()
		defer d.mu.Unlock()
		d.since, d.attempt = since, current
	}
	return err
}

// switchTo moves to an install whose files are in store. With linger, the files
// that it does not have stay until their units have stopped.
func (s *script) switchTo(r record, next install, store string, mode OnChange, linger bool) *record {
	r = r.answerFor(next)
	r.Phase, r.Current = phaseWritten, next
	s.line("date +%s")
	s.add("save %s", r.encode())
	if mode != Overlap {
		s.stop(without(r.Units, next.Units))
	}
	for _, path := range next.Paths {
		s.add(`put %s "$dir"/%s`, path, store)
	}
	if !linger || next.Revision == Unmanaged && mode != Overlap {
		s.release(without(r.Paths, next.Paths))
	}
	return &r
}

// load makes systemd read the files, and fails before any unit is restarted if it cannot.
func (s *script) load(i install) {
	s.setEnabled(i)
	s.line("ctl daemon-reload")
	for _, unit := range i.Units {
		s.add("loaded %s", unit)
	}
}

// stop comes before a unit's file goes: without it, disable fails and ExecStop= is lost.
func (s *script) stop(units []string) {
	s.each("disable %s", units)
	for _, unit := range units {
		s.add("halt %s", unit)
	}
}

// release puts back what was at the paths before we took them, which is usually nothing.
func (s *script) release(paths []string) {
	for _, path := range paths {
		s.add(`put %s "$dir/originals"`, path)
	}
}

func (s *script) setEnabled(i install) {
	switch {
	case i.Quadlet: // its [Install] section decides
	case i.Disabled:
		s.each("disable %s", i.Units)
	default:
		s.each("enable %s", i.Units)
	}
}

// Retire stops the units and removes the files that the current install does not have.
func (d *Deployment) Retire(ctx context.Context) error {
	_, err := d.change(ctx, quickTimeout+d.Timeout, func(s *script, r *record) (*record, error) {
		if r == nil {
			return nil, nil
		}
		units, paths := without(r.Units, r.Current.Units), without(r.Paths, r.Current.Paths)
		if len(units)+len(paths) == 0 {
			return r, nil
		}
		s.stop(units)
		s.release(paths)
		if len(units) > 0 {
			// Those took with them the links that they shared with the rest, such as those of Also=.
			s.setEnabled(r.Current)
		}
		s.line("ctl daemon-reload")
		r.Units, r.Paths = r.Current.Units, r.Current.Paths
		s.add("save %s", r.encode())
		return r, nil
	})
	return err
}

// Commit marks the unit as ready. A trigger of nil leaves the recorded one.
func (d *Deployment) Commit(ctx context.Context, trigger *string) error {
	d.mu.Lock()
	staged := slices.Collect(maps.Values(d.staged))
	d.mu.Unlock()
	var unmanaged *install
	_, err := d.change(ctx, quickTimeout, func(s *script, r *record) (*record, error) {
		if r == nil {
			return nil, nil
		}
		if r.Current.Revision == Unmanaged {
			// It is back as we found it, and no longer ours.
			unmanaged = &r.Current
			s.prune(nil, nil)
			return nil, nil
		}
		r.Phase, r.ReadyAt = phaseReady, time.Now().UTC()
		r.Units, r.Paths = r.Current.Units, r.Current.Paths
		if trigger != nil {
			r.Trigger = *trigger
		}
		s.add("save %s", r.encode())
		s.prune(r, staged)
		return r, nil
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil && unmanaged != nil {
		d.unmanaged = unmanaged
		clear(d.staged)
	}
	d.littered = err != nil || len(d.staged) > 0
	return err
}

// SetEnabled changes whether the unit starts at boot, and restarts nothing.
func (d *Deployment) SetEnabled(ctx context.Context, u Unit) error {
	_, err := d.change(ctx, quickTimeout+d.Timeout, func(s *script, r *record) (*record, error) {
		if r == nil {
			return nil, errors.New("the unit's record is gone")
		}
		wakes := r.Current.Dormant && !u.Dormant()
		r.Current.Disabled, r.Current.Dormant = u.Handling.Disabled, u.Dormant()
		s.setEnabled(r.Current)
		s.line("ctl daemon-reload")
		s.add("patience=%s", int(d.patience().Seconds()))
		for _, unit := range r.Current.Units {
			if wakes {
				s.add("start %s", unit)
			}
		}
		s.add("save %s", r.encode())
		return r, nil
	})
	return err
}

// Uninstall stops the unit and takes its files off. The record stays until
// [Deployment.Forget], to show that hooks may still be due.
func (d *Deployment) Uninstall(ctx context.Context) error {
	_, err := d.change(ctx, quickTimeout+d.Timeout, func(s *script, r *record) (*record, error) {
		if r == nil {
			return nil, nil
		}
		if r.Phase == phaseBegun && r.Current.Revision == Unmanaged {
			// Nothing of it is ours yet.
			return r, nil
		}
		r.Phase, r.Previous = phaseRemoving, nil
		s.add("save %s", r.encode())
		s.stop(r.Units)
		s.release(r.Paths)
		s.line("ctl daemon-reload")
		return r, nil
	})
	return err
}

// Forget deletes the record, with every copy.
func (d *Deployment) Forget(ctx context.Context) error {
	_, err := d.change(ctx, quickTimeout, func(s *script, _ *record) (*record, error) {
		s.line(`rm -f "$dir/record"`)
		s.prune(nil, nil)
		return nil, nil
	})
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.unmanaged, d.littered = nil, false
		clear(d.staged)
	}
	return err
}

// Untouched reports that an update has begun on a unit that was ready, and has changed no file yet.
func (d *Deployment) Untouched() bool {
	r := d.record()
	return r != nil && r.Phase == phaseBegun && r.Previous != nil
}
