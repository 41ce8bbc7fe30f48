package provider

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/release"
)

// planRelease is the dry run, and reads the hosts.
func planRelease(ctx context.Context, p *releasePlan) {
	blocks := p.config.get("workload").items()
	for i, w := range p.spec.Workloads {
		p.connection.checkRoutes(p.config, blocks[i], w.Hosts, w.Check)
	}
	hasUnknownName := func(block value) bool { return !block.get("name").known() }
	if p.failed() {
		return
	}
	// uncertain names the workloads whose results only the apply can know.
	uncertain := map[string]bool{}
	if len(blocks) == 0 || slices.ContainsFunc(blocks, hasUnknownName) {
		for _, w := range p.spec.Workloads {
			uncertain[w.Name] = true
		}
		p.announce(forecastRelease(p, release.Preview{}, uncertain))
		return
	}
	warnOfDroppedWorkloads(p)

	change := releaseChange(p.request)
	canSurvey := p.connection.known && p.config.allKnown("rollout", "on_mismatch", "unreachable") && p.config.allShallowKnown("alarm")
	for i, w := range p.spec.Workloads {
		if !canSurvey || !blocks[i].allKnown("hosts", "scope", "container") || p.connection.units.has(w, unitPlanned) {
			uncertain[w.Name] = true
		}
	}
	// A release that has been applied is surveyed whole, as it may turn out to have nothing to do.
	if !change.Applied || !canSurvey {
		isUncertain := func(w release.Workload) bool { return uncertain[w.Name] }
		change.Spec.Workloads = slices.DeleteFunc(slices.Clone(p.spec.Workloads), isUncertain)
	}
	preview := surveyRelease(ctx, p, change)

	done := change.Applied && len(preview.Results) == len(blocks) && !preview.HostWork
	if done && p.result().Equal(with(p.state.raw, p.planned)) {
		// No argument has changed either. The results of the last apply stay, so that the plan is empty.
		p.planned = fieldsOf(p.state.raw)
		return
	}
	p.planned["results"] = plannedResults(preview, uncertain, mayDefer(p.config))
	message := forecastRelease(p, preview, uncertain)
	if len(uncertain) > 0 {
		p.remarks = append(p.remarks, report.Notice{
			Summary: "Part of the release has no dry run",
			Detail: strings.Join(slices.Sorted(maps.Keys(uncertain)), ", ") +
				": a value is not known yet, or this apply changes the unit first. " +
				"The preconditions are checked at apply, before the release changes anything.",
		})
		p.announce(message)
		return
	}
	mayLeaveWork := p.spec.SkipUnreachable || (preview.HostWork && mayDefer(p.config))
	if !mayLeaveWork {
		p.planned["pending"] = numberValue(preview.Pending())
	}
	p.planSummary(preview.Summary, preview.HostWork)
	p.announce(message)
}

func plannedResults(preview release.Preview, uncertain map[string]bool, deferrable bool) tftypes.Value {
	results := fields{}
	for name, result := range preview.Results {
		results[name] = resultValue(result)
		if deferrable && result.Status == release.Updated {
			results[name] = with(results[name], fields{"status": unknown(tftypes.String), "reason": unknown(tftypes.String)})
		}
	}
	for name := range uncertain {
		results[name] = unknown(resultType)
	}
	return tftypes.NewValue(resultsType, results)
}

// warnOfDroppedWorkloads looks for workloads that only a failed apply had: a revert cannot reach them.
func warnOfDroppedWorkloads(p *releasePlan) {
	named := map[string]bool{}
	for _, w := range slices.Concat(p.spec.Workloads, p.prior.Workloads) {
		named[w.Name] = true
	}
	for name, result := range p.state.get("results").entries() {
		status := result.get("status").text()
		if !named[name] && (status == release.Updated || status == release.Failed) {
			p.diags.AddWarning(name+" stays as the failed apply left it",
				"It is no longer part of the release. To take it back, name it again, with its earlier images as the targets.")
		}
	}
}

// surveyRelease reads the hosts, and reports what would stop the apply.
func surveyRelease(ctx context.Context, p *releasePlan, change release.Change) release.Preview {
	if len(change.Spec.Workloads) == 0 {
		return release.Preview{}
	}
	ctx, cancel := p.withTimeout(ctx, "read")
	defer cancel()
	preview, record, err := change.Survey(ctx, p.connection.ssh)
	stale := record.ChangedSince(change.Record)
	for _, w := range change.Spec.Workloads {
		if p.connection.units.has(w, unitApplied) {
			// This very apply has changed the workload's unit, so the difference is expected.
			stale = slices.DeleteFunc(stale, func(name string) bool { return name == w.Name })
		}
	}
	addNotices(p.diags, preview.Notices)
	switch refusal := preview.Refusal; {
	case err != nil:
		addError(p.diags, "Cannot read the release's hosts", err)
	case refusal != nil && !preview.Concluded:
		p.diags.AddError(refusal.Summary, refusal.Detail)
	case len(stale) > 0:
		p.fail(release.Stale(stale))
	case refusal != nil:
		p.diags.AddWarning(refusal.Summary, refusal.Detail+" As this release has been applied, it is left as it is.")
	}
	return preview
}
