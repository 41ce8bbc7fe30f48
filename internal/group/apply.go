package group

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/openstack"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/roster"
)

// Operation is one create, update or destroy of a group. When its method has
// returned, with an error or without, Record describes the cloud.
type Operation struct {
	Change
	Reach
	Access roster.Access
	ID     string
	report.Log
	// Unsaved is set when a failed create must leave no state.
	Unsaved bool

	driver *openstack.Driver
	apply  *roster.Apply
	// deferred is set when work is left for a window.
	deferred bool
}

// creating holds the ids of this process's creates, and of those that they take
// over, so that no other takes them for abandoned. One that has been saved stays,
// as another may be going by a listing from before it cleared its marks.
var creating sync.Map

// Create builds the group, from what a killed create left where it can. It is
// published only once it is whole, as until then a later create may take it over.
func (o *Operation) Create(ctx context.Context) error {
	o.Unsaved = true
	return o.leased(ctx, o.create)
}

func (o *Operation) create(ctx context.Context) error {
	creating.Store(o.ID, true)
	defer func() {
		if o.Unsaved {
			creating.Delete(o.ID)
		}
	}()
	// A group that is not there yet has nothing to disrupt.
	windows := o.Spec.Policy.Windows
	o.Spec.Policy.Windows = nil
	preview := o.Preview()
	template, err := o.prepare(ctx, preview)
	if err != nil {
		return err
	}
	o.driver.Creating, o.Record.Place = true, o.Cloud.Place()
	if err := o.gather(ctx, preview); err != nil {
		return err
	}
	if err := o.read(ctx); err != nil {
		return err
	}
	if err := o.driver.MarkStore(ctx); err != nil {
		return err
	}
	// Terraform taints the state of a failed create, and would next destroy the
	// adopted servers. With no state, the next create takes them over instead.
	o.Unsaved = slices.ContainsFunc(o.Record.Snapshot.Members, func(m openstack.Observed) bool { return m.Adopted })
	preview = o.Preview()
	err = o.roll(ctx, preview)
	if err == nil || !o.Unsaved {
		o.endCreate(ctx)
	}
	o.Spec.Policy.Windows = windows
	if err = o.conclude(ctx, preview, template, err); err == nil {
		o.publish(ctx, preview, nil)
	}
	return err
}

// gather takes in the servers that exist already: abandoned ones, and those to adopt.
func (o *Operation) gather(ctx context.Context, p Preview) error {
	abandoned, err := o.driver.FindAbandoned(ctx, p.Revision, &creating, slices.Collect(maps.Values(p.adopting)))
	if err != nil {
		return err
	}
	if id := abandoned.Mismatch; id != "" {
		// An import goes by one id, so a takeover that was killed is finished first.
		if abandoned.Split() {
			id, err = o.ID, o.driver.TakeOver(ctx, abandoned)
		}
		return cmp.Or(err, mismatchError(o.Spec.Shape.Name, id))
	}
	if len(abandoned.Others) > 0 {
		o.Warn("Another group has this name", "The groups with the ids "+strings.Join(abandoned.Others, ", ")+" are also named "+o.Spec.Shape.Name+
			". They are left alone. If one of them is meant to be this resource, destroy this one and import that id.")
	}
	adoption, err := o.driver.Vet(ctx, p.adopting, p.Revision, abandoned)
	if err != nil {
		return err
	}
	if !abandoned.Empty() {
		o.Emit(rolling.Warning, "taking over what an interrupted create left")
	}
	if err := o.driver.TakeOver(ctx, abandoned); err != nil {
		return err
	}
	return o.driver.Adopt(ctx, adoption, p.Revision)
}

// endCreate also runs after an interrupt, as the state is saved then too.
func (o *Operation) endCreate(ctx context.Context) {
	ctx, cancel := report.CleanUp(ctx)
	defer cancel()
	if err := o.driver.EndCreate(ctx); err != nil {
		o.Warn("Some members are still marked as being created", "The next apply clears the marks. Until then, create no other group of this name. The cause: "+err.Error())
	}
}

// Update applies the change, to the members that its plan showed and no others.
func (o *Operation) Update(ctx context.Context) error { return o.leased(ctx, o.update) }

