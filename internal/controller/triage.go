package controller

import (
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/roster"
	"terraform.local/rolling/terraform-provider-rolling/internal/systemd"
)

// course is what a finding calls for.
type course struct {
	roster.Finding
	policy rolling.Policy
	goals  map[string]rolling.Goal
	// learnt holds the revisions that members prove and the entry lacks, as after a killed apply.
	learnt map[string]string
	// due is set when the engine would act on the goals now.
	due bool
	// wary is set when most members look sick.
	wary bool
	// stuck is set when only an operator can let repairs go on.
	stuck bool
	// notes say why some work is not done.
	notes []string
}

const waryNote = "most members look sick at once, which may be a fault on this side, so none is replaced"

// triage is the controller's counterpart of [rolling.Survey], and as pure. It
// gives each slot its own revision as the goal, which is why nothing rolls.
// Doomed says whether a member has failed its probes for long enough.
func triage(entry *roster.Entry, found roster.Finding, now time.Time, doomed func(rolling.Member) bool) course {
	c := course{Finding: found, policy: entry.Rules.Policy(len(found.Want.Slots)), goals: map[string]rolling.Goal{}, learnt: map[string]string{}}
	settled := entry.Phase == roster.Settled
	if sign := outdated(entry, found); sign != "" {
		c.stuck = true
		c.note("nothing is repaired until the next apply, as the store may be behind the last one: " + sign)
		return c
	}
	members := asOfApply(found.Members, settled)
	if c.wary = mostSick(members, found.Want.Slots); c.wary {
		c.note(waryNote)
	}
	bySlot := rolling.BySlot(members)
	for _, slot := range found.Want.Slots {
		if why, spared := found.Spared[slot]; spared && !found.Want.Fixed {
			c.note(why)
		} else if !spared {
			c.triageSlot(entry, slot, bySlot[slot], doomed)
		}
	}
	if len(c.goals) > 0 {
		c.consult(members, now)
	}
	c.due = c.due || found.Holding && settled
	return c
}

// outdated names a sign of an apply that the entry does not know of, as after the
// store was restored from a backup or given up. A repair would undo that apply.
func outdated(entry *roster.Entry, found roster.Finding) string {
	if found.Disowned {
		return "its servers are not marked with this store"
	}
	if entry.Phase != roster.Settled {
		return ""
	}
	for _, m := range found.Members {
		// On a host, only a unit that was once proven counts as broken.
		proven := m.State == rolling.Ready || m.State == rolling.Broken && found.Want.Fixed
		switch recorded := entry.Slots[m.Slot]; {
		case !proven || m.Revision == systemd.Unmanaged:
		case !found.Want.Fixed && !slices.Contains(found.Want.Slots, m.Slot):
			return m.Name + " is in a slot beyond the stored size"
		case recorded != "" && m.Revision != recorded && found.Buildable(m.Revision) != nil:
			return m.Name + " has the revision " + m.Revision + ", and the store says " + recorded
		}
	}
	return ""
}

func (c *course) triageSlot(entry *roster.Entry, slot string, members []rolling.Member, doomed func(rolling.Member) bool) {
	settled := entry.Phase == roster.Settled
	ready := slices.DeleteFunc(slices.Clone(members), func(m rolling.Member) bool { return m.State != rolling.Ready })
	some := func(is func(rolling.Member) bool) bool { return slices.ContainsFunc(members, is) }
	revision := c.Revisions[slot]
	if len(ready) == 1 && c.Buildable(ready[0].Revision) == nil {
		if revision = ready[0].Revision; revision != entry.Slots[slot] {
			c.learnt[slot] = revision
		}
	}
	if revision != "" && c.Buildable(revision) != nil {
		// It is said before a member is lost, while there is time to mend it.
		c.stuck = true
		c.note("some slots could not be rebuilt: " + c.Buildable(revision).Error())
	}
	var fill bool
	switch {
	case c.wary && some(func(m rolling.Member) bool { return m.State == rolling.Ready || m.State == rolling.Broken }):
	case len(ready) == 0:
		fill = true
	case len(ready) > 1 && settled:
		// A replacement was interrupted. It ends once either member is known to serve.
		fill = some(func(m rolling.Member) bool { return m.Health == rolling.Up || doomed(m) })
	default:
		fill = some(func(m rolling.Member) bool { return m.State == rolling.Ready && m.Expired || doomed(m) })
	}
	foreign := some(func(m rolling.Member) bool {
		return m.Revision != revision && (m.State == rolling.Ready || m.State == rolling.Unproven)
	})
	switch {
	case fill && (revision == "" || foreign && !settled):
		c.note("some slots wait for an apply to finish what it began")
	case fill && c.Buildable(revision) != nil:
	case fill:
		c.goals[slot] = rolling.Goal{Aim: rolling.Fill, Revision: revision}
	case len(ready) != 1 || !settled:
	case len(members) > 1 && !c.wary && ready[0].Health == rolling.Up, len(members) == 1 && ready[0].Drift != rolling.InSync:
		c.goals[slot] = rolling.Goal{Aim: rolling.Keep, Revision: ready[0].Revision}
	}
}

// consult asks the planner, so that no lease is held only to wait for a window or for room.
func (c *course) consult(members []rolling.Member, now time.Time) {
	decision := rolling.Plan(rolling.Input{Want: c.Want, Scope: rolling.Scope{Goals: c.goals}, Policy: c.policy, Members: members, Now: now})
	switch c.due = len(decision.Actions) > 0; {
	case c.due:
	case !decision.ClosedUntil.IsZero():
		c.note("a repair waits, as " + (&rolling.Closed{Until: decision.ClosedUntil}).Error())
	case len(decision.Blockers) > 0:
		c.note("a repair waits for the budget, which is used up by " + strings.Join(decision.Blockers[:min(len(decision.Blockers), 5)], ", "))
	}
}

func (c *course) note(text string) {
	const mostNotes = 5
	if len(c.notes) < mostNotes && !slices.Contains(c.notes, text) {
		c.notes = append(c.notes, text)
	}
}

// asOfApply hides the differences that may be an unfinished apply's to settle:
// correcting them would advance it or undo it.
func asOfApply(members []rolling.Member, settled bool) []rolling.Member {
	if settled {
		return members
	}
	members = slices.Clone(members)
	for i := range members {
		members[i].Drift, members[i].Expired = rolling.InSync, false
	}
	return members
}

// mostSick reports whether more than half of the probed slots fail, or more than
// half of all slots fail or are broken (P9). One broken member is never most,
// as that is the platform's own word. An empty slot is not sick.
func mostSick(members []rolling.Member, slots []string) bool {
	bySlot := rolling.BySlot(members)
	var probed, failing, broken int
	for _, slot := range slots {
		some := func(is func(rolling.Member) bool) bool { return slices.ContainsFunc(bySlot[slot], is) }
		switch {
		case some(func(m rolling.Member) bool { return m.State == rolling.Ready && m.Health != rolling.Down }):
			probed++
		case some(func(m rolling.Member) bool { return m.State == rolling.Ready }):
			probed, failing = probed+1, failing+1
		case some(func(m rolling.Member) bool { return m.State == rolling.Broken }):
			broken++
		}
	}
	return 2*failing > probed || failing+broken > 1 && 2*(failing+broken) > len(slots)
}
