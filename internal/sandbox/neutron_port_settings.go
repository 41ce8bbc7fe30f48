package sandbox

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// portSettings are the fields that both create and update take.
type portSettings struct {
	Name, Description *string
	AdminStateUp      *bool          `json:"admin_state_up"`
	SecurityGroups    *[]string      `json:"security_groups"`
	AddressPairs      *[]addressPair `json:"allowed_address_pairs"`
	PortSecurity      *bool          `json:"port_security_enabled"`
	VNICType          *string        `json:"binding:vnic_type"`
	DeviceID          *string        `json:"device_id"`
	DeviceOwner       *string        `json:"device_owner"`
	FixedIPs          []fixedIPInput `json:"fixed_ips"`
}

var vnicTypes = []string{
	"normal", "direct", "macvtap", "baremetal", "direct-physical", "virtio-forwarder", "smart-nic", "vdpa",
	"accelerator-direct", "accelerator-direct-physical", "remote-managed",
}

// checkPolicy refuses what Neutron's default policy keeps for the network's owner.
func (in portSettings) checkPolicy(action string, n *network) *reply {
	var field string
	switch {
	case !n.traits.Shared:
		return nil
	case slices.ContainsFunc(in.FixedIPs, func(ip fixedIPInput) bool { return ip.IPAddress != "" }):
		field = "fixed_ips:ip_address"
	case in.FixedIPs != nil && action == "update_port":
		field = "fixed_ips"
	case in.AddressPairs != nil:
		field = "allowed_address_pairs"
	case in.PortSecurity != nil:
		field = "port_security_enabled"
	default:
		return nil
	}
	return refuse(http.StatusForbidden, "(rule:%s and rule:%s:%s) is disallowed by policy", action, action, field).
		ofKind("PolicyNotAuthorized")
}

func (s *Sandbox) updatePort(c *call, p *port) *reply {
	var body struct{ Port portSettings }
	if refusal := c.decode(&body); refusal != nil {
		return refusal
	}
	in := body.Port
	if refusal := cmp.Or(in.checkPolicy("update_port", p.network), checkRevision(c, p.revision)); refusal != nil {
		return refusal
	}
	changed := *p
	if refusal := s.configurePort(&changed, in); refusal != nil {
		return refusal
	}
	if in.FixedIPs != nil {
		if refusal := s.replaceFixedIPs(&changed, in.FixedIPs); refusal != nil {
			return refusal
		}
	}
	*p = changed
	p.revise()
	p.server.syncSockets()
	return respond(http.StatusOK, doc{"port": p.view()})
}

// configurePort applies every setting but the addresses. After a refusal the
// port is half changed, and the caller must discard it.
func (s *Sandbox) configurePort(p *port, in portSettings) *reply {
	refusal := cmp.Or(checkLength("name", in.Name), checkLength("description", in.Description), checkAddressPairs(in.AddressPairs))
	if refusal != nil {
		return refusal
	}
	if in.VNICType != nil && !slices.Contains(vnicTypes, *in.VNICType) {
		return badRequest("Invalid input for binding:vnic_type. Reason: %s is not in valid_values.", *in.VNICType)
	}
	if in.SecurityGroups != nil {
		p.securityGroups = nil
		for _, id := range *in.SecurityGroups {
			group, ok := find(s.securityGroups, p.project, id)
			if !ok {
				return notFound("Security group %s does not exist", id).ofKind("SecurityGroupNotFound")
			}
			p.securityGroups = append(p.securityGroups, group)
		}
	}
	assign(&p.name, in.Name)
	assign(&p.description, in.Description)
	assign(&p.addressPairs, in.AddressPairs)
	assign(&p.vnicType, in.VNICType)
	assign(&p.deviceID, in.DeviceID)
	assign(&p.deviceOwner, in.DeviceOwner)
	if in.AdminStateUp != nil {
		p.adminDown = !*in.AdminStateUp
	}
	if in.PortSecurity != nil {
		p.securityOff = !*in.PortSecurity
	}
	return p.checkSecurity(in)
}

// checkSecurity refuses what cannot go with a port whose port security is off.
func (p *port) checkSecurity(in portSettings) *reply {
	switch {
	case !p.securityOff:
		return nil
	case len(p.addressPairs) > 0:
		return conflict("Port Security must be enabled in order to have allowed address pairs on a port.").
			ofKind("AddressPairAndPortSecurityRequired")
	case len(p.securityGroups) > 0 && in.SecurityGroups != nil:
		return badRequest("Port security must be enabled and port must have an IP address in order to use security groups.").
			ofKind("PortSecurityAndIPRequiredForSecurityGroups")
	case len(p.securityGroups) > 0:
		return conflict("Port has security group associated. Cannot disable port security or IP address until security group is removed.").
			ofKind("PortSecurityPortHasSecurityGroup")
	}
	return nil
}

func checkAddressPairs(pairs *[]addressPair) *reply {
	if pairs == nil {
		return nil
	}
	for _, pair := range *pairs {
		_, notAddress := netip.ParseAddr(pair.IPAddress)
		_, notPrefix := netip.ParsePrefix(pair.IPAddress)
		if notAddress != nil && notPrefix != nil {
			return badRequest("Invalid input for allowed_address_pairs. Reason: '%s' is not a valid IP address.", pair.IPAddress)
		}
	}
	return nil
}

// replaceFixedIPs gives the port all of the wanted addresses, or changes
// nothing. An entry with no address keeps one that no other entry names.
func (s *Sandbox) replaceFixedIPs(p *port, wanted []fixedIPInput) *reply {
	var kept []fixedIP
	var missing []fixedIPInput
	dropped := p.fixedIPs
	namedFirst := slices.SortedStableFunc(slices.Values(wanted), func(a, b fixedIPInput) int {
		return cmp.Compare(b.IPAddress, a.IPAddress)
	})
	for _, in := range namedFirst {
		i := slices.IndexFunc(dropped, func(ip fixedIP) bool {
			return in.IPAddress == ip.address.String() || (in.IPAddress == "" && in.SubnetID == ip.subnet.id)
		})
		if i < 0 {
			missing = append(missing, in)
			continue
		}
		kept = append(kept, dropped[i])
		dropped = core.Without(dropped, dropped[i])
	}
	var added []fixedIP
	for _, in := range missing {
		address, refusal := s.allocateFixedIP(p.network, in)
		if refusal != nil {
			free(added)
			return refusal
		}
		added = append(added, fixedIP{subnet: p.network.subnet, address: address})
	}
	free(dropped)
	p.fixedIPs = slices.Concat(kept, added)
	return nil
}

func free(ips []fixedIP) {
	for _, ip := range ips {
		delete(ip.subnet.pool.Used, ip.address)
	}
}
