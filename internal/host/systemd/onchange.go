package systemd

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A file can have its own on_change. An update then does the most that any changed part of the unit asks for.

// byEffect lists the modes from the least to the most that they do. A unit with [Overlap] has no file with a mode of its own.
var byEffect = []OnChange{None, Reload, Restart, Overlap}

func stronger(a, b OnChange) OnChange {
	if slices.Index(byEffect, b) > slices.Index(byEffect, a) {
		return b
	}
	return a
}

// OnChangeOf is the mode of the file at the path.
func (h Handling) OnChangeOf(path string) OnChange { return cmp.Or(h.FileOnChange[path], h.onChange()) }

// Strongest is the mode for a change of which nothing is known, such as a takeover.
func (h Handling) Strongest() OnChange {
	mode := h.onChange()
	for _, own := range h.FileOnChange {
		mode = stronger(mode, own)
	}
	return mode
}

// Update is what decides the mode of one host's update.
type Update struct {
	// From is not [Unit.Known] unless the host runs a stored revision.
	From, To Unit
	// Drifted is [Status.Drifted].
	Drifted string
	// Forced is set if the host is due whatever its files say, as after a member trigger.
	Forced bool
}

// withDroppedFiles adds the own mode of each file that only one side of the update has, as the configuration
// no longer has that mode for a dropped file. The undo of the update, which brings the file back, gets the same mode.
func (h Handling) withDroppedFiles(update Update) Handling {
	if h.OnChange == Overlap {
		return h
	}
	modes := map[string]OnChange{}
	addMissing := func(having, lacking Unit) {
		for path, mode := range having.Handling.FileOnChange {
			if !slices.ContainsFunc(lacking.Files, func(f File) bool { return f.Path == path }) {
				modes[path] = mode
			}
		}
	}
	addMissing(update.From, update.To)
	addMissing(update.To, update.From)
	maps.Copy(modes, h.FileOnChange)
	h.FileOnChange = modes
	return h
}

func (u Unit) hasFileModes() bool { return len(u.Handling.FileOnChange) > 0 }

// OnChangeFor is the mode of the update. Where nothing differs, as in a repair, that is the unit's own mode.
func (h Handling) OnChangeFor(update Update) OnChange {
	h = h.withDroppedFiles(update)
	if len(h.FileOnChange) == 0 || !update.From.Known() || !update.To.Known() {
		return h.Strongest()
	}
	changed := changedFiles(update.From, update.To)
	if update.Drifted != "" {
		changed = append(changed, strings.Split(update.Drifted, ", ")...)
	}
	mode := None
	if len(changed) == 0 || update.Forced || update.From.revisionWithoutFiles() != update.To.revisionWithoutFiles() {
		mode = h.onChange()
	}
	for _, path := range changed {
		mode = stronger(mode, h.OnChangeOf(path))
	}
	return mode
}

// changedFiles lists the paths of the files that the two units do not have alike.
func changedFiles(a, b Unit) []string {
	type description struct {
		identity, owner, group string
		mode                   uint32
	}
	describe := func(u Unit) map[string]description {
		files := map[string]description{}
		for _, f := range u.Files {
			files[f.Path] = description{f.identity(), f.Owner, f.Group, f.Mode}
		}
		return files
	}
	inA, inB := describe(a), describe(b)
	paths := union(slices.Sorted(maps.Keys(inA)), slices.Sorted(maps.Keys(inB)))
	return slices.DeleteFunc(paths, func(path string) bool { return inA[path] == inB[path] })
}

func (u Unit) revisionWithoutFiles() string {
	u.Files, u.Withheld = nil, ""
	return u.Revision()
}

// ForUpdate returns the unit with the mode of the update in place of its own mode. It serves [Unit.SeamlessFrom].
func (u Unit) ForUpdate(update Update) Unit {
	update.To = u
	u.Handling.OnChange = u.Handling.OnChangeFor(update)
	return u
}

// onChangeTo is the mode that brings the host's processes to a revision, by the rules of the configured unit.
func (d *Deployment) onChangeTo(revision string, configured Unit, forced bool) OnChange {
	handling, running := configured.Handling, d.runningInstalls()
	hasFileModes := configured.hasFileModes() || slices.ContainsFunc(d.Stored, Unit.hasFileModes)
	if !hasFileModes || len(running) == 0 {
		return handling.Strongest()
	}
	known := map[string]Unit{configured.Revision(): configured}
	for _, u := range d.Stored {
		known[u.Revision()] = u
	}
	d.mu.Lock()
	update := Update{To: known[revision], Drifted: d.drifted, Forced: forced}
	d.mu.Unlock()
	// A process that runs the revision already needs nothing, unless the update is a repair.
	others := slices.DeleteFunc(slices.Clone(running), func(i install) bool { return i.Revision == revision })
	if len(others) > 0 {
		running = others
	}
	mode := None
	for _, old := range running {
		update.From = known[old.Revision]
		mode = stronger(mode, handling.OnChangeFor(update))
	}
	return mode
}
