package systemd

import (
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// ModeRule says which mode a file gets that was given none. No file becomes readable to more people than it was (P10).
type ModeRule string

const (
	// KeepMode gives the mode of the file that was there, or else 0644, or 0755 for a program.
	KeepMode ModeRule = "keep"
	// Private does the same, but only the owner may use a file that everyone could read.
	Private ModeRule = "private"
)

// otherModeMark starts the line in which staging reports a file whose mode is not [File.Mode].
const otherModeMark = "rolling-other-mode "

// setOwnerAndMode gives a staged file its owner and its mode. What the unit does not
// say comes from the file that was there before the unit took the path, and no update widens a mode.
func setOwnerAndMode(s *scripts.Script, u Unit, f File, rule ModeRule, r *record) {
	installed := ""
	if r != nil && slices.Contains(r.Paths, f.Path) {
		installed = r.Current.Copy + f.Path
	}
	s.Call("set_staged_owner", f.Path, installed, f.Owner, f.Group)
	if rule == "" {
		s.Call("set_staged_mode", f.Path, f.Mode)
	} else {
		s.Call("inherit_staged_mode", f.Path, installed, rule, f.Mode, otherModeMark+pathMark(f.Path), u.newFileMode(f))
	}
}

// newFileMode is for a file that was given no mode, and that replaces no other file.
func (u Unit) newFileMode(f File) uint32 {
	if u.isProgram(f) {
		return 0o755
	}
	return defaultMode
}

// pathMark stands for a path in [Status.OtherModes].
func pathMark(path string) string { return revision.Digest("path/1", path, 8) }

// cutOtherModes takes the lines of [setOwnerAndMode] out of the output of staging.
func cutOtherModes(output string) (marks []string, rest string) {
	for line := range strings.Lines(output) {
		if mark, found := strings.CutPrefix(line, otherModeMark); found {
			marks = append(marks, strings.TrimSpace(mark))
		} else {
			rest += line
		}
	}
	return marks, rest
}

// givesModeTo reports whether the unit gives a mode to one of the files with these marks. For example, adding
// mode = "0644" leaves the revision as it is, but changes a file that has kept the mode 0600 on the host.
func (u Unit) givesModeTo(marks []string) bool {
	return slices.ContainsFunc(u.Files, func(f File) bool {
		return u.Handling.Modes[f.Path] == "" && slices.Contains(marks, pathMark(f.Path))
	})
}

// NewlyGivenMode names a file to which u gives a mode, and stored, of the same revision, gives none.
// It is "" if there is no such file.
func (u Unit) NewlyGivenMode(stored Unit) string {
	for _, f := range u.Files {
		if u.Handling.Modes[f.Path] == "" && stored.Handling.Modes[f.Path] != "" && u.Revision() == stored.Revision() {
			return f.Path
		}
	}
	return ""
}

// LacksModesOf reports whether a file on the host has kept its own mode, where the unit now gives that file a mode.
func (s Status) LacksModesOf(u Unit) bool {
	return s.OtherModes != "" && u.givesModeTo(strings.Fields(s.OtherModes))
}
