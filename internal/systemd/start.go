package systemd

import (
	"context"
	"slices"
	"strings"
	"time"
)

// startPlan is how the units are to take up the files that were last put in place.
type startPlan struct {
	// mode is "" if there is nothing to do.
	mode OnChange
	// back is set for an undo, in which no task runs.
	back bool
	// running are the installs whose processes may still run.
	running []install
	// returning are the units that go back to their originals.
	returning []original
}

// changed reports whether a support unit runs with other settings, or may. Known is set if that is certain.
func (p startPlan) changed(c component) (changed, known bool) {
	for _, old := range p.running {
		components := old.components()
		i := slices.IndexFunc(components, func(other component) bool { return other.Unit == c.Unit })
		if i < 0 || components[i].Digest == "" {
			changed = true
		} else if components[i].Digest != c.Digest {
			return true, true
		}
	}
	return changed || len(p.running) == 0, false
}

func (d *Deployment) plan(due startPlan) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.due = due
}

// wokenMark is what the script prints when it has restarted a dormant service.
const wokenMark = "woken"

// Start makes the units take up the files that were last put in place, if any were.
func (d *Deployment) Start(ctx context.Context) error {
	d.mu.Lock()
	due, edited, woken := d.due, d.edited, d.woken
	d.due = startPlan{}
	d.mu.Unlock()
	if due.mode == "" {
		return nil
	}
	current := d.current()
	jobs := time.Duration(len(current.components()) + len(due.returning))
	halts := false
	output, err := d.change(ctx, quickTimeout+jobs*d.patience(), func(s *script, r *record) (*record, error) {
		if r == nil {
			return nil, nil
		}
		s.add("patience=%s", int(d.patience().Seconds()))
		s.restartOriginals(due)
		switch {
		case r.Phase == phaseRemoving || current.Revision == Unmanaged:
		case current.Dormant:
			s.wake(current, due, woken)
		default:
			halts = s.startSupport(current, due, edited)
			s.startServices(current, due)
		}
		return r, nil
	})
	d.mu.Lock()
	d.woken = woken || strings.Contains(output, wokenMark)
	d.mu.Unlock()
	if err != nil || (!halts && !due.back && len(due.returning) == 0) {
		return err
	}
	return d.host.revive(ctx, d.expectedServices())
}

func (s *script) restartOriginals(due startPlan) {
	for _, o := range due.returning {
		reloads := o.Launch != "" && !slices.ContainsFunc(due.running, func(old install) bool { return old.Launch != o.Launch })
		switch {
		case due.mode == None:
			s.add("go_back start %s", o.Unit)
		case reloads:
			s.add("go_back reload_or_restart %s", o.Unit)
		default:
			s.add("go_back restart %s", o.Unit)
		}
	}
}

// wake restarts a service that is only installed, if a socket has started it. Its old process would otherwise go on (P3).
func (s *script) wake(current install, due startPlan, woken bool) {
	if len(due.running) == 0 || len(current.Units) != 1 || current.RefusesStop {
		return
	}
	s.add("unit=%s", current.Units[0])
	if !woken {
		s.line(`running "$unit" && ! task "$unit" || exit 0`)
		s.line(`case $(prop TriggeredBy "$unit") in *.socket*) ;; *) exit 0 ;; esac`)
	}
	s.add(`echo %s; restart "$unit"`, wokenMark)
}

// startSupport starts sockets, timers, networks and the like, and reports whether that may have stopped other services.
func (s *script) startSupport(current install, due startPlan, edited bool) (halts bool) {
	for _, c := range current.components() {
		if c.Role != support && c.Network == "" {
			continue
		}
		switch changed, known := due.changed(c); {
		case due.mode != Restart || (!changed && !edited):
			s.add("running %s || restart %[1]s", c.Unit)
		case c.Network != "" && known:
			s.add("renew_network %s %s", c.Unit, c.Network)
			halts = true
		default:
			s.add("restart %s", c.Unit)
			halts = true
		}
	}
	return halts || strings.HasSuffix(current.Name, ".socket")
}

func (s *script) startServices(current install, due startPlan) {
	verb := map[OnChange]string{Restart: "restart", Reload: "reload", None: "start", Overlap: "start"}[due.mode]
	var companions []string
	for _, c := range current.components() {
		own := slices.Contains(current.Units, c.Unit)
		switch {
		case c.Role == support || c.Network != "":
		case c.Role == triggered:
			if due.mode == Restart {
				s.add("! running %s || go_back restart %[1]s", c.Unit)
			}
		case !own && due.mode != Restart && len(due.running) > 0:
			s.add("go_back start %s", c.Unit)
		case due.back && due.mode == Reload:
			// The earlier files may have no ExecReload=.
			s.add("go_back reload_or_restart %s", c.Unit)
		case due.back:
			s.add("go_back "+verb+" %s", c.Unit)
		case !own && due.mode == Reload:
			s.add("start %s", c.Unit)
		case !own:
			companions = append(companions, c.Unit)
		case current.RefusesStop && due.mode == Restart:
			// The plan has refused this wherever the unit runs.
			s.add("start %s", c.Unit)
		default:
			// In one transaction, systemd keeps to the order that the units ask for.
			s.add(verb+" %s", append(companions, c.Unit))
			companions = nil
		}
	}
	s.each(verb+" %s", companions)
}

// patience is how long one unit may take to start. It has a floor, as the time
// that the old process takes to stop counts too.
func (d *Deployment) patience() time.Duration { return max(d.Timeout, 10*time.Second) }
