package hetzner

import (
	"context"
	"errors"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file keeps a member listed between its server's deletion and its release.
// Within a run, memory is enough. For the run that follows a kill, a group with [cloud.Group.NeedsRemains] also writes a record
// just before the deletion. The record is an empty placement group, which costs nothing and takes labels.

// spread is the only type of placement group.
const spread = "spread"

// recordsOf gives the member's record, if there is any.
func (g *group) recordsOf(memberID string) []part {
	return g.findParts(func(p part) bool { return p.Type == spread && p.Labels.mark("member") == memberID })
}

// mayHaveRecords is asked after the servers are listed. A killed run may have had hooks that the configuration has since lost.
// So the first listing also looks for records if a member that was known is leaving or has gone.
func (g *group) mayHaveRecords() bool {
	wasRemoved := func(o cloud.Observed) bool { return g.Member(o.ID).Server == nil || g.Member(o.ID).Leaving }
	return g.NeedsRemains || (!g.listedAll && slices.ContainsFunc(g.Known.Members, wasRemoved))
}

// recordDeletion only warns if the project has no room for the record, as the deletion matters more (P8).
func (g *group) recordDeletion(ctx context.Context, m cloud.MemberSpec, s server) error {
	member := g.Member(m.ID)
	if !g.NeedsRemains || !member.HasServed() || len(g.recordsOf(m.ID)) > 0 {
		return nil
	}
	marks := cloud.ParseCreateMarks(s.labels().mark).Texts()
	for _, name := range []string{"format", "owner", "group", "slot", "member", "revision", "networks", "stable"} {
		marks[name] = s.labels().mark(name)
	}
	marks["address"] = member.Address
	_, err := g.createPart(ctx, m, placementGroups, "deleted-"+m.ID, func(name string) any {
		return schema.PlacementGroupCreateRequest{Name: name, Type: spread, Labels: labels{}.withMarks(marks).field()}
	})
	if errors.Is(err, cloud.ErrQuota) {
		g.Warn("A deletion was not recorded", "The project has no room for another placement group. "+
			"If a run is killed just after it has deleted a server, that member's after_delete hooks do not run, and its node stays.")
		return nil
	}
	return cloud.BlamePlatform(err)
}

// Remains also keeps a member listed while its deletion runs, as Hetzner stops listing the server at once (P2).
func (g *group) Remains() (members []*cloud.Member) {
	for _, p := range g.parts.Find(func(p part) bool { return p.Type == spread }) {
		m := cloud.NewMember(p.Labels.mark("member"))
		m.Slot = p.Labels.mark("slot")
		m.Revision = p.Labels.mark("revision")
		m.Address = p.Labels.mark("address")
		members = append(members, m)
	}
	// The inventory takes the later of two members with one id.
	for _, o := range g.removed {
		m := cloud.NewMember(o.ID)
		m.Slot = o.Slot
		m.Revision = o.Revision
		m.State = o.State
		m.Address = o.Address
		members = append(members, m)
	}
	return members
}

// RestorePorts deletes the record of a deletion that was called off. A deletion detaches nothing beforehand.
func (g *group) RestorePorts(ctx context.Context, m cloud.MemberSpec) error {
	return g.deleteRecord(ctx, m.ID)
}

// Release leaves the primary IPs alone. A server's own go with the server, and a stable slot's stay.
func (g *group) Release(ctx context.Context, m cloud.MemberSpec, _ string) error {
	if err := g.deleteRecord(ctx, m.ID); err != nil {
		return err
	}
	g.locked(func() { delete(g.removed, m.ID) })
	return nil
}

func (g *group) deleteRecord(ctx context.Context, memberID string) error {
	var problems cloud.Problems
	for _, p := range g.recordsOf(memberID) {
		problems.Add(g.deletePart(ctx, p.ref()))
	}
	return cloud.BlamePlatform(problems.Err())
}
