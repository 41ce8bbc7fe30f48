package group

import (
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file works out what a plan can know of a slot's next member.

// successor is what is known of a slot's next member. Knowing a stable slot's
// addresses keeps Terraform from replacing whatever is built from them.
func (c Change) successor(p Preview, slot string, current Member, stored map[string]Template) Planned {
	shape := c.Spec.ForSlot(slot).Shape
	if goal := p.scope.Goals[slot]; goal.Revision != p.want.RevisionOf(slot) {
		shape = stored[goal.Revision].Shape
	}
	next := c.keptFields(shape, slot, current, stored)
	// Terraform prints a line for each unknown field of each member, and one line for all fields that stay.
	next.Status = lastingStatus(current)
	if index := slotIndex(slot); shape.Zone(index) == current.Zone && len(otherZones(shape, index)) == 0 {
		next.Zone = current.Zone
	}
	return next
}

// lastingStatus is the status of a slot after an apply that succeeds, or "" if that is not known.
// A slot that is ready stays so: its new member has been proven (P3), or its work has been deferred.
func lastingStatus(current Member) string {
	if current.Status == StatusReady {
		return StatusReady
	}
	return ""
}

// Lasting gives the fields of each slot that stay the same whether or not its member is replaced, for a plan
// that cannot know which members are replaced. The spec's name, networks and floating IPs must be known.
func (c Change) Lasting() map[string]Planned {
	members, now := map[string]Planned{}, c.Record.Members(c.Spec)
	templates := c.Record.slotTemplates()
	for _, slot := range Slots(c.Spec.Size) {
		members[slot] = c.keptFields(c.Spec.ForSlot(slot).Shape, slot, now[slot], templates)
		// Under update_limit, a slot may get the last good revision.
		lastGood, stored := c.Record.Templates[c.Record.LastGood]
		if stored && c.keptFields(lastGood.forSlot(slot).Shape, slot, now[slot], templates) != members[slot] {
			members[slot] = Planned{Replaced: true}
		}
	}
	return members
}

// keptFields gives the name and the addresses that a new member of the shape takes over from the slot's current member.
func (c Change) keptFields(shape cloud.Shape, slot string, current Member, stored map[string]Template) Planned {
	hasNoFloatingIP := current.ID != "" && current.FloatingIP == ""
	next := Planned{Replaced: true, NoFloatingIP: hasNoFloatingIP && shape.FloatingIP == nil}
	old, known := stored[current.Revision]
	if current.ID != "" {
		next.NoPorts = !c.Spec.Cloud.Ports
		next.NoVolumes = current.VolumeIDs == "" && len(shape.DataVolumes) == 0
	}
	if known && shape.Stable && current.hasAllVolumes && len(shape.DataVolumes) == len(c.Spec.Shape.DataVolumes) {
		next.VolumeIDs = current.VolumeIDs
	}
	if !current.lasting || !known || !shape.Stable || shape.AccessNetwork() != old.Shape.AccessNetwork() {
		return next
	}
	given := c.Spec.Identities.FixedIP(shape.AccessNetwork(), slot)
	if given == "" || given == current.Address {
		next.Address = current.Address
	}
	if next.Address != "" && len(shape.Networks) == len(old.Shape.Networks) {
		next.PortIDs = current.PortIDs
		if current.slotOwnsAddresses {
			next.Addresses = current.Addresses
		}
	}
	if name := shape.MemberName(slot, ""); name == current.Name {
		next.Name = name
	}
	wanted, was := shape.FloatingIP, old.Shape.FloatingIP
	suppliedForSlot := slices.Index(c.Spec.Identities.FloatingIPs, current.FloatingIP) == slotIndex(slot)
	switch {
	case wanted == nil:
		next.NoFloatingIP = was == nil
	case was != nil && *wanted == *was && (!wanted.Supplied || suppliedForSlot):
		next.FloatingIP = current.FloatingIP
	}
	return next
}
