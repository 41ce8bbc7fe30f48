package cloud

import (
	"cmp"
	"maps"
	"strconv"
	"time"
)

// Group is what a cloud needs to know of one group.
type Group struct {
	// Owner is the group's id, which marks all its objects.
	Owner string
	Name  string
	// Settings are the wanted settings. An undo restores Before.
	Settings, Before Settings
	// BeforeKnown is false where Before only repeats Settings, as after an import.
	BeforeKnown bool
	// Identities come from the present configuration.
	Identities Identities
	// Inherited holds the addresses that stable slots had from adopted servers, by slot and network id.
	Inherited map[string]map[string]string
	// Volumes are the slots' data volumes as last seen.
	Volumes SlotVolumes
	// Known is the group as last seen. If a listing omits one of its objects, only a read by id shows that the object is gone (P9).
	Known Snapshot
	// Creating is set during a first create, and Handed during the Create of a replacement.
	Creating, Handed bool
	// NeedsRemains is set if a member has work after its server's deletion: an after_delete hook, or a node to remove.
	NeedsRemains bool
	// BootTimeout is how long a build may take.
	BootTimeout time.Duration
	// ShapeOf returns the shape of a revision, and whether that shape is stored.
	ShapeOf func(revision string) (Shape, bool)
	// Warn receives warnings for the operator.
	Warn func(summary, detail string)
}

// MemberSpec names a member, and says what the member is to be.
type MemberSpec struct {
	ID, Name, Slot, Revision string
	// Template is empty if the revision's template is not stored.
	Template Template
	Settings Settings
	// Identities are tried in order, and the first value for the slot wins.
	Identities []Identities
	// UserData may be write-only, so it must reach nothing but the request that creates the server (P10).
	UserData []byte
	// VolumeIDs are the result of [Volumes.PrepareVolumes].
	VolumeIDs []string
	// OtherZone is set when the slot's own zone has no room.
	OtherZone string
}

// Zone is where the member is to be built, or "" for the cloud's choice.
func (m MemberSpec) Zone() string {
	slot, _ := strconv.Atoi(m.Slot)
	return cmp.Or(m.OtherZone, m.Template.Shape.Zone(slot))
}

// NextMembers gives the members that the stable slots would get from the template. The members have no ids yet.
func (g *Group) NextMembers(t Template, slots []string) []MemberSpec {
	members := make([]MemberSpec, len(slots))
	for i, slot := range slots {
		name := cmp.Or(t.Names[slot], t.Shape.MemberName(slot, ""))
		members[i] = MemberSpec{Name: name, Slot: slot, Template: t, Identities: []Identities{g.Identities}}
	}
	return members
}

// FixedIP is the address that the user gives the member's slot on a network, or "".
func (m MemberSpec) FixedIP(network int) string {
	return m.given(func(i Identities) string { return i.FixedIP(network, m.Slot) })
}

// FloatingIP is the floating IP that the user gives the member's slot, or "".
func (m MemberSpec) FloatingIP() string {
	return m.given(func(i Identities) string { return i.FloatingIP(m.Slot) })
}

// VolumeID is the volume that the user gives the member's slot in a data_volume block, or "".
func (m MemberSpec) VolumeID(block int) string {
	return m.given(func(i Identities) string { return i.VolumeID(block, m.Slot) })
}

func (m MemberSpec) given(get func(Identities) string) string {
	for _, identities := range m.Identities {
		if value := get(identities); value != "" {
			return value
		}
	}
	return ""
}

// SlotVolumes holds the ids of the data volumes that the group made, by slot and by
// the position of their block. An id that is not known is "".
type SlotVolumes map[string][]string

// With returns a copy in which the slot's volume of a block has the id.
func (s SlotVolumes) With(slot string, block int, id string) SlotVolumes {
	ids := make([]string, max(block+1, len(s[slot])))
	copy(ids, s[slot])
	ids[block] = id
	all := SlotVolumes{}
	maps.Copy(all, s)
	all[slot] = ids
	return all
}
