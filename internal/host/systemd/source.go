package systemd

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
)

// A plan shows only the path of a source file, so the state holds only its digest (P10).
// Where an earlier revision is needed, the content comes from the configuration or from a host.

func contentDigest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// identity changes with the file's content, even if that content is withheld or write-only.
func (f File) identity() string {
	switch {
	case f.Version != "":
		return "version " + f.Version
	case f.isArtifact():
		return f.SHA256
	case f.Digest != "":
		return f.Digest
	default:
		return contentDigest(f.Content)
	}
}

// Withhold returns the unit as the state holds it, with a digest in place of the content of each source file.
// A file also counts as a source file if any of the other units has a source file at that path.
func (u Unit) Withhold(others ...Unit) Unit {
	sources := u.Handling.Sources
	for _, other := range others {
		sources = union(sources, other.Handling.Sources)
	}
	revision := u.Revision()
	u.Files = slices.Clone(u.Files)
	for i, f := range u.Files {
		if f.Version == "" && !f.isArtifact() && f.ByHost == nil && slices.Contains(sources, f.Path) {
			u.Files[i].Digest = f.identity()
			u.Files[i].Content = nil
			u.Withheld = revision
			u.Handling.Sources = union(u.Handling.Sources, []string{f.Path})
		}
	}
	return u
}

// WithContent fills in each withheld file whose content any of the other units has.
func (u Unit) WithContent(others ...Unit) Unit {
	for _, other := range others {
		for _, f := range other.Files {
			if u.Withheld != "" && f.Version == "" && f.Digest == "" && !f.isArtifact() {
				u = u.filled(f.Content)
			}
		}
	}
	return u
}

// filled gives the content to each withheld file that has its digest.
func (u Unit) filled(content []byte) Unit {
	digest := contentDigest(content)
	u.Files = slices.Clone(u.Files)
	for i, f := range u.Files {
		if f.Digest == digest {
			u.Files[i].Digest, u.Files[i].Content = "", content
		}
	}
	if !slices.ContainsFunc(u.Files, func(f File) bool { return f.Digest != "" }) {
		u.Withheld = ""
	}
	return u
}

// FetchContent fills in withheld files from the host's own copy of the revision, if the host has such a copy.
// The digests prove what the host sends. A file that cannot be had stays withheld.
func (d *Deployment) FetchContent(ctx context.Context, u Unit) Unit {
	own, found := d.provenInstall(u.Revision())
	for _, f := range u.Files {
		if f.Digest == "" || !found {
			continue
		}
		request := d.host.InScope(d.dir().Script().Call("print_copy_in_base64", f.Path, own.Copy))
		request.Timeout = quickTimeout
		result, _ := d.host.Conn.Run(ctx, request)
		content, _ := base64.StdEncoding.DecodeString(result.Stdout)
		u = u.filled(content)
	}
	return u
}

// Withhold is [Unit.Withhold] for each of the units.
func (us Units) Withhold(others ...Unit) Units {
	return us.mapped(func(u Unit) Unit { return u.Withhold(others...) })
}

// WithContent is [Unit.WithContent] for each of the units.
func (us Units) WithContent(others ...Unit) Units {
	return us.mapped(func(u Unit) Unit { return u.WithContent(others...) })
}

// FetchContent is [Deployment.FetchContent] for each of the units.
func (s *Set) FetchContent(ctx context.Context, us Units) Units {
	return us.mapped(func(u Unit) Unit { return s.deployment(unitKey{u.Name, u.User}).FetchContent(ctx, u) })
}

// Withheld reports whether a unit lacks the content of a source file.
func (us Units) Withheld() bool {
	return slices.ContainsFunc(us, func(u Unit) bool { return u.Withheld != "" })
}

func (us Units) mapped(change func(Unit) Unit) Units {
	changed := slices.Clone(us)
	for i, u := range us {
		changed[i] = change(u)
	}
	return changed
}
