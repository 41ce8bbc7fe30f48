package group

import (
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// checkUnchanged compares the members with those that the plan saw (P6). p is this change's preview.
func (c Change) checkUnchanged(p Preview, now cloud.Snapshot) error {
	before, after := liveMembers(c.Record.Snapshot), liveMembers(now)
	changed := map[string]bool{}
	for key, o := range before {
		// A slot that the plan keeps cannot be refilled, so its member must be as the plan saw it.
		kept := p.scope.Goals[o.Slot].Aim == rolling.Keep || p.staying[o.Slot]
		current, exists := after[key]
		noLongerReady := o.State == rolling.Ready && (current.State != o.State || current.Claim != o.Claim)
		differs := !exists || (kept && noLongerReady)
		if differs && !c.controllerMayChange(p, o.Slot) {
			changed[o.Slot] = true
		}
	}
	for key, o := range after {
		if _, existed := before[key]; existed {
			continue
		}
		if !c.controllerMayChange(p, o.Slot) || !c.controllerCouldBuild(o) {
			changed[o.Slot] = true
		}
	}
	return staleSlots(changed)
}

func liveMembers(s cloud.Snapshot) map[string]cloud.Observed {
	members := map[string]cloud.Observed{}
	for _, o := range s.Members {
		if o.Live() {
			members[o.ServerID+o.Slot+o.Revision] = o
		}
	}
	return members
}

// controllerMayChange reports whether the plan stays true if a controller gives the slot another member, or none.
// With a fixed size, that is so only where the apply would delete the slot's member anyway: the plan has
// shown each other member's id and address, and other resources may have been planned from those.
func (c Change) controllerMayChange(p Preview, slot string) bool {
	if c.Spec.Scaling != nil {
		return true
	}
	aim := p.scope.Goals[slot].Aim
	getsNewServer := aim == rolling.Fill && !p.staying[slot] && p.adopting[slot] == ""
	return c.Prior.Healing.Enabled && (aim == rolling.Vacate || getsNewServer)
}

// controllerCouldBuild reports whether a member that the plan has not seen has a revision which was there already.
// A member of any other revision is the work of another apply.
func (c Change) controllerCouldBuild(o cloud.Observed) bool {
	isReadyOnRevision := func(seen cloud.Observed) bool { return seen.State == rolling.Ready && seen.Revision == o.Revision }
	revisionIn := func(t Template) string { return t.forSlot(o.Slot).Revision() }
	applied := []string{c.Record.LastGood, revisionIn(c.Record.Templates[c.Record.LastGood]), revisionIn(c.Prior.template())}
	return slices.Contains(applied, o.Revision) || slices.ContainsFunc(c.Record.Snapshot.Members, isReadyOnRevision)
}

// checkNoneNewlyDue refuses to replace a member that the plan has shown as staying, and that someone has changed by hand since.
func checkNoneNewlyDue(shown, now Preview) error {
	changed := map[string]bool{}
	for _, m := range now.members {
		wasNotDue := func(seen rolling.Member) bool {
			return seen.ID == m.ID && seen.State == rolling.Ready && !seen.MustReplace
		}
		if m.MustReplace && shown.scope.Goals[m.Slot].Aim != rolling.Fill && slices.ContainsFunc(shown.bySlot[m.Slot], wasNotDue) {
			changed[m.Slot] = true
		}
	}
	return staleSlots(changed)
}

func staleSlots(changed map[string]bool) error {
	if len(changed) == 0 {
		return nil
	}
	slots := slices.SortedFunc(maps.Keys(changed), func(a, b string) int { return slotIndex(a) - slotIndex(b) })
	return resource.Stale("Members have changed since the plan was made (slot %s).", strings.Join(slots[:min(len(slots), 20)], ", slot "))
}
