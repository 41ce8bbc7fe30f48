package systemd

import (
	"io"
	"maps"
	"path"
	"slices"
	"strings"
)

// An artifact is a file that the provider knows only by its digest: a source that is larger than
// [MaxFileSize], or a file with a URL. Its content is never in memory or in stored data. See scripts/artifacts.sh.

// MaxArtifactSize is the limit for an artifact.
const MaxArtifactSize = 1 << 30

// Origin is where an artifact comes from. It is no part of the revision, so another mirror rolls nothing.
type Origin struct {
	// URL is set if the hosts download the file.
	URL string `json:"url,omitempty"`
	// Size is set for a source.
	Size int64 `json:"size,omitempty"`
	// Source is the open local file. Only the configured unit of an apply has one.
	Source io.ReaderAt `json:"-"`
}

func (f File) isArtifact() bool { return f.SHA256 != "" }

func (u Unit) artifacts() []File {
	return slices.DeleteFunc(slices.Clone(u.Files), func(f File) bool { return !f.isArtifact() })
}

// WithOrigins takes the origin of each artifact that the configured unit has too.
func (u Unit) WithOrigins(configured Unit) Unit {
	if u.Handling.Origins == nil {
		return u
	}
	u.Handling.Origins = maps.Clone(u.Handling.Origins)
	for _, f := range u.artifacts() {
		for _, other := range configured.artifacts() {
			if other.SHA256 == f.SHA256 {
				u.Handling.Origins[f.Path] = configured.Handling.Origins[other.Path]
			}
		}
	}
	return u
}

// shipsProgram reports a unit with an artifact, and with no prepare that could give systemd further files to load.
func (u Unit) shipsProgram() bool {
	return u.Content != "" && u.Prepare == "" && len(u.artifacts()) > 0
}

// isProgram reports a file that the unit or a companion runs, or an artifact in a directory for programs.
func (u Unit) isProgram(f File) bool {
	if f.isArtifact() && slices.Contains([]string{"bin", "sbin"}, path.Base(path.Dir(f.Path))) {
		return true
	}
	for _, part := range u.withCompanions() {
		for _, setting := range part.settings() {
			if strings.HasPrefix(setting.Key, "Exec") && programOf(setting.Value) == f.Path {
				return true
			}
		}
	}
	return false
}
