package systemd

import (
	"context"
	"fmt"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Move changes the units of a group's member to the wanted units, in the steps Stage, Begin, Activate, Retire
// and Commit. It starts from the records on the member, so it also finishes or undoes an interrupted move.
type Move struct {
	Set *Set
	To  Units
	// Undo prefers the member's own copies of what it last served.
	Undo bool
	// Proven is [Deployment.Proven].
	Proven []Unit
	Warn   func(summary, detail string)

	moves []unitMove
}

// unitMove is one unit's share of a move.
type unitMove struct {
	*Deployment
	unit   Unit
	action action
}

type action int

const (
	// stay leaves a unit alone.
	stay action = iota
	// startAgain is for a unit that has the right files and has stopped, as when a unit that it requires has failed.
	startAgain
	// resume is for an update that began and changed no file.
	resume
	// replace stages and installs the wanted revision.
	replace
	// restore goes back to what last served on the member.
	restore
	// remove gives back what the unit has taken over.
	remove
)

// Stage chooses an action for each unit, and copies the new files to the member. It changes nothing that runs.
func (m *Move) Stage(ctx context.Context) error {
	for _, u := range m.To {
		m.Set.deployment(unitKey{u.Name, u.User})
	}
	m.moves = nil
	for _, key := range m.Set.unitKeys() {
		unit, wanted := m.To.find(Unit{Name: key.name, User: key.user})
		p := unitMove{Deployment: m.Set.deployment(key), unit: unit}
		p.Proven, p.Stored = m.Proven, m.Set.Stored
		status := p.CachedStatus()
		if wanted {
			var err error
			if status, err = p.Inspect(ctx, unit); err != nil {
				return err
			}
		} else if !status.Managed() && status.Previous == "" {
			continue
		}
		p.action = m.choose(p, status, wanted)
		m.moves = append(m.moves, p)
	}
	if err := m.each(func(p unitMove) error { return p.CheckRemoval(ctx, Restart) }, remove); err != nil {
		return err
	}
	err := m.each(func(p unitMove) error { return p.Stage(ctx, p.unit, m.Warn, m.To...) }, replace)
	if err != nil {
		// If this sweep fails, the next move sweeps again.
		_ = m.each(func(p unitMove) error { return p.Sweep(ctx) }, replace)
	}
	return err
}

func (m *Move) choose(p unitMove, status Status, wanted bool) action {
	revision := p.unit.Revision()
	switch {
	case !wanted && m.Undo && status.Previous == Unmanaged:
		return restore
	case !wanted:
		return remove
	case status.Revision == revision && status.State == rolling.Ready:
		return stay
	case status.Revision == revision && status.State == rolling.Broken:
		return startAgain
	case status.Revision == revision && p.Untouched():
		return resume
	case status.Previous == revision && m.Undo:
		return restore
	default:
		return replace
	}
}

// each calls do for the units that have one of the actions, and stops at the first error.
func (m *Move) each(do func(unitMove) error, actions ...action) error {
	for _, p := range m.moves {
		if slices.Contains(actions, p.action) {
			if err := do(p); err != nil {
				return fmt.Errorf("%s: %w", p.unit.Name, err)
			}
		}
	}
	return nil
}

// Changes reports whether any file will change.
func (m *Move) Changes() bool {
	return slices.ContainsFunc(m.moves, func(p unitMove) bool {
		return p.action == replace || p.action == restore || p.action == remove
	})
}

// Disrupts reports whether the move takes the member out of service.
func (m *Move) Disrupts() bool {
	return slices.ContainsFunc(m.moves, func(p unitMove) bool {
		next := newInstall(p.unit, p.host.Home())
		mode := effectiveMode(p.onChangeTo(next.Revision, p.unit, false), next, p.runningInstalls())
		getsFiles := p.action == replace || p.action == restore
		return p.action == remove || (getsFiles && mode == Restart)
	})
}

// Begin marks the units that will change as not ready, and runs their validate commands.
func (m *Move) Begin(ctx context.Context) error {
	if err := m.each(func(p unitMove) error { return p.Unmark(ctx) }, restore); err != nil {
		return err
	}
	if err := m.each(func(p unitMove) error { return p.Begin(ctx, p.unit) }, replace, remove); err != nil || m.Undo {
		return err
	}
	return validateInPlace(ctx, slices.DeleteFunc(slices.Clone(m.moves), func(p unitMove) bool { return p.action != replace }))
}

// Activate puts all files in place before it starts any unit, as units need each other.
func (m *Move) Activate(ctx context.Context) error {
	err := m.each(func(p unitMove) error {
		switch p.action {
		case remove:
			return p.Uninstall(ctx, Leave, Restart)
		case restore:
			return p.Restore(ctx, p.unit)
		default:
			return p.Install(ctx, p.unit, Installation{Undo: m.Undo})
		}
	}, remove, restore, replace)
	if err != nil {
		return err
	}
	if err := m.each(func(p unitMove) error { return p.checkLoaded(ctx) }, restore, replace); err != nil {
		return err
	}
	return m.startAll(ctx)
}

// startAll stops at the first error of an update. An undo starts every unit that it can, and then returns its first error.
func (m *Move) startAll(ctx context.Context) error {
	var first error
	for _, p := range slices.SortedStableFunc(slices.Values(m.moves), byStartOrder) {
		var err error
		if p.action == remove {
			err = p.Start(ctx)
		} else {
			err = m.start(ctx, p)
		}
		if err != nil && first == nil {
			first = fmt.Errorf("%s: %w", p.unit.Name, err)
		}
		if first != nil && !m.Undo {
			break
		}
	}
	return first
}

// byStartOrder puts what is given back first. Sockets and networks follow, as their restart stops the services that use them.
func byStartOrder(a, b unitMove) int {
	rank := func(p unitMove) int {
		switch {
		case p.action == remove:
			return 0
		case p.unit.socket() || p.unit.network():
			return 1
		default:
			return 2
		}
	}
	return rank(a) - rank(b)
}

// start enables or disables the unit as configured, and starts it.
// An unchanged unit is started too if the restart of its socket or network may have stopped it.
func (m *Move) start(ctx context.Context, p unitMove) error {
	now := p.CachedStatus()
	toggled := now.Disabled != p.unit.Handling.Disabled || now.Dormant != p.unit.Dormant()
	if p.unit.Known() && toggled {
		if err := p.SetEnabled(ctx, p.unit); err != nil {
			return err
		}
	}
	mayHaveStopped := slices.ContainsFunc(m.moves, func(other unitMove) bool {
		isItsSocket := other.unit.socket() && other.unit.fileName().Prefix == p.unit.fileName().Prefix
		mayBeItsNetwork := other.unit.network() && p.unit.fileName().Quadlet()
		return other.action != stay && (isItsSocket || mayBeItsNetwork)
	})
	if p.action == startAgain || (p.action == stay && mayHaveStopped) {
		p.planStart(startPlan{mode: None, back: m.Undo})
	}
	return p.Start(ctx)
}

// Watch proves the units that change, and watches the others and the services that ran before.
func (m *Move) Watch() host.Watch {
	var watches []host.Watch
	for _, p := range m.moves {
		watches = append(watches, p.watch(p.action == stay), p.WatchServices())
	}
	return host.InTurn(watches...)
}

// Retire stops the old slices, and removes the files that no unit has any more.
func (m *Move) Retire(ctx context.Context) error {
	return m.each(func(p unitMove) error { return p.Retire(ctx) }, replace, restore)
}

// Commit marks the units as ready, and forgets those that were removed.
func (m *Move) Commit(ctx context.Context) error {
	if err := m.each(func(p unitMove) error { return p.Forget(ctx) }, remove); err != nil {
		return err
	}
	return m.each(func(p unitMove) error { return p.Commit(ctx, nil) }, resume, replace, restore)
}
