package provider

import (
	"context"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/unit"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

type (
	unitRequest = request[unit.Spec, unit.Record]
	unitPlan    = planRequest[unit.Spec, unit.Record]
)

var unitKind = &kind[unit.Spec, unit.Record]{
	typeName:     "unit",
	noun:         "unit",
	schema:       unitSchema,
	readConfig:   readUnitSpec,
	readState:    readUnitState,
	decodeRecord: unit.DecodeRecord,
	rolloutHooks: unitRolloutHooks,
	plan:         planUnit,
	refresh:      refreshUnit,
	create:       createUnit,
	update:       updateUnit,
	planDestroy:  planUnitDestroy,
	destroy:      destroyUnit,
	importer:     unitImporter(),
}

func (c *connection) unitClients() unit.Clients {
	return unit.Clients{SSH: c.ssh, Cloud: c.cloud, Kubernetes: c.cluster}
}

func unitChange(r *unitRequest) unit.Change {
	record := r.record
	if selector := r.spec.Selector; selector != nil && r.connection.groups.changesServers(selector.Group) {
		// The last listing no longer holds once the group has been applied, so the apply lists the members again.
		record.Selector = nil
	}
	if r.prior.Check.Probes() {
		record.LostCheck = ""
	}
	return unit.Change{
		Prior:        r.prior,
		Spec:         r.spec,
		Record:       record,
		NewStage:     r.changesRevisionOrLimit(r.spec.Unit.Revision()),
		RolloutHooks: unitRolloutHooks(r),
	}
}

func newUnitOperation(r *unitRequest) *unit.Operation {
	return &unit.Operation{
		Change:       unitChange(r),
		ID:           r.id,
		Clients:      r.connection.unitClients(),
		Predecessors: &r.connection.unitPredecessors,
		Unsaved:      r.creating(),
	}
}

// runUnit connects op to the store, and runs one of op's methods.
func runUnit(ctx context.Context, r *unitRequest, op *unit.Operation, method func(context.Context) error) bool {
	defer r.connection.units.note(r.config, unitApplied)
	return r.run(ctx, op.Spec.Unit.Name, op.ID, &op.Log, func(ctx context.Context) error {
		return r.connection.store.use(ctx, func(access published.Access) error {
			op.Access = access
			return method(ctx)
		})
	})
}

func createUnit(ctx context.Context, r *unitRequest) {
	op := newUnitOperation(r)
	// A replacement keeps the id of the resource that it replaces. The events and the lease need that id, so it is found first.
	findCtx, cancel := r.withTimeout(ctx, "create")
	r.fail(op.FindPredecessor(findCtx))
	cancel()
	if r.failed() {
		return
	}
	succeeded := runUnit(ctx, r, op, op.Create)
	replaced, replacing := r.replacedState(op.ID)
	switch {
	case succeeded:
		r.save(ctx, appliedUnit(r, op), op.Record)
	case op.Unsaved:
		// No host has the unit, so there is no state to save.
	case replacing:
		r.save(ctx, observedUnit(replaced.raw, op.Prior, op.Record), op.Record)
	default:
		r.save(ctx, observedUnit(appliedUnit(r, op), op.Spec, op.Record), op.Record)
	}
}

func refreshUnit(ctx context.Context, r *unitRequest) {
	record := r.record
	r.refreshFromStore(ctx, func(access published.Access) (err error) {
		record, err = record.RefreshLink(ctx, access, r.connection.ssh, r.id)
		return err
	})
	record, notices, err := unit.Refresh(ctx, r.connection.unitClients(), r.id, r.prior, record)
	if err != nil {
		r.fail(err)
		return
	}
	addNotices(r.diags, notices)
	r.save(ctx, observedUnit(r.state.raw, r.prior, record), record)
}

func updateUnit(ctx context.Context, r *unitRequest) {
	op := newUnitOperation(r)
	if runUnit(ctx, r, op, op.Update) {
		r.save(ctx, appliedUnit(r, op), op.Record)
	} else {
		r.save(ctx, observedUnit(r.state.raw, r.prior, op.Record), op.Record)
	}
}

func destroyUnit(ctx context.Context, r *unitRequest) {
	next, replaced := readUnitSuccessor(ctx, r)
	if r.failed() {
		return
	}
	op := newUnitOperation(r)
	method := op.Destroy
	if replaced {
		r.keepStateForCreate()
		method = func(ctx context.Context) error { return op.HandOver(ctx, next, hostsInState(r.state)) }
	}
	if !runUnit(ctx, r, op, method) {
		r.save(ctx, observedUnit(r.state.raw, r.prior, op.Record), op.Record)
	}
}
