package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// builtPort has the fields of a port that only a description needs.
type builtPort struct {
	port
	MAC      string `json:"mac_address"`
	VNICType string `json:"binding:vnic_type"`
}

type networkDetails struct {
	idAndName
	Subnets []string
	Secured *bool `json:"port_security_enabled"`
}

// readPorts gives a network block for each port that the group made or adopted.
func (d *describer) readPorts(ctx context.Context) error {
	ports, err := list[builtPort](ctx, d.api, neutron.get("ports").where("device_id", d.server.ID), "ports")
	if err != nil {
		return err
	}
	ports = slices.DeleteFunc(ports, func(p builtPort) bool { return p.DeviceID != d.server.ID || p.Mark.owner != d.server.owner() })
	if len(ports) == 0 {
		return errors.New("it has no port of the group")
	}
	slices.SortFunc(ports, func(a, b builtPort) int { return cmp.Compare(a.Mark.nic, b.Mark.nic) })
	allGroups, err := list[idAndName](ctx, d.api, neutron.get("security-groups"), "security_groups")
	if err != nil {
		return err
	}
	for _, p := range ports {
		if err := d.readPort(ctx, p, groupsSetOn(p.port, allGroups)); err != nil {
			return err
		}
	}
	return nil
}

// groupsSetOn are the port's security groups, less those that others have added.
func groupsSetOn(p port, all []idAndName) []cloud.SecurityGroup {
	if !p.Mark.groupsManaged {
		return nil
	}
	ours := cloud.SplitList(p.Mark.groupFingerprints)
	var groups []cloud.SecurityGroup
	for _, id := range p.Groups {
		if len(ours) > 0 && !slices.Contains(ours, cloud.GroupFingerprints(id)) {
			continue
		}
		listed := cloud.ItemAt(all, slices.IndexFunc(all, func(n idAndName) bool { return n.ID == id }))
		groups = append(groups, cloud.SecurityGroup{ID: id, Name: cmp.Or(listed.Name, id)})
	}
	return groups
}

func (d *describer) network(ctx context.Context, id string) (networkDetails, error) {
	network, err := fetchIfExists[networkDetails](ctx, d.api, neutron.get("networks", id), "network")
	if network == nil {
		return networkDetails{}, cmp.Or(err, fmt.Errorf("network %s is gone", id))
	}
	return *network, nil
}

func (d *describer) readPort(ctx context.Context, p builtPort, groups []cloud.SecurityGroup) error {
	network, err := d.network(ctx, p.NetworkID)
	if err != nil {
		return err
	}
	plain := cloud.Network{Access: p.Mark.accessPort && p.Mark.nic > 0}
	if p.VNICType != "normal" {
		plain.VNICType = p.VNICType
	}
	explicit := plain

	explicit.ID = network.ID
	plain.Name = network.Name
	if network.Name == "" {
		plain.ID = network.ID
	}

	if len(p.FixedIPs) == 1 {
		explicit.SubnetID = p.FixedIPs[0].SubnetID
	}
	neededSubnet := ""
	if len(network.Subnets) > 1 {
		neededSubnet = explicit.SubnetID
	}

	explicit.PortSecurity = cloud.PortSecurityOff
	if p.hasPortSecurity() {
		explicit.PortSecurity = cloud.PortSecurityOn
	}
	if securedByDefault := network.Secured == nil || *network.Secured; p.hasPortSecurity() != securedByDefault {
		plain.PortSecurity = explicit.PortSecurity
	}

	explicit.AddressPairs = p.AddressPairs
	for _, pair := range p.AddressPairs {
		if pair.MAC == p.MAC {
			// Neutron fills in the port's own address, which the next server's port will not have.
			pair.MAC = ""
		}
		plain.AddressPairs = append(plain.AddressPairs, pair)
	}

	if p.Mark.groupsFromNetwork {
		plain.SecurityGroups = sorted(cloud.Convert(groups, func(g cloud.SecurityGroup) string { return g.Name }))
		explicit.SecurityGroups = sorted(cloud.Convert(groups, func(g cloud.SecurityGroup) string { return g.ID }))
	} else if len(groups) > 0 {
		d.securityGroups = groups
	}

	d.plain.Networks = append(d.plain.Networks, plain)
	d.explicit.Networks = append(d.explicit.Networks, explicit)
	d.neededSubnets = append(d.neededSubnets, neededSubnet)
	if p.Mark.accessPort {
		return d.readFloatingIP(ctx, p.ID)
	}
	return nil
}

// readFloatingIP ignores an address that someone else has attached.
func (d *describer) readFloatingIP(ctx context.Context, portID string) error {
	switch d.server.Metadata[keyFloating] {
	case "":
		return nil
	case supplied:
		d.plain.FloatingIP = &cloud.FloatingIP{Supplied: true}
		d.explicit.FloatingIP = d.plain.FloatingIP
		return nil
	}
	listed, err := d.api.floatingIPs(ctx, "port_id", portID)
	attached := cloud.First(listed, func(f floatingIP) bool { return f.PortID == portID })
	if attached == nil {
		return cmp.Or(err, errors.New("it has lost its floating IP"))
	}
	pool, err := d.network(ctx, attached.NetworkID)
	d.plain.FloatingIP = &cloud.FloatingIP{Pool: cmp.Or(pool.Name, pool.ID)}
	d.explicit.FloatingIP = &cloud.FloatingIP{Pool: pool.ID}
	return err
}
