package provider

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	lifecycle "terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// A kind is what is particular to one resource, such as rolling_group. Spec is its
// configuration, and Record is what it keeps of its members in private state.
type kind[Spec any, Record encoder] struct {
	// typeName follows "rolling_" in a configuration.
	typeName string
	// noun names the resource in messages. It is also the record's key in private state, so it must not change.
	noun   string
	schema func(context.Context) schema.Schema

	// readConfig validates as it reads.
	readConfig func(config value, during phase) Spec
	// readState reads the configuration that was last applied. After an import, only the importer's certain arguments are set.
	readState    func(state value, record Record) Spec
	decodeRecord func([]byte) (Record, error)
	rolloutHooks func(*request[Spec, Record]) lifecycle.RolloutHooks
	// listsHosts is set if readConfig and readState get a hosts argument in place of each cloud_hosts block.
	listsHosts bool
	// forgetHost, for such a kind, returns the record without what it knows of a host.
	forgetHost func(Record, host.Endpoint) Record

	plan                    func(context.Context, *planRequest[Spec, Record])
	refresh, create, update func(context.Context, *request[Spec, Record])

	// A kind that owns what it makes, as a group owns its servers, has these three.
	planDestroy func(context.Context, *planRequest[Spec, Record])
	destroy     func(context.Context, *request[Spec, Record])
	importer    *importer[Spec, Record]

	// Destroying a kind with no destroy function only drops it from the state. warnOfDrop, if set, says what that leaves behind.
	warnOfDrop func(r *request[Spec, Record], diags *diag.Diagnostics)
}

type encoder interface{ Encode() []byte }

func (k *kind[Spec, Record]) newResource() resource.Resource {
	base := &terraformResource[Spec, Record]{kind: k, connection: newConnection()}
	if k.importer != nil {
		return importableResource[Spec, Record]{base}
	}
	return base
}

// terraformResource answers the framework's calls for every kind. It decodes each
// call into a request, and passes that to the kind.
type terraformResource[Spec any, Record encoder] struct {
	kind       *kind[Spec, Record]
	connection *connection
}

// importableResource adds the methods for import and identity. The framework offers those to every resource that has the methods.
type importableResource[Spec any, Record encoder] struct {
	*terraformResource[Spec, Record]
}

var _ interface {
	resource.ResourceWithConfigure
	resource.ResourceWithValidateConfig
	resource.ResourceWithModifyPlan
	resource.ResourceWithImportState
	resource.ResourceWithIdentity
} = importableResource[any, encoder]{}

func (t *terraformResource[_, _]) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + t.kind.typeName
}

func (t *terraformResource[_, _]) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = t.kind.schema(ctx)
}

func (t *terraformResource[_, _]) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	if configured, ok := req.ProviderData.(*connection); ok {
		t.connection = configured
	}
}

func (t *terraformResource[_, _]) ValidateConfig(
	_ context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	t.kind.readConfig(rootValue(req.Config.Raw, &resp.Diagnostics), validating)
}

// newRequest reads the state, which is null before a create, and the record that goes with it.
func (t *terraformResource[Spec, Record]) newRequest(
	ctx context.Context, verb string, state tftypes.Value, private privateState, diags *diag.Diagnostics,
) *request[Spec, Record] {
	r := &request[Spec, Record]{kind: t.kind, connection: t.connection, verb: verb, newState: state, private: private, diags: diags}
	// The state was valid when it was applied, so what reading it finds is not reported.
	r.state = rootValue(state, &diag.Diagnostics{})
	r.listed = listedHosts{}
	if r.state.present() {
		_, r.id = cloud.SplitGroupID(r.state.get("id").text())
		r.record = r.loadRecord(ctx)
		r.imported = r.loadImportNote(ctx)
		r.loadHookRecord(ctx)
		applied := r.lastApplied()
		if t.kind.listsHosts {
			r.listed = r.loadListedHosts(ctx)
			applied = r.withLastListedHosts(applied)
		}
		r.prior = t.kind.readState(applied, r.record)
	}
	r.config, r.written, r.spec = r.state, r.state, r.prior
	return r
}

