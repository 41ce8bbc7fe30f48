package group

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// entryContent is a group's part of its entry in the store. Its JSON form is stored.
type entryContent struct {
	Size int `json:"size"`
	// Templates holds every revision that a slot has, or that the apply may give it.
	Templates         map[string]Template          `json:"templates"`
	Settings          cloud.Settings               `json:"settings,omitzero"`
	Identities        cloud.Identities             `json:"identities,omitzero"`
	Triggers          map[string]string            `json:"member_triggers,omitempty"`
	Inherited         map[string]map[string]string `json:"inherited,omitempty"`
	StopBeforeDestroy bool                         `json:"stop_before_destroy,omitempty"`
	NeverStop         bool                         `json:"never_stop,omitempty"`
	Volumes           cloud.SlotVolumes            `json:"volumes,omitempty"`
	// LastGood is set if there are member blocks. A slot's revision that several templates share goes by this revision's check.
	LastGood string `json:"last_good,omitempty"`
	// Token is the [cloud.Location.Token] of the apply.
	Token string `json:"token_digest,omitempty"`
}

// Validate implements [resource.Content].
func (c entryContent) Validate() error {
	if c.Size < 0 || c.Size > MaxSize {
		return fmt.Errorf("it has the size %d", c.Size)
	}
	return resource.ValidateTemplates(c.Templates, Template.Revision)
}

// CheckStore refuses a change that this runner must not make, or could not publish.
func (c Change) CheckStore(access published.Access) error {
	if err := access.Check(c.Record.Link, c.Spec.Healing, c.Spec.template().WriteOnly()); err != nil || c.Spec.Scaling == nil {
		return err
	}
	lacksKey := access.Store != nil && !access.Store.CanSeal()
	if i := slices.IndexFunc(c.Spec.Scaling.Metrics, scaling.Metric.HasLogin); i >= 0 && lacksKey {
		return report.At("self_heal").Errorf("The controller needs the headers and the URL of scaling.metric[%d], which may hold a login "+
			"and are stored only encrypted. Set %s, here and for the controller, to a key from `openssl rand -base64 32`.", i, store.EnvSecret)
	}
	return nil
}

// withLease does the work under the group's lease, if the runner has a store.
func (o *Operation) withLease(ctx context.Context, work func(context.Context) error) error {
	if err := o.CheckStore(o.Access); err != nil {
		return err
	}
	return o.WithLease(ctx, resource.Publication{
		Access:       o.Access,
		ID:           o.ID,
		Kind:         published.Group,
		Name:         o.Spec.Shape.Name,
		Link:         &o.Record.Link,
		Healing:      o.Spec.Healing,
		LeaseTimeout: o.Spec.Policy.Timeout,
		Describe:     o.describe,
		Members:      func() published.Finding { return finding(o.Record.Snapshot, o.Record.compareWith(o.Spec), o.Spec.Size) },
		MarkMembers:  func(ctx context.Context) error { return o.driver.MarkStore(ctx) },
	}, work)
}

// readAndCheckStore reads the members, and refuses a runner that lacks the store which their marks name.
// A plan with no refresh has not seen those marks.
func (o *Operation) readAndCheckStore(ctx context.Context) error {
	if err := o.read(ctx); err != nil {
		return err
	}
	o.Record = o.Record.withMarkedStore()
	return o.Access.RequireStore(o.Record.Link)
}

// describe gives the group's entry. Until the apply has finished, the entry keeps to what has been
// proven: the earlier settings and checks, and no revision for a slot that has yet to be filled.
func (o *Operation) describe(phase published.Phase, earlier *published.Entry) (resource.Description, error) {
	before, err := resource.DecodeContent[entryContent](o.ID, earlier)
	if err != nil {
		return resource.Description{}, err
	}
	applyFinished := phase == published.Settled
	slots := o.provenRevisions(earlier, applyFinished)
	content := entryContent{
		Size:              o.Spec.Size,
		Templates:         o.entryTemplates(before.Templates, slots, applyFinished),
		Settings:          o.driver.Settings,
		Identities:        o.Spec.Identities,
		Triggers:          o.Spec.Identities.Triggers,
		Inherited:         o.Record.Inherited,
		StopBeforeDestroy: o.Spec.StopBeforeDestroy,
		NeverStop:         o.Spec.NeverStop,
		Volumes:           o.driver.SlotVolumes(),
		Token:             o.Cloud.Location().Token,
	}
	if len(content.Templates[o.Record.LastGood].Members) > 0 || len(o.Spec.Members) > 0 {
		content.LastGood = o.Record.LastGood
	}
	if !applyFinished && o.Record.Settings != nil {
		content.Settings = *o.Record.Settings
		content.Identities = o.Prior.Identities
	}
	here := o.Cloud.Location()
	d := resource.Description{
		Entry: published.Entry{
			Kind: published.Group, Name: o.Spec.Shape.Name, Slots: slots,
			Cloud: string(o.Cloud.Wording().Kind()), Project: here.Project, Region: here.Region,
		},
		Content:   content,
		Scaling:   o.entryScaling(applyFinished),
		Revisions: slices.Collect(maps.Keys(content.Templates)),
		Policy:    o.Spec.Policy,
		Hooks:     o.Spec.Hooks,
		Gates:     o.Spec.Gates,
	}
	if o.Spec.template().WriteOnly() {
		d.Secrets = map[string]published.Secrets{o.plan.Revision: o.Spec.secrets()}
	}
	return d, nil
}

