package controller

import (
	"context"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// This file replaces members that work: those that are older than max_member_age, and those that `rollingctl replace` names.

// openRequests gives the requests that are still open, and deletes the others.
func (r *resourceState) openRequests(ctx context.Context, entry *published.Entry, found published.Finding) []published.Replacement {
	if entry.Kind != published.Group {
		return nil
	}
	requests, err := published.ChangeReplacements(ctx, r.lease, r.id, func(all []published.Replacement) []published.Replacement {
		return slices.DeleteFunc(all, func(request published.Replacement) bool { return fulfilled(request, entry, found) })
	})
	if err != nil && ctx.Err() == nil {
		// Repairs do not depend on the requests.
		r.metrics.storeErrors.Inc()
		r.log.Error("cannot read the requests of rollingctl replace", "error", err)
	}
	return requests
}

// fulfilled reports whether the request's member has gone. A listing can omit a member, so that alone is no proof (P9).
func fulfilled(request published.Replacement, entry *published.Entry, found published.Finding) bool {
	if slices.ContainsFunc(found.Members, func(m rolling.Member) bool { return m.ID == request.MemberID }) {
		return false
	}
	hasSuccessor := slices.ContainsFunc(found.Members, func(m rolling.Member) bool { return m.Slot == request.Slot })
	return hasSuccessor || entry.Slots[request.Slot] == ""
}

// markDue flags the members that are asked for, and the healthy members that are past the age limit.
// A member that fails its probe is left to the rules for repairs, which do not act on one probe (P9).
func markDue(members []rolling.Member, requests []published.Replacement, maxAge time.Duration, now time.Time) []rolling.Member {
	members = slices.Clone(members)
	for i, m := range members {
		switch {
		case isRequested(m, requests):
			members[i].MustReplace = true
		case m.Health == rolling.Up && m.OlderThan(maxAge, now):
			members[i] = m.Expire()
		}
	}
	return members
}

// markDueAsPlanned gives a run's members the flags that [markDue] gave them when the run was planned.
func (p *repairPlan) markDueAsPlanned(members []rolling.Member) {
	expired := map[string]bool{}
	for _, m := range p.members {
		expired[m.ID] = m.Expired
	}
	for i, m := range members {
		if isRequested(m, p.requests) {
			members[i].MustReplace = true
		} else if expired[m.ID] {
			members[i] = m.Expire()
		}
	}
}

func isRequested(m rolling.Member, requests []published.Replacement) bool {
	return slices.ContainsFunc(requests, func(request published.Replacement) bool { return request.MemberID == m.ID })
}

// renewals lists the members whose slots have a goal for their age alone, oldest first.
func (p *repairPlan) renewals() []rolling.Member {
	bySlot := rolling.BySlot(p.members)
	renewals := slices.DeleteFunc(slices.Clone(p.members), func(m rolling.Member) bool {
		return !m.Expired || !p.fills(m.Slot) || len(bySlot[m.Slot]) > 1
	})
	slices.SortStableFunc(renewals, rolling.OldestFirst)
	return renewals
}

// fillsOtherSlots reports whether a slot needs a member for another reason than age.
func (p *repairPlan) fillsOtherSlots() bool {
	bySlot := rolling.BySlot(p.members)
	return slices.ContainsFunc(p.Want.Slots, func(slot string) bool {
		return p.fills(slot) && !slices.ContainsFunc(bySlot[slot], func(m rolling.Member) bool { return m.Expired })
	})
}

// limitRenewals keeps a run short, so that the next decision on the size does not wait for a whole group's renewal.
// While a repair is due, it drops every renewal: if new members do not come up, each renewal could cost a further member.
func (p *repairPlan) limitRenewals(repairIsDue bool) {
	renewals := p.renewals()
	if len(renewals) == 0 {
		return
	}
	kept := min(len(renewals), 1+p.policy.MaxSurge+p.policy.MaxUnavailable)
	if repairIsDue || p.majorityUnhealthy {
		kept = 0
		p.note("members older than max_member_age wait until the other slots are whole")
	}
	for _, m := range renewals[kept:] {
		p.drop(m.Slot)
	}
	p.askPlanner()
}

// renewalSummary is "" unless the whole plan is to renew members.
func (p *repairPlan) renewalSummary() string {
	var names []string
	for _, m := range p.renewals() {
		names = append(names, m.Name)
	}
	if len(names) == 0 || len(names) < len(p.goals) {
		return ""
	}
	return "replacing members older than max_member_age: " + strings.Join(names, ", ")
}
