package hetzner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
)

// This file gives a stable slot its primary IPs, and the user's floating IP.

const ipv4, ipv6 = "ipv4", "ipv6"

// families are the kinds of primary IP that a server of the shape has.
func families(shape cloud.Shape) []string {
	return cloud.Filter([]string{ipv4, ipv6}, func(family string) bool {
		return (family == ipv4 && !shape.NoIPv4) || (family == ipv6 && !shape.NoIPv6)
	})
}

// slotIP gives the primary IP that the user gives the slot, or else the slot's own, or else nil.
func (g *group) slotIP(ctx context.Context, m cloud.MemberSpec, family string) (*part, error) {
	given := m.FixedIP(0)
	if given == "" || family != ipv4 {
		isOwn := func(p part) bool { return p.Type == family && p.Labels.mark("slot") == m.Slot }
		return cloud.First(g.allParts(), isOwn), nil
	}
	p, err := g.api.partAt(ctx, primaryIPs, given, "ip", given)
	switch {
	case p == nil:
		return nil, cmp.Or(err, at("public_net", "fixed_ips").Errorf("The project has no primary IP %s. See `hcloud primary-ip list`.", given))
	case p.AssigneeType == "load_balancer" && p.AssigneeID != 0:
		return nil, at("public_net", "fixed_ips").Errorf(
			"The load balancer %d has the primary IP %s, and keeps it for life. Give slot %s another address.", p.AssigneeID, given, m.Slot)
	case p.AutoDelete:
		return nil, at("public_net", "fixed_ips").Errorf(
			"The primary IP %s would be deleted with the slot's server. Set its auto_delete to false.", given)
	default:
		return p, nil
	}
}

// partAt finds a primary or a floating IP by its address. The result is nil if there is none.
func (c *client) partAt(ctx context.Context, in collection, address string, filter ...string) (*part, error) {
	listed, err := list[part](ctx, c, in, filter...)
	return cloud.First(listed, func(p part) bool { return p.IP == address }), err
}

// provideIP finds or makes the slot's primary IP.
func (g *group) provideIP(ctx context.Context, m cloud.MemberSpec, family string) (part, error) {
	p, err := g.slotIP(ctx, m, family)
	if err != nil {
		return part{}, cloud.BlamePlatform(err)
	}
	if p != nil {
		return *p, nil
	}
	return g.createPart(ctx, m, primaryIPs, family, func(name string) any {
		return schema.PrimaryIPCreateRequest{
			Name: name, Type: family, Location: m.Zone(), AutoDelete: new(false), Labels: labels{}.withMarks(g.partMarks(m)).field(),
		}
	})
}

// publicNet gives a stable slot's primary IPs, once they are free. Hetzner makes any other server's with the server.
func (g *group) publicNet(ctx context.Context, m cloud.MemberSpec) (*schema.ServerCreatePublicNet, error) {
	shape := m.Template.Shape
	public := &schema.ServerCreatePublicNet{EnableIPv4: !shape.NoIPv4, EnableIPv6: !shape.NoIPv6}
	if !shape.Stable {
		return public, nil
	}
	for _, family := range families(shape) {
		p, err := g.provideIP(ctx, m, family)
		if err != nil {
			return nil, err
		}
		if free, err := g.awaitFree(ctx, p.ref()); free == nil {
			return nil, cmp.Or(err, cloud.BlamePlatform(fmt.Errorf("the primary IP %s has just been deleted", p.IP)))
		}
		if family == ipv4 {
			public.IPv4ID = p.ID
		} else {
			public.IPv6ID = p.ID
		}
	}
	return public, nil
}

