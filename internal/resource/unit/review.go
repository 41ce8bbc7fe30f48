package unit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Review refuses a change that cannot keep the promises, and warns of a change that may not be meant.
func (c Change) Review(p Preview) (notices []report.Notice, err error) {
	var errs []error
	if c.Prior.Unit.Known() && c.Prior.Unit.User != c.Spec.Unit.User {
		errs = append(errs, report.At("scope").Errorf("A unit cannot move between the system and a user. "+
			"Add a second rolling_unit with the new scope, then remove this one."))
	}
	if !p.HostsKnown {
		return nil, errors.Join(errs...)
	}
	selects := len(c.Spec.Hosts) > 0 || c.Spec.Selector != nil
	switch installed := len(c.Record.others(p.hosts)); {
	case len(p.hosts) == 0 && selects && installed > 0:
		errs = append(errs, &report.Error{Summary: "No host matches", Detail: fmt.Sprintf(
			"%s would be taken off all %d hosts that have it. Check match, [X-Fleet] and the selector, in which letter case counts. "+
				"To take it off every host, remove the resource or set hosts = {}.", c.Spec.Unit.Name, installed)})
	case len(p.hosts) == 0 && (p.HostWork || selects):
		notices = append(notices, report.Notice{
			Summary: "No host matches",
			Detail:  c.Spec.Unit.Name + " will run nowhere. If that is not meant, check the hosts, match and [X-Fleet].",
		})
	}
	notices = append(notices, c.noticeDrift(p)...)
	unusedContent, err := c.reviewHostKeys(p)
	notices = append(notices, unusedContent...)
	if err != nil {
		return notices, errors.Join(append(errs, err)...)
	}
	errs = append(errs, c.reviewReleased(), host.CheckZones(p.policy, p.hosts))
	if len(p.hosts) > MaxHosts {
		errs = append(errs, report.At(c.Spec.SelectorBlock).Errorf(
			"It picks %d servers, and a unit can have %d hosts. Add tags.", len(p.hosts), MaxHosts))
	}
	for key := range c.Spec.MemberTriggers {
		if _, wanted := p.hosts[key]; !wanted {
			errs = append(errs, report.At("member_triggers").Errorf(
				"%q is not among the unit's hosts. The keys are those of members; correct or remove the entry.", key))
		}
	}
	return notices, errors.Join(append(errs, c.reviewRestart(p), c.reviewLastGood(p))...)
}

// noticeDrift names the files that were changed by hand, and that the apply overwrites.
func (c Change) noticeDrift(p Preview) []report.Notice {
	drifted := report.Findings{}
	for _, key := range p.want.Slots {
		if p.Touched[key] {
			drifted.Add(p.statuses[key].Drifted, p.hosts[key].Label(key))
		}
	}
	if len(drifted) == 0 {
		return nil
	}
	return []report.Notice{{
		Summary: "Files of " + c.Spec.Unit.Name + " were changed by hand",
		Detail:  "The apply overwrites them.\n\n  " + strings.Join(drifted.Lines(""), "\n  "),

		AboutRollout: true,
	}}
}

// reviewRestart refuses to restart a unit where the budget or the unit itself forbids that.
func (c Change) reviewRestart(p Preview) error {
	u, why := c.Spec.Unit, c.whyRestart(p)
	updatesServing := slices.ContainsFunc(p.members, func(m rolling.Member) bool {
		return m.State == rolling.Ready && p.scope.Goals[m.Slot].Aim == rolling.Fill
	})
	switch {
	case why != "" && u.RefusesStop():
		return report.At("content").Errorf(
			`%s, and RefuseManualStop= forbids a restart. Remove that setting, or use on_change = "none" and reboot the hosts.`, why)
	case updatesServing && u.Handling.OnChange == systemd.Restart && u.RefusesStop():
		return report.At("on_change").Errorf(
			`RefuseManualStop= forbids a restart of %s. Use on_change = "reload" or "none", or remove that setting.`, u.Name)
	case why != "" && p.policy.MaxUnavailable == 0:
		return report.At("rollout", "max_unavailable").Errorf(
			"%s. So the unit is restarted on each host, which a budget of 0 forbids. Set max_unavailable = 1 for this change.", why)
	default:
		return nil
	}
}

