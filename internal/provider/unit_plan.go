package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/unit"
)

func planUnitDestroy(ctx context.Context, p *unitPlan) {
	planUnitSuccessor(ctx, p, unit.Successor{})
	p.checkStore(ctx, unit.Change{Record: p.record}.CheckStore)
	p.announce(forecastUnitDestroy(p))
}

// planUnit goes by the configuration, the state and what the refresh recorded. It logs
// in only to say what the unit takes over, so it gives the same values again at apply.
func planUnit(ctx context.Context, p *unitPlan) {
	next := unitSuccessor(p.config, p.spec)
	planUnitSuccessor(ctx, p, next)
	if p.creating() {
		checkUnitSuccessor(ctx, p, next)
	}
	p.checkSources(ctx, []value{p.config}, p.spec.Unit)
	p.connection.checkRoutes(p.config, p.config, p.spec.Hosts, p.spec.Check)
	if p.failed() {
		return
	}

	change := unitChange(p.request)
	preview := change.Preview()
	var message disruption
	if p.creating() {
		// The create of a -replace has the record of the resource that it replaces. That of a tainted resource has none.
		mayReplace := len(p.loadRecord(ctx).Templates) > 0 || len(mayReplaceUnits(p)) > 0
		message = forecastUnitCreate(p, preview, mayReplace)
	} else {
		message = forecastUnit(p, change, preview)
	}
	unitKnown := unitIsKnown(p.config)
	keysKnown := memberKeysKnown(p.config, p.spec)
	if unitKnown {
		p.planned["revision"] = textValue(preview.Revision)
	}
	if keysKnown && preview.HostsKnown {
		planUnitHosts(p, change, preview)
	}
	requireLostCheck(ctx, p, change, preview)
	mayHaveWork := preview.HostWork || !preview.HostsKnown
	if unitKnown && keysKnown && mayHaveWork {
		reviewTakeover(ctx, p, change)
	}
	p.checkStore(ctx, change.CheckStore)
	if mayHaveWork || !unitKnown || !p.planned["members"].IsFullyKnown() {
		p.connection.units.note(rootValue(p.result(), p.diags), unitPlanned)
	}
	p.announce(message)
}

// unitWorkIsKnown reports whether all is known that decides the work on a host that gets the unit.
func unitWorkIsKnown(config value) bool {
	return unitIsKnown(config) &&
		config.allKnown("rollout", "member_triggers", "unreachable", "self_heal") &&
		config.allShallowKnown("alarm") &&
		config.get("health").allKnown("repair")
}

// planUnitHosts is for a plan that knows which hosts get the unit.
func planUnitHosts(p *unitPlan, change unit.Change, preview unit.Preview) {
	workKnown := unitWorkIsKnown(p.config)
	hostsKnown := p.config.get("hosts").known()
	limited := !p.config.get("rollout").get("update_limit").absent()
	// A host that is not known yet can change which others update_limit holds.
	exact := workKnown && (hostsKnown || !limited)
	p.planned["members"] = hostsValue(preview.Members, hostForecasts(p.config, exact, preview.Touched))
	p.review(noticeReplacedHosts(change, preview), nil)
	if !workKnown || !hostsKnown {
		return
	}
	p.review(change.Review(preview))

	// A create cannot tell whether it replaces a resource, whose hosts update_limit would hold.
	mayHold := p.creating() && limited
	mayLeaveWork := p.spec.SkipUnreachable || mayDefer(p.config) || mayHold
	if !preview.HostWork || !mayLeaveWork {
		p.planned["pending"] = numberValue(preview.HeldBack)
	}
	summary := preview.Summary
	if p.creating() && preview.HostWork {
		atOnce := max(1, p.spec.Policy(len(preview.Members)).MaxUnavailable)
		summary += fmt.Sprintf("; where it runs already, update %d at a time", atOnce)
	}
	p.planSummary(summary, preview.HostWork || preview.StoreWork)
}

func reviewTakeover(ctx context.Context, p *unitPlan, change unit.Change) {
	if p.failed() || !p.connection.known {
		return
	}
	// A host that is slow to answer, such as one that this apply is yet to set up, must not hold up the plan.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	p.review(change.ReviewTakeover(ctx, p.connection.unitClients()))
}

// unitIsKnown leaves out write-only content, which is no part of the revision.
func unitIsKnown(v value) bool {
	for name := range unitArguments() {
		if !v.get(name).known() {
			return false
		}
	}
	return v.get("file").raw.IsKnown() && !slices.ContainsFunc(v.get("file").items(), func(file value) bool {
		return !file.raw.IsKnown() || !file.knownExcept("content_wo", "content_wo_by_host", "validate")
	})
}

// memberKeysKnown reports whether it is certain which hosts get the unit.
func memberKeysKnown(config value, spec unit.Spec) bool {
	hosts := config.get("hosts")
	if !hosts.raw.IsKnown() || !config.allKnown("cloud_hosts", "openstack_hosts", "match", "name", "content") {
		return false
	}
	for _, entry := range hosts.entries() {
		if !entry.raw.IsKnown() || (spec.Selective() && !entry.get("metadata").known()) {
			return false
		}
	}
	return true
}

// unitHostsKnown reports whether the preview has the hosts that get the unit, each with its address.
func unitHostsKnown(p *unitPlan, preview unit.Preview) bool {
	for _, member := range preview.Members {
		if strings.HasPrefix(member.Address, host.UnknownAddress) {
			return false
		}
	}
	// Unknown content can pick other hosts only if the hosts have metadata.
	return preview.HostsKnown && (memberKeysKnown(p.config, p.spec) || unitSuccessor(p.config, p.spec).Complete)
}
