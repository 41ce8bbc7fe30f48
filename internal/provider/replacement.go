package provider

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

// Terraform carries out -replace, a taint and replace_triggered_by as a Delete and
// then a Create. That Delete gets the private state which was planned for the Create.
// The Delete of a destroy gets the private state which was planned for the destroy.
// So the plan can tell Delete whether a Create follows. The CLIs do not document
// this behaviour, and the tests of replacement pin it on each of them.

// successorKey is where planned private state describes the resource that is about to be created.
const successorKey = "successor"

// successor is what a plan knows of the resource that it creates. A field is "" if its value is not known yet.
type successor struct {
	Name     string `json:"name"`
	Revision string `json:"revision"`
	// Replaces is set if the plan knew that the create is part of a replacement.
	Replaces bool `json:"replaces,omitempty"`
}

// planSuccessor must be called by every ModifyPlan. It keeps next only in the plan of a create.
func planSuccessor(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, next successor) {
	var data []byte
	if req.State.Raw.IsNull() && !req.Plan.Raw.IsNull() {
		data, _ = json.Marshal(next) // plain data
	}
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, successorKey, data)...)
}

// plannedSuccessor tells Delete which resource is created next. It is nil in a destroy.
func plannedSuccessor(ctx context.Context, private privateState, diags *diag.Diagnostics) *successor {
	data, problems := private.GetKey(ctx, successorKey)
	diags.Append(problems...)
	if len(data) == 0 {
		return nil
	}
	next := &successor{}
	addError(diags, "Cannot read the plan", json.Unmarshal(data, next))
	return next
}
