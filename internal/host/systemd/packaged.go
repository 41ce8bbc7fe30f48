package systemd

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A packaged unit has no content. The host's own unit file is only read, and the owner adds drop-ins and files.

// Known reports a whole unit, as opposed to a zero unit or one of which only the name is known.
func (u Unit) Known() bool { return u.Content != "" || u.Packaged }

// checkHostUnit reads the host's own file of a packaged unit, which the plan could not see.
// It refuses an on_change that the unit could not follow.
func (d *Deployment) checkHostUnit(ctx context.Context, u Unit) error {
	if !u.Packaged {
		return nil
	}
	path := u.unitPath(d.host.Home())
	r := d.record()
	s := d.dir().Script().Call("check_not_masked", path)
	hidden := r != nil && slices.Contains(r.Paths, path)
	s.Call("print_host_unit", path, hidden)
	text, err := d.host.Run(ctx, s, quickTimeout)
	if err != nil {
		return err
	}
	whole := u
	whole.Content = text
	whole.Packaged = false
	if whole.RefusesStop() && u.Handling.Strongest() == Restart {
		return fmt.Errorf(`the host's %s has RefuseManualStop=, which forbids a restart; use on_change = "reload" or "none"`, u.Name)
	}
	planned, actual := u.startInputs(), whole.startInputs()
	for _, f := range u.Files {
		if u.Handling.OnChangeOf(f.Path) == Reload && actual[f.Path] != nil && planned[f.Path] == nil {
			return fmt.Errorf(`the host's %s reads %s only when it starts, so a reload would not deliver that file; `+
				`give the file on_change = "restart"`, u.Name, f.Path)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hostAlso = whole.alsoEnabled()
	return nil
}

// describeInstall is [newInstall] for a staged unit, with what the host's own unit file adds.
func (d *Deployment) describeInstall(u Unit) install {
	i := newInstall(u, d.host.Home())
	if u.Packaged {
		d.mu.Lock()
		defer d.mu.Unlock()
		i.Also = union(i.Also, d.hostAlso)
	}
	return i
}

// startDigestBefore is the [Unit.StartDigest] of a running unit that u is about to take over. shown is what `systemctl cat` prints.
func (u Unit) startDigestBefore(name, shown, home string) string {
	if !u.Packaged {
		return Unit{Name: name, Content: shown}.StartDigest()
	}
	replacesDropIn := slices.ContainsFunc(u.Paths(home), func(path string) bool { return strings.Contains(shown, "# "+path+"\n") })
	if replacesDropIn {
		return ""
	}
	// The digest of a packaged unit covers only what the owner adds, which is nothing yet.
	return Unit{Name: name, Packaged: true}.StartDigest()
}
