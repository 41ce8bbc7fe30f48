package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

func (c *client) port(ctx context.Context, id string) (*port, error) {
	return fetchIfExists[port](ctx, c, neutron.get("ports", id), "port")
}

func (c *client) ports(ctx context.Context, filter ...string) ([]port, error) {
	return list[port](ctx, c, neutron.get("ports").where(filter...), "ports")
}

// portMarks are the marks for the member's port of one network block. Nic is the position of that block.
func (j *job) portMarks(nic int) neutronMarks {
	access := nic == j.shape.AccessNetwork()
	return neutronMarks{
		owner:        j.Owner,
		slot:         j.member.Slot,
		revision:     j.member.Revision,
		member:       j.member.ID,
		nic:          nic,
		accessPort:   access,
		ofStableSlot: j.shape.Stable,
		floating:     j.shape.Stable && access && j.shape.FloatingIP != nil,
		CreateMarks:  j.NewCreateMarks(),
	}
}

func (g *group) CreatePorts(ctx context.Context, m cloud.MemberSpec) error {
	j := g.job(m)
	for nic := range j.shape.Networks {
		if err := j.providePort(ctx, nic); err != nil {
			return err
		}
	}
	return nil
}

// providePort gives the member its stable slot's idle port, or else a new port.
func (j *job) providePort(ctx context.Context, nic int) error {
	idle := cloud.First(j.slotPorts(nic), func(p port) bool { return p.Mark.member == "" })
	if j.shape.Stable && idle != nil {
		if reused, err := j.reusePort(ctx, idle.ID, nic); reused || err != nil {
			return err
		}
	}
	return j.newPort(ctx, nic)
}

// newPort asks for the address that the user gives a stable slot, or that the slot had from an adopted server.
// The adopted server's address may have been taken since, or may not be ours to choose. Any address will then do.
func (j *job) newPort(ctx context.Context, nic int) error {
	if !j.shape.Stable {
		return j.createPort(ctx, nic, "")
	}
	given := j.member.FixedIP(nic)
	inherited := j.Inherited[j.member.Slot][j.resolved.NetworkIDs[nic]]
	refusal := j.createPort(ctx, nic, cmp.Or(given, inherited))
	if given != "" || inherited == "" || !hasStatus(refusal, http.StatusConflict, http.StatusForbidden) {
		return refusal
	}
	if err := j.createPort(ctx, nic, ""); err != nil {
		return err
	}
	j.Warn("A slot has lost its address", fmt.Sprintf(
		"The port with %s went with the adopted server of slot %s, and Neutron does not give that address again (%v). "+
			"The slot keeps its new address.", inherited, j.member.Slot, refusal))
	return nil
}

func (j *job) createPort(ctx context.Context, nic int, address string) error {
	network := j.shape.Networks[nic]
	networkID := j.resolved.NetworkIDs[nic]
	mark := j.portMarks(nic)
	fields := object{"name": portName(j.Owner), "network_id": networkID}
	if groups := j.wantedGroups(nic); len(groups.ids) > 0 {
		secured, err := j.api.portSecurity(ctx, network, networkID)
		if err != nil {
			return err
		}
		if secured {
			fields["security_groups"] = groups.ids
			groups.mark(&mark)
		}
	}
	fields["description"] = mark.String()
	if network.PortSecurity != "" {
		fields["port_security_enabled"] = network.PortSecurity == cloud.PortSecurityOn
	}
	setIf(fields, "binding:vnic_type", network.VNICType)
	if len(network.AddressPairs) > 0 {
		fields["allowed_address_pairs"] = network.AddressPairs
	}
	if ip := (fixedIP{SubnetID: network.SubnetID, Address: address}); ip != (fixedIP{}) {
		fields["fixed_ips"] = []fixedIP{ip}
	}
	find := func(ctx context.Context) (*port, error) {
		listed, err := j.api.ports(ctx, "description", mark.String())
		return cloud.First(listed, func(p port) bool { return p.Mark.String() == mark.String() }), err
	}
	created, err := create(ctx, j.api, neutron.post("ports").with("port", fields), "port", find)
	if err == nil {
		j.inventory.locked(func() { j.inventory.ports.Put(*created) })
	}
	return err
}

// awaitAddresses reads the ports again that had no address. On a routed network, a port gets an address only when it is bound.
func (j *job) awaitAddresses(ctx context.Context) error {
	const bindTime = time.Minute
	for _, p := range j.parts().ports {
		if len(p.FixedIPs) > 0 {
			continue
		}
		err := cloud.Poll(ctx, min(bindTime, j.BootTimeout), func(ctx context.Context) (bool, error) {
			bound, err := j.api.port(ctx, p.ID)
			if bound == nil {
				return false, cmp.Or(err, errors.New("it is gone"))
			}
			j.inventory.locked(func() {
				j.inventory.ports.Amend(p.ID, func(p port) port {
					p.FixedIPs = bound.FixedIPs
					return p
				})
			})
			// A further network may have no subnet at all.
			return len(bound.FixedIPs) > 0 || !p.Mark.accessPort, nil
		})
		if err != nil && !errors.Is(err, cloud.ErrTimedOut) {
			return fmt.Errorf("port %s: %w", p.ID, err)
		}
	}
	return nil
}

func (g *group) updatePort(ctx context.Context, id string, fields object) error {
	updated, err := fetch[port](ctx, g.api, neutron.put("ports", id).with("port", fields), "port")
	switch {
	case err == nil:
		g.inventory.locked(func() { g.inventory.ports.Put(*updated) })
	case hasStatus(err, http.StatusNotFound) && fields["security_groups"] == nil:
		// With security groups in the request, the 404 could be about a security group.
		g.inventory.dropPort(id)
	}
	return err
}

func (g *group) deletePort(ctx context.Context, id string) error {
	err := g.api.remove(ctx, neutron.delete("ports", id))
	if err == nil {
		g.inventory.dropPort(id)
	}
	return err
}

// Release deletes the member's own floating IPs and ports, and frees a stable slot's ports for the slot's next member.
func (g *group) Release(ctx context.Context, m cloud.MemberSpec, zone string) error {
	j := g.job(m)
	p := j.parts()
	for _, f := range p.owned {
		if err := j.deleteFloatingIP(ctx, f.ID); err != nil {
			return err
		}
	}
	for _, port := range p.ports {
		var err error
		if port.Mark.ofStableSlot {
			err = ignoreNotFound(j.amendPortMarks(ctx, port.ID, nil, func(stored *neutronMarks) {
				stored.member = ""
				stored.zone = cmp.Or(zone, stored.zone)
				stored.leaving = false
				stored.ReplacementPending = false
			}))
		} else {
			err = j.deletePort(ctx, port.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
