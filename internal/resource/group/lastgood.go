package group

import (
	"context"
	"errors"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// withLastGood takes the last good revision from the members. A killed apply
// or a restored state leaves a record that names an older revision than the members run.
func (r Record) withLastGood(ctx context.Context, login cloud.Cloud, spec Spec) Record {
	if spec.Scaling != nil {
		// A slot that has lost its member counts, or a canary that is left alone would pass for the whole group.
		spec.Size = r.reachedSize()
	}
	sample, revision := r.commonRevision(spec)
	if revision == "" || !spec.Shape.Configured() {
		return r
	}
	r.Concluded = r.Concluded.Or(r.LastGood)
	r.LastGood = revision
	r = r.WithBakedLastGood(spec)
	if _, stored := r.Templates[revision]; !stored {
		if template, found := guessTemplate(ctx, login, spec.template(), sample); found {
			r = r.withTemplate(template)
		}
	}
	return r.withSnapshot(r.Snapshot)
}

// commonRevision gives one member and a revision of the group, if every slot has a ready member and all those members
// run that revision. Otherwise the revision is "".
func (r Record) commonRevision(spec Spec) (sample cloud.Observed, revision string) {
	ready := cloud.Filter(r.Snapshot.Members, func(o cloud.Observed) bool { return o.State == rolling.Ready })
	filled := map[string]bool{}
	for _, o := range ready {
		if slices.Contains(r.Suspects, o.ID) {
			return sample, ""
		}
		sample = o
		filled[o.Slot] = true
	}
	if spec.Size == 0 || slices.ContainsFunc(Slots(spec.Size), func(slot string) bool { return !filled[slot] }) {
		return sample, ""
	}
	for _, revisions := range []rolling.Revisions{r.revisionsOf(r.LastGood), spec.revisions(), r.revisionsOf(sample.Revision)} {
		if !slices.ContainsFunc(ready, func(o cloud.Observed) bool { return o.Revision != revisions.Of(o.Slot) }) {
			return sample, revisions.Whole
		}
	}
	return sample, ""
}

// guessTemplate gives the template that a member was built from: the known template, with the member's own image
// or flavor or both. The member's revision is a hash of the template, and so proves a guess right.
func guessTemplate(ctx context.Context, login cloud.Cloud, known Template, member cloud.Observed) (Template, bool) {
	shapes := []cloud.Shape{known.Shape}
	if member.ImageID != "" {
		image, _ := login.Image(ctx, member.ImageID)
		byID, byName := known.Shape, known.Shape
		byID.ImageID, byID.ImageName = member.ImageID, ""
		byName.ImageID, byName.ImageName = "", image.Name
		shapes = append(shapes, byID, byName)
	}
	for _, shape := range shapes {
		shape.FlavorID, shape.FlavorName = "", member.Flavor
		shapes = append(shapes, shape)
	}
	for _, shape := range shapes {
		template := known
		template.Shape = shape
		if template.forSlot(member.Slot).Revision() != member.Revision {
			continue
		}
		var err error
		if template.Resolved, err = login.Resolve(ctx, shape, member.ImageID); err == nil {
			err = preflight(ctx, login, &template, &cloud.Settings{}, false)
		}
		return template, err == nil
	}
	return known, false
}

// buildableLastGood is the last good revision, or "" if no member can be built from that revision.
func (r Record) buildableLastGood(spec Spec) string {
	template := r.Templates[r.LastGood]
	hasContent := r.Link.RecoverableRevision == r.LastGood || !r.lastGoodNeedsSecrets(spec)
	buildable := len(template.Resolved.NetworkIDs) > 0 && hasContent && !template.Resolved.ImageGone
	if r.LastGood == spec.Revision() || buildable {
		return r.LastGood
	}
	return ""
}

// lastGoodNeedsSecrets reports whether the last good revision has write-only values that the configuration no longer gives.
func (r Record) lastGoodNeedsSecrets(spec Spec) bool {
	template := r.Templates[r.LastGood]
	if !template.WriteOnly() {
		return false
	}
	earlier, wanted := r.revisionsOf(r.LastGood), spec.revisions()
	slots := Slots(spec.Size)
	if spec.Scaling != nil {
		// The group may grow during the apply, from the last good revision.
		slots = Slots(spec.Scaling.Max)
	}
	return slices.ContainsFunc(slots, func(slot string) bool {
		return template.forSlot(slot).WriteOnly() && earlier.Of(slot) != wanted.Of(slot)
	})
}

// dropLastGoodIfImageIsGone gives up the last good revision if that revision's image has gone since the plan. Terraform
// may just have destroyed that image to make the new image, so the apply goes on (P6).
func (o *Operation) dropLastGoodIfImageIsGone(ctx context.Context) error {
	p := &o.plan
	lastGood, policy := p.want.LastGood, &o.Spec.Policy
	id := o.Record.Templates[lastGood].Resolved.ImageID
	relied := p.mayBuild(p.want.Earlier) || (p.replacesServers() && (policy.Rollback || policy.MaxUnavailable > 0))
	if id == "" || lastGood == p.Revision || !relied {
		return nil
	}
	if image, err := o.Cloud.Image(ctx, id); image.Usable || err != nil {
		return err
	}
	o.Warn("A failure of this rollout cannot be undone",
		"The image of the last good revision, "+id+", has gone since the plan. A failure halts the rollout.")
	p.want.LastGood = ""
	policy.Rollback = false
	for slot, goal := range p.scope.Goals {
		if goal.Aim == rolling.Fill && goal.Revision == p.want.Earlier.Of(slot) {
			// A slot beyond update_limit gets the wanted revision, as it would if the plan had known that the image is gone.
			p.scope.Goals[slot] = rolling.Goal{Aim: rolling.Fill, Revision: p.want.RevisionOf(slot)}
		}
	}
	return nil
}

// fillInLastGoodFiles gives the last good revision the content of its source files, which the state does not hold.
// The content comes from the configuration, or else from the members, before any member is replaced.
func (o *Operation) fillInLastGoodFiles(ctx context.Context) error {
	revision := o.plan.want.LastGood
	template := o.driver.Templates[revision]
	if !template.Units.Withheld() {
		return nil
	}
	template.Units = template.Units.WithContent(o.Spec.Units...)
	o.driver.setUnits(revision, template.Units)
	for _, m := range o.Record.compareWith(o.Spec) {
		if !template.Units.Withheld() || !hasUnits(m.Revision) || m.State != rolling.Ready {
			continue
		}
		if set, err := o.driver.job(m, false).connect(ctx); err == nil {
			template.Units = set.FetchContent(ctx, template.Units)
			o.driver.setUnits(revision, template.Units)
		}
	}
	if !template.Units.Withheld() || !o.plan.rolls() {
		return nil
	}
	o.plan.want.LastGood = ""
	notices, err := o.noWayBack("The source files of the last good revision have changed, and no member that answers has a copy.")
	o.WarnAll(notices)
	return err
}

// unsealLastGood gives the driver the write-only values of the last good revision, where the plan relied on the store for them.
func (o *Operation) unsealLastGood(ctx context.Context) error {
	revision := o.plan.want.LastGood
	if revision == "" || revision == o.plan.Revision || !o.plan.CloudWork || !o.Record.lastGoodNeedsSecrets(o.Spec) {
		return nil
	}
	entry, err := o.StoredEntry(ctx)
	if err == nil && entry == nil {
		err = errors.New("the store no longer has the last good revision's write-only content")
	}
	if err == nil {
		err = o.driver.unseal(entry, o.Access.Store, revision)
	}
	if err != nil {
		return &report.Error{
			Summary: "This rollout could not be undone",
			Detail:  err.Error() + ". Nothing was changed. Plan again, with a refresh.",
		}
	}
	return nil
}

// setUnits gives the units to the revision's template, and to the templates of that revision's slots.
// A template whose units have their content already is left as it is.
func (config *driverConfig) setUnits(revision string, units systemd.Units) {
	for ofSlot := range config.Templates[revision].withSlots(revision) {
		if template := config.Templates[ofSlot]; template.Units.Withheld() {
			template.Units = units
			config.Templates[ofSlot] = template
		}
	}
}
