package provider

import (
	"context"
	"slices"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/group"
)

func (r *groupResource) ValidateConfig(_ context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	readGroup(rootValue(req.Config.Raw, &resp.Diagnostics), validating)
}

// ModifyPlan goes by the configuration, the state and what Read recorded. It asks
// the cloud only to find errors, so it gives the same values again at apply.
func (r *groupResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	diags := &resp.Diagnostics
	if req.Plan.Raw.IsNull() {
		refuseIfProtected(req.State.Raw, diags)
		r.connection.checkStore(ctx, req, resp, group.Change{Record: loadRecord(ctx, req.Private, diags)}.CheckStore)
		return
	}
	config := rootValue(req.Config.Raw, diags)
	change := group.Change{Spec: readGroup(config, planning)}
	checkReplacement(ctx, req, resp, config)
	planned := fields{"id": unknown(tftypes.String)}
	if !req.State.Raw.IsNull() {
		change.Record = loadRecord(ctx, req.Private, diags)
		change.Prior, _ = readState(req.State.Raw, change.Record)
		planned["id"] = fieldsOf(req.State.Raw)["id"]
	}
	r.connection.checkBastion(change.Spec.Check, config.get("health"))
	r.connection.checkKubernetes(config)
	if diags.HasError() {
		return
	}

	preview := change.Preview()
	planned["revision"], planned["pending"] = textValue(preview.Revision), numberValue(preview.Held)
	planned["members"], planned["rollout_summary"] = plannedMembersValue(preview.Members), textValue(preview.Summary)
	if mayDefer(config) && (preview.Work || uncertainty(config) != certain) {
		planned["pending"] = unknown(tftypes.Number)
	}
	switch uncertainty(config) {
	case whoGoes:
		planned["revision"], planned["pending"], planned["members"] = unknown(tftypes.String), unknown(tftypes.Number), unknownMembers(config, change)
		planned["rollout_summary"] = unknown(tftypes.String)
		r.checkKnownNames(ctx, change, diags)
	case whatChanges:
		planned["rollout_summary"] = unknown(tftypes.String)
		r.review(ctx, change, preview, diags)
	case certain:
		r.review(ctx, change, preview, diags)
		planned["rollout_summary"] = plannedSummary(req, planned, preview.Summary, preview.Work || preview.Due)
	}
	resp.Plan.Raw = with(req.Plan.Raw, planned)
	r.connection.checkStore(ctx, req, resp, change.CheckStore)
}

// doubt is how much of a plan its unknown values leave open.
type doubt int

const (
	certain     doubt = iota
	whatChanges       // in place, to the members that stay
	whoGoes
)

// uncertainty leaves members known wherever it can: an unknown member makes
// Terraform replace the resources that are built from it.
func uncertainty(config value) doubt {
	harmless := []string{"user_data_wo", "hook", "timeouts", "deletion_protection", "openstack", "health", "unit", "window", "fleet_lock", "kubernetes"}
	for name := range fieldsOf(config.raw) {
		if !slices.Contains(harmless, name) && !config.get(name).known() {
			return whoGoes
		}
	}
	if units := config.get("unit"); !units.raw.IsKnown() || slices.ContainsFunc(units.items(), func(u value) bool { return !unitIsKnown(u) }) {
		return whoGoes
	}
	block := config.get("openstack")
	if !block.present() || !config.get("kubernetes").raw.IsKnown() || !config.get("health").get("repair").known() || !block.get("load_balancer").raw.IsKnown() {
		return whoGoes
	}
	inPlace := []string{"tags", "metadata", "security_groups", "load_balancer", "stop_before_destroy"}
	for name := range fieldsOf(block.raw) {
		if !slices.Contains(inPlace, name) && !block.get(name).known() {
			return whoGoes
		}
	}
	if slices.ContainsFunc(block.get("load_balancer").items(), func(pool value) bool { return !pool.get("subnet_id").known() }) {
		return whoGoes
	}
	if !block.known() || !config.get("health").known() {
		return whatChanges
	}
	return certain
}

// unknownMembers keeps the keys known, so that for_each works, and the addresses of stable slots.
func unknownMembers(config value, change group.Change) tftypes.Value {
	if !config.get("size").known() {
		return unknown(membersType)
	}
	if !config.allKnown("name", "stable_identity") || !config.get("openstack").allKnown("network", "floating_ip") {
		change.Record = group.Record{}
	}
	return plannedMembersValue(change.Lasting())
}

func (r *groupResource) review(ctx context.Context, change group.Change, preview group.Preview, diags *diag.Diagnostics) {
	notices, err := change.Review(preview)
	addNotices(diags, notices)
	addError(diags, "Cannot plan the group", err)
	if err != nil || !r.connection.ready() {
		return
	}
	cloud, err := r.connection.cloud(ctx)
	if err != nil {
		addError(diags, cannotConnect, err)
		return
	}
	_, notices, err = change.Resolve(ctx, cloud, preview)
	addNotices(diags, notices)
	addError(diags, "Cannot look up the group's image, flavor and networks", err)
}

// checkKnownNames finds mistakes in the names that are known already. It skips
// the image that the group has, as members may not need it again.
func (r *groupResource) checkKnownNames(ctx context.Context, change group.Change, diags *diag.Diagnostics) {
	if !r.connection.ready() {
		return
	}
	cloud, err := r.connection.cloud(ctx)
	if err != nil {
		addError(diags, cannotConnect, err)
		return
	}
	shape, prior := change.Spec.Shape, change.Prior.Shape
	if shape.ImageID == prior.ImageID && shape.ImageName == prior.ImageName {
		shape.ImageID, shape.ImageName = "", ""
	}
	_, err = cloud.Resolve(ctx, shape, "")
	addError(diags, "Cannot look up the group's image, flavor and networks", err)
}

func refuseIfProtected(state tftypes.Value, diags *diag.Diagnostics) {
	if spec, v := readState(state, group.Record{}); v.get("deletion_protection").flag(false) {
		diags.AddError("The group is protected", "The group "+spec.Shape.Name+" has deletion_protection = true. To destroy it, first apply deletion_protection = false.")
	}
}

// protectedKey is where private state says whether the group is protected. To
// plan a replacement, Terraform plans an update, and then a create with the
// update's private state. Nothing else tells the two kinds of create apart.
const protectedKey = "protected"

// checkReplacement refuses what would otherwise fail only once a whole fleet had been built or destroyed.
func checkReplacement(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, config value) {
	diags := &resp.Diagnostics
	if !req.State.Raw.IsNull() {
		protected := rootValue(req.State.Raw, diags).get("deletion_protection").flag(false)
		diags.Append(resp.Private.SetKey(ctx, protectedKey, []byte(strconv.FormatBool(protected)))...)
		return
	}
	protected, problems := req.Private.GetKey(ctx, protectedKey)
	switch diags.Append(problems...); {
	case string(protected) == "true":
		diags.AddError("The group is protected", "It has deletion_protection = true, and a replacement destroys it. To get new servers, change triggers instead.")
	case protected != nil && len(config.get("adopt").entries()) > 0:
		config.get("adopt").errorf("A replacement destroys the adopted servers, so the new group could not adopt them. Remove adopt, or change triggers to get new servers.")
	}
}