func (o *Operation) update(ctx context.Context) error {
	preview := o.Preview()
	template, err := o.prepare(ctx, preview)
	if err != nil {
		return err
	}
	if !preview.Work && !preview.Due && !o.Spec.Healing.Enabled {
		return o.conclude(ctx, preview, template, nil)
	}
	planned := o.Record.Snapshot
	if err := o.readAndAdmit(ctx); err != nil {
		return err
	}
	if !preview.Work {
		if err := o.announce(ctx, preview); err != nil {
			return err
		}
		o.Record = o.Record.observed(o.driver.Recall())
		defer o.publish(ctx, preview, nil)
		return o.conclude(ctx, preview, template, nil)
	}
	if err := checkUnchanged(preview, planned, o.Record.Snapshot); err != nil {
		return err
	}
	adoption, err := o.driver.Vet(ctx, preview.adopting, preview.Revision, openstack.Abandoned{})
	if err != nil {
		return err
	}
	for slot := range preview.adopting {
		// Whatever the update limit gave the slot, its server is now of this revision.
		preview.scope.Goals[slot] = rolling.Goal{Aim: rolling.Keep, Revision: preview.Revision}
	}
	filling := slices.DeleteFunc(Slots(o.Spec.Size), func(slot string) bool { return preview.scope.Goals[slot].Aim != rolling.Fill })
	if err := errors.Join(o.driver.CheckFree(ctx, filling), o.driver.CheckSizes(ctx, o.Spec.Shape, filling)); err != nil {
		return err
	}
	if err := o.announce(ctx, preview); err != nil {
		return err
	}
	if err = o.driver.Adopt(ctx, adoption, preview.Revision); err == nil {
		err = o.roll(ctx, preview)
	}
	if err == nil {
		o.endCreate(ctx)
	}
	defer o.publish(ctx, preview, err)
	return o.conclude(ctx, preview, template, err)
}

// Destroy removes every object that carries the id. It needs no record.
func (o *Operation) Destroy(ctx context.Context) error {
	o.Spec.Healing = roster.Healing{}
	return o.leased(ctx, o.destroy)
}

func (o *Operation) destroy(ctx context.Context) error {
	o.newDriver(o.Spec, o.Record)
	o.driver.Size, o.driver.Destroying, o.Spec.Policy.Windows = 0, true, nil
	// With no pool wanted, Tidy leaves no entry behind.
	o.driver.Before, o.driver.Settings = o.Spec.Settings, openstack.Settings{}
	if err := o.readAndAdmit(ctx); err != nil {
		return err
	}
	if err := o.apply.Bury(ctx); err != nil {
		return err
	}
	o.Spec.Size, o.Spec.Policy.KeepFailed, o.Spec.Policy.Rollback = 0, false, false
	preview := o.Preview()
	preview.Summary = "destroying"
	err := o.roll(ctx, preview)
	if err == nil && o.mayHaveVolumes() {
		var kept []string
		if kept, err = o.driver.DisposeOfVolumes(ctx, o.Spec.DeleteVolumes); len(kept) > 0 {
			o.Warn("Data volumes were kept", "These volumes outlive the group: "+strings.Join(kept, ", ")+
				". Give them to a new group as volume_ids, or delete them yourself.")
		}
	}
	o.Record = o.Record.observed(o.driver.Recall())
	if err == nil {
		o.apply.Forget(ctx)
	}
	return o.report(err, hook.AfterDestroy(err))
}

// mayHaveVolumes also covers a data_volume block that was removed, or whose apply failed.
func (o *Operation) mayHaveVolumes() bool {
	return o.Spec.Shape.Stable || len(o.Spec.Shape.Networks) == 0 ||
		slices.ContainsFunc(slices.Collect(maps.Values(o.driver.Templates)), func(t openstack.Template) bool { return t.Shape.Stable })
}