// keepIPs makes the primary IPs that would be deleted with the server the slot's own. The user's own IPs stay the user's.
func (g *group) keepIPs(ctx context.Context, m cloud.MemberSpec, s server) error {
	for _, family := range families(m.Template.Shape) {
		p, err := get[part](ctx, g.api, s.primaryIP(family))
		if err != nil {
			return err
		}
		if p == nil || !p.AutoDelete || (family == ipv4 && m.FixedIP(0) != "") {
			continue
		}
		request := schema.PrimaryIPUpdateRequest{AutoDelete: new(false), Labels: p.Labels.withMarks(g.partMarks(m)).field()}
		if _, err := rest.Call(ctx, g.api, http.MethodPut, p.ref().String(), request); err != nil {
			return err
		}
		p.AutoDelete = false
		p.Labels = *request.Labels
		g.put(*p)
	}
	return nil
}

// checkOwnIP refuses a server whose primary IPv4 is the user's own, if the user does not give that address to a slot.
func (g *group) checkOwnIP(ctx context.Context, shape cloud.Shape, s server) error {
	if !shape.Stable || shape.NoIPv4 || len(cloud.ItemAt(g.Identities.FixedIPs, 0)) > 0 {
		return nil
	}
	p, err := get[part](ctx, g.api, s.primaryIP(ipv4))
	if p == nil || p.AutoDelete || p.Labels.mark("owner") != "" {
		return err
	}
	return at("public_net").Errorf("The server %s has your own primary IP %s, which its successor would not get. "+
		"List each slot's primary IP in public_net.fixed_ips.", s.Name, p.IP)
}

func (g *group) SecurePorts(ctx context.Context, next cloud.MemberSpec, oldID string) error {
	if old := g.ServerOf(oldID); old != nil {
		if err := g.checkOwnIP(ctx, next.Template.Shape, *old); err != nil {
			return cloud.BlamePlatform(err)
		}
		if err := g.keepIPs(ctx, next, *old); err != nil {
			return cloud.BlamePlatform(err)
		}
	}
	for _, family := range families(next.Template.Shape) {
		if _, err := g.provideIP(ctx, next, family); err != nil {
			return err
		}
	}
	return cloud.BlamePlatform(g.checkFree(ctx, next))
}

func (g *group) CheckAddresses(ctx context.Context, t cloud.Template, slots []string) error {
	if len(slots) == 0 || !t.Shape.Stable {
		return nil
	}
	return g.checkFree(ctx, g.NextMembers(t, slots)...)
}

// checkFree makes sure that only the slots' own servers have the names and the addresses of these stable members.
// Hetzner would refuse those only after the old server has gone.
func (g *group) checkFree(ctx context.Context, members ...cloud.MemberSpec) error {
	all, err := list[server](ctx, g.api, servers, "sort", "id")
	problems := cloud.Problems{err}
	for _, m := range members {
		for _, family := range families(m.Template.Shape) {
			p, err := g.slotIP(ctx, m, family)
			if p != nil {
				err = checkLocation(m, *p)
			}
			problems.Add(err)
		}
		var floating part
		if m.Template.Shape.FloatingIP != nil {
			if floating, err = g.floatingIP(ctx, m); err == nil {
				err = g.api.checkZone(ctx, []string{m.Zone()}, floating.Home.NetworkZone, "floating IP "+floating.IP)
			}
			problems.Add(err)
		}
		for _, s := range all {
			if (g.Owns(s) && s.labels().mark("slot") == m.Slot) || s.Status == "deleting" {
				continue
			}
			problems.If(strings.EqualFold(s.Name, m.Name), at(),
				"Slot %s needs the name %s, which another server has. Adopt, rename or delete that server.", m.Slot, m.Name)
			problems.If(floating.holder() == s.Key(), at("floating_ip", "addresses"),
				"Slot %s needs the floating IP %s, which the server %s has. Unassign it first.", m.Slot, floating.IP, s.Name)
			for nic, id := range m.Template.Resolved.NetworkIDs {
				problems.If(m.FixedIP(nic) != "" && s.address(id) == m.FixedIP(nic), at(),
					"Slot %s needs the address %s, which the server %s has. Free the address first.", m.Slot, m.FixedIP(nic), s.Name)
			}
		}
	}
	return problems.Err()
}

