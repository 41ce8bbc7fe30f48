package group

import (
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file has the values of member blocks. A template with such values is the template of the whole group, and is
// what the record and the store keep. A member is built from its slot's template, and is marked with that template's
// revision. So two revisions of the group share the revision of each slot that they do not change (P7).

// MemberBlock is what a member block gives one slot. Its JSON form is stored, and goes into the group's revision.
type MemberBlock struct {
	Name     string `json:"name,omitempty"`
	UserData []byte `json:"user_data,omitempty"`
	// UserDataVersion stands for a write-only script, which is never stored.
	UserDataVersion string            `json:"user_data_wo_version,omitempty"`
	Metadata        map[string]string `json:"metadata,omitempty"`
}

// Empty reports a block that leaves its slot like the others.
func (o MemberBlock) Empty() bool { return o.Name == "" && len(o.Metadata) == 0 && !o.hasScript() }

func (o MemberBlock) hasScript() bool { return len(o.UserData) > 0 || o.writeOnly() }
func (o MemberBlock) writeOnly() bool { return o.UserDataVersion != "" }

// noSlot stands for any slot that has no member block.
const noSlot = ""

// forSlot is the template that the slot's member is built from.
func (t Template) forSlot(slot string) Template {
	own := t.Members[slot]
	t.Members = nil
	if own.Empty() {
		return t
	}
	t.Shape.OwnName = own.Name
	t.Shape.OwnMetadata = own.Metadata
	if own.hasScript() {
		t.Shape.UserData = own.UserData
		t.Shape.UserDataVersion = own.UserDataVersion
	}
	if own.writeOnly() {
		t.Shape.ScriptSlot = slot
	}
	return t
}

// ForSlot is the spec of a group whose members are all like the slot's.
func (s Spec) ForSlot(slot string) Spec {
	s.Shape = s.template().forSlot(slot).Shape
	s.Settings = s.Settings.For(s.Shape)
	if s.Shape.ScriptSlot != "" {
		s.WriteOnlyUserData = s.SlotScripts[slot]
	}
	s.Members, s.SlotScripts = nil, nil
	return s
}

// revisions gives the revision of each slot.
func (t Template) revisions() rolling.Revisions {
	whole := t.Revision()
	if len(t.Members) == 0 {
		return rolling.Revisions{Whole: whole, Shared: whole}
	}
	revisions := rolling.Revisions{Whole: whole, Shared: t.forSlot(noSlot).Revision(), Own: map[string]string{}}
	for slot := range t.Members {
		revisions.Own[slot] = t.forSlot(slot).Revision()
	}
	return revisions
}

func (s Spec) revisions() rolling.Revisions { return s.template().revisions() }

// revisionsOf takes a revision whose template is not stored to be the same in every slot.
func revisionsOf(templates map[string]Template, revision string) rolling.Revisions {
	if template := templates[revision]; len(template.Members) > 0 {
		return template.revisions()
	}
	return rolling.Revisions{Whole: revision, Shared: revision}
}

func (r Record) revisionsOf(revision string) rolling.Revisions {
	return revisionsOf(r.Templates, revision)
}

// withSlots gives, by revision, the template itself and the templates of its slots.
func (t Template) withSlots(revision string) map[string]Template {
	all := map[string]Template{revision: t}
	if len(t.Members) == 0 {
		return all
	}
	for _, slot := range slices.AppendSeq([]string{noSlot}, maps.Keys(t.Members)) {
		template := t.forSlot(slot)
		all[template.Revision()] = template
	}
	return all
}

// withSlots adds the templates of the slots, so that a member's template is found by the member's revision.
// Revisions that share a slot's template may differ in their checks, and then the preferred revision wins.
func withSlots(templates map[string]Template, preferred string) map[string]Template {
	all := map[string]Template{}
	for _, revision := range slices.Sorted(maps.Keys(templates)) {
		if revision != preferred {
			maps.Copy(all, templates[revision].withSlots(revision))
		}
	}
	if template, stored := templates[preferred]; stored {
		maps.Copy(all, template.withSlots(preferred))
	}
	return all
}

func (r Record) slotTemplates() map[string]Template { return withSlots(r.Templates, r.LastGood) }

// slotRevision is a revision that a slot runs.
type slotRevision struct{ slot, revision string }

// neededTemplates picks the templates of the kept revisions, and of each other revision without which a slot would lack its template.
func neededTemplates(templates map[string]Template, kept []string, running []slotRevision) map[string]Template {
	runs := func(revision string) func(slotRevision) bool {
		revisions := revisionsOf(templates, revision)
		return func(s slotRevision) bool { return revisions.Of(s.slot) == s.revision }
	}
	running = slices.Clone(running)
	for _, revision := range kept {
		if _, stored := templates[revision]; stored {
			running = slices.DeleteFunc(running, runs(revision))
		}
	}
	needed := maps.Clone(templates)
	maps.DeleteFunc(needed, func(revision string, _ Template) bool {
		return !slices.Contains(kept, revision) && !slices.ContainsFunc(running, runs(revision))
	})
	return needed
}

// earlier gives the last good revision of each slot. That revision knows nothing of the member block of
// a slot that this change adds, and no server may be built without its block. So such a slot has only the wanted revision.
func (c Change) earlier(wanted rolling.Revisions) rolling.Revisions {
	earlier := c.Record.revisionsOf(c.Record.LastGood)
	for _, slot := range c.slotsAddedWithBlocks() {
		if earlier.Own == nil {
			earlier.Own = map[string]string{}
		}
		earlier.Own[slot] = wanted.Of(slot)
	}
	return earlier
}

// slotsAddedWithBlocks lists the slots that this change adds with a member block which the last good revision lacks.
func (c Change) slotsAddedWithBlocks() []string {
	if c.Record.LastGood == "" {
		return nil
	}
	lastGood := c.Record.Templates[c.Record.LastGood]
	added := Slots(c.Spec.Size)[min(c.Prior.Size, c.Spec.Size):]
	return slices.DeleteFunc(added, func(slot string) bool { return c.Spec.Members[slot].Empty() || !lastGood.Members[slot].Empty() })
}

func (s Spec) hasScript(slot string) bool {
	shape := s.template().forSlot(slot).Shape
	return len(shape.UserData) > 0 || shape.WriteOnly()
}