// prepare resolves and checks all that it can before anything is made.
func (o *Operation) prepare(ctx context.Context, p Preview) (openstack.Template, error) {
	template, _, err := o.Resolve(ctx, o.Cloud, p)
	if err != nil {
		return template, err
	}
	spec := o.Spec
	if spec.Settings, err = o.Cloud.Preflight(ctx, template, spec.Settings, spec.Identities, p.builds(p.Revision)); err != nil {
		return template, err
	}
	o.newDriver(spec, o.Record.withTemplate(template))
	return template, o.unsealFallback(ctx, p)
}

func (o *Operation) newDriver(spec Spec, record Record) {
	o.driver = newDriver(o.Reach, o.ID, spec, record)
	o.driver.IdentitiesBefore, o.driver.TemplatesBefore = o.Prior.Identities, o.Record.Templates
	o.driver.Warn, o.driver.Notice = o.HookFailed, o.Warn
	if spec.Healing.Enabled {
		o.driver.Store = o.Access.Store.ID()
	}
}

func (o *Operation) read(ctx context.Context) error {
	snapshot, err := o.Record.list(ctx, o.Cloud, o.driver)
	if err == nil {
		o.Record = o.Record.observed(snapshot)
	}
	return err
}

func (o *Operation) roll(ctx context.Context, p Preview) error {
	if err := o.openGates(ctx); err != nil {
		return err
	}
	defer o.driver.Gates.Close()
	o.Emit(rolling.RunStarted, p.Summary)
	runner := rolling.Runner{Driver: o.apply.Track(ctx, o.driver), Want: p.want, Scope: p.scope, Policy: o.Spec.Policy, Events: o.Events}
	err := runner.Run(ctx)
	if o.deferred = o.Defers(o.Spec.Policy, err); o.deferred {
		return nil
	}
	if err != nil {
		return err
	}
	return o.driver.Tidy(ctx, p.want.Slots)
}

// openGates only warns in a destroy, which must work when the cluster or the lock server has gone first (P8).
func (o *Operation) openGates(ctx context.Context) (err error) {
	if o.driver.Gates, err = gate.NewKeeper(o.Spec.Gates, o.Kubernetes, o.Spec.Policy.Interval, &o.Log); err == nil {
		err = o.driver.RecoverHolds(ctx, o.Prior.Size)
	}
	if err != nil && o.driver.Destroying && ctx.Err() == nil {
		o.Warn("Nodes or locks may be left", err.Error())
		return nil
	}
	return err
}

// conclude brings the record up to date.
func (o *Operation) conclude(ctx context.Context, p Preview, template openstack.Template, err error) error {
	if err != nil {
		o.recordFailure(ctx, p, template, err)
		return o.report(err, o.nextStep(err))
	}
	if o.Record.checkDiffers(o.Spec) {
		o.Record.Failing = nil
	}
	o.Record = o.Record.withTemplate(template)
	if o.deferred {
		o.Record = o.Record.observed(o.driver.Recall())
		return o.report(nil, "")
	}
	o.Record.Settings = &o.driver.Settings
	if o.Spec.Size > 0 && p.Held == 0 {
		o.Record.LastGood = p.Revision
	}
	if !p.Work && !o.driver.Creating {
		o.Record = o.Record.observed(o.Record.Snapshot)
		return nil
	}
	o.Record.Failing = nil
	o.Record = o.Record.observed(o.driver.Recall())
	return o.report(nil, "")
}

func (o *Operation) recordFailure(ctx context.Context, p Preview, template openstack.Template, err error) {
	// A stored revision keeps the check that it passed.
	if stored, ok := o.Record.Templates[p.Revision]; !ok || stored.Resolved.ImageID != template.Resolved.ImageID {
		o.Record = o.Record.withTemplate(template)
	}
	if failure, ok := errors.AsType[*rolling.Failure](err); ok {
		failing := map[string]string{}
		maps.Copy(failing, o.Record.Failing)
		for _, id := range failure.Suspects {
			failing[id] = "unhealthy after a failed apply"
		}
		o.Record.Failing, o.Record.Suspects = failing, slices.Concat(o.Record.Suspects, failure.Suspects)
	}
	ctx, cancel := report.CleanUp(ctx)
	defer cancel()
	if o.read(ctx) != nil {
		o.Record = o.Record.observed(o.driver.Recall())
	}
}
