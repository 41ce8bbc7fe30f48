package rolling

import (
	"maps"
	"slices"
)

// Cause is a reason for the work in a slot.
type Cause int

const (
	// OtherRevision is the cause where a member does not run the revision that its slot wants.
	OtherRevision Cause = iota
	// OtherSettings is the cause where a member's settings are corrected in place.
	OtherSettings
	// OtherSlots is the cause where a slot is new, or is wanted no more.
	OtherSlots
	// Mismatch is the cause where a member differs from its own revision, as after a change by hand.
	Mismatch
	// Triggered is the cause where the user has asked for that one member to be rolled.
	Triggered
	// Adopted is the cause where a slot is filled with a server that exists already.
	Adopted
	// Sick is the cause where a member is lost, stopped, broken or unhealthy.
	Sick
	// Unfinished is the cause where an earlier run has begun the work.
	Unfinished
	// Aged is the cause where a member is older than the limit.
	Aged
)

// Effects are what a run over a scope does to the members, if none of them fails.
type Effects struct {
	// Create lists the empty slots that get a member, and Remove the slots that lose theirs.
	Create, Remove []string
	// Replace lists the slots whose member goes for another, and Update those whose member changes and stays.
	Replace, Update []string
	// Leftover lists the slots of Replace whose ready member stays, so that only an extra member from an earlier run goes.
	Leftover []string
	Causes   map[Cause]bool
	// Ailments has a word for each member behind the cause [Sick]: "missing", "stopped", "broken" or "unhealthy".
	Ailments []string

	// Rolls is set if members are replaced or get another revision, or if their new settings could cut them off.
	Rolls bool
	// Interrupts is set if an update takes its member out of service.
	Interrupts bool
	// Total counts the wanted slots and those that are removed.
	Total int
	// Floor is the number of serving members below which no step goes (P1).
	Floor int
	// Ready is the [CountReady] before the run, if ReadyKnown is set. It can be below the floor.
	Ready      int
	ReadyKnown bool
	// Pace says how many members are changed together. It is "" if none is replaced or gets another revision.
	Pace string
	// HeldBack counts the slots that update_limit leaves on another revision.
	HeldBack int
	// RollsBack is set if a failure leads to a rollback. Revertible counts the further slots that the rollback would change.
	RollsBack  bool
	Revertible int
}

// Predict gives the effects of a run over the scope. whyDue tells the cause for a member that has MustReplace set.
func Predict(want Desired, scope Scope, members []Member, policy Policy, whyDue func(Member) Cause) Effects {
	work := countWork(want, scope, members)
	e := Effects{
		Causes:     map[Cause]bool{},
		Total:      len(want.Slots),
		Floor:      max(0, len(want.Slots)-policy.MaxUnavailable),
		Ready:      CountReady(members),
		ReadyKnown: true,
		HeldBack:   scope.HeldBack,
		RollsBack:  policy.Rollback && want.LastGood != "" && want.LastGood != want.Revision,
		Revertible: work.revertible + work.revertibleInPlace,
	}
	if work.replace+work.update > 0 {
		e.Pace = work.pace(policy)
	}
	if e.Pace == "1 first, then 1 at a time" {
		e.Pace = "1 at a time"
	}
	bySlot := BySlot(filter(members, func(m Member) bool { return m.State != Deleting && m.State != Remains }))
	for _, slot := range want.Slots {
		switch goal := scope.Goals[slot]; {
		case goal.Aim == Keep:
			e.addKept(bySlot[slot])
		case goal.Aim == Fill && len(bySlot[slot]) == 0:
			e.addEmpty(slot, want.New[slot])
		case goal.Aim == Fill:
			e.addOccupied(want, goal.Revision, bySlot[slot])
			e.addCauses(goal.Revision, bySlot[slot], whyDue)
		}
	}
	for _, slot := range slices.Sorted(maps.Keys(bySlot)) {
		if scope.Goals[slot].Aim == Vacate {
			e.Remove = append(e.Remove, slot)
			e.Causes[OtherSlots] = true
			e.Total++
		}
	}
	return e
}

// CountReady counts the members that are marked ready, and that neither the platform nor a probe finds fault with.
func CountReady(members []Member) int {
	return count(members, func(m Member) bool { return m.State == Ready && m.Claim == Running && m.Health != Down })
}

// addKept is for a slot whose ready member keeps its revision. Any other member of the slot is deleted.
//
// That deletion counts as a replacement and not as a removal, because the removals must not depend on the
// wanted revision: a plan with an unknown image still knows them.
func (e *Effects) addKept(members []Member) {
	m := readyIn(members)[0].effective()
	switch {
	case len(members) > 1:
		e.Replace = append(e.Replace, m.Slot)
		e.Leftover = append(e.Leftover, m.Slot)
		e.Causes[Unfinished] = true
	case m.Drift != InSync:
		e.Update = append(e.Update, m.Slot)
	}
	if m.Drift != InSync {
		e.Causes[OtherSettings] = true
		e.Rolls = e.Rolls || m.MayCutOff
	}
}

func (e *Effects) addEmpty(slot string, isNew bool) {
	e.Create = append(e.Create, slot)
	if isNew {
		e.Causes[OtherSlots] = true
	} else {
		e.addSick("missing")
	}
}

func (e *Effects) addSick(ailment string) {
	e.Causes[Sick] = true
	e.Ailments = append(e.Ailments, ailment)
}

// ailmentOf is "" for a member that needs no repair.
func ailmentOf(m Member) string {
	switch {
	case m.Claim == Stopped:
		return "stopped"
	case m.State == Broken || m.Claim == Faulty:
		return "broken"
	case m.Health == Down:
		return "unhealthy"
	default:
		return ""
	}
}

// addOccupied is for a slot that is to be filled, and has members.
func (e *Effects) addOccupied(want Desired, revision string, members []Member) {
	m := members[0]
	e.Rolls = true
	if want.Fixed || (len(members) == 1 && expectedToStay(want, m, revision)) {
		e.Update = append(e.Update, m.Slot)
		e.Interrupts = e.Interrupts || want.Method(m, revision) != Seamless
	} else {
		e.Replace = append(e.Replace, m.Slot)
	}
}

// addCauses goes by a slot's ready members if it has any, as a failed attempt beside them is no reason for the work.
func (e *Effects) addCauses(revision string, members []Member, whyDue func(Member) Cause) {
	if ready := readyIn(members); len(ready) > 0 {
		members = ready
	}
	for _, m := range members {
		sick := ailmentOf(m) != ""
		if sick {
			e.addSick(ailmentOf(m))
		}
		switch {
		case m.Revision != revision:
			e.Causes[OtherRevision] = true
		case !sick && !m.MustReplace:
			e.Causes[Unfinished] = true
		}
		if m.Expired {
			e.Causes[Aged] = true
		} else if m.MustReplace {
			e.Causes[whyDue(m)] = true
		}
	}
}
