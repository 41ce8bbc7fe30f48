package cloud

import (
	"context"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// Anchor is an object that carries a member's [CreateMarks]. It must be the first of the member's objects
// to be made and the last to be deleted. On OpenStack each port is an anchor. A server can be its own anchor.
type Anchor struct {
	ID string
	// Member is "" while a stable slot's anchor waits for its next member.
	Owner, Member, Revision string
	// ServerID is "" while the member has no server.
	ServerID  string
	NetworkID string
	// Stable is set if the anchor belongs to a slot, and outlives its members.
	Stable bool
	// NewerFormat is set if a later release wrote the marks.
	NewerFormat bool
	CreateMarks
	// Native is the cloud's own form of the object, for when the anchor is passed back.
	Native any
}

// ParseAnchor reads an anchor from its marks, which include "stable". The caller sets NetworkID, ServerID and NewerFormat.
func ParseAnchor(id string, text func(name string) string) Anchor {
	return Anchor{
		ID:          id,
		Owner:       text("owner"),
		Member:      text("member"),
		Revision:    text("revision"),
		Stable:      text("stable") != "",
		CreateMarks: ParseCreateMarks(text),
	}
}

// AsAnchor describes a server that is its own anchor.
func (s Server) AsAnchor(networkID string, marks CreateMarks) Anchor {
	return Anchor{
		ID:          s.ID,
		Owner:       s.Marks.Owner,
		Member:      s.Marks.Member,
		Revision:    s.Marks.Revision,
		ServerID:    s.ID,
		NetworkID:   networkID,
		NewerFormat: s.FormatError != nil,
		CreateMarks: marks,
	}
}

// CreateMarks let a create find the members that no Terraform state holds:
// the members of a killed create, and the members that the Delete of a replacement has handed over.
type CreateMarks struct {
	// Creating is the [NameDigest] of the group that may take the member over, or "" if no create may.
	Creating string
	// Beat is a heartbeat. A running create keeps changing it, so that another create does not take the members over.
	Beat string
	// From lists the owners whose objects a first create is taking over.
	From []string
	// Handed says that a Delete has left the group to the Create which replaces it.
	Handed bool
	// ReplacementPending says that a replacement of the whole resource has yet to replace this member.
	ReplacementPending bool
	// Unfinished says that the group's Create failed, and that the next Create resumes it.
	Unfinished bool
	// First says that no create of the group has succeeded yet.
	First bool
}

// NewCreateMarks are the marks to put on an anchor that is made now.
func (g *Group) NewCreateMarks() CreateMarks {
	if !g.Creating && !g.Handed {
		return CreateMarks{}
	}
	return CreateMarks{Creating: NameDigest(g.Name), Beat: FirstBeat, Handed: g.Handed}
}

// FirstBeat is the [CreateMarks.Beat] of an anchor that a running create has just made or taken over.
const FirstBeat = "0"

// NameDigest fits any group's name into a tag or a file name. Names that differ only in letter case have different digests.
func NameDigest(name string) string { return revision.Digest("name/1", name, 16) }

// Takeover is what killed creates have left. Each of the owners' objects is to get the new group's owner mark.
// A takeover can be killed too. So the first anchor is moved first, with Owners as its From, and From is cleared last.
type Takeover struct {
	Owners []string
	// Anchors have the create marks that they are to get.
	Anchors []Anchor
	Servers []Server
}

// InOrder runs a takeover in an order that can be resumed. MoveAnchor gives one anchor the new owner and the anchor's
// [CreateMarks]. MoveOthers gives the new owner to the objects that are no anchors.
func (t Takeover) InOrder(moveAnchor func(Anchor) error, moveOthers func() error) error {
	move := func(a Anchor, from []string) error {
		a.From = from
		return moveAnchor(a)
	}
	if err := move(t.Anchors[0], t.Owners); err != nil {
		return err
	}
	if err := moveOthers(); err != nil {
		return err
	}
	for _, a := range t.Anchors[1:] {
		if err := move(a, nil); err != nil {
			return err
		}
	}
	return move(t.Anchors[0], nil)
}

// MoveVolumes is the part of a takeover for volumes that are no anchors. It calls move for each volume of each of the owners.
func (t Takeover) MoveVolumes(volumesOf func(owner string) ([]Volume, error), move func(v Volume, from string) error) error {
	// Only a stable slot has volumes. An anchor with no server may not tell whether its slot is stable.
	if !slices.ContainsFunc(t.Anchors, func(a Anchor) bool { return a.Stable || a.ServerID == "" }) {
		return nil
	}
	return ForEach(t.Owners, func(owner string) error {
		volumes, err := volumesOf(owner)
		if err != nil {
			return err
		}
		return ForEach(volumes, func(v Volume) error { return move(v, owner) })
	})
}

// Candidate is an existing server that the user wants to adopt.
type Candidate struct {
	Server
	// Addresses holds the server's addresses on each of the template's networks, with the preferred address first.
	// The list ends before the first network that the server is not on.
	Addresses [][]string
	// FloatingIP is "" unless both the server and the template have a floating IP.
	FloatingIP string
	// Volumes holds, by the id of each attached volume, whether the volume outlives the server.
	Volumes map[string]bool
	// Adopt makes the server the member. The server's floating IP and volumes stay the user's.
	Adopt func(ctx context.Context, m MemberSpec, marks Marks) error
}

// NewCandidate is for a cloud on which every attached volume outlives its server.
func NewCandidate(s Server, volumeIDs []string) *Candidate {
	candidate := &Candidate{Server: s, Volumes: map[string]bool{}}
	for _, id := range volumeIDs {
		candidate.Volumes[id] = true
	}
	return candidate
}
