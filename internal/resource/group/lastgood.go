package group

import (
	"context"
	"errors"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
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
	sample, uniform := r.uniformMember(spec.Size)
	if !uniform || !spec.Shape.Configured() {
		return r
	}
	r.Concluded = r.Concluded.Or(r.LastGood)
	r.LastGood = sample.Revision
	r = r.WithBakedLastGood(spec)
	if _, stored := r.Templates[sample.Revision]; !stored {
		if template, found := guessTemplate(ctx, login, spec.template(), sample); found {
			r = r.withTemplate(template)
		}
	}
	return r.withSnapshot(r.Snapshot)
}

// uniformMember returns one member, if every slot has a ready member and all those members run one revision.
func (r Record) uniformMember(size int) (sample cloud.Observed, uniform bool) {
	filled := map[string]bool{}
	for _, o := range r.Snapshot.Members {
		if o.State != rolling.Ready {
			continue
		}
		if (sample.ID != "" && o.Revision != sample.Revision) || slices.Contains(r.Suspects, o.ID) {
			return sample, false
		}
		sample = o
		filled[o.Slot] = true
	}
	return sample, size > 0 && !slices.ContainsFunc(Slots(size), func(slot string) bool { return !filled[slot] })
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
		if template.Revision() != member.Revision {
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
func (r Record) buildableLastGood(wanted string) string {
	template := r.Templates[r.LastGood]
	hasContent := !template.WriteOnly() || r.Link.RecoverableRevision == r.LastGood
	buildable := len(template.Resolved.NetworkIDs) > 0 && hasContent && !template.Resolved.ImageGone
	if r.LastGood == wanted || buildable {
		return r.LastGood
	}
	return ""
}

// dropLastGoodIfImageIsGone gives up the last good revision if that revision's image has gone since the plan. Terraform
// may just have destroyed that image to make the new image, so the apply goes on (P6).
func (o *Operation) dropLastGoodIfImageIsGone(ctx context.Context) error {
	p := &o.plan
	lastGood, policy := p.want.LastGood, &o.Spec.Policy
	id := o.Record.Templates[lastGood].Resolved.ImageID
	relied := p.mayBuild(lastGood) || (p.replacesServers() && (policy.Rollback || policy.MaxUnavailable > 0))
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
		if goal.Aim == rolling.Fill && goal.Revision == lastGood {
			// A slot beyond update_limit gets the wanted revision, as it would if the plan had known that the image is gone.
			p.scope.Goals[slot] = rolling.Goal{Aim: rolling.Fill, Revision: p.Revision}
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
	o.driver.Templates[revision] = template
	for _, m := range o.Record.compareWith(o.Spec) {
		if !template.Units.Withheld() || !hasUnits(m.Revision) || m.State != rolling.Ready {
			continue
		}
		if set, err := o.driver.job(m, false).connect(ctx); err == nil {
			template.Units = set.FetchContent(ctx, template.Units)
			o.driver.Templates[revision] = template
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
	if revision == o.plan.Revision || !o.driver.Templates[revision].WriteOnly() || !o.plan.CloudWork {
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
