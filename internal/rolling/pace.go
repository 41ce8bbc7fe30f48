package rolling

import (
	"math"
	"slices"
	"time"
)

// batchMayStart reports whether more serving members may be put at risk.
func (f forward) batchMayStart() bool {
	switch {
	case f.provenMemberIsDown():
		return false
	case !f.Policy.Lockstep:
		return true
	case !f.idle():
		return false
	}
	times := f.provenAt()
	return len(times) == 0 || !f.pausesAfter(times[len(times)-1])
}

// provenMemberIsDown reports whether a member that this run proved has stopped serving.
func (f forward) provenMemberIsDown() bool {
	return slices.ContainsFunc(f.Members, func(m Member) bool {
		return f.provenByRun(m.ID) && !f.hasAction(m.ID) && !m.serving()
	})
}

// pausesAfter reports whether the policy's pause, begun at start, is still running, and if so puts the pause in the decision.
func (f forward) pausesAfter(start time.Time) bool { return f.pausesUntil(start.Add(f.Policy.Pause)) }

// pausesUntil reports whether the time is still to come, and if so puts the pause in the decision.
func (f forward) pausesUntil(until time.Time) bool {
	if !f.Now.Before(until) {
		return false
	}
	f.PauseUntil = until
	return true
}

// provenAt lists, oldest first, when each slot that serves the wanted revision was proven.
func (f forward) provenAt() []time.Time {
	servesWanted := func(m Member) bool { return f.Want.isRelease(m.Slot, m.Revision) && f.active(m) && m.serving() }
	var times []time.Time
	for _, s := range f.slots {
		if i := slices.IndexFunc(s.members, servesWanted); i >= 0 {
			times = append(times, s.members[i].ReadyAt)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

// canaryLimit lets only the canaries move to the wanted revision until they are proven, and their pause is over.
type canaryLimit struct {
	forward forward
	// remaining is how many more slots may start.
	remaining int
	// provenAt is when the last canary was proven, once all have been.
	provenAt time.Time
}

func (f forward) canaryLimit() *canaryLimit {
	limit := &canaryLimit{forward: f, remaining: math.MaxInt}
	// With no member of another revision, as in a first create, there is nothing to protect.
	isOld := func(m Member) bool { return m.State == Ready && m.Revision != f.Want.RevisionOf(m.Slot) }
	if f.Policy.Canary == 0 || !slices.ContainsFunc(f.Members, isOld) {
		return limit
	}
	proven := f.provenAt()
	if len(proven) >= f.Policy.Canary {
		limit.provenAt = proven[f.Policy.Canary-1]
		return limit
	}
	begun := count(f.slots, func(s *slot) bool { return f.Want.isRelease(s.name, s.target) && f.comingUp(s) })
	limit.remaining = f.Policy.Canary - len(proven) - begun
	return limit
}

// admits counts the slot as a canary even if the slot then cannot start,
// so that a canary that waits for room is not overtaken by a second canary.
func (l *canaryLimit) admits(s *slot) bool {
	if !l.forward.Want.isRelease(s.name, s.target) {
		return true
	}
	if !l.provenAt.IsZero() && l.forward.pausesAfter(l.provenAt) {
		return false
	}
	l.remaining--
	return l.remaining >= 0
}
