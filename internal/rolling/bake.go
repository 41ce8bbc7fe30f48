package rolling

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Watch says how a run heeds the policy's alarms and its bake time.
type Watch int

const (
	// Unwatched runs heed neither. They are first creates, reverts, repairs, changes of size and destroys.
	Unwatched Watch = iota
	// WatchSettings is for settings that could cut members off. Nothing tells a revert of settings from
	// new settings, so the run heeds only the alarms that are quiet as it begins. There is no bake.
	WatchSettings
	// WatchRelease heeds every alarm, and ends with the bake.
	WatchRelease
)

// Watches reports whether the policy has alarms or a bake.
func (p Policy) Watches() bool { return len(p.Alarms) > 0 || p.BakeTime > 0 }

// Standing says how far earlier applies have come with the wanted revision. The members alone cannot show that.
type Standing struct {
	// Good is set if a rollout has finished on the revision, so that a return to it is a revert.
	Good bool
	// Unbaked is set if an earlier run has given members the revision, and has not succeeded.
	Unbaked bool
}

// Watched returns the scope with its Watch. An unbaked release is work even if no member is due (P3),
// and a rollback may then return every member.
func (s Scope) Watched(want Desired, members []Member, policy Policy, standing Standing) Scope {
	if !policy.Watches() || len(want.Slots) == 0 {
		return s
	}
	moves := slices.ContainsFunc(members, func(m Member) bool {
		goal := s.Goals[m.Slot]
		return m.State == Ready && m.Revision != goal.Revision && goal.Aim == Fill && goal.Revision == want.RevisionOf(m.Slot)
	})
	mayCutOff := slices.ContainsFunc(members, func(m Member) bool { return m.State == Ready && m.Drift == Risky && m.MayCutOff })
	switch {
	case !standing.Good && (moves || standing.Unbaked):
		s.Watch = WatchRelease
		s.Unbaked = standing.Unbaked
	case mayCutOff && !moves:
		s.Watch = WatchSettings
	}
	if s.Unbaked && policy.Rollback && want.LastGood != "" && want.LastGood != want.Revision {
		s.Goals = maps.Clone(s.Goals)
		s.admitRollback(want, BySlot(members))
	}
	return s
}

// HasWork reports whether a run over the scope has anything to do.
func (s Scope) HasWork() bool { return len(s.Goals) > 0 || s.Unbaked }

func readyOnRelease(members []Member, want Desired) []Member {
	return filter(members, func(m Member) bool { return m.State == Ready && want.isRelease(m.Slot, m.Revision) })
}

// findBlockersOfBake names the members that an earlier run gave the release, and that are down.
// [pass.findBlockers] covers the members that this run has proven.
func (f forward) findBlockersOfBake() {
	if f.Scope.Watch != WatchRelease || f.Policy.BakeTime == 0 || len(f.Blockers) > 0 {
		return
	}
	for _, m := range f.Members {
		// A member that was down all along may have had the revision for months (P8).
		if f.implicatesRelease(m) && (m.Lapsed || f.Scope.Unbaked) {
			f.Blockers = append(f.Blockers, m.describe())
			f.BlockedByRelease = true
		}
	}
}

// bake is the time for which a run has watched its finished release. Each further action starts the bake over.
type bake struct {
	begun bool
	// watched leaves out the time in which the run was held or blocked, or could not list the members.
	watched time.Duration
	// counted is the moment up to which watched is counted. It is zero while the bake is suspended.
	counted time.Time
	// lastReading is set once the alarms have been asked for the reading that ends the run.
	lastReading bool
}

// suspend keeps the time until the next call of [run.advanceBake] out of the bake.
func (b *bake) suspend() { b.counted = time.Time{} }

// advanceBake is called in each turn, and settled says whether the planner has nothing left to do.
// It returns how much of the bake is left, and whether the run may end.
func (r *run) advanceBake(settled bool, past history) (left time.Duration, over bool) {
	b := &r.bake
	changedNothing := len(r.outcomes) == 0 && !r.Scope.Unbaked
	switch {
	case !settled:
		b.suspend()
		return 0, false
	case past.stopped() || len(past.stuck) > 0 || r.Scope.Watch == Unwatched || changedNothing:
		return 0, true
	}
	if !b.counted.IsZero() {
		b.watched += time.Since(b.counted)
	}
	b.counted = time.Now()
	left = r.Policy.BakeTime - b.watched
	if left > 0 && r.Scope.Watch == WatchRelease {
		if !b.begun {
			r.emit(Event{Type: Baking, Message: fmt.Sprintf("baking for %s: watching %s", r.Policy.BakeTime, r.bakeWatches())})
		}
		b.begun = true
		return left, false
	}
	if r.alarms != nil && !b.lastReading {
		b.lastReading = true
		r.alarms.readAgain()
		return 0, false
	}
	if b.begun {
		r.emit(Event{Type: Baked, Message: "the bake has passed"})
	}
	return 0, true
}

func (r *run) bakeWatches() string {
	if r.alarms == nil {
		return "the members"
	}
	return "the members and the alarms"
}
