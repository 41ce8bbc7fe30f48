package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file passes a stable slot's ports from one member to the next. A port is idle while no member has it.

// slotPorts are a stable slot's own ports for one of the template's networks.
func (j *job) slotPorts(nic int) []port {
	networkID := j.resolved.NetworkIDs[nic]
	return j.inventory.findPorts(func(p port) bool {
		return p.Mark.ofStableSlot && p.Mark.slot == j.member.Slot && p.Mark.nic == nic && p.NetworkID == networkID
	})
}

// reusePort waits for the last server to let go of the port: a boot on a bound
// port fails. A port that was deleted with that server is not reused.
func (j *job) reusePort(ctx context.Context, id string, nic int) (reused bool, err error) {
	const unbindTime = 2 * time.Minute
	var current *port
	err = cloud.Poll(ctx, unbindTime, func(ctx context.Context) (done bool, err error) {
		current, err = j.api.port(ctx, id)
		return err == nil && (current == nil || current.DeviceID == ""), err
	})
	if errors.Is(err, cloud.ErrTimedOut) {
		err = fmt.Errorf("port %s is still bound to %s; once that is gone, free it with `openstack port unset --device %[1]s`",
			id, current.DeviceID)
		return false, rolling.Classify(err, rolling.ErrPlatform)
	}
	if err != nil {
		return false, err
	}
	if current == nil {
		j.inventory.dropPort(id)
		return false, nil
	}
	mark := j.portMarks(nic)
	mark.zone = current.Mark.zone
	if current.Mark.floating && !mark.floating {
		if err := j.detachFloatingIPs(ctx, id, nil); err != nil {
			return false, err
		}
	}
	fields, err := j.portChanges(ctx, *current, &mark)
	if err != nil {
		return false, err
	}
	return true, j.amendPortMarks(ctx, id, fields, func(stored *neutronMarks) { *stored = mark })
}

// portChanges gives the fields that bring a slot's port in line with the template, and notes its security groups in the mark.
func (j *job) portChanges(ctx context.Context, current port, mark *neutronMarks) (object, error) {
	network := j.shape.Networks[mark.nic]
	oldShape, _ := j.ShapeOf(current.Mark.revision)
	old := cloud.ItemAt(oldShape.Networks, mark.nic)
	fields := object{}
	if given := j.member.FixedIP(mark.nic); given != "" && !current.hasAddress(given) {
		fields["fixed_ips"] = []fixedIP{{SubnetID: network.SubnetID, Address: given}}
	}
	if network.VNICType != old.VNICType {
		fields["binding:vnic_type"] = cmp.Or(network.VNICType, "normal")
	}
	secured := current.hasPortSecurity()
	if network.PortSecurity != old.PortSecurity {
		var err error
		if secured, err = j.api.portSecurity(ctx, network, current.NetworkID); err != nil {
			return nil, err
		}
		fields["port_security_enabled"] = secured
	}
	if !secured {
		if current.hasPortSecurity() {
			fields["security_groups"] = []string{}
			fields["allowed_address_pairs"] = []cloud.AddressPair{}
		}
		return fields, nil
	}

	// The address pairs that others added stay (P5).
	ours := slices.Concat(old.AddressPairs, network.AddressPairs)
	others := slices.DeleteFunc(slices.Clone(current.AddressPairs), func(has cloud.AddressPair) bool {
		return slices.ContainsFunc(ours, func(pair cloud.AddressPair) bool { return pair.IP == has.IP })
	})
	if len(ours) > 0 {
		fields["allowed_address_pairs"] = append(append([]cloud.AddressPair{}, others...), network.AddressPairs...)
	}
	// A port that had no port security has not even the default group.
	current.Mark.groupsManaged = current.Mark.groupsManaged || !current.hasPortSecurity()
	wanted := j.wantedGroups(mark.nic)
	next, err := j.nextGroups(ctx, current, wanted)
	if !slices.Equal(next, sorted(current.Groups)) {
		fields["security_groups"] = next
	}
	wanted.mark(mark)
	return fields, err
}

