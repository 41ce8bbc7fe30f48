package sandbox

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

type port struct {
	object
	network        *network
	description    string
	fixedIPs       []fixedIP
	securityGroups []*securityGroup
	addressPairs   []addressPair
	adminDown      bool
	revision       int
	securityOff    bool
	vnicType       string
	// deferred is set if the port was made to get its address when it is bound.
	deferred bool
	// server is where the port is plugged in. The device fields normally name
	// that server, but the port's owner can write anything there.
	server                *server
	deviceID, deviceOwner string
	floatingIPs           []*floatingIP
	madeByNova            bool
}

type fixedIP struct {
	subnet  *subnet
	address netip.Addr
}

type fixedIPInput struct {
	SubnetID  string `json:"subnet_id"`
	IPAddress string `json:"ip_address"`
}

type addressPair struct {
	IPAddress  string `json:"ip_address"`
	MACAddress string `json:"mac_address"`
}

type portInput struct {
	portSettings
	NetworkID string `json:"network_id"`
	// Neutron takes tags here and silently drops them.
	Tags []string
}

func (s *Sandbox) routePorts() {
	ports := collection[*port]{
		path: "ports", key: "port", title: "Port", items: s.ports, view: (*port).view,
		filters: commonFilters(filters[*port]{
			"description":  equals(func(p *port) string { return p.description }),
			"network_id":   equals(func(p *port) string { return p.network.id }),
			"device_id":    equals(func(p *port) string { return p.deviceID }),
			"device_owner": equals(func(p *port) string { return p.deviceOwner }),
			"status":       equals((*port).status),
			"mac_address":  equals((*port).mac),
			"fixed_ips":    (*port).hasFixedIP,
		}).withTags(func(*port) []string { return nil }),
	}
	ports.routeReads(s)
	s.route("POST", neutronRoot+"ports", s.createPorts)
	s.route("PUT", neutronRoot+"ports/{id}", ports.with(s, s.updatePort))
	s.route("DELETE", neutronRoot+"ports/{id}", ports.with(s, func(_ *call, p *port) *reply {
		s.removePort(p)
		return respond(http.StatusNoContent, nil)
	}))
}

