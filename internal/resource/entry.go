package resource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// Publication ties a group or a unit to its entry in the store, from which a controller repairs it.
type Publication struct {
	Access published.Access
	ID     string
	Kind   published.Kind
	Name   string
	// Link points into the resource's record, and is kept up to date.
	Link    *published.Link
	Healing published.Healing
	// LeaseTimeout bounds the wait for another holder of the lease.
	LeaseTimeout time.Duration
	// Describe gives the resource as it is now. Earlier is the present entry, or nil.
	Describe func(phase published.Phase, earlier *published.Entry) (Description, error)
	// Members gives the members as the record has them.
	Members func() published.Finding
	// MarkMembers, if set, writes the store's id on the members, or clears that mark if the resource no longer heals itself.
	MarkMembers func(context.Context) error
}

// Description is what a kind contributes to its entry.
type Description struct {
	// Entry has the kind, the name, the place in the cloud and the slots. The rest is filled in from the fields below.
	Entry published.Entry
	// Content is the kind's own part, which [DecodeContent] reads back.
	Content any
	// Revisions are the revisions that Content has templates of. They keep their sealed values from the earlier entry.
	Revisions []string
	// Secrets holds write-only values to be sealed, by revision.
	Secrets map[string]published.Secrets
	// Scaling is nil but for a group with a scaling block.
	Scaling *published.Scaling
	Policy  rolling.Policy
	Hooks   []hook.Hook
	Gates   gate.Config
}

// WithLease does the work under the resource's lease, if the runner has a store.
func (l *Lifecycle) WithLease(ctx context.Context, p Publication, work func(context.Context) error) error {
	l.publication = p
	l.Subject = published.Subject{Store: p.Access.Store, ID: p.ID, Kind: string(p.Kind), Name: p.Name}
	return p.Access.Run(ctx, p.ID, p.Link, p.Healing, p.LeaseTimeout, &l.Log, func(ctx context.Context, store *published.Apply) error {
		l.store = store
		progress.Phase(ctx, "preparing")
		return work(ctx)
	})
}

// StoredEntry reads the resource's entry. It is nil if the runner has no store, or the store has no entry.
func (l *Lifecycle) StoredEntry(ctx context.Context) (*published.Entry, error) {
	if l.store.Session == nil {
		return nil, nil
	}
	return l.store.Entry(ctx)
}

// Announce marks the entry as unfinished, or withdraws the entry of a resource that no longer heals itself.
// The members are marked for as long as there is an entry, for runners whose state does not know of the store.
func (l *Lifecycle) Announce(ctx context.Context) error {
	p := l.publication
	if p.MarkMembers != nil && p.Healing.Enabled {
		if err := p.MarkMembers(ctx); err != nil {
			return err
		}
	}
	err := l.store.Announce(ctx, p.entry(published.Unfinished))
	if err != nil || p.Healing.Enabled {
		return err
	}
	if p.MarkMembers != nil && p.Link.Store != "" {
		if err := p.MarkMembers(ctx); err != nil {
			return err
		}
	}
	*p.Link = published.Link{}
	return nil
}

// announce tells the store what the verb requires before an apply's first change: see [Verb].
func (l *Lifecycle) announce(ctx context.Context, verb Verb) error {
	switch {
	case l.store == nil || verb == Create:
		return nil
	case verb == Destroy:
		return l.store.MarkDestroying(ctx)
	default:
		return l.Announce(ctx)
	}
}

// publish tells the store how an apply has ended. After a failed create or destroy the entry stays as it is.
func (l *Lifecycle) publish(ctx context.Context, verb Verb, err error) {
	if l.store == nil || (err != nil && verb != Update) {
		return
	}
	if verb == Destroy {
		l.store.Forget(ctx)
		return
	}
	phase := published.Settled
	if err != nil || l.Deferred {
		phase = published.Unfinished
	}
	l.store.Conclude(ctx, l.publication.entry(phase), l.publication.Members())
}

// entry returns a function that builds the next entry from the earlier entry.
func (p Publication) entry(phase published.Phase) func(*published.Entry) (*published.Entry, error) {
	return func(earlier *published.Entry) (*published.Entry, error) {
		d, err := p.Describe(phase, earlier)
		if err != nil {
			return nil, err
		}
		entry := &d.Entry
		entry.Phase = phase
		entry.Spec, _ = json.Marshal(d.Content) // plain data
		for _, revision := range d.Revisions {
			entry.Inherit(earlier, revision)
		}
		for revision, secrets := range d.Secrets {
			err = errors.Join(err, entry.Seal(p.Access.Store, p.ID, revision, secrets))
		}
		err = errors.Join(err, entry.SetScaling(p.Access.Store, p.ID, d.Scaling))
		return entry, errors.Join(err, entry.SetRules(p.Access.Store, p.ID, p.Healing, d.Policy, d.Hooks, d.Gates))
	}
}

// Content is a kind's own part of its entry.
type Content interface {
	// Validate finds damage that is still valid JSON, such as a negative size.
	Validate() error
}

// DecodeContent reads a kind's own part of an entry. A nil entry gives the zero value.
func DecodeContent[C Content](id string, entry *published.Entry) (content C, err error) {
	if entry == nil {
		return content, nil
	}
	if err = json.Unmarshal(entry.Spec, &content); err == nil {
		err = content.Validate()
	}
	if err != nil {
		return content, published.Entries.Damaged(id, err)
	}
	return content, nil
}

// ValidateTemplates finds a stored template that no longer hashes to its revision.
func ValidateTemplates[T any](templates map[string]T, revisionOf func(T) string) error {
	for revision, template := range templates {
		if revisionOf(template) != revision {
			return fmt.Errorf("its template of %s is not as it was written", revision)
		}
	}
	return nil
}
