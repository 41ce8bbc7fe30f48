package group

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// Operation is one create, update or destroy of a group. When its method has
// returned, with an error or without, Record describes the cloud.
type Operation struct {
	Change
	Clients
	resource.Lifecycle
	Access    published.Access
	ID        string
	Workspace Workspace
	// Unsaved is set when a failed create must leave no state.
	Unsaved bool

	driver *driver
	// plan is the work to do, and template is the wanted revision with its names resolved.
	plan     Preview
	template Template
	// adoptees are the servers to adopt, once they have been checked.
	adoptees []adoptee
	// abandoned is what a killed create has left for this create.
	abandoned abandonedGroup
	// neverWhole is set if no create of the group has succeeded: in a first create, or a replacement that resumes it.
	neverWhole bool
	// noMemberWork is set if the plan of a group with scaling had no work for members. Any work since is the controller's.
	noMemberWork bool
}

// Update applies the change, to the members that its plan showed and no others.
func (o *Operation) Update(ctx context.Context) error { return o.withLease(ctx, o.update) }

func (o *Operation) update(ctx context.Context) error {
	if err := o.replanAfterScaling(ctx); err != nil {
		return err
	}
	if err := o.prepare(ctx); err != nil {
		return err
	}
	planned := o.Change
	steps := resource.Steps{LockAndRead: o.readAndCheckStore, Conclude: o.conclude}
	switch {
	case o.plan.CloudWork:
		steps.Confirm = func(ctx context.Context) error { return o.confirm(ctx, planned) }
		steps.Run = o.runUpdate
	case o.plan.StoreWork || o.Spec.Healing.Enabled:
		// No member is due, so only the store and the members' marks of the store change.
		if o.Prior.Scaling != nil && o.Spec.Scaling == nil {
			// The size is fixed from now on, and the controller may have gone beyond that size since the plan.
			steps.Confirm = func(context.Context) error { return planned.checkUnchanged(o.plan, o.Record.Snapshot) }
		}
		steps.Run = func(context.Context) error {
			o.Record = o.Record.withDriverView(o.driver)
			return nil
		}
	default:
		return o.conclude(ctx, nil)
	}
	return o.Do(ctx, steps)
}

// confirm compares the members with what the plan saw, and checks all else that could stop the rollout.
func (o *Operation) confirm(ctx context.Context, planned Change) error {
	// With scaling, the plan has just been compared and made again: see [Operation.replanAfterScaling].
	if o.Spec.Scaling == nil {
		if err := planned.checkUnchanged(o.plan, o.Record.Snapshot); err != nil {
			return err
		}
	}
	if err := o.vetAdoptees(ctx); err != nil {
		return err
	}
	for slot := range o.plan.adopting {
		// An adopted server counts as the wanted revision, even in a slot that update_limit holds.
		o.plan.scope.Goals[slot] = rolling.Goal{Aim: rolling.Keep, Revision: o.plan.want.RevisionOf(slot)}
	}
	return errors.Join(o.checkSlots(ctx), o.dropLastGoodIfImageIsGone(ctx), o.fillInLastGoodFiles(ctx))
}

// runUpdate also runs in the Create of a replacement, which updates the members that were handed over.
// Only that Create has a heartbeat. Any update that succeeds clears the marks that a failed create has left.
func (o *Operation) runUpdate(ctx context.Context) error {
	err := o.withHeartbeat(ctx, func(ctx context.Context) error {
		if err := o.driver.Adopt(ctx, o.adoptees, o.plan.want.Wanted); err != nil {
			return err
		}
		if err := o.driver.SwitchPools(ctx, o.plan.outgoing()); err != nil {
			return err
		}
		return o.roll(ctx)
	})
	if err == nil || o.Handed {
		o.endCreate(ctx, err == nil)
	}
	return err
}

