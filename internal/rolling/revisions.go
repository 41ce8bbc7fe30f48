package rolling

import "cmp"

// Revisions are one revision of a group, slot by slot. A slot with values of its own runs a revision of its own,
// so that a change of those values leaves the other slots as they are (P7).
type Revisions struct {
	// Whole is the revision of the group. No member runs it, unless it is also Shared.
	Whole string
	// Shared is what the slots with no entry in Own run.
	Shared string
	Own    map[string]string
}

// Of is the revision that the slot runs.
func (r Revisions) Of(slot string) string { return cmp.Or(r.Own[slot], r.Shared) }

// RevisionOf is the revision that is wanted in a slot.
func (d Desired) RevisionOf(slot string) string { return cmp.Or(d.Wanted.Of(slot), d.Revision) }

// LastGoodOf is the revision that a slot falls back on, or "" if none can be built.
func (d Desired) LastGoodOf(slot string) string {
	if d.LastGood == "" {
		return ""
	}
	return cmp.Or(d.Earlier.Of(slot), d.LastGood)
}

// Skips reports a slot that a new revision leaves as it is. The slot's member is no canary, and update_limit does not count it.
func (d Desired) Skips(slot string) bool {
	return d.Wanted.Whole != d.Earlier.Whole && d.Wanted.Of(slot) == d.Earlier.Of(slot)
}

// isRelease reports whether a slot that gets the revision gets what is being rolled out.
func (d Desired) isRelease(slot, revision string) bool {
	return revision == d.RevisionOf(slot) && !d.Skips(slot)
}

// wholeOf is the revision by which a summary names what the member runs.
func (d Desired) wholeOf(m Member) string {
	if m.Revision == d.Earlier.Of(m.Slot) {
		return d.Earlier.Whole
	}
	return m.Revision
}
