package release

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Change is a release on its way to its configuration.
type Change struct {
	Spec Spec
	// Owner is the resource's id. It is "" in a first create, as no state would keep the id if that create were killed.
	Owner string
	// Applied is set when an apply has succeeded with the same workloads, and Staged when that apply held some hosts back.
	Applied, Staged bool
	// NewStage is set unless the workloads and update_limit are the state's. Hosts that have the targets already may then lack their bake.
	NewStage bool
	Record   Record
	// RolloutHooks is zero but in a plan and its apply.
	RolloutHooks resource.RolloutHooks
}

// The values of a result's status.
const (
	Updated  = "updated"
	UpToDate = "up_to_date"
	Skipped  = "skipped"
	Failed   = "failed"
)

// Result is what becomes of a workload.
type Result struct {
	Status, Reason string
	Containers     map[string]Move
}

// Move is what becomes of a container.
type Move struct {
	// From holds the keys of the hosts by the image that they run.
	From map[string][]string
	To   string
}

// Preview is what applying a change will do.
type Preview struct {
	Results map[string]Result
	// Effects holds, by workload name, what the apply does to that workload's hosts.
	Effects map[string]rolling.Effects
	Summary string
	// HostWork is set when an apply has something to do on a host.
	HostWork bool
	// HeldBack counts the hosts that update_limit leaves as they are.
	HeldBack int
	// Skipped counts the hosts that are left out for a mismatch, or as they cannot be reached. Notices say which.
	Skipped int
	Notices []report.Notice
	// Refusal lists all that stands in the way, if anything does.
	Refusal *report.Error
	// Concluded is set for a release that has been finished before. A refusal then only warns,
	// as a later release may have moved the hosts on.
	Concluded bool

	plans []workloadPlan
	// watched is set if the apply heeds the alarms, and bakes.
	watched bool
}

// Pending counts the hosts that an apply leaves as they are, although they may lack their targets.
func (p Preview) Pending() int { return p.HeldBack + p.Skipped }

// workloadPlan is one workload's part of a release.
type workloadPlan struct {
	Workload
	want    rolling.Desired
	scope   rolling.Scope
	effects rolling.Effects
}

// preview is pure. Readings are by workload name, then by host key.
func (c Change) preview(readings map[string]map[string]reading) Preview {
	p := Preview{Results: map[string]Result{}, Concluded: c.Applied && !c.Staged}
	var faults, mismatches, skippedWorkloads, skippedHosts, summaries []string
	for _, w := range c.Spec.Workloads {
		hosts := readings[w.Name]
		faulty, mismatched := c.examine(w, hosts)
		faults = append(faults, faulty.Lines(w.Name+" ")...)
		if c.Spec.SkipMismatches {
			skippedWorkloads = append(skippedWorkloads, mismatched.Lines(w.Name+" ")...)
		} else {
			mismatches = append(mismatches, mismatched.Lines(w.Name+" ")...)
		}

		unreachable := report.Findings{}
		for _, key := range slices.Sorted(maps.Keys(hosts)) {
			r := hosts[key]
			if r.unfinished(c.Owner) {
				p.Concluded = false
			}
			if r.Skipped {
				unreachable.Add(r.Err.Error(), key)
			}
			if r.Skipped || (c.Spec.SkipMismatches && len(mismatched) > 0 && !r.runs(w.targets())) {
				p.Skipped++
			}
		}
		skippedHosts = append(skippedHosts, unreachable.Lines(w.Name+" ")...)

		result := Result{Status: Skipped, Containers: moves(w, hosts)}
		if obstacles := append(faulty.Lines(""), mismatched.Lines("")...); len(obstacles) > 0 {
			result.Reason = strings.Join(obstacles, "; ")
		} else {
			plan, summary := c.planWorkload(w, hosts)
			p.plans = append(p.plans, plan)
			p.HeldBack += plan.scope.HeldBack
			result.Status, result.Reason = plan.outcome(result.Containers)
			if result.Status == Updated {
				summaries = append(summaries, w.Name+": "+summary)
			}
		}
		p.Results[w.Name] = result
	}
	p.Refusal = refusal(faults, mismatches)
	if p.Refusal != nil {
		for name, result := range p.Results {
			if result.Status == Updated {
				p.Results[name] = Result{Status: Skipped, Reason: "another workload cannot be released", Containers: result.Containers}
			}
		}
		p.plans, summaries = nil, nil
	}
	p.Effects = map[string]rolling.Effects{}
	for _, plan := range p.plans {
		p.Effects[plan.Name] = plan.effects
	}
	p.notice("Workloads are skipped, as they do not run what the release expects", skippedWorkloads,
		"They stay as they are, and pending. Find out who changed them, and correct current.")
	p.notice("Hosts that cannot be reached are skipped", skippedHosts, "They count as down, and stay pending.")
	c.summarize(&p, summaries, readings)
	return p
}

func (p *Preview) notice(summary string, lines []string, consequence string) {
	if len(lines) > 0 {
		p.Notices = append(p.Notices, report.Notice{Summary: summary, Detail: "  " + strings.Join(lines, "\n  ") + "\n\n" + consequence})
	}
}

