package digitalocean

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
)

// A reserved IP has no tag or name, so an address from a lost reply could not be told from another's (P5).
// The group therefore only assigns the user's own addresses. Deleting a droplet frees its address.

// reservedIPs gives the assigned addresses by droplet id.
func (c *client) reservedIPs(ctx context.Context) (map[string]string, error) {
	listed, err := rest.List[godo.ReservedIP](ctx, c, "reserved_ips")
	byDroplet := map[string]string{}
	for _, ip := range listed {
		if ip.Droplet != nil {
			byDroplet[strconv.Itoa(ip.Droplet.ID)] = ip.IP
		}
	}
	return byDroplet, err
}

func (g *group) listReservedIPs(ctx context.Context) error {
	if !slices.ContainsFunc(g.droplets(), func(d droplet) bool { return d.shape.FloatingIP != nil }) {
		return nil
	}
	return g.inTagTurn(ctx, func() error {
		reserved, err := g.api.reservedIPs(ctx)
		if err == nil {
			g.Change(func(*table) { g.reserved = reserved })
		}
		return err
	})
}

// slotAddress reads the slot's reserved IP, and refuses an address that the member could not get.
// The droplet that has the address must be the slot's, if any.
func (g *group) slotAddress(ctx context.Context, m cloud.MemberSpec) (*godo.ReservedIP, error) {
	address, argument := m.FloatingIP(), at("floating_ip", "addresses")
	if address == "" {
		return nil, argument.Errorf("Slot %s has no address. Give one for each slot.", m.Slot)
	}
	ip, err := rest.Get[godo.ReservedIP](ctx, g.api, pathOf("reserved_ips", address), "reserved_ip")
	region := OptionsOf(m.Template.Shape).Region
	holdsItInSlot := func(d droplet) bool { return d.ID == ip.Droplet.ID && d.texts["slot"] == m.Slot }
	switch {
	case ip == nil:
		return nil, cmp.Or(err, argument.Errorf("The team has no reserved IP %s. See `doctl compute reserved-ip list`.", address))
	case ip.Region != nil && ip.Region.Slug != region:
		return nil, argument.Errorf("The reserved IP %s is in %s, and the group is in %s.", address, ip.Region.Slug, region)
	case ip.Droplet != nil && !slices.ContainsFunc(g.droplets(), holdsItInSlot):
		return nil, argument.Errorf("Slot %s needs the reserved IP %s, which %s has. Unassign it there first.", m.Slot, address, ip.Droplet.Name)
	}
	return ip, nil
}

func (g *group) CheckAddresses(ctx context.Context, t cloud.Template, slots []string) error {
	return cloud.ForEach(g.NextMembers(t, slots), func(m cloud.MemberSpec) error { return g.SecurePorts(ctx, m, "") })
}

func (g *group) SecurePorts(ctx context.Context, next cloud.MemberSpec, _ string) (err error) {
	if next.Template.Shape.FloatingIP != nil {
		_, err = g.slotAddress(ctx, next)
	}
	return err
}

func (g *group) AttachFloatingIP(ctx context.Context, m cloud.MemberSpec) error {
	d := g.ServerOf(m.ID)
	if d == nil {
		return cloud.ErrServerGone
	}
	assign := godo.ActionRequest{"type": "assign", "droplet_id": d.ID}
	err := g.api.act(ctx, actionLimit, pathOf("reserved_ips", m.FloatingIP()), assign, func() (bool, error) {
		ip, err := g.slotAddress(ctx, m)
		return err == nil && ip.Droplet != nil && ip.Droplet.ID == d.ID && !ip.Locked, err
	})
	if err != nil {
		return cloud.BlamePlatform(fmt.Errorf("assigning %s: %w", m.FloatingIP(), err))
	}
	return g.inTagTurn(ctx, func() error {
		g.Change(func(*table) { g.reserved[d.Key()] = m.FloatingIP() })
		return nil
	})
}

// RestorePorts and DeleteMisaddressedPorts have nothing to do, as a droplet's interfaces are not objects.
func (*group) RestorePorts(context.Context, cloud.MemberSpec) error { return nil }
func (*group) DeleteMisaddressedPorts(context.Context) error        { return nil }
