package controller

import (
	"cmp"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// This file fits the plan of a repair to the size that has been decided.

// atSize is the finding with the given number of wanted slots. A slot that has had no member gets the revision for new slots.
func atSize(found published.Finding, entry *published.Entry, size int) published.Finding {
	found.Want.Slots = group.Slots(size)
	revisions := map[string]string{}
	for _, slot := range found.Want.Slots {
		revisions[slot] = cmp.Or(found.Revisions[slot], entry.Scaling.RevisionOf(slot))
	}
	found.Revisions = revisions
	return found
}

// limitScaleOut keeps the goal of only the first new slot, if the group [resource.AddsInOrder].
// A group with no ready member gets all its members together, as in a first create.
func (p *repairPlan) limitScaleOut(entry *published.Entry) {
	isReady := func(m rolling.Member) bool { return m.State == rolling.Ready }
	if !resource.AddsInOrder(entry.Rules.Hooks, p.policy) || !slices.ContainsFunc(p.members, isReady) {
		return
	}
	bySlot := rolling.BySlot(p.members)
	newSlots := slices.DeleteFunc(slices.Clone(p.Want.Slots), func(slot string) bool {
		return entry.Slots[slot] != "" || slices.ContainsFunc(bySlot[slot], isReady)
	})
	for _, slot := range newSlots[min(1, len(newSlots)):] {
		delete(p.goals, slot)
	}
}

// planScaleIn empties the slots beyond the size, and gives up their revisions, so that no plan takes them for lost.
func (p *repairPlan) planScaleIn(entry *published.Entry) {
	surplus := func(slot string) bool { return scaling.SizeWith(slot) > len(p.Want.Slots) }
	for slot, revision := range entry.Slots {
		if surplus(slot) && revision != "" {
			p.unrecorded[slot] = ""
		}
	}
	for _, m := range p.members {
		why, spared := p.Spared[m.Slot]
		switch {
		case !surplus(m.Slot):
		case spared:
			p.note(why)
		case p.majorityUnhealthy && m.State == rolling.Ready:
			p.note("it does not scale in while most members look sick")
		default:
			p.goals[m.Slot] = rolling.Goal{Aim: rolling.Vacate}
			if _, recorded := entry.Slots[m.Slot]; !recorded {
				p.unrecorded[m.Slot] = ""
			}
		}
	}
	for slot, goal := range p.goals {
		addsSlot := goal.Aim == rolling.Fill && entry.Slots[slot] == ""
		if addsSlot || goal.Aim == rolling.Vacate {
			p.resizes = true
		}
	}
}
