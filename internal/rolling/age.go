package rolling

import (
	"cmp"
	"slices"
	"time"
)

// This file paces the replacement of members that are due for their age alone. Members that were built together
// pass the age limit together, and a rebuild can fail although nothing has changed, as when a package has gone from its repository.

// OlderThan reports whether a member is past the age limit at the given time. A limit of 0 is no limit.
// Only a member that is [Running] counts. A stopped member is first started, which needs no window.
func (m Member) OlderThan(limit time.Duration, now time.Time) bool {
	built := m.builtAt()
	return limit > 0 && m.State == Ready && m.Claim == Running && !built.IsZero() && now.Sub(built) > limit
}

func (m Member) builtAt() time.Time { return cmp.Or(m.CreatedAt, m.ReadyAt) }

// Expire returns the member as due for its age, unless the member must be replaced anyway.
func (m Member) Expire() Member {
	if !m.MustReplace && m.State == Ready {
		m.MustReplace = true
		m.Expired = true
	}
	return m
}

// OldestFirst orders members by their age.
func OldestFirst(a, b Member) int { return a.builtAt().Compare(b.builtAt()) }

// dueForAgeAlone reports a member that could stay in a slot which wants the revision, if the member were younger.
func (m Member) dueForAgeAlone(revision string) bool { return m.Expired && m.Revision == revision }

// mostRenewedTogether bounds the slots that are renewed at one time, whatever the budget allows (P13).
func mostRenewedTogether(size int) int { return max(1, size/2) }

// paceRenewals takes the healthy slots that need a new member. The slots that are due for their age alone
// go last, oldest first. Only one such slot goes at a time, until the run has proven a new member.
func (f forward) paceRenewals(healthy []*slot) []*slot {
	isRenewal := func(s *slot) bool { return f.leastUseful(s).dueForAgeAlone(s.target) }
	renewals := filter(healthy, isRenewal)
	if len(renewals) == 0 {
		return healthy
	}
	slices.SortStableFunc(renewals, func(a, b *slot) int { return OldestFirst(f.leastUseful(a), f.leastUseful(b)) })
	limit := 1
	if slices.ContainsFunc(f.Members, func(m Member) bool { return f.provenByRun(m.ID) }) {
		limit = mostRenewedTogether(len(f.slots))
	}
	underWay := count(f.slots, func(s *slot) bool {
		building := slices.ContainsFunc(f.Actions, func(a Action) bool { return a.Verb == Create && a.Member.Slot == s.name })
		return building || f.comingUp(s) || (f.needsMember(s) && f.vacant(s))
	})
	admitted := renewals[:min(len(renewals), max(0, limit-underWay))]
	return append(slices.DeleteFunc(healthy, isRenewal), admitted...)
}
