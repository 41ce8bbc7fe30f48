package hetzner

import (
	"context"
	"errors"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file lets a group take over the objects of killed creates, and adopt servers.
// Every marked object is an anchor, so that a slot whose create was killed before its server is found too.

func (c *client) Anchors(ctx context.Context) (anchors []cloud.Anchor, err error) {
	for _, in := range []collection{servers, primaryIPs, volumes, placementGroups} {
		listed, err := list[part](ctx, c, in, "label_selector", markPrefix+"owner", "sort", "id")
		if err != nil {
			return nil, err
		}
		for _, p := range listed {
			anchors = append(anchors, p.Labels.anchor(in.ref(idText(p.ID))))
		}
	}
	return cloud.Filter(anchors, func(a cloud.Anchor) bool { return a.Owner != "" }), nil
}

func (c *client) Anchor(ctx context.Context, id string) (*cloud.Anchor, error) {
	p, err := get[part](ctx, c, parseRef(id))
	return cloud.ConvertFound(p, func(p part) cloud.Anchor { return p.Labels.anchor(parseRef(id)) }), err
}

func (c *client) WriteAnchor(ctx context.Context, a cloud.Anchor) error {
	_, err := relabel(ctx, c, parseRef(a.ID), func(p part) labels {
		if p.Labels.mark("owner") != a.Owner {
			return nil
		}
		return p.Labels.withMarks(a.Texts())
	})
	return cloud.IgnoreGone(err)
}

func (g *group) Anchors() (anchors []cloud.Anchor) {
	for _, m := range g.Members() {
		if s := g.ServerOf(m.ID); s != nil && s.Status != "deleting" {
			anchors = append(anchors, s.labels().anchor(s.ref()))
		}
	}
	for _, p := range g.allParts() {
		anchors = append(anchors, p.Labels.anchor(p.ref()))
	}
	return anchors
}

// markAnchor does nothing to an anchor that is gone, or that another group has taken over.
func (g *group) markAnchor(ctx context.Context, id string, texts func(labels) map[string]string, owners ...string) (err error) {
	if r := parseRef(id); r.in == servers {
		err = amend(ctx, g, r, func(s server) labels { return s.labels().withMarks(texts(s.Labels)) }, owners...)
	} else {
		err = amend(ctx, g, r, func(p part) labels { return p.Labels.withMarks(texts(p.Labels)) }, owners...)
	}
	if errors.Is(err, errOtherOwner) {
		return nil
	}
	return cloud.IgnoreGone(err)
}

func (g *group) SetCreateMarks(ctx context.Context, anchorID string, change func(*cloud.CreateMarks)) error {
	return g.markAnchor(ctx, anchorID, func(l labels) map[string]string { return cloud.ChangeCreateMarks(l.mark, change) })
}

func (g *group) TakeOver(ctx context.Context, t cloud.Takeover) error {
	defer g.Listing().Invalidate()
	return t.InOrder(func(a cloud.Anchor) error {
		texts := a.Texts()
		texts["owner"] = g.Owner
		return g.markAnchor(ctx, a.ID, func(labels) map[string]string { return texts }, t.Owners...)
	}, func() error { return nil })
}

// Inspect takes a server's name as well as its id.
func (g *group) Inspect(ctx context.Context, serverID string, t cloud.Template) (*cloud.Candidate, error) {
	s, err := g.api.server(ctx, serverID)
	if idNumber(serverID) == 0 {
		var named []server
		named, err = list[server](ctx, g.api, servers, "name", serverID)
		s = cloud.First(named, func(s server) bool { return s.Name == serverID })
	}
	if s == nil {
		return nil, err
	}
	if err := g.checkOwnIP(ctx, t.Shape, *s); err != nil {
		return nil, err
	}
	candidate := cloud.NewCandidate(s.Neutral(), cloud.Convert(s.Volumes, idText))
	for _, id := range t.Resolved.NetworkIDs {
		if s.address(id) == "" && (id != Public || len(families(t.Shape)) > 0) {
			break
		}
		candidate.Addresses = append(candidate.Addresses, []string{s.address(id)})
	}
	if t.Shape.FloatingIP != nil {
		addresses, err := g.api.floatingAddresses(ctx)
		if err != nil {
			return nil, err
		}
		candidate.FloatingIP = addresses[floatingIPOf(*s, addresses, t.Identities.FloatingIPs...)]
	}
	candidate.Adopt = func(ctx context.Context, m cloud.MemberSpec, marks cloud.Marks) error {
		return g.adopt(ctx, *s, m, marks)
	}
	return candidate, nil
}

func (g *group) adopt(ctx context.Context, s server, m cloud.MemberSpec, marks cloud.Marks) error {
	// The server may be in a load balancer already. That target is the group's from now on, and so is each firewall that the group names.
	marks.Pools = m.Settings.Pools
	firewallIDs := cloud.Filter(m.Settings.GroupIDs, func(id string) bool { return slices.Contains(s.firewalls(), id) })
	err := amend(ctx, g, s.ref(), func(current server) labels {
		return current.labels().withMarks(g.firstMarks(m, marks, firewallIDs))
	}, s.labels().mark("owner"))
	if err != nil || !m.Template.Shape.Stable {
		return err
	}
	return g.keepIPs(ctx, m, s)
}