// ModifyPlan runs at plan time and again just before the apply, which goes on only if both give the same values.
func (t *terraformResource[Spec, Record]) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	destroying := req.Plan.Raw.IsNull()
	if destroying && t.kind.planDestroy == nil {
		return
	}
	p := &planRequest[Spec, Record]{request: t.newRequest(ctx, "plan", req.State.Raw, resp.Private, &resp.Diagnostics)}
	p.plan = req.Plan.Raw
	if destroying {
		t.kind.planDestroy(ctx, p)
		return
	}
	p.written = rootValue(req.Config.Raw, p.diags)
	p.config = p.written
	if t.kind.listsHosts {
		p.config = p.withPlannedHosts(ctx)
	}
	p.spec = t.kind.readConfig(p.config, planning)
	p.planned = fields{}
	for name, attribute := range req.Plan.Schema.GetAttributes() {
		// An argument that is computed only when it is unset, such as a group's size, otherwise keeps its value.
		if attribute.IsComputed() && (!attribute.IsOptional() || p.written.get(name).absent()) {
			p.planned[name] = unknown(attribute.GetType().TerraformType(ctx))
		}
	}
	if !p.creating() {
		p.planned["id"] = p.state.get("id").raw
	}
	t.connection.checkKubernetes(p.config)
	validationDiags := len(*p.diags)
	if t.kind.destroy == nil && progress.CLIDestroys() {
		// A destroy begins with an ordinary plan, which is never applied. Its refusals must not keep the resource in the state (P8).
		p.diags = new(slices.Clone(*p.diags))
	}
	t.kind.plan(ctx, p)
	if t.kind.importer != nil {
		p.guardImport(ctx, validationDiags)
	}
	resp.Plan.Raw = p.result()
	if !resp.Plan.Raw.Equal(req.State.Raw) {
		p.checkMetrics(ctx, p.config.get("alarm"), p.state.get("alarm"))
	}
}

func (t *terraformResource[_, _]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	r := t.newRequest(ctx, "read", req.State.Raw, resp.Private, &resp.Diagnostics)
	// A state from OpenTofu, or from an earlier release of the provider, has no identity yet.
	t.setIdentity(resp.Identity, r.newState)
	if t.kind.importer != nil {
		t.kind.importer.noteRefresh(r)
	}
	if r.failed() || !t.connection.known {
		// The plan goes by the last reading, and the apply stops if that is stale.
		return
	}
	ctx, cancel := r.withTimeout(ctx, "read")
	defer cancel()
	if t.kind.listsHosts {
		r.relistHosts(ctx)
	}
	if !r.failed() {
		t.kind.refresh(ctx, r)
	}
	resp.State.Raw = r.newState
	t.setIdentity(resp.Identity, r.newState)
}

func (t *terraformResource[_, _]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r := t.newRequest(ctx, "create", resp.State.Raw, resp.Private, &resp.Diagnostics)
	r.id = rolling.NewOwner()
	r.readPlan(ctx, req.Plan.Raw, req.Config.Raw)
	if r.mayConnect() {
		t.kind.create(ctx, r)
		r.saveHookRecord(ctx)
	}
	resp.State.Raw = r.newState
	t.setIdentity(resp.Identity, r.newState)
}

// Update keeps the prior configuration in the state after a failure, beside the members
// as they really are. Both a retry and a revert then plan right (P3).
func (t *terraformResource[_, _]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r := t.newRequest(ctx, "update", req.State.Raw, resp.Private, &resp.Diagnostics)
	r.readPlan(ctx, req.Plan.Raw, req.Config.Raw)
	if r.mayConnect() {
		t.kind.update(ctx, r)
		r.saveHookRecord(ctx)
	}
	if !r.failed() {
		r.setPrivate(ctx, importKey, nil)
	}
	resp.State.Raw = r.newState
	t.setIdentity(resp.Identity, r.newState)
}

// Delete uses the new state only after a failure. After a success the framework drops the resource.
func (t *terraformResource[_, _]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	switch {
	case t.kind.destroy != nil:
		r := t.newRequest(ctx, "delete", req.State.Raw, resp.Private, &resp.Diagnostics)
		if r.mayConnect() {
			t.kind.destroy(ctx, r)
		}
		resp.State.Raw = r.newState
		t.setIdentity(resp.Identity, r.newState)
	case t.kind.warnOfDrop != nil:
		// A record that cannot be read must not keep the resource in the state.
		r := t.newRequest(ctx, "delete", req.State.Raw, resp.Private, &diag.Diagnostics{})
		t.kind.warnOfDrop(r, &resp.Diagnostics)
	}
}