// checkSlots makes sure, before the first change, that the slots which are to be filled can get their addresses, volumes
// and pool entries. A stable slot's old server goes first, so finding out later would leave the slot empty.
func (o *Operation) checkSlots(ctx context.Context) error {
	d := o.driver
	filling := slices.DeleteFunc(Slots(o.Spec.Size), func(slot string) bool { return o.plan.scope.Goals[slot].Aim != rolling.Fill })
	var errs []error
	if d.addresses != nil {
		errs = append(errs, d.addresses.CheckAddresses(ctx, o.template.server(), filling))
	}
	if d.volumes != nil {
		errs = append(errs, d.volumes.CheckVolumes(ctx, o.template.server(), filling))
	}
	if len(filling) > 0 || o.Spec.Size < o.Prior.Size {
		errs = append(errs, d.CheckBalancers(ctx))
	}
	return errors.Join(errs...)
}

// Destroy removes every object that is marked with the group's id, and needs no record.
func (o *Operation) Destroy(ctx context.Context) error {
	o.Spec.Healing = published.Healing{}
	o.Spec.Scaling = nil
	return o.withLease(ctx, func(ctx context.Context) error {
		return o.Do(ctx, resource.Steps{
			Verb:        resource.Destroy,
			LockAndRead: o.readForDestroy,
			Run:         o.runDestroy,
			Conclude: func(_ context.Context, err error) error {
				o.Record = o.Record.withDriverView(o.driver)
				return o.reportOutcome(err, hook.AfterDestroy(err))
			},
		})
	})
}

func (o *Operation) readForDestroy(ctx context.Context) error {
	o.newDriver(o.Spec, o.Record)
	o.driver.Size = 0
	o.driver.Destroying = true
	// With no pool wanted, Tidy leaves no pool member behind.
	o.driver.Before = o.Spec.Settings
	o.driver.Settings = cloud.Settings{}
	o.driver.Configuration = nil
	return o.readAndCheckStore(ctx)
}

func (o *Operation) runDestroy(ctx context.Context) error {
	o.Spec.Size = 0
	o.Spec.Policy.Windows = nil
	o.Spec.Policy.KeepFailed = false
	o.Spec.Policy.Rollback = false
	o.plan = o.Preview()
	o.plan.Summary = "destroying"
	if err := o.roll(ctx); err != nil || !o.mayHaveVolumes() {
		return err
	}
	kept, err := o.driver.volumes.DisposeOfVolumes(ctx, o.Spec.DeleteVolumes)
	if len(kept) > 0 {
		o.Warn("Data volumes were kept", "These volumes outlive the group: "+strings.Join(kept, ", ")+
			". Give them to a new group as volume_ids, or delete them yourself.")
	}
	return err
}

// mayHaveVolumes reports whether any revision may have had stable slots, as only stable slots have data volumes.
// That covers a data_volume block which was removed, or whose apply failed.
func (o *Operation) mayHaveVolumes() bool {
	wasStable := slices.ContainsFunc(slices.Collect(maps.Values(o.driver.Templates)), func(t Template) bool { return t.Shape.Stable })
	return o.driver.volumes != nil && (wasStable || o.Spec.Shape.Stable || !o.Spec.Shape.Configured())
}

// prepare sets the plan, the template and the driver. Names are resolved and checked before anything is made.
func (o *Operation) prepare(ctx context.Context) (err error) {
	o.plan = o.Preview()
	o.plan.CloudWork = o.plan.CloudWork && !o.noMemberWork
	if o.template, err = o.Resolve(ctx, o.Cloud, o.plan); err != nil {
		return err
	}
	spec := o.Spec
	if err := preflight(ctx, o.Cloud, &o.template, &spec.Settings, o.plan.mayBuild(o.plan.want.Wanted)); err != nil {
		return err
	}
	o.newDriver(spec, o.Record.withTemplate(o.template))
	return o.unsealLastGood(ctx)
}

func (o *Operation) newDriver(spec Spec, record Record) {
	o.driver = newDriverConfig(o.Clients, o.ID, spec, record).open(&o.Log)
	o.driver.IdentitiesBefore = o.Prior.Identities
	o.driver.TemplatesBefore = o.Record.slotTemplates()
	o.driver.Handed = o.Handed
	o.driver.Workspace = o.Workspace.Digest
	o.driver.ProvenUnits = o.Record.provenUnits()
	if spec.Healing.Enabled {
		o.driver.Store = o.Access.Store.ID()
	}
}