// createPorts makes one port, or all or none of a list.
func (s *Sandbox) createPorts(c *call) *reply {
	var in struct {
		Port  *portInput
		Ports []portInput
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if in.Port != nil {
		in.Ports = []portInput{*in.Port}
	}
	if len(in.Ports) == 0 {
		return badRequest("Unable to find 'port' in request body")
	}
	var made []*port
	for _, wanted := range in.Ports {
		p, refusal := s.createPort(c.project, wanted)
		if refusal != nil {
			for _, p := range made {
				s.removePort(p)
			}
			return refusal
		}
		made = append(made, p)
	}
	if in.Port != nil {
		return respond(http.StatusCreated, doc{"port": made[0].view()})
	}
	return respond(http.StatusCreated, doc{"ports": core.Each(made, (*port).view)})
}

func (s *Sandbox) createPort(owner *project, in portInput) (*port, *reply) {
	n, ok := find(s.networks, owner, in.NetworkID)
	if !ok {
		return nil, notFound("Network %s could not be found.", in.NetworkID).ofKind("NetworkNotFound")
	}
	if n.external {
		return nil, refuse(http.StatusForbidden, "Tenant %s not allowed to create port on this network", owner.id)
	}
	if refusal := in.checkPolicy("create_port", n); refusal != nil {
		return nil, refusal
	}
	p, refusal := s.addPort(owner, n, in.FixedIPs)
	if refusal != nil {
		return nil, refusal
	}
	if in.PortSecurity != nil {
		p.securityOff = !*in.PortSecurity
	}
	if !p.securityOff {
		p.securityGroups = s.defaultSecurityGroups(owner)
	}
	if refusal := s.configurePort(p, in.portSettings); refusal != nil {
		s.removePort(p)
		return nil, refusal
	}
	return p, nil
}

func (s *Sandbox) addPort(owner *project, n *network, wanted []fixedIPInput) (*port, *reply) {
	if atLimit(s.ports, owner, s.opts.Quota.Ports) {
		return nil, overQuota("port")
	}
	p := &port{
		object: s.newObject(owner, ""), network: n, revision: 1, vnicType: vnicTypes[0],
		securityOff: n.traits.NoPortSecurity, deferred: wanted == nil && n.traits.LateAddresses,
	}
	if wanted == nil && !p.deferred {
		wanted = []fixedIPInput{{}}
	}
	for _, in := range wanted {
		address, refusal := s.allocateFixedIP(n, in)
		if refusal != nil {
			s.removePort(p)
			return nil, refusal
		}
		p.fixedIPs = append(p.fixedIPs, fixedIP{subnet: n.subnet, address: address})
	}
	s.ports[p.id] = p
	return p, nil
}

func (s *Sandbox) allocateFixedIP(n *network, in fixedIPInput) (netip.Addr, *reply) {
	if in.SubnetID != "" && in.SubnetID != n.subnet.id {
		if _, exists := find(s.subnets, n.project, in.SubnetID); !exists {
			return netip.Addr{}, notFound("Subnet %s could not be found.", in.SubnetID).ofKind("SubnetNotFound")
		}
		return netip.Addr{}, badRequest("Invalid input for operation: Failed to create port on network %s, "+
			"because fixed_ips included invalid subnet %s.", n.id, in.SubnetID).ofKind("InvalidInput")
	}
	return n.subnet.allocate(in.IPAddress)
}

// allocate takes the wanted address, or the next free one if none is wanted.
func (n *subnet) allocate(wanted string) (netip.Addr, *reply) {
	address, err := netip.ParseAddr(wanted)
	switch {
	case wanted == "":
		if address, err = n.pool.Next(); err != nil {
			return address, conflict("No more IP addresses available on network %s.", n.network.id).ofKind("IpAddressGenerationFailure")
		}
	case err != nil || !n.pool.Usable(address):
		return address, badRequest("IP address %s is not a valid IP for any of the subnets on the specified network.", wanted).
			ofKind("InvalidIpForNetwork")
	case n.pool.Used[address]:
		return address, conflict("IP address %s already allocated in subnet %s", address, n.id).ofKind("IpAddressAlreadyAllocated")
	}
	n.pool.Used[address] = true
	return address, nil
}

func (s *Sandbox) removePort(p *port) {
	s.unplug(p)
	for _, f := range p.floatingIPs {
		s.associate(f, nil, netip.Addr{})
	}
	free(p.fixedIPs)
	delete(s.ports, p.id)
}

func (p *port) revise() {
	p.revision++
	p.touch()
}

// admitsTraffic is false for a port with port security and no security group, as in Neutron.
func (p *port) admitsTraffic() bool {
	open := slices.ContainsFunc(p.securityGroups, func(g *securityGroup) bool { return g.open })
	return !p.adminDown && (p.securityOff || open)
}

func (p *port) hasFixedIP(want string) bool {
	field, value, _ := strings.Cut(want, "=")
	return slices.ContainsFunc(p.fixedIPs, func(ip fixedIP) bool {
		return (field == "ip_address" && ip.address.String() == value) || (field == "subnet_id" && ip.subnet.id == value)
	})
}

func (p *port) status() string {
	if p.server == nil || p.adminDown || p.server.power != powerRunning {
		return "DOWN"
	}
	return statusActive
}

func (p *port) ipAllocation() string {
	switch {
	case p.deferred:
		return "deferred"
	case len(p.fixedIPs) == 0:
		return "none"
	}
	return "immediate"
}

func (p *port) mac() string {
	return fmt.Sprintf("fa:16:3e:%02x:%02x:%02x", p.sequence>>16&0xff, p.sequence>>8&0xff, p.sequence&0xff)
}

func (p *port) view() doc {
	return p.neutronView(doc{
		"name": p.name, "description": p.description, "network_id": p.network.id, "mac_address": p.mac(),
		"status": p.status(), "admin_state_up": !p.adminDown, "device_id": p.deviceID, "device_owner": p.deviceOwner,
		"security_groups": core.Each(p.securityGroups, idOf), "port_security_enabled": !p.securityOff, "revision_number": p.revision,
		"binding:vnic_type": p.vnicType, "ip_allocation": p.ipAllocation(), "qos_network_policy_id": p.network.qosPolicyID(),
		"fixed_ips": core.Each(p.fixedIPs, func(ip fixedIP) fixedIPInput {
			return fixedIPInput{SubnetID: ip.subnet.id, IPAddress: ip.address.String()}
		}),
		"allowed_address_pairs": core.Each(p.addressPairs, func(pair addressPair) addressPair {
			return addressPair{IPAddress: pair.IPAddress, MACAddress: cmp.Or(pair.MACAddress, p.mac())}
		}),
	})
}
