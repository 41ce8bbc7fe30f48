package provider

import (
	"cmp"
	"context"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

type (
	groupRequest = request[group.Spec, group.Record]
	groupPlan    = planRequest[group.Spec, group.Record]
)

var groupKind = &kind[group.Spec, group.Record]{
	typeName:     "group",
	noun:         "group",
	schema:       groupSchema,
	readConfig:   readGroup,
	readState:    readGroupState,
	decodeRecord: group.DecodeRecord,
	rolloutHooks: groupRolloutHooks,
	plan:         planGroup,
	refresh:      refreshGroup,
	create:       createGroup,
	update:       updateGroup,
	planDestroy:  planGroupDestroy,
	destroy:      destroyGroup,
	importer:     groupImporter(),
}

func groupChange(r *groupRequest) group.Change {
	record := r.record
	if r.imported != nil {
		record = r.imported.Group.Recognize(record, r.spec)
	}
	if r.prior.ChoosesCheck() {
		record.LostCheck = ""
	}
	return group.Change{
		Prior:        r.prior,
		Spec:         r.spec,
		Record:       record.WithBakedLastGood(r.spec),
		NewStage:     r.changesRevisionOrLimit(r.spec.Revision()),
		RolloutHooks: groupRolloutHooks(r),
	}.Sized()
}

// cloudOfGroup goes by the id of a group that exists, as the state has no block after some imports.
func cloudOfGroup(r *groupRequest) cloud.Kind {
	if r.creating() {
		return r.spec.Cloud.Kind()
	}
	kind, _ := cloud.SplitGroupID(r.state.get("id").text())
	return kind
}

// runGroup connects op to the cloud and the store, and runs one of op's methods.
func runGroup(ctx context.Context, r *groupRequest, op *group.Operation, method func(context.Context) error) bool {
	return r.run(ctx, op.Spec.Shape.Name, op.ID, &op.Log, func(ctx context.Context) error {
		ctx = cloud.WaitOutOutages(ctx, func(message string) { op.Emit(rolling.Blocked, message) })
		login, err := r.connection.groupCloud(ctx, cloudOfGroup(r))
		if err != nil {
			return err
		}
		op.Workspace = group.CurrentWorkspace()
		op.Clients = group.Clients{Cloud: login, SSH: r.connection.ssh, Kubernetes: r.connection.cluster}
		op.Access, err = r.connection.store.open(ctx)
		if err != nil {
			return err
		}
		return method(ctx)
	})
}

func appliedGroup(r *groupRequest, op *group.Operation, summary string) tftypes.Value {
	after := group.Change{Prior: op.Spec, Spec: op.Spec, Record: op.Record}.Sized()
	remaining := after.Preview()
	return r.applied(fields{
		"id":              textValue(cloudOfGroup(r).GroupID(op.ID)),
		"rollout_summary": textValue(summary),
		"size":            numberValue(after.Spec.Size),
		"members":         membersValue(op.Record.Members(after.Spec)),
		"pending":         numberValue(remaining.Pending),
	})
}

func createGroup(ctx context.Context, r *groupRequest) {
	op := &group.Operation{Change: groupChange(r), ID: r.id, Unsaved: true}
	summary := op.Preview().Summary
	// FindMembers may take over an earlier id. It is a run of its own, so that the events of Create carry the final id.
	succeeded := runGroup(ctx, r, op, op.FindMembers) && runGroup(ctx, r, op, op.Create)
	// A replacement keeps its id, which the resources that select its members have a listing for.
	r.connection.groups.noteServers(op.ID, true)
	if !succeeded && op.Unsaved {
		return
	}
	state := appliedGroup(r, op, cmp.Or(op.Summary, summary))
	if !succeeded {
		state = taintedGroup(r, op, state)
	}
	r.save(ctx, state, op.Record)
}

// taintedGroup is the state after a create that failed.
func taintedGroup(r *groupRequest, op *group.Operation, applied tftypes.Value) tftypes.Value {
	if replaced, found := r.replacedState(op.ID); found && op.Prior.Shape.Name != "" {
		return observedGroup(withSafeguards(replaced, r.config), op.Prior, op.Record)
	}
	state := observedGroup(applied, op.Spec, op.Record)
	if op.Disposable() {
		// A group that never came up must not be protected: only an apply that builds the group could lift the protection.
		return with(state, fields{"deletion_protection": tftypes.NewValue(tftypes.Bool, nil)})
	}
	return state
}

func refreshGroup(ctx context.Context, r *groupRequest) {
	spec := r.prior
	r.connection.groups.noteRefresh(spec.Shape.Name, r.id)
	login, err := r.connection.groupCloud(ctx, cloudOfGroup(r))
	if err != nil {
		r.fail(err)
		return
	}
	record, err := group.Refresh(ctx, group.Clients{Cloud: login, SSH: r.connection.ssh}, r.id, spec, r.record)
	if err != nil {
		r.fail(err)
		return
	}
	r.refreshFromStore(ctx, func(access published.Access) (err error) {
		record, err = record.Relink(ctx, access, r.id)
		return err
	})
	// After an import, the prior spec names no cloud.
	spec.Cloud = login.Wording()
	state := r.state.raw
	if !groupCloudKnowns(r.state).present {
		// The import could not read back a configuration, so the members' marks are all that is known.
		name, size, revision := record.Describe()
		spec.Shape.Name, spec.Size = name, size
		state = with(state, fields{"name": textValue(name), "size": numberValue(size), "revision": textValue(revision)})
	}
	r.save(ctx, observedGroup(state, spec, record), record.Withhold(spec.Units))
}

func updateGroup(ctx context.Context, r *groupRequest) {
	change := groupChange(r)
	op := &group.Operation{Change: change, ID: r.id}
	if runGroup(ctx, r, op, op.Update) {
		r.save(ctx, appliedGroup(r, op, change.Preview().Summary), op.Record)
	} else {
		r.save(ctx, observedGroup(withSafeguards(r.state, r.config), r.prior, op.Record), op.Record)
	}
}

func destroyGroup(ctx context.Context, r *groupRequest) {
	var next successor
	replaced := r.readPlanNote(ctx, successorKey, &next)
	if !replaced {
		refuseIfProtected(r)
	} else if kind := cloudOfGroup(r); next.Cloud != kind {
		// The plan of a tainted group's create is not told of the group that it replaces.
		r.fail(otherCloudError(kind))
	}
	if r.failed() {
		return
	}
	group.CurrentWorkspace().NoteInState(r.id)
	op := &group.Operation{Change: groupChange(r), ID: r.id}
	method := op.Destroy
	if replaced {
		r.keepStateForCreate()
		method = func(ctx context.Context) error { return op.HandOver(ctx, next.Name, next.Replaces) }
	}
	if !runGroup(ctx, r, op, method) {
		r.save(ctx, observedGroup(r.state.raw, r.prior, op.Record), op.Record)
	}
}

func refuseIfProtected(r *groupRequest) {
	if r.prior.Protected {
		r.diags.AddError("The group is protected",
			"The group "+r.prior.Shape.Name+" has deletion_protection = true. To destroy it, first apply deletion_protection = false.")
	}
}
