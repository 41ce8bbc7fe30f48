package systemd

import (
	"context"
	"fmt"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Move takes a member's units to the wanted ones: Stage, Begin, Activate, Retire
// and Commit. It goes by the records on the member, so it also finishes or
// undoes a move that was interrupted.
type Move struct {
	Set *Set
	To  Units
	// Undo prefers the member's own copies of what it last served.
	Undo bool
	Warn func(summary, detail string)

	parts []part
}

// part is one unit's share of a move.
type part struct {
	*Deployment
	unit   Unit
	way    way
	status Status
}

type way int

const (
	stay way = iota
	// revive is for a unit that has the right files and has stopped, as when one that it needs failed.
	revive
	// resume is for an update that began and changed no file.
	resume
	replace
	restore
	remove
)

// Stage learns what is to do, and changes nothing that runs.
func (m *Move) Stage(ctx context.Context) error {
	for _, u := range m.To {
		m.Set.deployment(place{u.Name, u.User})
	}
	m.parts = nil
	for _, at := range m.Set.places() {
		p := part{Deployment: m.Set.deployment(at)}
		var wanted bool
		var err error
		if p.unit, wanted = m.To.find(Unit{Name: at.name, User: at.user}); wanted {
			p.status, err = p.Inspect(ctx, p.unit)
		} else if p.status = p.Recall(); !p.status.Managed() && p.status.Previous == "" {
			continue
		}
		if err != nil {
			return err
		}
		p.way = m.choose(p, wanted)
		m.parts = append(m.parts, p)
	}
	err := m.each(func(p part) error { return m.stage(ctx, p) }, replace)
	if err != nil {
		// The next move sweeps what this cannot.
		_ = m.each(func(p part) error { return p.Sweep(ctx) }, replace)
	}
	return err
}

func (m *Move) choose(p part, wanted bool) way {
	status, revision := p.status, p.unit.Revision()
	switch {
	case !wanted && m.Undo && status.Previous == Unmanaged:
		return restore
	case !wanted:
		return remove
	case status.Revision == revision && status.State == rolling.Ready:
		return stay
	case status.Revision == revision && status.State == rolling.Broken:
		return revive
	case status.Revision == revision && p.Untouched():
		return resume
	case status.Previous == revision && (m.Undo || p.unit.lacksSecrets()):
		return restore
	default:
		return replace
	}
}

func (u Unit) lacksSecrets() bool {
	return slices.ContainsFunc(u.Files, func(f File) bool { return f.Version != "" && f.Secret == nil })
}

func (m *Move) stage(ctx context.Context, p part) error {
	warnings, err := p.Stage(ctx, p.unit, m.To...)
	if len(warnings) > 0 {
		m.Warn(Ignored(p.unit, warnings))
	}
	return err
}

func (m *Move) each(do func(part) error, ways ...way) error {
	for _, p := range m.parts {
		if slices.Contains(ways, p.way) {
			if err := do(p); err != nil {
				return fmt.Errorf("%s: %w", p.unit.Name, err)
			}
		}
	}
	return nil
}

// Changes reports whether any file will change.
func (m *Move) Changes() bool {
	return slices.ContainsFunc(m.parts, func(p part) bool { return p.way == replace || p.way == restore || p.way == remove })
}

// Disrupts reports whether that takes the member out of service.
func (m *Move) Disrupts() bool {
	return slices.ContainsFunc(m.parts, func(p part) bool {
		return p.way == remove || (p.way == replace || p.way == restore) && !p.unit.Seamless(p.unit)
	})
}

// Begin marks the units that will change as not ready.
func (m *Move) Begin(ctx context.Context) error {
	if err := m.each(func(p part) error { return p.Unmark(ctx) }, restore); err != nil {
		return err
	}
	return m.each(func(p part) error { return p.Begin(ctx, p.unit) }, replace, remove)
}

// Activate puts all files in place before it starts any unit, as units need each other.
func (m *Move) Activate(ctx context.Context) error {
	err := m.each(func(p part) error {
		switch p.way {
		case remove:
			return p.Uninstall(ctx)
		case restore:
			return p.Restore(ctx, p.unit.Handling.onChange())
		default:
			return p.Install(ctx, p.unit, health.Check{})
		}
	}, remove, restore, replace)
	if err != nil {
		return err
	}
	// Restarting a socket stops its service, so sockets go first.
	for _, sockets := range []bool{true, false} {
		err := m.each(func(p part) error {
			if sockets != p.unit.socket() {
				return nil
			}
			return m.start(ctx, p)
		}, stay, revive, resume, restore, replace)
		if err != nil {
			return err
		}
	}
	return nil
}

func (u Unit) socket() bool { return u.fileName().Suffix == "socket" }

func (m *Move) start(ctx context.Context, p part) error {
	if now := p.Recall(); p.unit.Content != "" && (now.Disabled != p.unit.Handling.Disabled || now.Dormant != p.unit.Dormant()) {
		if err := p.SetEnabled(ctx, p.unit); err != nil {
			return err
		}
	}
	if p.way == revive || p.way == stay && slices.ContainsFunc(m.parts, func(other part) bool {
		return other.way != stay && other.unit.socket() && other.unit.fileName().Prefix == p.unit.fileName().Prefix
	}) {
		p.startAs(None)
	}
	return p.Start(ctx)
}

// Retire stops the old slices, and removes the files that no unit has any more.
func (m *Move) Retire(ctx context.Context) error {
	if err := m.each(func(p part) error { return p.Forget(ctx) }, remove); err != nil {
		return err
	}
	return m.each(func(p part) error { return p.Retire(ctx) }, replace, restore)
}

// Commit marks the units as ready.
func (m *Move) Commit(ctx context.Context) error {
	return m.each(func(p part) error { return p.Commit(ctx, nil) }, resume, replace, restore)
}