// idleIPs are the group's primary IPs that no member's server has.
func (g *group) idleIPs() []part {
	used := map[ref]bool{}
	for _, m := range g.Members() {
		if s := g.ServerOf(m.ID); s != nil {
			used[s.primaryIP(ipv4)], used[s.primaryIP(ipv6)] = true, true
		}
	}
	return g.findParts(func(p part) bool { return p.ref().in == primaryIPs && !used[p.ref()] })
}

func (g *group) Idle() (ports, floatingIPs []string) {
	return cloud.Convert(g.idleIPs(), part.Key), nil
}

func (g *group) DeleteIdle(ctx context.Context, keep map[string]bool) error {
	var problems cloud.Problems
	for _, p := range g.idleIPs() {
		if !keep[p.Labels.mark("slot")] {
			problems.Add(g.deletePart(ctx, p.ref()))
		}
	}
	return problems.Err()
}

// CreatePorts leaves the primary IPs to Create, whose request needs their ids.
func (*group) CreatePorts(context.Context, cloud.MemberSpec) error { return nil }

// DeleteMisaddressedPorts has nothing to do, as an address that the user gives wins over the slot's own.
func (*group) DeleteMisaddressedPorts(context.Context) error { return nil }

func (g *group) floatingIP(ctx context.Context, m cloud.MemberSpec) (part, error) {
	p, err := g.api.partAt(ctx, floatingIPs, m.FloatingIP())
	if p == nil {
		return part{}, cmp.Or(err, at("floating_ip", "addresses").Errorf(
			"The project has no floating IP %s. See `hcloud floating-ip list`.", m.FloatingIP()))
	}
	return *p, nil
}

func (g *group) AttachFloatingIP(ctx context.Context, m cloud.MemberSpec) error {
	s := g.ServerOf(m.ID)
	if s == nil {
		return cloud.ErrServerGone
	}
	p, err := g.floatingIP(ctx, m)
	if err == nil && p.holder() != s.Key() {
		// Hetzner would take the address from any server that has it (P5).
		if _, err = g.awaitFree(ctx, floatingIPs.ref(idText(p.ID))); err == nil {
			err = g.act(ctx, floatingIPs.ref(idText(p.ID)), "assign", schema.FloatingIPActionAssignRequest{Server: s.ID})
		}
	}
	if err != nil {
		return cloud.BlamePlatform(err)
	}
	g.locked(func() { g.floating[idText(p.ID)] = p.IP })
	return amend(ctx, g, s.ref(), func(server) labels { return nil })
}

// learnFloatingIPs reads the addresses of the members' floating IPs, which a server shows only by id. An id keeps its address.
func (g *group) learnFloatingIPs(ctx context.Context) error {
	unknown := func(m *cloud.Member) bool { return m.FloatingID != "" && m.FloatingIP == "" }
	if !slices.ContainsFunc(g.Members(), unknown) {
		return nil
	}
	addresses, err := g.api.floatingAddresses(ctx)
	g.locked(func() { maps.Copy(g.floating, addresses) })
	return err
}

// floatingAddresses gives the project's floating IPv4 addresses, by id.
func (c *client) floatingAddresses(ctx context.Context) (map[string]string, error) {
	listed, err := list[part](ctx, c, floatingIPs)
	addresses := map[string]string{}
	for _, p := range cloud.Filter(listed, func(p part) bool { return p.Type == ipv4 }) {
		addresses[idText(p.ID)] = p.IP
	}
	return addresses, err
}

// floatingIPOf gives the id of one of the server's floating IPs, or "". It prefers a wanted address, and then any known address.
func floatingIPOf(s server, addresses map[string]string, wanted ...string) (id string) {
	for _, own := range cloud.Convert(s.PublicNet.FloatingIPs, idText) {
		if addresses[id] == "" || slices.Contains(wanted, addresses[own]) {
			id = own
		}
	}
	return id
}
