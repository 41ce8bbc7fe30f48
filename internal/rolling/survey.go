package rolling

import (
	"cmp"
	"slices"
)

// Desired is the state that a run works towards.
type Desired struct {
	// Slots are the wanted slots, in the order in which they are rolled.
	Slots    []string
	Revision string
	// LastGood is the revision to fall back on, or "" if none can be built.
	LastGood string
	// Wanted and Earlier are Revision and the last good revision, slot by slot. They may be zero if all slots are alike.
	Wanted, Earlier Revisions
	// New holds the slots that this run adds. A failure leaves them empty.
	New map[string]bool
	// AddInOrder fills each new slot only once the new slots before it have ready members.
	AddInOrder bool
	// InPlace says whether a member can move to a revision in place. If it is nil, no member can.
	InPlace func(m Member, revision string) Method
	// Fixed is set when the slots are machines that we neither make nor destroy.
	// A member then has its slot's name as its id, and can be updated to [Previous].
	Fixed bool
	// Irreversible is set when a fixed machine has no way back. A failure then leaves it as it is.
	Irreversible bool
}

// HasWayBack reports whether a rollback could return members to what they ran.
func (d Desired) HasWayBack() bool { return !d.Irreversible && (d.LastGood != "" || d.InPlace != nil) }

// Previous stands for whatever a fixed machine ran before its latest update.
const Previous = "previous"

// Method is how a member gets to another revision.
type Method int

const (
	// Replace needs a new member.
	Replace Method = iota
	// Disrupt updates the member in place, out of service.
	Disrupt
	// Seamless updates the member in place while it serves. That needs no budget. The update
	// can still go wrong, so at most max(1, [Policy.MaxUnavailable]) members are updated at a time.
	Seamless
)

// Method says how the member would get to the revision. A member with a [Claim] is replaced,
// as an update in place would not clear the claim.
func (d Desired) Method(m Member, revision string) Method {
	if d.InPlace == nil || revision == "" || m.Claim != Running {
		return Replace
	}
	return d.InPlace(m, revision)
}

// Aim is the kind of work that a slot needs.
type Aim int

const (
	// NoWork is the aim of a slot outside the scope, which the run must not touch.
	NoWork Aim = iota
	// Keep leaves the slot's ready member, corrects its drift and clears the rest.
	Keep
	// Fill ends with one healthy member of the goal's revision.
	Fill
	// Vacate ends with nothing.
	Vacate
)

// Goal is the work in one slot.
type Goal struct {
	Aim      Aim
	Revision string
	// Revertible lets a rollback replace the member of a Keep slot.
	Revertible bool
}

// MayReplace reports whether the slot can end with another member than it has.
func (g Goal) MayReplace() bool { return g.Aim == Fill || g.Revertible }

// Scope is what a plan shows, and all that its apply may touch (P6).
type Scope struct {
	Goals map[string]Goal
	// Pending counts the slots that need work now or are held back.
	Pending int
	// HeldBack counts the slots that update_limit leaves on another revision.
	HeldBack int
	// Trial is set when an extra member will be built, to prove settings that could cut the others off.
	Trial bool
	// Watch and Unbaked are set by [Scope.Watched].
	Watch Watch
	// Unbaked says that an earlier run has begun the release, so that this run bakes even if no member is due.
	Unbaked bool
}