// entryTemplates gives the templates of the wanted revision, the last good revision, and the slots' revisions.
func (o *Operation) entryTemplates(earlier map[string]Template, slots map[string]string, applyFinished bool) map[string]Template {
	// A later source overrides an earlier source.
	sources := []map[string]Template{earlier, o.driver.Templates}
	if !applyFinished {
		sources = append(sources, o.driver.TemplatesBefore)
	}
	wanted := o.plan.Revision
	templates := map[string]Template{}
	for _, source := range sources {
		for revision, template := range source {
			// The templates of slots are left out, as they follow from those of the group.
			if revision == wanted || earlier[revision].Shape.Configured() || o.Record.Templates[revision].Shape.Configured() {
				// The controller needs the source files, of which the state has only digests.
				template.Units = template.Units.WithContent(slices.Concat(templates[revision].Units, o.Spec.Units)...)
				templates[revision] = template
			}
		}
	}
	var running []slotRevision
	for slot, revision := range slots {
		running = append(running, slotRevision{slot, revision})
	}
	templates = neededTemplates(templates, []string{wanted, o.Record.LastGood}, running)
	if o.driver.Templates[wanted].Resolved.ImageID != templates[wanted].Resolved.ImageID {
		// A revision that had only failed has taken up a newer image.
		templates[wanted] = o.driver.Templates[wanted]
	}
	if !applyFinished && (o.Spec.Size > o.Prior.Size || o.Spec.Scaling != nil) {
		for revision, template := range templates {
			// The earlier per-slot lists, such as fixed IPs, have no values for the slots that this apply adds.
			template.Identities = o.Spec.Identities
			templates[revision] = template
		}
	}
	return templates
}

// provenRevisions gives the revision that each slot is to be rebuilt from.
func (o *Operation) provenRevisions(earlier *published.Entry, applyFinished bool) map[string]string {
	ready := map[string][]string{}
	for _, m := range o.Record.Snapshot.Members {
		if m.State == rolling.Ready {
			ready[m.Slot] = append(ready[m.Slot], m.Revision)
		}
	}
	slots := map[string]string{}
	lastGood := o.Record.revisionsOf(o.Record.LastGood)
	for i, slot := range Slots(o.Spec.Size) {
		switch {
		case len(ready[slot]) == 1:
			slots[slot] = ready[slot][0]
		case earlier != nil && earlier.Slots[slot] != "":
			slots[slot] = earlier.Slots[slot]
		case o.Record.LastGood != "" && (i < o.Prior.Size || applyFinished):
			slots[slot] = lastGood.Of(slot)
		}
	}
	if earlier != nil && o.Spec.Gates.Lock != nil {
		for slot, revision := range earlier.Slots {
			if revision == "" && slotIndex(slot) >= o.Spec.Size {
				// The controller has yet to make sure that the slot's lock is free.
				slots[slot] = ""
			}
		}
	}
	return slots
}

// Relink returns the record with its Link brought up to date from the group's entry in the store.
func (r Record) Relink(ctx context.Context, access published.Access, id string) (Record, error) {
	link, entry, err := access.ReadEntry(ctx, r.Link, id)
	content, damaged := resource.DecodeContent[entryContent](id, entry)
	if err != nil || damaged != nil {
		return r, cmp.Or(err, damaged)
	}
	if _, stored := r.Templates[r.LastGood]; !stored && content.Templates[r.LastGood].Shape.Configured() {
		// A killed apply published what it could not save in the state.
		r = r.withTemplate(content.Templates[r.LastGood])
	}
	r = r.withFilled(entry)
	r.Link = link
	r.Link.RecoverableRevision = ""
	if entry != nil {
		// A controller holds back until an apply has marked the servers again.
		r.Link.Stale = link.Stale || r.Snapshot.Disowns(link.Store)
		if _, err := entry.Secrets(access.Store, id, r.LastGood); err == nil {
			r.Link.RecoverableRevision = r.LastGood
		}
	}
	return r, nil
}

// withMarkedStore links the record to the store that the servers' marks name,
// if the record has no link, as after an import or a killed apply.
func (r Record) withMarkedStore() Record {
	if id := r.Snapshot.Store(); id != "" && r.Link.Store == "" {
		r.Link = published.Link{Store: id, Stale: true}
	}
	return r
}