// SecurePorts makes sure that the slot has a port of its own on each network.
func (g *group) SecurePorts(ctx context.Context, next cloud.MemberSpec, oldID string) error {
	j := g.job(next)
	old := g.inventory.partsOf(oldID)
	for nic, networkID := range j.resolved.NetworkIDs {
		if len(j.slotPorts(nic)) > 0 {
			continue
		}
		// A group that gains stable_identity may give a slot the address that its member has.
		given := next.FixedIP(nic)
		holder := cloud.First(old.ports, func(p port) bool { return p.NetworkID == networkID && p.hasAddress(given) })
		var err error
		if holder != nil {
			err = j.amendPortMarks(ctx, holder.ID, nil, func(stored *neutronMarks) {
				stored.ofStableSlot = true
				stored.nic = nic
			})
		} else {
			err = j.newPort(ctx, nic)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// adoptedSlotPorts are the ports that an adopted server brought to a stable slot.
func (j *job) adoptedSlotPorts() []port {
	p := j.parts()
	if p.mark(keyAdopted) == "" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.ports), func(p port) bool { return !p.Mark.ofStableSlot })
}

// detachAdoptedPorts lets the slot keep its ports, and so every address. Nova deletes the
// ports that it made together with their server, and finds them by their device id.
// If Neutron refuses, the slot's next port asks for the same address.
func (j *job) detachAdoptedPorts(ctx context.Context) error {
	for _, p := range j.adoptedSlotPorts() {
		fields := object{"device_id": "", "device_owner": ""}
		if p.DNSName != "" {
			// Nova refuses a port that has another server's name.
			fields["dns_name"] = ""
		}
		if err := j.updatePort(ctx, p.ID, fields); err != nil && !hasStatus(err, http.StatusForbidden, http.StatusNotFound) {
			return err
		}
	}
	return nil
}

// RestorePorts takes back detachAdoptedPorts, for a server that stays after all.
func (g *group) RestorePorts(ctx context.Context, m cloud.MemberSpec) error {
	j := g.job(m)
	s := j.parts().server
	for _, p := range j.adoptedSlotPorts() {
		if p.DeviceID != "" {
			continue
		}
		if err := j.updatePort(ctx, p.ID, object{"device_id": s.ID, "device_owner": "compute:" + s.Zone}); err != nil {
			return err
		}
	}
	return nil
}

func (g *group) idlePorts() []port {
	return g.inventory.findPorts(func(p port) bool { return p.Mark.member == "" })
}

// idleFloatingIPs are the stable slots' floating IPs that no member uses.
// A floating IP that has been moved to someone else's port, or that the user now supplies, is no longer ours.
func (g *group) idleFloatingIPs() []floatingIP {
	idlePorts := map[string]bool{}
	for _, p := range g.idlePorts() {
		idlePorts[p.ID] = true
	}
	return g.inventory.findFloatingIPs(func(f floatingIP) bool {
		ofStableSlot := f.Mark.owner == g.Owner && f.Mark.member == ""
		unused := f.PortID == "" || idlePorts[f.PortID]
		return ofStableSlot && unused && !slices.Contains(g.Identities.FloatingIPs, f.Address)
	})
}

func (g *group) Idle() (ports, floatingIPs []string) {
	return cloud.Convert(g.idlePorts(), port.Key), cloud.Convert(g.idleFloatingIPs(), floatingIP.Key)
}

func (g *group) DeleteIdle(ctx context.Context, keep map[string]bool) error {
	floatingIPs := slices.DeleteFunc(g.idleFloatingIPs(), func(f floatingIP) bool { return keep[f.Mark.slot] })
	if err := parallel.All(floatingIPs, func(f floatingIP) error { return g.deleteFloatingIP(ctx, f.ID) }); err != nil {
		return err
	}
	ports := slices.DeleteFunc(g.idlePorts(), func(p port) bool { return keep[p.Mark.slot] })
	return parallel.All(ports, func(p port) error { return g.deletePort(ctx, p.ID) })
}
