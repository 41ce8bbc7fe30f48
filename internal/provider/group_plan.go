package provider

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
)

func planGroupDestroy(ctx context.Context, p *groupPlan) {
	p.tellDelete(ctx, successorKey, nil)
	refuseIfProtected(p.request)
	p.checkStore(ctx, group.Change{Record: p.record}.CheckStore)
	p.announce(forecastGroupDestroy(p))
}

// planGroup goes by the configuration, the state and what the refresh recorded. It
// asks the cloud only to find errors, so it gives the same values again at apply.
func planGroup(ctx context.Context, p *groupPlan) {
	name := p.spec.Shape.Name
	replacing, mayReplace := planReplacement(ctx, p)
	handedOver, plannedAsReplacement := group.AwaitsCreate(name)
	handedOver = handedOver && p.creating()
	if !p.connection.groups.anyRefreshed() && (handedOver || !p.creating()) {
		// This is the plan that Terraform repeats just before it applies, and an apply waits for the cloud (P11).
		ctx = cloud.WaitOutOutages(ctx, func(message string) { tflog.Info(ctx, message) })
	}
	p.connection.checkBastion(p.spec.Check, p.config.get("health"))
	if logsInToMembers(p.spec) {
		p.connection.checkConsoleKeys(p.spec.Cloud, p.config)
	}
	if !p.failed() && (logsInToMembers(p.spec) || p.spec.Check.NeedsBastion()) {
		p.connection.checkMemberRoutes(p.state.get("members"), p.spec.Check)
	}
	refuseOtherCloud(p)
	p.checkSources(ctx, p.config.get("unit").items(), p.spec.Units...)
	if p.failed() {
		return
	}

	p.checkMetrics(ctx, p.config.get("scaling").get("metric"), p.state.get("scaling").get("metric"))
	change := groupChange(p.request)
	p.spec = change.Spec
	open := groupUncertainty(p.config)
	message := forecastGroup(p, change, open)
	if open == replacementsUnknown {
		p.planned["members"] = uncertainMembers(p.config, change)
		checkKnownNames(ctx, p, change)
		reviewWorstCase(ctx, p, change)
	} else {
		preview := change.Preview()
		p.planned["revision"] = textValue(preview.Revision)
		p.planned["members"] = plannedMembersValue(withoutUnreadDetails(preview.Members, p.state.get("members")))
		mayHaveWork := preview.CloudWork || open == settingsUnknown
		if !mayHaveWork || !mayDefer(p.config) {
			p.planned["pending"] = numberValue(preview.HeldBack)
		}
		if p.spec.Scaling != nil {
			planScaledMembers(p, change.ChangesMembers(preview))
		}
		if open == certain {
			p.planSummary(preview.Summary, preview.CloudWork || preview.StoreWork)
		}
		reviewGroup(ctx, p, change, preview)
	}
	if mayReplace || (handedOver && plannedAsReplacement) {
		// What a replacement does depends on members that this plan does not know.
		p.planned["rollout_summary"] = unknown(tftypes.String)
		p.planned["pending"] = unknown(tftypes.Number)
		message = forecastGroupReplacement(p)
	}
	if !p.creating() {
		p.connection.groups.noteServers(p.id, !sameServers(p.state.get("members"), value{raw: p.planned["members"], diags: p.diags}))
	}
	if replacing {
		reviewReplacement(ctx, p)
	}
	p.tellDelete(ctx, successorKey, successor{Name: name, Cloud: p.spec.Cloud.Kind(), Replaces: mayReplace})
	p.checkStore(ctx, change.CheckStore)
	// A plan that follows a hand-over is the one that Terraform repeats in the apply.
	if !handedOver {
		p.announce(message)
	}
}

// planScaledMembers plans the attributes that the controller may change before the apply. If the apply changes members,
// it covers those that exist by then, so that nothing is known of them. Otherwise the attributes stay until the next refresh.
func planScaledMembers(p *groupPlan, changesMembers bool) {
	for _, name := range []string{"size", "members"} {
		// With ignore_changes, Terraform puts the state's size in the configuration, and the plan must keep that.
		if _, computed := p.planned[name]; !computed {
			continue
		}
		if p.creating() || changesMembers {
			p.planned[name] = unknown(p.planned[name].Type())
		} else {
			p.planned[name] = p.state.get(name).raw
		}
	}
	if !p.creating() && changesMembers {
		p.planned["pending"] = unknown(tftypes.Number)
	}
}

// sameServers reports whether the planned members are known to be the servers that the state has.
func sameServers(state, planned value) bool {
	sameID := func(was, will value) bool {
		return will.get("id").known() && will.get("id").text() == was.get("id").text()
	}
	return planned.raw.IsKnown() && maps.EqualFunc(state.entries(), planned.entries(), sameID)
}

// uncertainty is how much of a group's plan the unknown values leave open. The levels are in rising order.
type uncertainty int

const (
	certain uncertainty = iota
	// settingsUnknown leaves open what changes in place, such as tags.
	settingsUnknown
	// replacementsUnknown leaves open which members are replaced.
	replacementsUnknown
)

// cloudKnowns says which parts of a group's cloud block are known.
type cloudKnowns struct {
	// present is false while the whole block is unknown, and in a state after an import.
	present     bool
	uncertainty uncertainty
	// pools is set if the number of load balancer pools is known, and addresses if all that decides the members' addresses is.
	pools, networks, addresses bool
}

// groupCloudKnowns takes a group's whole configuration.
func groupCloudKnowns(config value) cloudKnowns {
	support, block := configuredCloud(config)
	knowns := support.groupKnowns(block)
	knowns.present = block.present()
	return knowns
}

// groupUncertainty leaves members known wherever it can: an unknown member makes
// Terraform replace the resources that are built from it.
func groupUncertainty(config value) uncertainty {
	knowns := groupCloudKnowns(config)
	neverReplace := []string{"user_data_wo", "hook", "timeouts", "deletion_protection", "window", "fleet_lock"}
	// Only some arguments of these blocks decide which members are replaced.
	examinedBelow := []string{"kubernetes", "health", "unit", "scaling", "alarm", "member"}
	if !sizeIsKnown(config) || !config.knownExcept(slices.Concat(neverReplace, examinedBelow, cloudBlocks())...) {
		return replacementsUnknown
	}
	hasUnknownUnit := slices.ContainsFunc(config.get("unit").items(), func(u value) bool { return !unitIsKnown(u) })
	switch {
	case hasUnknownUnit, !config.allShallowKnown("unit", "kubernetes", "alarm"), !config.get("health").allKnown("repair"):
		return replacementsUnknown
	case !allMembers(config, memberIsKnown):
		return replacementsUnknown
	case !config.get("health").known():
		return max(settingsUnknown, knowns.uncertainty)
	default:
		return knowns.uncertainty
	}
}

// uncertainMembers keeps the keys known, so that for_each works, and the addresses of stable slots.
func uncertainMembers(config value, change group.Change) tftypes.Value {
	if !config.get("size").known() || !config.get("scaling").absent() {
		return unknown(membersType)
	}
	namesKnown := allMembers(config, func(block value) bool { return block.allKnown("slot", "name") })
	if !namesKnown || !config.allKnown("name", "stable_identity") || !groupCloudKnowns(config).addresses {
		change.Record = group.Record{}
	}
	return plannedMembersValue(change.Lasting())
}
