package published

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// This file seals and unseals the values in an entry that are secret.

// Secrets are the write-only values of one revision. They are stored only sealed (P10).
type Secrets struct {
	Script []byte `json:"script,omitempty"`
	// SlotScripts holds the scripts of member blocks, by slot.
	SlotScripts map[string][]byte `json:"slot_scripts,omitempty"`
	// Files holds contents by unit and path.
	Files map[string][]byte `json:"files,omitempty"`
	// FilesByHost holds contents by unit and path, and then by the host's key.
	FilesByHost map[string]map[string][]byte `json:"files_by_host,omitempty"`
}

func fileKey(u systemd.Unit, f systemd.File) string { return u.Name + ":" + f.Path }

// SecretsOf gathers the write-only values of a configuration.
func SecretsOf(script []byte, units ...systemd.Unit) Secrets {
	secrets := Secrets{Script: script, Files: map[string][]byte{}, FilesByHost: map[string]map[string][]byte{}}
	for _, u := range units {
		for _, f := range u.Files {
			if f.SecretByHost != nil {
				secrets.FilesByHost[fileKey(u, f)] = f.SecretByHost
			} else if f.Version != "" {
				secrets.Files[fileKey(u, f)] = f.Secret
			}
		}
	}
	return secrets
}

// Secrets unseals the write-only values of a revision.
func (e *Entry) Secrets(s *store.Store, id, revision string) (secrets Secrets, err error) {
	if err := e.Unseal(s, id, revision, &secrets); err != nil {
		return secrets, fmt.Errorf("the write-only content of revision %s is needed: %w", revision, err)
	}
	return secrets, nil
}

// Restore returns a stored unit with its write-only files.
func (s Secrets) Restore(u systemd.Unit) systemd.Unit {
	u.Files = slices.Clone(u.Files)
	for i, f := range u.Files {
		u.Files[i].Secret = s.Files[fileKey(u, f)]
		u.Files[i].SecretByHost = s.FilesByHost[fileKey(u, f)]
	}
	return u
}

// Seal stores a value of the resource with the given id, encrypted.
func (e *Entry) Seal(s *store.Store, id, name string, value any) error {
	plain, _ := json.Marshal(value) // plain data
	sealed, err := s.Seal(id+"/"+name, plain)
	if err == nil {
		e.keep(name, sealed)
	}
	return err
}

// Inherit carries a sealed value over from an earlier entry, which may be nil.
func (e *Entry) Inherit(earlier *Entry, name string) {
	if earlier != nil && earlier.Sealed[name].Data != nil {
		e.keep(name, earlier.Sealed[name])
	}
}

func (e *Entry) keep(name string, sealed store.Sealed) {
	if e.Sealed == nil {
		e.Sealed = map[string]store.Sealed{}
	}
	e.Sealed[name] = sealed
}

// Unseal reverses [Entry.Seal].
func (e *Entry) Unseal(s *store.Store, id, name string, value any) error {
	sealed, found := e.Sealed[name]
	if !found {
		return errors.New("it was applied before self_heal was set, and is not stored")
	}
	plain, err := s.Unseal(id+"/"+name, sealed)
	if err == nil && json.Unmarshal(plain, value) != nil {
		// The parser's words could quote the secret.
		return errors.New("it has a form that this release does not know; upgrade rollingctl")
	}
	return err
}

// CheckKey refuses a store that has entries if the keys of this process fit none of them.
func CheckKey(ctx context.Context, s *store.Store) error {
	records, err := Entries.List(ctx, s)
	if err != nil || len(records) == 0 {
		return err
	}
	for _, record := range records {
		if !errors.Is(record.Err, store.ErrKey) {
			return nil
		}
	}
	return fmt.Errorf("no resource could be repaired: %w", records[0].Err)
}

// Reseal seals the resource's records, and the write-only values in its entry, with the first key.
// Their content stays the same. An unsealed entry is refused, unless trustUnsealed is set.
func (s *Session) Reseal(ctx context.Context, trustUnsealed bool) error {
	entries := Entries
	if trustUnsealed {
		entries = Entries.With(store.AcceptUnsealed)
	}
	err := entries.Rewrite(ctx, s.Lease, s.ID, func(entry *Entry) error {
		for name, sealed := range entry.Sealed {
			purpose := s.ID + "/" + name
			plain, err := s.Store.Unseal(purpose, sealed)
			if err == nil {
				entry.Sealed[name], err = s.Store.Seal(purpose, plain)
			}
			if err != nil {
				return fmt.Errorf("its write-only values: %w", err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(
		Statuses.Rewrite(ctx, s.Lease, s.ID, nil),
		Histories.Rewrite(ctx, s.Lease, s.ID, nil),
		Scales.Rewrite(ctx, s.Lease, s.ID, nil),
		Replacements.Rewrite(ctx, s.Lease, s.ID, nil),
	)
}
