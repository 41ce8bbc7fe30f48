package controller

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// repairPlan is what a finding calls for.
type repairPlan struct {
	published.Finding
	policy rolling.Policy
	goals  map[string]rolling.Goal
	// unrecorded holds, by slot, the revisions that ready members have and the entry lacks, as after a killed apply.
	unrecorded map[string]string
	// members are those of the finding, as the planner is to see them.
	members []rolling.Member
	now     time.Time
	// actions are what the engine would begin now.
	actions []rolling.Action
	// releaseGates is set when an interrupted run's lock or cordon is to be freed.
	releaseGates bool
	// hasWork is set when there are actions, or gates to release.
	hasWork bool
	// majorityUnhealthy is set when more slots fail their checks than pass.
	majorityUnhealthy bool
	// needsOperator is set when only an operator can let repairs go on.
	needsOperator bool
	// backingOff is set when the last repair of some slot failed.
	backingOff bool
	// repairing is set when a repair is running.
	repairing bool
	// notes say why some work is not done.
	notes []string
	// obstacle says why the last repair did not begin.
	obstacle string
	// requests are those of `rollingctl replace`.
	requests []published.Replacement
	// resizes is set when a goal adds a slot to a group with scaling, or removes one.
	resizes bool
	// scale is the decision behind the wanted slots of a group with scaling.
	scale published.Scale
}

// longestRefill is how long after a repair's last attempt an empty resource counts as that repair's doing.
const longestRefill = 24 * time.Hour

const goneNote = "nothing of it is left, so it may have been destroyed since the store was backed up, and it is not rebuilt; " +
	"apply it to rebuild it, or remove it with `rollingctl forget`"

// planRepair is the controller's counterpart of [rolling.Survey], and as pure. It
// gives each slot its own revision as the goal, which is why nothing rolls.
// KeepsFailing says whether a member has failed its probes for long enough.
func planRepair(entry *published.Entry, found published.Finding, now time.Time, keepsFailing func(rolling.Member) bool) repairPlan {
	p := repairPlan{
		Finding:    found,
		policy:     entry.Policy(len(found.Want.Slots)),
		goals:      map[string]rolling.Goal{},
		unrecorded: map[string]string{},
		now:        now,
	}
	applyFinished := entry.Phase == published.Settled
	if sign := signOfUnknownApply(entry, found); sign != "" {
		p.needsOperator = true
		p.note("nothing is repaired until the next apply, as the store may be behind the last one: " + sign)
		return p
	}
	if nothingIsLeft(entry, found, now) {
		p.needsOperator = true
		p.note(goneNote)
		return p
	}
	p.members = hideApplyWork(found.Members, applyFinished)
	p.majorityUnhealthy = mostUnhealthy(p.members, found.Want.Slots)
	if p.majorityUnhealthy {
		p.note(majorityNote)
	}
	bySlot := rolling.BySlot(p.members)
	for _, slot := range found.Want.Slots {
		if why, spared := found.Spared[slot]; spared {
			p.note(why)
		} else {
			p.planSlot(entry, slot, bySlot[slot], keepsFailing)
		}
	}
	if p.majorityUnhealthy {
		p.limitToOneSlot()
	}
	if entry.Scaling != nil {
		p.limitScaleOut(entry)
		p.planScaleIn(entry)
	}
	p.releaseGates = (found.Holding && applyFinished) || found.LockInDoubt
	p.askPlanner()
	return p
}

// nothingIsLeft reports a resource that had members and has nothing now, as when a restored
// store holds a resource that was since destroyed. A lost server leaves its ports behind,
// and a lost unit its record. Hosts that never had the unit say nothing either way.
func nothingIsLeft(entry *published.Entry, found published.Finding, now time.Time) bool {
	seen := func(slot string) bool {
		_, spared := found.Spared[slot]
		// An unreachable host is known only from the entry.
		return !spared || !found.Want.Fixed
	}
	hasMember := slices.ContainsFunc(found.Members, func(m rolling.Member) bool {
		return seen(m.Slot) && m.Revision != rolling.Unmanaged
	})
	hadMember := slices.ContainsFunc(found.Want.Slots, func(slot string) bool { return seen(slot) && entry.Slots[slot] != "" })
	return hadMember && !hasMember && !found.Leftovers && now.Sub(entry.Refilling) > longestRefill
}