// Survey compares each slot with what is wanted of it.
func Survey(want Desired, members []Member, policy Policy) Scope {
	bySlot := BySlot(members)
	held := heldBackSlots(want, bySlot, policy.UpdateLimit)
	scope := Scope{Goals: map[string]Goal{}}
	advancing := false
	for _, slot := range want.Slots {
		goal := surveySlot(want, slot, bySlot[slot], held[slot])
		stays := held[slot] && goal.Revision != want.RevisionOf(slot)
		if goal.Aim != NoWork {
			scope.Goals[slot] = goal
		}
		if stays {
			scope.HeldBack++
		}
		if stays || goal.Aim != NoWork {
			scope.Pending++
		}
		advancing = advancing || (goal.Aim == Fill && goal.Revision != want.LastGoodOf(slot))
	}
	if advancing && policy.Rollback && want.LastGood != "" {
		scope.admitRollback(want, bySlot)
	}
	scope.Trial = needsTrial(want, scope, bySlot, policy)
	for _, slot := range want.Slots {
		delete(bySlot, slot)
	}
	for slot := range bySlot {
		scope.Goals[slot] = Goal{Aim: Vacate}
		scope.Pending++
	}
	return scope
}

// surveySlot returns the aim [NoWork] where there is nothing to do.
func surveySlot(want Desired, slot string, members []Member, held bool) Goal {
	if ready := readyIn(members); len(ready) == 1 {
		m := ready[0].effective()
		sound := m.Claim == Suspended || (m.Claim == Running && m.Health != Down)
		if !m.MustReplace && sound && (held || m.Revision == want.RevisionOf(slot)) {
			if len(members) == 1 && m.Drift == InSync {
				return Goal{Revision: m.Revision}
			}
			return Goal{Aim: Keep, Revision: m.Revision}
		}
	}
	if held && want.LastGood != "" {
		return Goal{Aim: Fill, Revision: want.LastGoodOf(slot)}
	}
	return Goal{Aim: Fill, Revision: want.RevisionOf(slot)}
}

// admitRollback adds the members that earlier runs moved off the last good
// revision: a rollback returns them too, so the plan has to show them.
func (s Scope) admitRollback(want Desired, bySlot map[string][]Member) {
	for _, slot := range want.Slots {
		if s.Goals[slot].Aim == Fill {
			continue
		}
		for _, m := range bySlot[slot] {
			if m.State == Ready && m.Revision != want.LastGoodOf(slot) {
				s.Goals[slot] = Goal{Aim: Keep, Revision: m.Revision, Revertible: true}
			}
		}
	}
}

// heldBackSlots picks the slots beyond the update limit. The limit holds back new
// revisions only: going back to the last good revision always goes all the way.
func heldBackSlots(want Desired, bySlot map[string][]Member, limit int) map[string]bool {
	if want.Revision == want.LastGood {
		return nil
	}
	// The slots of the lowest ranks get the wanted revision.
	const (
		updated = iota // has the wanted revision
		down           // has no working member
		onOther        // works, on neither the wanted nor the last good revision
		onLastGood
	)
	rank := map[string]int{}
	for _, slot := range want.Slots {
		rank[slot] = down
		for _, m := range bySlot[slot] {
			if m.Revision == want.RevisionOf(slot) && (m.State == Ready || m.State == Unproven) {
				rank[slot] = updated
				break
			}
			// A member that someone has stopped or suspended is no better a canary for being down.
			if m.State == Ready && m.Claim != Faulty && (m.Health != Down || m.Claim != Running) {
				rank[slot] = onOther
				if m.Revision == want.LastGoodOf(slot) {
					rank[slot] = onLastGood
				}
			}
		}
	}
	order := slices.DeleteFunc(slices.Clone(want.Slots), want.Skips)
	slices.SortStableFunc(order, func(a, b string) int { return cmp.Compare(rank[a], rank[b]) })
	held := map[string]bool{}
	for _, slot := range order[min(limit, len(order)):] {
		held[slot] = rank[slot] != updated
	}
	return held
}

// BySlot groups members by their slots, in order.
func BySlot(members []Member) map[string][]Member {
	bySlot := map[string][]Member{}
	for _, m := range members {
		bySlot[m.Slot] = append(bySlot[m.Slot], m)
	}
	return bySlot
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func count[T any](items []T, match func(T) bool) int {
	total := 0
	for _, item := range items {
		if match(item) {
			total++
		}
	}
	return total
}
