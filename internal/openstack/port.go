package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// claim is the mark for the member's port on the given network.
func (j *job) claim(nic int) claim {
	c := claim{
		owner: j.Owner, slot: j.member.Slot, revision: j.member.Revision, member: j.member.ID,
		nic: nic, access: nic == j.template.Shape.AccessNetwork(), stable: j.template.Shape.Stable,
		groups: len(j.settings.GroupIDs) > 0,
	}
	c.floating = c.stable && c.access && j.template.Shape.FloatingIP != nil
	if j.Creating {
		c.creating = nameDigest(j.Group.Name)
	}
	return c
}

// createPorts gives the member a port on each network: the slot's own if it
// has one, or else a new one.
func (j *job) createPorts(ctx context.Context) error {
	shape := j.template.Shape
	if len(shape.Networks) == 0 || len(j.template.Resolved.NetworkIDs) != len(shape.Networks) {
		return fmt.Errorf("no template is stored for revision %s", j.member.Revision)
	}
	for nic, networkID := range j.template.Resolved.NetworkIDs {
		var kept []port
		if shape.Stable {
			kept = j.fleet.findPorts(func(p port) bool {
				return p.Mark.member == "" && p.Mark.slot == j.member.Slot && p.Mark.nic == nic && p.NetworkID == networkID
			})
		}
		reused := false
		if len(kept) > 0 {
			var err error
			if reused, err = j.reusePort(ctx, kept[0], nic); err != nil {
				return err
			}
		}
		if !reused {
			if err := j.newPort(ctx, nic, networkID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *job) portFields(nic int, zone string) object {
	mark := j.claim(nic)
	mark.zone = zone
	fields := object{"description": mark.String()}
	if pairs := j.template.Shape.Networks[nic].AddressPairs; len(pairs) > 0 {
		fields["allowed_address_pairs"] = pairs
	}
	if len(j.settings.GroupIDs) > 0 {
		fields["security_groups"] = j.settings.GroupIDs
	}
	return fields
}

// newPort asks for the slot's address, if it has one. An inherited address was
// free for a moment, so another may have taken it.
func (j *job) newPort(ctx context.Context, nic int, networkID string) error {
	if !j.template.Shape.Stable {
		return j.createPort(ctx, nic, "")
	}
	given, inherited := j.identity(fixedIPs, nic), j.Inherited[j.member.Slot][networkID]
	err := j.createPort(ctx, nic, cmp.Or(given, inherited))
	if given == "" && inherited != "" && hasStatus(err, http.StatusConflict) {
		if err = j.createPort(ctx, nic, ""); err == nil {
			j.Notice("A slot has lost its address", fmt.Sprintf("Nova freed %s with the adopted server of slot %s, and it has been taken. The slot keeps its new address.", inherited, j.member.Slot))
		}
	}
	return err
}

func (j *job) createPort(ctx context.Context, nic int, address string) error {
	fields := j.portFields(nic, "")
	fields["name"], fields["network_id"] = portName(j.Owner), j.template.Resolved.NetworkIDs[nic]
	ip := fixedIP{SubnetID: j.template.Shape.Networks[nic].SubnetID, Address: address}
	if ip != (fixedIP{}) {
		fields["fixed_ips"] = []fixedIP{ip}
	}
	var reply struct{ Port port }
	request := neutron(http.MethodPost, "ports").with(object{"port": fields}).into(&reply)
	err := j.cloud.create(ctx, request, func(ctx context.Context) (bool, error) {
		found, err := list[port](ctx, j.cloud, neutron(http.MethodGet, "ports").where("description", j.claim(nic).String()), "ports")
		if i := slices.IndexFunc(found, func(p port) bool { return p.Mark.member == j.member.ID && p.Mark.nic == nic }); i >= 0 {
			reply.Port = found[i]
			return true, nil
		}
		return false, err
	})
	if err == nil {
		j.fleet.edit(func() { j.fleet.ports.put(reply.Port) })
	}
	return err
}

// reusePort waits for the last server to let go of the port: a boot on a bound
// port fails. It reports false if the port went with that server.
func (j *job) reusePort(ctx context.Context, kept port, nic int) (bool, error) {
	const unbindTime = 2 * time.Minute
	current := &kept
	err := poll(ctx, unbindTime, func(ctx context.Context) (done bool, err error) {
		current, err = get[port](ctx, j.cloud, neutron(http.MethodGet, "ports", kept.ID), "port")
		return err == nil && (current == nil || current.DeviceID == ""), err
	})
	if errors.Is(err, errTimedOut) {
		return false, fmt.Errorf("port %s is still bound to %s; once that is gone, free it with `openstack port unset --device %[1]s`", kept.ID, current.DeviceID)
	}
	if err != nil {
		return false, err
	}
	if current == nil {
		j.fleet.dropPort(kept.ID)
		return false, nil
	}
	if current.Mark.floating && !j.claim(nic).floating {
		if err := j.clearPort(ctx, kept.ID, nil); err != nil {
			return false, err
		}
	}
	fields := j.portFields(nic, current.Mark.zone)
	if len(current.AddressPairs) > 0 && fields["allowed_address_pairs"] == nil {
		fields["allowed_address_pairs"] = []AddressPair{}
	}
	if current.Mark.groups {
		if fields["security_groups"], err = j.groupsOrDefault(ctx); err != nil {
			return false, err
		}
	}
	return true, j.updatePort(ctx, kept.ID, fields)
}

func (d *Driver) updatePort(ctx context.Context, id string, fields object) error {
	var reply struct{ Port port }
	err := d.cloud.do(ctx, neutron(http.MethodPut, "ports", id).with(object{"port": fields}).into(&reply))
	switch {
	case err == nil:
		d.fleet.edit(func() { d.fleet.ports.put(reply.Port) })
	case hasStatus(err, http.StatusNotFound) && fields["security_groups"] == nil:
		d.fleet.dropPort(id)
	}
	return err
}

// dropPort forgets a port that is gone, which has also freed its floating IP.
func (v *inventory) dropPort(id string) {
	v.edit(func() {
		v.ports.drop(id)
		for _, f := range v.floating.items {
			if f.PortID == id {
				f.PortID = ""
				v.floating.put(f)
			}
		}
	})
}

func (d *Driver) deletePort(ctx context.Context, id string) error {
	err := d.cloud.remove(ctx, neutron(http.MethodDelete, "ports", id))
	if err == nil {
		d.fleet.dropPort(id)
	}
	return err
}

// releaseAddresses deletes the member's own floating IPs and ports, and frees
// those of a stable slot for its next member.
// The zone, if there is one, is where that next member must run.
func (j *job) releaseAddresses(ctx context.Context, zone string) error {
	p := j.parts()
	for _, f := range p.owned {
		if err := j.deleteFloatingIP(ctx, f.ID); err != nil {
			return err
		}
	}
	for _, port := range p.ports {
		var err error
		if mark := port.Mark.claim; mark.stable {
			mark.member, mark.zone = "", cmp.Or(zone, mark.zone)
			err = ignoreNotFound(j.updatePort(ctx, port.ID, object{"description": mark.String()}))
		} else {
			err = j.deletePort(ctx, port.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// zone is the one that a stable slot has kept, or else the one that the template deals it.
func (j *job) zone() string {
	slot, _ := strconv.Atoi(j.member.Slot)
	dealt := j.template.Shape.Zone(slot)
	if access := j.parts().accessPort(); access != nil && access.Mark.zone != "" && !strings.HasPrefix(dealt, access.Mark.zone+":") {
		return access.Mark.zone
	}
	return dealt
}

func (d *Driver) loosePorts() []port {
	return d.fleet.findPorts(func(p port) bool { return p.Mark.member == "" })
}

func (d *Driver) creatingPorts() []port {
	return d.fleet.findPorts(func(p port) bool { return p.Mark.creating != "" })
}
