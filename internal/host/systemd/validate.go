package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// A command such as `nginx -t` reads the files at their real paths. So the new files are put in place for the
// command, and the earlier files are put back whatever it says. systemd is told nothing, and no hook has run yet.

// Validate runs the unit's validate command, if it has one. It comes between [Deployment.Begin] and [Deployment.Install].
func (d *Deployment) Validate(ctx context.Context, u Unit) error {
	return validateInPlace(ctx, []unitMove{{Deployment: d, unit: u}})
}

// validateInPlace has the new files of all the units in place while it runs their commands.
func validateInPlace(ctx context.Context, moves []unitMove) (err error) {
	if !slices.ContainsFunc(moves, func(p unitMove) bool { return p.unit.Handling.Validate != "" }) {
		return nil
	}
	secret := false
	for _, p := range moves {
		secret = secret || p.unit.WriteOnly()
		if err := p.refreshRecord(ctx); err != nil {
			return err
		}
		before := p.record()
		if before == nil {
			return errNoRecord
		}
		defer func() { err = cmp.Or(err, p.putBack(context.WithoutCancel(ctx), *before)) }()
		if err := p.putInPlace(ctx, p.unit, *before); err != nil {
			return err
		}
	}
	for _, p := range moves {
		if p.unit.Handling.Validate == "" {
			continue
		}
		err := p.host.Shell(ctx, command.Unix(p.unit.Handling.Validate), nil, p.Timeout)
		if printed, ok := errors.AsType[*rolling.OutputError](err); ok && secret {
			printed.Output = withheldOutput
		}
		if err != nil {
			return fmt.Errorf("validate refuses the new files of %s: %w", p.unit.Name, err)
		}
	}
	return nil
}

// putInPlace changes only files. It first saves the record as an install does, so that the record covers what a killed run leaves.
func (d *Deployment) putInPlace(ctx context.Context, u Unit, r record) error {
	next := d.describeInstall(u)
	d.mu.Lock()
	next.Copy = d.staged[next.Revision].name
	d.mu.Unlock()
	if next.Copy == "" {
		return errors.New("the update was not staged")
	}
	if err := d.recordOriginals(ctx, &r, next); err != nil {
		return err
	}
	_, err := d.change(ctx, quickTimeout+d.Timeout, func(s *scripts.Script, _ *record) (*record, error) {
		keepOriginals(s, without(next.Paths, r.Paths))
		r.Paths = union(r.Paths, next.Paths)
		r.Phase = phaseWritten
		r.Current = next
		r.save(s)
		for _, path := range next.Paths {
			s.Call("install_copy", path, next.Copy)
		}
		for _, path := range without(r.Paths, next.Paths) {
			s.Call("install_copy", path, originalsStore)
		}
		return &r, nil
	})
	return err
}

// putBack undoes as much as [Deployment.putInPlace] has done. before is the record as it was until then.
func (d *Deployment) putBack(ctx context.Context, before record) error {
	return d.edit(ctx, quickTimeout+d.Timeout, func(s *scripts.Script, r *record) {
		for _, path := range r.Paths {
			switch {
			case !slices.Contains(before.Current.Paths, path):
				s.Call("install_copy", path, originalsStore)
			case before.Phase == phaseBegun:
				s.Call("restore_copy", path, before.Backup, before.Current.Copy)
			default:
				// After an unfinished update, the backup belongs to the previous install.
				s.Call("install_copy", path, before.Current.Copy)
			}
		}
		removeDirs(s, without(r.Dirs, before.Dirs), nil)
		*r = before
		r.save(s)
	})
}
