package controller

import (
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const waryNote = "most members look sick at once, which may be a fault on this side, so one is replaced at a time, " +
	"and only in exchange for a proven new member or if the cloud reports a fault too"

func passes(m rolling.Member) bool { return m.State == rolling.Ready && m.Health != rolling.Down }

// fails reports a ready member that is down although nobody has turned it off.
func fails(m rolling.Member) bool {
	turnedOff := m.Claim == rolling.Stopped || m.Claim == rolling.Suspended
	return m.State == rolling.Ready && m.Health == rolling.Down && !turnedOff
}

// sick reports whether a slot's ready members fail.
func sick(members []rolling.Member) bool {
	return slices.ContainsFunc(members, fails) && !slices.ContainsFunc(members, passes)
}

// hasSuccessor reports whether another member of the same slot passes.
func hasSuccessor(members []rolling.Member, old rolling.Member) bool {
	return slices.ContainsFunc(members, func(m rolling.Member) bool { return m.Slot == old.Slot && m.ID != old.ID && passes(m) })
}

// mostSick reports whether more slots fail than pass (P9). An empty slot does neither.
func mostSick(members []rolling.Member, slots []string) bool {
	bySlot := rolling.BySlot(members)
	var passing, failing int
	for _, slot := range slots {
		switch {
		case slices.ContainsFunc(bySlot[slot], passes):
			passing++
		case sick(bySlot[slot]):
			failing++
		}
	}
	return failing > passing
}

// restrain keeps the goal of one sick slot at most, for when the controller may be
// what is cut off. It goes by the members alone, so it holds across passes and leaders.
func (c *course) restrain() {
	bySlot := rolling.BySlot(c.members)
	var doubtful []string
	begun := false
	for _, slot := range c.Want.Slots {
		members := bySlot[slot]
		ready := slices.ContainsFunc(members, func(m rolling.Member) bool { return m.State == rolling.Ready })
		switch {
		case c.goals[slot].Aim != rolling.Fill:
		case !ready:
			// The slot's next member shows whether probes work.
			begun = true
		case !sick(members) || c.confirmedDown(members):
		case slices.ContainsFunc(members, func(m rolling.Member) bool { return m.State == rolling.Unproven }):
			begun = true
		default:
			doubtful = append(doubtful, slot)
		}
	}
	for _, slot := range doubtful {
		if !begun && c.losesNothing(slot) {
			begun = true
		} else {
			delete(c.goals, slot)
		}
	}
}

// confirmedDown reports whether the platform and a check agree on a slot's members, while a check passes elsewhere.
func (c *course) confirmedDown(members []rolling.Member) bool {
	oneSignal := func(m rolling.Member) bool { return fails(m) && (m.Claim != rolling.Faulty || m.StatusOnly) }
	return !slices.ContainsFunc(members, oneSignal) && slices.ContainsFunc(c.members, passes)
}

// losesNothing reports whether the slot's repair can begin, and without disrupting a member against which there is only a probe.
func (c *course) losesNothing(slot string) bool {
	actions := c.plan(map[string]rolling.Goal{slot: c.goals[slot]}).Actions
	disrupts := func(a rolling.Action) bool {
		onlyProbed := a.Member.State == rolling.Ready && a.Member.Claim == rolling.Running
		return a.Verb == rolling.Update || (a.Verb == rolling.Remove && onlyProbed)
	}
	return len(actions) > 0 && !slices.ContainsFunc(actions, disrupts)
}
