package systemd

import (
	"context"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
)

// A configured unit may have files that differ by host. A host is only ever given what [Unit.For] or [Unit.At] returns:
// a plain unit with that host's content, and with the revision that a configuration of that content alone would have.

// VariesByHost reports whether each host has a revision of its own. Write-only content is no part of any revision.
func (u Unit) VariesByHost() bool {
	return slices.ContainsFunc(u.Files, func(f File) bool { return f.ByHost != nil })
}

// WithHostRevisions fills in [Handling.HostRevisions]. The unit must have all its content.
func (u Unit) WithHostRevisions() Unit {
	if !u.VariesByHost() {
		return u
	}
	revisions := map[string]string{}
	for _, f := range u.Files {
		for key := range f.ByHost {
			hasAllFiles := !slices.ContainsFunc(u.Files, func(f File) bool { return f.lacksContentFor(key) })
			if hasAllFiles && revisions[key] == "" {
				revisions[key] = u.For(key).Revision()
			}
		}
	}
	u.Handling.HostRevisions = revisions
	return u
}

func (f File) lacksContentFor(key string) bool {
	_, found := f.ByHost[key]
	return f.ByHost != nil && !found
}

// Lacks names a file that has no content for the host, with the argument that should give it. Both are "" if there is no such file.
func (u Unit) Lacks(key string) (path, argument string) {
	for _, f := range u.Files {
		switch {
		case f.lacksContentFor(key):
			return f.Path, "content_by_host"
		case f.SecretByHost != nil && f.SecretByHost[key] == nil:
			return f.Path, "content_wo_by_host"
		}
	}
	return "", ""
}

// RevisionOn is the revision of [Unit.For].
func (u Unit) RevisionOn(key string) string {
	if own, found := u.Handling.HostRevisions[key]; found {
		return own
	}
	return u.Revision()
}

// For is the unit as the host with the key gets it.
func (u Unit) For(key string) Unit { return u.pick(key, key) }

// At is the unit for a host that is to have one of [Handling.HostRevisions]. That may be the revision
// of another key, as after a host's key was renamed. The write-only content is the given key's in any case.
func (u Unit) At(revision, key string) (Unit, bool) {
	if u.Handling.HostRevisions[key] == revision && revision != "" {
		return u.For(key), true
	}
	for other, own := range u.Handling.HostRevisions {
		if own == revision {
			return u.pick(other, key), true
		}
	}
	return Unit{}, false
}

func (u Unit) pick(contentKey, secretKey string) Unit {
	if u.Withheld != "" && u.VariesByHost() {
		u.Withheld = u.Handling.HostRevisions[contentKey]
	}
	u.Handling.HostRevisions = nil
	u.Files = slices.Clone(u.Files)
	for i, f := range u.Files {
		if f.ByHost != nil {
			f.Content = f.ByHost[contentKey]
		}
		if f.SecretByHost != nil {
			f.Secret = f.SecretByHost[secretKey]
		}
		f.ByHost = nil
		f.SecretByHost = nil
		u.Files[i] = f
	}
	return u
}

// SecretsByHost lists the paths of the files whose write-only content differs by host.
func (u Unit) SecretsByHost() []string {
	var paths []string
	for _, f := range u.Files {
		if f.SecretByHost != nil {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

// WithoutSecretsByHost returns the unit with only the write-only content that all hosts share.
func (u Unit) WithoutSecretsByHost() Unit {
	u.Files = slices.Clone(u.Files)
	for i := range u.Files {
		u.Files[i].SecretByHost = nil
	}
	return u
}

// HasContentOf reports whether the host, which runs from, has the content of u already. That is so if u differs from the
// installed revision only in the versions of the write-only files at the paths, and the content of those files is the same.
func (d *Deployment) HasContentOf(ctx context.Context, u, from Unit, paths []string) bool {
	versions := map[string]string{}
	for _, f := range from.Files {
		if f.Version != "" && slices.Contains(paths, f.Path) {
			versions[f.Path] = f.Version
		}
	}
	u.Files = slices.Clone(u.Files)
	for i, f := range u.Files {
		if version, found := versions[f.Path]; found && f.Secret != nil {
			u.Files[i].Version = version
		}
	}
	return u.Revision() == d.current().Revision && d.CheckSecrets(ctx, u) == nil
}

// Relabel records that the installed files are the unit's, as [Deployment.HasContentOf] has found. It restarts nothing.
func (d *Deployment) Relabel(ctx context.Context, u Unit) error {
	d.needsSweep.Store(true)
	return d.edit(ctx, quickTimeout, func(s *scripts.Script, r *record) {
		r.Previous = new(r.Current)
		r.Backup = ""
		r.Current.Revision = u.Revision()
		r.Current.StartDigest = u.StartDigest()
		r.save(s)
	})
}
