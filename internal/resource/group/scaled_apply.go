package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// This file is what an apply does differently for a group with scaling.

// replanAfterScaling takes in what the controller has done since the plan, so that the apply covers the members that exist.
// It refuses any other change of the members (P6). The lease keeps the controller from changing more.
func (o *Operation) replanAfterScaling(ctx context.Context) error {
	if o.Spec.Scaling == nil {
		return nil
	}
	planned := o.Change
	shown := o.Preview()
	o.newDriver(o.Spec, o.Record)
	if err := o.readAndCheckStore(ctx); err != nil {
		return err
	}
	entry, err := o.StoredEntry(ctx)
	if err != nil {
		return err
	}
	o.Record = o.Record.withFilled(entry)
	o.Record = o.Record.withLastGood(ctx, o.Cloud, o.Prior).WithBakedLastGood(o.Spec)
	o.Change = o.Sized()
	if o.Spec.limitsUpdate() {
		o.Spec.Policy.UpdateLimit = min(o.Spec.Policy.UpdateLimit, planned.Spec.Policy.UpdateLimit)
	}
	// A group that had no member at the plan may have some now, and those are due if the revision changes.
	o.noMemberWork = !shown.CloudWork && !planned.ChangesMembers(shown)
	if o.noMemberWork {
		return nil
	}
	now := o.Preview()
	if err := cmp.Or(planned.checkUnchanged(shown, o.Record.Snapshot), checkNoneNewlyDue(shown, now)); err != nil {
		return err
	}
	return errors.Join(o.reviewAdoption(now), o.CheckJudged(ctx, o.Cloud, now))
}

// withFilled takes Filled from the group's entry, which may be nil.
func (r Record) withFilled(entry *published.Entry) Record {
	r.Filled = nil
	if entry != nil && entry.Scaling != nil {
		isEmpty := func(slot string) bool { return entry.Slots[slot] == "" }
		r.Filled = slices.DeleteFunc(slices.Sorted(maps.Keys(entry.Slots)), isEmpty)
	}
	return r
}

// keepSizeOfPredecessor lets a create start as large as what it continues: a killed create,
// or the group that create_before_destroy is about to destroy.
func (o *Operation) keepSizeOfPredecessor() {
	if o.Spec.Scaling == nil {
		return
	}
	size := max(o.Spec.Size, o.Record.reachedSize())
	for _, other := range o.abandoned.Others {
		if o.Workspace.has(replacingNote, other.ID) {
			size = max(size, other.Size)
		}
	}
	o.Spec = o.Spec.resized(o.Spec.Scaling.Bound(size))
	o.driver.Size = o.Spec.Size
}

// rollAndGrow runs the plan. Meanwhile, the group gets the further members that the controller asks for.
// A further round gives those members the wanted revision.
func (o *Operation) rollAndGrow(ctx context.Context) error {
	roll := func(driver rolling.Driver) error {
		return o.Roll(ctx, driver, o.plan.want, o.plan.scope, o.Spec.Policy)
	}
	if o.Spec.Scaling == nil {
		return roll(o.driver)
	}
	round := func(driver rolling.Driver) error {
		err := roll(driver)
		if err == nil {
			// Further members may still be starting, which can take minutes.
			o.BeginWaitBetweenRuns()
		}
		return err
	}
	for {
		growth := resource.Growth{
			Driver: o.driver, Size: o.Spec.Size, Scope: o.plan.scope, Policy: o.Spec.Policy, Hooks: o.Spec.Hooks,
			RevisionOf: o.growthRevisions().Of, Wanted: o.wantedSize, Events: o.Events,
		}
		if err := growth.Around(ctx, round); err != nil {
			return err
		}
		steered := o.EndWaitBetweenRuns()
		due := o.planGrownSlots()
		if !due && !steered {
			return nil
		}
	}
}

// growthRevisions are those of the last good revision, as the wanted revision may yet fail.
// In a revert the wanted revision is proven, and the last good revision is the one in doubt.
func (o *Operation) growthRevisions() rolling.Revisions {
	isRevert := slices.Contains(o.Record.Concluded, o.plan.Revision) && !o.Spec.limitsUpdate()
	if isRevert || o.plan.want.LastGood == "" {
		return o.plan.want.Wanted
	}
	return o.plan.want.Earlier
}

// wantedSize is the size that the controller or an operator has last asked for.
func (o *Operation) wantedSize(ctx context.Context) (int, error) {
	record, err := published.Scales.Get(ctx, o.Access.Store, o.ID)
	if record.Value == nil {
		return o.Spec.Size, err
	}
	return o.Spec.Scaling.Bound(record.Value.Size), nil
}

// planGrownSlots extends the plan to the slots that have got members during the last round, and reports whether any is due.
func (o *Operation) planGrownSlots() bool {
	before := o.Spec
	snapshot := o.driver.CachedSnapshot()
	size := before.Scaling.Bound(Record{Snapshot: snapshot}.reachedSize())
	if size <= before.Size {
		return false
	}
	o.Spec = before.resized(size)
	o.driver.Size = size
	if before.limitsUpdate() {
		o.Spec.Policy.UpdateLimit = before.Policy.UpdateLimit
	}
	p := &o.plan
	p.want.Slots = Slots(size)
	p.want.New = nil
	earlier := p.scope
	p.scope = rolling.Survey(p.want, o.driver.Configuration.compare(snapshot.Members), o.Spec.Policy)
	// The bake follows the last member, so the further round has a bake too.
	p.scope.Watch = earlier.Watch
	p.HeldBack = p.scope.HeldBack
	due := 0
	for slot, goal := range p.scope.Goals {
		switch index := slotIndex(slot); {
		case index >= before.Size && index < size:
			due++
		case !goal.Revertible:
			// The other slots are finished, and only a rollback may touch them again.
			delete(p.scope.Goals, slot)
		}
	}
	for slot, goal := range earlier.Goals {
		if goal.MayReplace() && goal.Revision != p.want.LastGoodOf(slot) {
			// `rollingctl abort --rollback` returns the members of the earlier rounds too, whatever on_failure says.
			p.scope.Goals[slot] = rolling.Goal{Aim: rolling.Keep, Revision: goal.Revision, Revertible: true}
		}
	}
	if due > 0 {
		o.Emit(published.Scaled, fmt.Sprintf("the group has grown from %d to %d members, so the rollout goes on", before.Size, size))
	}
	return due > 0
}

// recordScaling follows an apply that has done all its work.
func (o *Operation) recordScaling() {
	o.Record.Filled = nil
	o.Record.HeldLimit = 0
	if o.Spec.Scaling == nil {
		return
	}
	o.Record.Filled = slices.Sorted(slices.Values(Slots(o.Spec.Size)))
	if o.plan.HeldBack > 0 {
		o.Record.HeldLimit = o.Spec.Policy.UpdateLimit
	}
}

// entryScaling gives new slots the wanted revision only once a whole rollout has proven it,
// or if there is nothing else to build.
func (o *Operation) entryScaling(applyFinished bool) *published.Scaling {
	if o.Spec.Scaling == nil {
		return nil
	}
	revisions := o.plan.want.Wanted
	if o.Record.LastGood != "" && (!applyFinished || o.plan.HeldBack > 0) {
		revisions = o.Record.revisionsOf(o.Record.LastGood)
	}
	return &published.Scaling{
		Policy: *o.Spec.Scaling, Revision: revisions.Shared, SlotRevisions: revisions.Own,
		MaxSurge: o.Spec.Amounts.MaxSurge, MaxUnavailable: o.Spec.Amounts.MaxUnavailable,
	}
}