// summarize sets HostWork and Summary, given the summaries of the workloads that are due.
func (c Change) summarize(p *Preview, summaries []string, readings map[string]map[string]reading) {
	unfinished := 0
	holdsGate := false
	for _, plan := range p.plans {
		for key, r := range readings[plan.Name] {
			holdsGate = holdsGate || r.Record.Held.Taken()
			if r.unfinished(c.Owner) && plan.scope.Goals[key].Aim == rolling.NoWork {
				unfinished++
			}
		}
	}
	p.watched = c.isWatched(*p, readings)
	p.HostWork = len(summaries) > 0 || holdsGate || p.watched || (unfinished > 0 && p.HeldBack == 0)
	switch {
	case !p.HostWork:
		p.Summary = "no host changes"
	case len(summaries) == 0:
		p.Summary = "conclude what an earlier apply released"
	case unfinished > 0 && c.Spec.Rollback:
		p.Summary = strings.Join(summaries, ". Then ") +
			fmt.Sprintf(". A rollback would also return %d that an earlier apply moved", unfinished)
	default:
		p.Summary = strings.Join(summaries, ". Then ")
	}
	if !p.HostWork && c.RolloutHooks.NeedApply(len(p.plans), p.Pending()) {
		p.HostWork = true
		p.Summary += resource.HookWorkSummary
	}
	if p.watched && c.Spec.BakeTime > 0 {
		p.Summary += ". Bake for " + c.Spec.BakeTime.String()
	}
}

// examine finds the hosts that cannot take the workload at all, and those that do not run what `current` expects.
func (c Change) examine(w Workload, hosts map[string]reading) (faulty, mismatched report.Findings) {
	faulty, mismatched = report.Findings{}, report.Findings{}
	for _, key := range slices.Sorted(maps.Keys(hosts)) {
		r := hosts[key]
		switch {
		case r.Skipped:
			continue
		case r.Err != nil:
			faulty.Add(r.Err.Error(), key)
			continue
		case r.RefusesRestart && !r.runs(w.targets()):
			faulty.Add("it has RefuseManualStop= or RefuseManualStart=, which forbids the restart that a release needs", key)
		}
		joins := r.joins(hosts, w.targets(), c.Owner)
		for _, container := range w.Containers {
			if why := r.whyUnsettable(container); why != "" {
				faulty.Add(why, key)
			} else if !joins {
				mismatched.Add(r.mismatch(container, c.Owner, c.Applied), key)
			}
		}
	}
	return faulty, mismatched
}

func refusal(faults, mismatches []string) *report.Error {
	// Terraform does not wrap indented lines.
	detail := "  " + strings.Join(append(faults, mismatches...), "\n  ") + "\n\nNothing was changed. "
	switch {
	case len(faults) > 0:
		return &report.Error{Summary: "Some workloads cannot be released", Detail: detail +
			`Correct the release, or mend or remove those hosts. ` +
			`To go on without hosts that cannot be reached, set unreachable = "skip".`}
	case len(mismatches) > 0:
		return &report.Error{Summary: "The hosts do not run what the release expects", Detail: detail +
			`Find out who changed them, and correct current. To release only the workloads that match, set on_mismatch = "skip".`}
	default:
		return nil
	}
}

func moves(w Workload, hosts map[string]reading) map[string]Move {
	moves := map[string]Move{}
	for _, c := range w.Containers {
		from := report.Findings{}
		for _, key := range slices.Sorted(maps.Keys(hosts)) {
			for _, image := range hosts[key].images(c) {
				from.Add(image, key)
			}
		}
		moves[c.Name] = Move{From: from, To: Canonical(c.Target)}
	}
	return moves
}

func inPlace(rolling.Member, string) rolling.Method { return rolling.Disrupt }

func (c Change) planWorkload(w Workload, hosts map[string]reading) (workloadPlan, string) {
	plan := workloadPlan{Workload: w}
	plan.want = rolling.Desired{Slots: slices.Sorted(maps.Keys(hosts)), Revision: digest(w.targets()), Fixed: true, InPlace: inPlace}
	// A skipped host gets no work. The run still has its slot, which uses up the budget.
	reached := plan.want
	reached.Slots = slices.DeleteFunc(slices.Clone(reached.Slots), func(key string) bool { return hosts[key].Skipped })
	var members, asRead []rolling.Member
	for _, key := range reached.Slots {
		m := hosts[key].member(w, key, c.Owner)
		asRead = append(asRead, m)
		if m.State == rolling.Broken {
			// A release only changes images. A stopped unit is therefore not started if it has the targets, nor exempt from update_limit.
			m.State = rolling.Ready
		}
		members = append(members, m)
	}
	plan.scope = rolling.Survey(reached, members, w.Policy)
	// A host that is due although it has the targets is one whose copies or configuration differ from them.
	mismatch := func(rolling.Member) rolling.Cause { return rolling.Mismatch }
	plan.effects = rolling.Predict(plan.want, plan.scope, members, w.Policy, mismatch)
	plan.effects.Ready = rolling.CountReady(asRead)
	return plan, rolling.Summarize(reached, plan.scope, members, w.Policy).Work()
}

func (plan workloadPlan) outcome(moves map[string]Move) (status, reason string) {
	switch {
	case len(plan.scope.Goals) > 0:
	case plan.scope.HeldBack > 0:
		return Skipped, fmt.Sprintf("update_limit holds %d of %d hosts", plan.scope.HeldBack, len(plan.Hosts))
	default:
		return UpToDate, "every host runs the targets"
	}
	var parts []string
	for _, c := range plan.Containers {
		move := moves[c.Name]
		from := slices.DeleteFunc(slices.Sorted(maps.Keys(move.From)), func(image string) bool { return image == move.To })
		if len(from) > 0 {
			parts = append(parts, fmt.Sprintf("%s: %s -> %s", c.Name, strings.Join(from, ", "), move.To))
		}
	}
	if len(parts) == 0 {
		return Updated, "some hosts have the targets, but are not proven with them, " +
			"would lose them at a restart, or keep other images from a failed apply"
	}
	return Updated, strings.Join(parts, "; ")
}
