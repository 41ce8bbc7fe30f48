package systemd

import "slices"

// ChangedSources lists the paths of the source files whose content differs from that in an earlier unit.
func (u Unit) ChangedSources(earlier Unit) []string {
	var paths []string
	for _, f := range u.Files {
		changed := func(old File) bool { return old.Path == f.Path && old.identity() != f.identity() }
		if slices.Contains(u.Handling.Sources, f.Path) && slices.ContainsFunc(earlier.Files, changed) {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

// SourceDigest is the SHA-256 digest of the source file with the path, or "" if the unit has no file there.
func (u Unit) SourceDigest(path string) string {
	if i := slices.IndexFunc(u.Files, func(f File) bool { return f.Path == path }); i >= 0 {
		return u.Files[i].identity()
	}
	return ""
}
