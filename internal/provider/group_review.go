package provider

import (
	"context"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
)

const cannotResolve = "Cannot look up what the group's servers are built from"

// planningCloud is nil if the plan has failed or does not know the cloud or the credentials, or if the login fails.
func planningCloud(ctx context.Context, p *groupPlan) cloud.Cloud {
	if p.failed() || !p.connection.known || !groupCloudKnowns(p.config).present {
		return nil
	}
	login, err := p.connection.groupCloud(ctx, p.spec.Cloud.Kind())
	p.fail(err)
	return login
}

// refuseOtherCloud keeps a group on its cloud. No rollout spans two clouds, and the old servers would be left to nobody.
func refuseOtherCloud(p *groupPlan) {
	if p.creating() {
		return
	}
	if kind := cloudOfGroup(p.request); supportFor(kind) != nil && p.config.get(kind.Block()).absent() {
		p.fail(otherCloudError(kind))
	}
}

func otherCloudError(kind cloud.Kind) error {
	return &report.Error{
		Summary: "A group cannot move to another cloud",
		Detail: "This group's servers need the " + kind.Block() + " block. Nothing was changed. To move, restore that block, " +
			"add a second rolling_group for the other cloud, and remove this one once the new group serves.",
	}
}

// reviewGroup refuses in the plan what the apply would refuse (P6).
func reviewGroup(ctx context.Context, p *groupPlan, change group.Change, preview group.Preview) {
	p.review(change.Review(preview))
	if login := planningCloud(ctx, p); login != nil {
		_, err := change.Resolve(ctx, login, preview)
		addError(p.diags, cannotResolve, err)
	}
	requireHealthCheck(ctx, p, change, preview)
}

// requireHealthCheck refuses to replace serving members of a group that has no check.
// If it is not known yet whether there will be a check, the apply decides.
func requireHealthCheck(ctx context.Context, p *groupPlan, change group.Change, preview group.Preview) {
	health := p.config.get("health")
	blocksKnown := p.config.allShallowKnown("health", "unit", "kubernetes") && groupCloudKnowns(p.config).pools
	checksKnown := health.allKnown("http", "tcp", "command", "console", "unchecked", "load_balancer")
	if blocksKnown && checksKnown && !p.failed() {
		p.fail(change.CheckJudged(ctx, planningCloud(ctx, p), preview))
	}
}

// reviewWorstCase refuses now what the apply could refuse only after Terraform has destroyed something (P6).
// An unknown value reads as an empty one, and so as a change.
func reviewWorstCase(ctx context.Context, p *groupPlan, change group.Change) {
	knowns := groupCloudKnowns(p.config)
	if !sizeIsKnown(p.config) || !p.config.allKnown("rollout") || !knowns.present || !knowns.pools {
		return
	}
	if !knowns.networks {
		// A network that has ports cannot be destroyed, so its refusals can wait for the apply.
		change.Spec.Shape.Networks = change.Prior.Shape.Networks
	}
	preview := change.Preview()
	p.review(change.ReviewRisks(preview))
	requireHealthCheck(ctx, p, change, preview)
}

// reviewReplacement is for -replace and replace_triggered_by, after which every member is due.
// The plan of their create has the private state of the group that is replaced.
func reviewReplacement(ctx context.Context, p *groupPlan) {
	change := group.Change{Prior: p.spec, Spec: p.spec, Record: p.loadRecord(ctx)}.Sized().WithEveryMemberDue()
	requireHealthCheck(ctx, p, change, change.Preview())
}

// checkKnownNames finds mistakes in the names that are known already. It skips
// the image that the group has, as members may not need it again.
func checkKnownNames(ctx context.Context, p *groupPlan, change group.Change) {
	login := planningCloud(ctx, p)
	if login == nil {
		return
	}
	shape, prior := change.Spec.Shape, change.Prior.Shape
	if shape.ImageID == prior.ImageID && shape.ImageName == prior.ImageName {
		shape.ImageID, shape.ImageName = "", ""
	}
	_, err := login.Resolve(ctx, shape, "")
	addError(p.diags, cannotResolve, err)
	addError(p.diags, cannotResolve, change.CheckReach(ctx, login))
	addError(p.diags, cannotResolve, change.CheckFixedIPs(ctx, login))
}