// risksAll reports whether a failure of the repair could leave a group with no member.
func (p repairPlan) risksAll() bool {
	stays := func(m rolling.Member) bool { return m.State == rolling.Ready && !p.fills(m.Slot) }
	return !p.Want.Fixed && len(p.goals) > 0 && !slices.ContainsFunc(p.members, stays)
}

// fills reports whether the slot's goal is to get a serving member.
func (p repairPlan) fills(slot string) bool { return p.goals[slot].Aim == rolling.Fill }

func (p repairPlan) summary() string {
	const mostNamed = 10
	slots := slices.Sorted(maps.Keys(p.goals))
	switch renewal := p.renewalSummary(); {
	case renewal != "":
		return renewal
	case p.resizes:
		return fmt.Sprintf("scaling to %d members", len(p.Want.Slots))
	case len(slots) == 0:
		return "letting go of what an interrupted run held"
	case len(slots) > mostNamed:
		return fmt.Sprintf("repairing %d slots", len(slots))
	default:
		return "repairing slot " + strings.Join(slots, ", slot ")
	}
}

// slots lists the slots that have a goal, and [noSlot] if gates are to be released.
func (p repairPlan) slots() []string {
	slots := slices.Sorted(maps.Keys(p.goals))
	if p.releaseGates {
		slots = append(slots, noSlot)
	}
	return slots
}

// signOfUnknownApply names a sign of an apply that the entry does not know of, as after the
// store was restored from a backup or given up. A repair would undo that apply.
func signOfUnknownApply(entry *published.Entry, found published.Finding) string {
	if found.Disowned {
		return "its servers are not marked with this store"
	}
	if entry.Phase != published.Settled {
		return ""
	}
	for _, m := range found.Members {
		// On a host, only a unit that was once proven counts as broken.
		proven := m.State == rolling.Ready || (m.State == rolling.Broken && found.Want.Fixed)
		recorded := entry.Slots[m.Slot]
		if entry.Scaling != nil {
			recorded = found.Revisions[m.Slot]
		}
		switch {
		case !proven || m.Revision == rolling.Unmanaged:
		case !found.Want.Fixed && entry.Scaling == nil && !slices.Contains(found.Want.Slots, m.Slot):
			return m.Name + " is in a slot beyond the stored size"
		case recorded != "" && m.Revision != recorded && found.Buildable(m.Revision) != nil:
			return m.Name + " has the revision " + m.Revision + ", and the store says " + recorded
		}
	}
	return ""
}

// planSlot gives the slot a goal if the slot needs work, or a note if that work must wait.
func (p *repairPlan) planSlot(entry *published.Entry, slot string, members []rolling.Member, keepsFailing func(rolling.Member) bool) {
	applyFinished := entry.Phase == published.Settled
	ready := slices.DeleteFunc(slices.Clone(members), func(m rolling.Member) bool { return m.State != rolling.Ready })
	revision := p.Revisions[slot]
	if len(ready) == 1 && p.Buildable(ready[0].Revision) == nil {
		revision = ready[0].Revision
		if revision != entry.Slots[slot] {
			p.unrecorded[slot] = revision
		}
	}
	unbuildable := p.Buildable(revision)
	if revision != "" && unbuildable != nil {
		// The operator hears of this before a member is lost, while there is time to fix it.
		p.needsOperator = true
		p.note("some slots could not be rebuilt: " + unbuildable.Error())
	}
	for _, m := range members {
		if m.Claim == rolling.Suspended && m.State != rolling.Deleting {
			p.note(m.Name + " is suspended, and is left alone until someone resumes it or an apply replaces it")
			return
		}
	}
	if !needsFill(ready, members, applyFinished, keepsFailing) {
		if applyFinished && len(ready) == 1 && p.needsTidying(ready[0], members) {
			p.goals[slot] = rolling.Goal{Aim: rolling.Keep, Revision: ready[0].Revision}
		}
		return
	}
	hasOtherRevision := slices.ContainsFunc(members, func(m rolling.Member) bool {
		return m.Revision != revision && (m.State == rolling.Ready || m.State == rolling.Unproven)
	})
	switch {
	case revision == "" || (hasOtherRevision && !applyFinished):
		p.note("some slots wait for an apply to finish what it began")
	case unbuildable == nil:
		p.goals[slot] = rolling.Goal{Aim: rolling.Fill, Revision: revision}
	}
}