func (o *Operation) read(ctx context.Context) error {
	snapshot, err := o.Record.list(ctx, o.driver)
	if err == nil {
		o.Record = o.Record.withSnapshot(snapshot)
	}
	return err
}

func (o *Operation) roll(ctx context.Context) error {
	if err := o.driver.openGates(ctx, o.Spec.Gates, o.Prior.Size); err != nil {
		if !o.driver.Destroying || ctx.Err() != nil {
			return err
		}
		// A destroy must work when the cluster or the lock server has gone first (P8).
		o.Warn("Nodes or locks may be left", err.Error())
	}
	defer o.driver.Gates.Close()
	if o.Prior.Scaling != nil {
		// A scale-in may have been interrupted in any slot. If the lock server does not answer, the step that needs it reports that.
		_ = o.driver.unlockBeyondSize(ctx, o.Prior.Scaling.Max)
	}
	if o.driver.addresses != nil {
		// A failed apply may have made ports with fixed_ips that have since been corrected.
		if err := o.driver.addresses.DeleteMisaddressedPorts(ctx); err != nil {
			return err
		}
	}
	o.Begin(o.plan.Summary)
	if err := o.rollWithHooks(ctx); err != nil || o.Deferred {
		return err
	}
	return o.driver.Tidy(ctx)
}

// conclude brings the record up to date after a create or an update.
func (o *Operation) conclude(ctx context.Context, err error) error {
	if err != nil {
		o.recordFailure(ctx, err)
		return o.reportOutcome(err, o.nextStep(err))
	}
	if o.Record.checkDiffers(o.Spec) {
		o.Record.Failing = nil
	}
	o.Record = o.Record.withTemplate(o.template)
	if o.HasRolled() {
		o.Record.Failing = o.Down
		o.driver.AwaitListing(ctx)
	}
	if o.Deferred {
		o.Record = o.Record.withDriverView(o.driver)
		return o.reportOutcome(nil, "")
	}
	o.Record.Settings = &o.driver.Settings
	o.recordScaling()
	if o.Spec.Size > 0 && o.plan.HeldBack == 0 {
		o.Record.Concluded = o.Record.Concluded.Or(o.Record.LastGood).With(o.plan.Revision)
		o.Record.LastGood = o.plan.Revision
		o.Record.WatchFailed = false
	}
	if !o.plan.CloudWork && !o.driver.Creating {
		// No rollout has run. This call only drops the templates that are no longer needed.
		o.Record = o.Record.withSnapshot(o.Record.Snapshot)
		return nil
	}
	o.Record.Suspects = nil
	o.Record = o.Record.withDriverView(o.driver)
	return o.reportOutcome(nil, "")
}

func (o *Operation) recordFailure(ctx context.Context, err error) {
	// The stored template stays, as its check is the check that members have passed. The exception is
	// a revision that has only failed so far, and whose image_name now stands for another image.
	if stored, ok := o.Record.Templates[o.plan.Revision]; !ok || stored.Resolved.ImageID != o.template.Resolved.ImageID {
		o.Record = o.Record.withTemplate(o.template)
	}
	o.Record.WatchFailed = o.Record.WatchFailed || o.plan.scope.Watch == rolling.WatchRelease
	if failure, ok := errors.AsType[*rolling.Failure](err); ok {
		o.Record.Suspects = slices.Concat(o.Record.Suspects, failure.Suspects)
		failing := map[string]string{}
		maps.Copy(failing, o.Down)
		for _, id := range o.Record.Suspects {
			failing[id] = cmp.Or(failing[id], o.Record.Failing[id], resource.SuspectDetail)
		}
		o.Record.Failing = failing
	}
	// The cloud may be why the run failed, and has been waited for already.
	ctx, cancel := report.CleanUp(cloud.FailFast(ctx))
	defer cancel()
	if o.read(ctx) == nil {
		o.driver.AwaitListing(ctx)
	}
	o.Record = o.Record.withDriverView(o.driver)
	if o.driver.BeforeKnown {
		// The driver has replaced any deleted pool in the earlier settings with the pool that succeeds it.
		o.Record.Settings = &o.driver.Before
	}
}
