package openstack

import (
	"context"
	"errors"
	"fmt"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

func (g *group) AttachFloatingIP(ctx context.Context, m cloud.MemberSpec) error {
	j := g.job(m)
	access := j.parts().accessPort()
	if access == nil {
		return errors.New("its port is gone")
	}
	wanted, err := j.wantedFloatingIP(ctx)
	if err != nil {
		return err
	}
	if err := j.detachFloatingIPs(ctx, access.ID, wanted); err != nil {
		return err
	}
	switch {
	case wanted == nil:
		return j.createFloatingIP(ctx, access.ID)
	case wanted.PortID == access.ID:
		j.inventory.putFloatingIP(*wanted)
		return nil
	case wanted.PortID != "":
		return fmt.Errorf("floating IP %s is in use on port %s; detach it there first", wanted.Address, wanted.PortID)
	default:
		return j.updateFloatingIP(ctx, wanted.ID, object{"port_id": access.ID})
	}
}

// detachFloatingIPs detaches every floating IP from the port, except keep, which may be nil.
func (g *group) detachFloatingIPs(ctx context.Context, portID string, keep *floatingIP) error {
	unwanted := func(f floatingIP) bool { return f.PortID == portID && (keep == nil || f.ID != keep.ID) }
	for _, f := range g.inventory.findFloatingIPs(unwanted) {
		if err := g.updateFloatingIP(ctx, f.ID, object{"port_id": nil}); ignoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// wantedFloatingIP is nil if a new floating IP must be allocated.
func (j *job) wantedFloatingIP(ctx context.Context) (*floatingIP, error) {
	if j.shape.FloatingIP.Supplied {
		// The address's old port may have gone since the last listing.
		return j.api.suppliedFloatingIP(ctx, j.member.FloatingIP())
	}
	ours := j.inventory.findFloatingIPs(func(f floatingIP) bool {
		keptForSlot := j.shape.Stable && f.Mark.ofStableSlot && f.Mark.slot == j.member.Slot
		onNetwork := f.NetworkID == j.resolved.FloatingNetwork
		return f.Mark.owner == j.Owner && onNetwork && (f.Mark.member == j.member.ID || keptForSlot)
	})
	return cloud.First(ours, always), nil
}

// floatingIPs lists the project's floating IPs. A cloud with no routers has no such API, and gives an empty list.
func (c *client) floatingIPs(ctx context.Context, filter ...string) ([]floatingIP, error) {
	request := neutron.get("floatingips").where(append(filter, "project_id", c.session.ProjectID())...)
	listed, err := list[floatingIP](ctx, c, request, "floatingips")
	return listed, ignoreNotFound(err)
}

// suppliedFloatingIP reads a floating IP that the user gives by its address.
func (c *client) suppliedFloatingIP(ctx context.Context, address string) (*floatingIP, error) {
	listed, err := c.floatingIPs(ctx, "floating_ip_address", address)
	if found := cloud.First(listed, func(f floatingIP) bool { return f.Address == address }); found != nil || err != nil {
		return found, err
	}
	return nil, report.At("openstack", "floating_ip", "addresses").Errorf(
		"This project has no floating IP %q. Allocate it first, or use pool.", address)
}

func (j *job) createFloatingIP(ctx context.Context, portID string) error {
	mark := neutronMarks{owner: j.Owner, slot: j.member.Slot, revision: j.member.Revision, member: j.member.ID}
	if j.shape.Stable {
		mark.member = ""
		mark.ofStableSlot = true
	}
	fields := object{"floating_network_id": j.resolved.FloatingNetwork, "port_id": portID, "description": mark.String()}
	find := func(ctx context.Context) (*floatingIP, error) {
		listed, err := j.api.floatingIPs(ctx, "port_id", portID)
		return cloud.First(listed, func(f floatingIP) bool { return f.PortID == portID && f.Mark.owner == j.Owner }), err
	}
	created, err := create(ctx, j.api, neutron.post("floatingips").with("floatingip", fields), "floatingip", find)
	if err == nil {
		j.inventory.putFloatingIP(*created)
	}
	return err
}

func (g *group) updateFloatingIP(ctx context.Context, id string, fields object) error {
	updated, err := fetch[floatingIP](ctx, g.api, neutron.put("floatingips", id).with("floatingip", fields), "floatingip")
	if err == nil {
		g.inventory.putFloatingIP(*updated)
	}
	return err
}

func (g *group) deleteFloatingIP(ctx context.Context, id string) error {
	err := g.api.remove(ctx, neutron.delete("floatingips", id))
	if err == nil {
		g.inventory.locked(func() { g.inventory.floating.Drop(id) })
	}
	return err
}