// needsFill reports whether a slot needs a member built, started or chosen. Ready is a subset of members.
func needsFill(ready, members []rolling.Member, applyFinished bool, keepsFailing func(rolling.Member) bool) bool {
	needsWork := func(m rolling.Member) bool {
		return m.MustReplace || m.Claim == rolling.Faulty || m.Claim == rolling.Stopped || keepsFailing(m)
	}
	if len(ready) == 0 || slices.ContainsFunc(ready, needsWork) {
		return true
	}
	// Two ready members are an interrupted replacement, which can be finished once a member is known to serve.
	someUp := slices.ContainsFunc(members, func(m rolling.Member) bool { return m.Health == rolling.Up })
	return len(ready) > 1 && applyFinished && someUp
}

// needsTidying reports whether a slot's one ready member has leftovers beside it, or has drifted.
func (p *repairPlan) needsTidying(ready rolling.Member, members []rolling.Member) bool {
	if len(members) > 1 {
		return ready.Health == rolling.Up
	}
	return ready.Drift != rolling.InSync && !p.majorityUnhealthy
}

// simulate leaves rollout.last out, as the planner would otherwise begin no healthy member before a run has asked that member.
func (p *repairPlan) simulate(goals map[string]rolling.Goal) rolling.Decision {
	policy := p.policy
	policy.Last = rolling.LastCommand{}
	scope := rolling.Scope{Goals: goals}
	return rolling.Plan(rolling.Input{Want: p.Want, Scope: scope, Policy: policy, Members: p.members, Now: p.now})
}

// askPlanner finds what the engine would begin now, so that no lease is held only to wait for a window or for room.
func (p *repairPlan) askPlanner() {
	var decision rolling.Decision
	if len(p.goals) > 0 {
		decision = p.simulate(p.goals)
	}
	p.actions = decision.Actions
	p.hasWork = len(p.actions) > 0 || p.releaseGates
	switch {
	case len(p.actions) > 0:
	case !decision.ClosedUntil.IsZero():
		p.note("a repair waits, as " + (&rolling.Closed{Until: decision.ClosedUntil}).Error())
	case len(decision.Blockers) > 0:
		const mostNamed = 5
		blockers := decision.Blockers[:min(len(decision.Blockers), mostNamed)]
		p.note("a repair waits for the budget, which is used up by " + strings.Join(blockers, ", "))
	}
}

func (p *repairPlan) note(text string) {
	const mostNotes = 5
	if len(p.notes) < mostNotes && !slices.Contains(p.notes, text) {
		p.notes = append(p.notes, text)
	}
}

// hideApplyWork hides the drift and the MustReplace flags that may be an unfinished apply's work:
// correcting them would advance or undo that apply.
func hideApplyWork(members []rolling.Member, applyFinished bool) []rolling.Member {
	if applyFinished {
		return members
	}
	members = slices.Clone(members)
	for i := range members {
		members[i].Drift = rolling.InSync
		members[i].MustReplace = false
		members[i].Expired = false
	}
	return members
}
