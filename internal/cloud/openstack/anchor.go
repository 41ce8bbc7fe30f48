package openstack

import (
	"context"
	"maps"
	"slices"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// Ports are the anchors. A member's first and last object is a port, and a
// port's description can be changed while Nova keeps the server's metadata read-only.

func (p port) anchor() cloud.Anchor {
	return cloud.Anchor{
		ID:          p.ID,
		Owner:       p.Mark.owner,
		Member:      p.Mark.member,
		Revision:    p.Mark.revision,
		ServerID:    p.DeviceID,
		NetworkID:   p.NetworkID,
		Stable:      p.Mark.ofStableSlot,
		NewerFormat: p.Mark.format != marksFormat,
		CreateMarks: p.Mark.CreateMarks,
		Native:      p.Mark.neutronMarks,
	}
}

// marksOf are the anchor's marks, with the create marks that the anchor has now.
func marksOf(a cloud.Anchor) neutronMarks {
	mark := a.Native.(neutronMarks)
	mark.CreateMarks = a.CreateMarks
	return mark
}

func (c *client) Anchors(ctx context.Context) ([]cloud.Anchor, error) {
	ports, err := c.ports(ctx, "project_id", c.session.ProjectID())
	ports = slices.DeleteFunc(ports, func(p port) bool { return p.Mark.owner == "" })
	return cloud.Convert(ports, port.anchor), err
}

func (c *client) Anchor(ctx context.Context, id string) (*cloud.Anchor, error) {
	p, err := c.port(ctx, id)
	if p == nil {
		return nil, err
	}
	return new(p.anchor()), nil
}

func (c *client) WriteAnchor(ctx context.Context, a cloud.Anchor) error {
	return c.do(ctx, neutron.put("ports", a.ID).with("port", object{"description": marksOf(a).String()}))
}

func (g *group) Anchors() []cloud.Anchor {
	return cloud.Convert(g.inventory.findPorts(always), port.anchor)
}

func (g *group) SetCreateMarks(ctx context.Context, anchorID string, change func(*cloud.CreateMarks)) error {
	return ignoreNotFound(g.amendPortMarks(ctx, anchorID, nil, func(stored *neutronMarks) { change(&stored.CreateMarks) }))
}

// amendPortMarks changes the marks of one of the group's ports, and sets any further fields in the same request.
// Changes to one port take turns, as each change writes the whole description.
func (g *group) amendPortMarks(ctx context.Context, portID string, fields object, change func(*neutronMarks)) error {
	turn, _ := g.portLocks.LoadOrStore(portID, &sync.Mutex{})
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	current, exists := g.inventory.port(portID)
	if !exists {
		return nil
	}
	mark := current.Mark.neutronMarks
	change(&mark)
	if len(fields) == 0 && mark.String() == current.Mark.String() {
		return nil
	}
	all := object{"description": mark.String()}
	maps.Copy(all, fields)
	return g.updatePort(ctx, portID, all)
}