// reviewLastGood refuses a change that may need the last good revision on a host that cannot get it.
// That happens if the revision has write-only files, as only a host's own copy can then bring the revision back.
// It also happens to a host for which that revision has no entry in content_by_host.
func (c Change) reviewLastGood(p Preview) error {
	for key, goal := range p.scope.Goals {
		lastGood, wanted := p.want.LastGoodOf(key), p.want.RevisionOf(key)
		u, buildable := c.Record.unitAt(lastGood, key)
		if lastGood == "" || lastGood == wanted || buildable {
			continue
		}
		lacking := "write-only files are not stored"
		if !u.Known() && c.Record.Templates[p.want.LastGood].Unit.VariesByHost() {
			lacking = "content_by_host has no entry for the host"
		}
		status := p.statuses[key]
		// A host keeps one earlier revision, so its next update drops the copy of the revision before that.
		losesCopy := status.State == rolling.Ready && status.Revision != wanted
		lacksCopy := status.Revision != lastGood && (status.Previous != lastGood || losesCopy)
		switch {
		case goal.Aim == rolling.Fill && goal.Revision == lastGood:
			return report.At("rollout", "update_limit").Errorf("Host %s is beyond update_limit and needs the last good revision, "+
				"whose %s. Raise update_limit.", key, lacking)
		case p.policy.Rollback && goal.MayReplace() && !p.want.New[key] && lacksCopy:
			return report.At("rollout", "on_failure").Errorf(`Host %s could not be rolled back: `+
				`the last good revision's %s, and it has no copy. `+
				`Use on_failure = "halt" for this change.`, key, lacking)
		}
	}
	return nil
}

// ReviewTakeover logs in to the hosts on which the unit gets a name or a path that it did not have,
// and says which units and files it takes over there. It changes nothing. A host that does not answer is left to the apply.
func (c Change) ReviewTakeover(ctx context.Context, clients Clients) ([]report.Notice, error) {
	record, err := c.Record.relist(ctx, clients, c.Spec)
	if err != nil {
		return nil, nil //nolint:nilerr // The apply lists the servers again.
	}
	u, wanted := c.Spec.Unit, c.Spec.revisions()
	f := &fleet{Clients: clients, spec: c.Spec}
	for _, seen := range record.wantedHosts(c.Spec) {
		template, _ := record.templateOf(seen)
		had := template.Unit
		hasAll := seen.Status.Revision == wanted.Of(seen.Key) || (had.Name == u.Name && isSubset(u.Paths("~"), had.Paths("~")))
		canAsk := seen.Unreachable == "" && !strings.HasPrefix(seen.Endpoint.Address, host.UnknownAddress)
		if canAsk && !hasAll {
			f.machines = append(f.machines, &machine{wanted: true, seen: seen})
		}
	}
	f.connect(ctx, nil)
	for _, m := range f.machines {
		if errors.Is(m.err, errNoHostKey) {
			return nil, report.At("cloud_hosts").Errorf("No login to %s is possible: %v.", m.seen.label(), errNoHostKey)
		}
	}
	err = each(f.machines, func(m *machine) error {
		units, files, err := m.unit.FindExisting(ctx, u)
		m.takes = strings.Join(slices.Concat(units, files), ", ")
		if alias, ok := errors.AsType[*systemd.Alias](err); ok {
			return report.At("name").Errorf("On %s: %v.", m.seen.label(), alias)
		}
		if slices.Contains(units, u.Name) && u.RefusesStop() && u.Handling.Strongest() == systemd.Restart {
			return report.At("on_change").Errorf(`%s is on %s already, and RefuseManualStop= forbids a restart. `+
				`Use on_change = "reload" or "none".`, u.Name, m.seen.label())
		}
		return nil
	})
	taken := report.Findings{}
	for _, m := range f.machines {
		taken.Add(m.takes, m.seen.label())
	}
	if len(taken) == 0 {
		return nil, err
	}
	return []report.Notice{{
		Summary: u.Name + " takes over what the hosts have",
		Detail: "  " + strings.Join(taken.Lines(""), "\n  ") +
			"\n\nEach comes back as it is now when this resource lets go of it, as in a destroy.",
	}}, err
}

func isSubset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(item string) bool { return !slices.Contains(all, item) })
}
