package unit

import (
	"context"
	"errors"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd/unitfile"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// entryContent is a unit's part of its entry in the store. Its JSON form is stored.
type entryContent struct {
	// Current is the revision whose settings, such as on_change, the controller follows.
	Current string `json:"current"`
	// Joining is the revision that a new host gets. If it is "", new hosts wait for an apply.
	Joining   string    `json:"joining,omitempty"`
	Templates templates `json:"templates"`

	Hosts    map[string]host.Endpoint `json:"hosts,omitempty"`
	Selector *cloud.Selector          `json:"selector,omitempty"`
	Matches  []unitfile.Match         `json:"matches,omitempty"`
	Triggers map[string]string        `json:"member_triggers,omitempty"`
	// Redirects are where the apply's SSH configuration sent the Hosts.
	Redirects host.Redirects `json:"redirects,omitempty"`
	// Installed are the hosts that may have the unit. By this list Terraform learns of hosts that a controller has added.
	Installed []Seen `json:"installed,omitempty"`
	// Released is [Record.Released].
	Released string `json:"released,omitempty"`
}

// Validate implements [resource.Content].
func (c entryContent) Validate() error {
	if _, known := c.Templates[c.Current]; !known {
		return errors.New("it lacks its template")
	}
	if c.Selector != nil && c.Selector.PicksAll() {
		return errors.New("it picks hosts by no tag, metadata or group")
	}
	return resource.ValidateTemplates(c.Templates, func(t Template) string { return t.Unit.Revision() })
}

// cloudName is the [published.Entry.Cloud] of the content.
func (c entryContent) cloudName() string {
	if s := c.Selector; s != nil && (s.Cloud != cloud.OpenStack || s.Group != "" || len(s.Metadata) > 0) {
		return s.Cloud.Block()
	}
	for _, seen := range c.Installed {
		if seen.Endpoint.Cloud != "" {
			return seen.Endpoint.Cloud
		}
	}
	return ""
}

// brief keeps what it takes to find a host again, and to trust it.
func (s Seen) brief() Seen {
	s.Endpoint.Metadata = nil
	return Seen{
		Key: s.Key, Endpoint: s.Endpoint, MachineID: s.MachineID, Pinned: s.Pinned,
		Status: systemd.Status{State: s.Status.State, Revision: s.Status.Revision},
	}
}

// installed lists the hosts that have the unit, each as [Seen.brief] gives it.
func installed(hosts []Seen) []Seen {
	var kept []Seen
	for _, seen := range hosts {
		if seen.Status.Managed() {
			kept = append(kept, seen.brief())
		}
	}
	return kept
}

// apartFrom lists the hosts whose location is not among the others.
func apartFrom(hosts, others []Seen) []Seen {
	known := Record{Hosts: others}.byLocation()
	return slices.DeleteFunc(slices.Clone(hosts), func(seen Seen) bool {
		_, found := known[seen.Endpoint.Location()]
		return found
	})
}

// Relink compares the record with the unit's entry in the store, and takes in
// the hosts that a controller has put the unit on.
func (r Record) Relink(ctx context.Context, access published.Access, id string) (Record, error) {
	r, _, err := r.relink(ctx, access, id)
	return r, err
}

// RefreshLink is [Record.Relink] for a refresh. The entry is also stale if an alias now leads elsewhere than the entry says.
func (r Record) RefreshLink(ctx context.Context, access published.Access, dialer host.Dialer, id string) (Record, error) {
	r, content, err := r.relink(ctx, access, id)
	r.Link.Stale = r.Link.Stale || !maps.Equal(content.Redirects, host.FindRedirects(dialer, content.Hosts))
	return r, err
}

func (r Record) relink(ctx context.Context, access published.Access, id string) (Record, entryContent, error) {
	link, entry, err := access.ReadEntry(ctx, r.Link, id)
	content, damaged := resource.DecodeContent[entryContent](id, entry)
	if err = errors.Join(err, damaged); err != nil {
		return r, entryContent{}, err
	}
	joined := apartFrom(content.Installed, installed(r.Hosts))
	r.Link = link
	r.Hosts = sortedByKey(append(apartFrom(r.Hosts, joined), joined...))
	return r, content, nil
}

// CheckStore refuses a change that this runner must not make, or could not publish.
func (c Change) CheckStore(access published.Access) error {
	return access.Check(c.Record.Link, c.Spec.Healing, c.Spec.Unit.WriteOnly())
}

// withLease does the work under the unit's lease, if the runner has a store.
func (o *Operation) withLease(ctx context.Context, work func(context.Context) error) error {
	if err := o.CheckStore(o.Access); err != nil {
		return err
	}
	o.planned = o.Record.Hosts
	publication := resource.Publication{
		Access:       o.Access,
		ID:           o.ID,
		Kind:         published.Unit,
		Name:         o.Spec.Unit.Name,
		Link:         &o.Record.Link,
		Healing:      o.Spec.Healing,
		LeaseTimeout: o.Spec.Policy(0).Timeout,
		Describe:     o.describe,
		Members:      func() published.Finding { return o.finding() },
	}
	return o.WithLease(ctx, publication, func(ctx context.Context) error {
		if o.Spec.Healing.Enabled && o.Spec.Selector != nil {
			login, err := o.Cloud(ctx, o.Spec.Selector.Cloud)
			if err != nil {
				return err
			}
			o.serverLocation = login.Location()
		}
		return work(ctx)
	})
}

// describe gives the unit's entry. Until the apply has finished, the entry keeps to what has been proven.
func (o *Operation) describe(phase published.Phase, earlier *published.Entry) (resource.Description, error) {
	before, err := resource.DecodeContent[entryContent](o.ID, earlier)
	if err != nil {
		return resource.Description{}, err
	}
	// Hosts that a controller has added since the plan stay listed, and wait for the next plan.
	added := apartFrom(before.Installed, slices.Concat(installed(o.planned), o.Record.Hosts))
	hosts := slices.Concat(installed(o.Record.Hosts), added)
	slots := provenRevisions(hosts, earlier)
	wanted, lastGood := o.Spec.Unit.Revision(), o.Record.LastGood
	content := entryContent{
		Current:   wanted,
		Templates: map[string]Template{},
		Hosts:     o.Spec.Hosts,
		Redirects: host.FindRedirects(o.SSH, o.Spec.Hosts),
		Selector:  o.Spec.Selector,
		Matches:   o.Spec.Matches,
		Triggers:  o.Spec.MemberTriggers,
		Installed: sortedByKey(hosts),
		Released:  o.Record.Released,
	}
	maps.Copy(content.Templates, before.Templates)
	maps.Copy(content.Templates, o.templates())
	_, hasLastGood := o.Record.Templates[lastGood]
	switch {
	case phase == published.Settled && o.Preview().HeldBack > 0:
		content.Joining = lastGood
	case phase == published.Settled:
		content.Joining = wanted
	case hasLastGood:
		content.Current = lastGood
		maps.Copy(content.Templates, o.Record.Templates)
	}
	needed := []string{wanted, lastGood}
	for key, revision := range slots {
		_, whole := content.Templates.find(revision, key, lastGood, wanted)
		needed = append(needed, whole)
	}
	needed = slices.Compact(slices.Sorted(slices.Values(needed)))
	maps.DeleteFunc(content.Templates, func(revision string, _ Template) bool { return !slices.Contains(needed, revision) })
	for revision, template := range content.Templates {
		// The controller needs the source files, of which the state has only digests.
		template.Unit = template.Unit.WithContent(before.Templates[revision].Unit, o.Spec.Unit)
		content.Templates[revision] = template
	}
	d := resource.Description{
		Entry: published.Entry{
			Kind: published.Unit, Name: o.Spec.Unit.Name, Slots: slots,
			Cloud: content.cloudName(), Project: o.serverLocation.Project, Region: o.serverLocation.Region,
		},
		Content:   content,
		Revisions: slices.Collect(maps.Keys(content.Templates)),
		Policy:    o.Spec.Policy(len(hosts)),
		Hooks:     o.Spec.Hooks,
		Gates:     o.Spec.Gates,
	}
	if o.Spec.Unit.WriteOnly() {
		d.Secrets = map[string]published.Secrets{wanted: published.SecretsOf(nil, o.Spec.Unit)}
	}
	return d, nil
}

// provenRevisions gives the revision that each host goes back to if it loses the unit.
func provenRevisions(hosts []Seen, earlier *published.Entry) map[string]string {
	slots := map[string]string{}
	for _, seen := range hosts {
		if seen.Status.State != rolling.Unproven {
			slots[seen.Key] = seen.Status.Revision
		} else if earlier != nil && earlier.Slots[seen.Key] != "" {
			slots[seen.Key] = earlier.Slots[seen.Key]
		}
	}
	return slots
}
