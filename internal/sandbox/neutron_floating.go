package sandbox

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

type floatingIP struct {
	object
	network     *network
	address     netip.Addr
	description string
	revision    int
	port        *port
	// fixed is the address of port that it maps to.
	fixed netip.Addr
}

func (s *Sandbox) routeFloatingIPs() {
	ips := collection[*floatingIP]{
		path: "floatingips", key: "floatingip", title: "Floating IP", items: s.floatingIPs, view: (*floatingIP).view,
		filters: commonFilters(filters[*floatingIP]{
			"description":         equals(func(f *floatingIP) string { return f.description }),
			"floating_network_id": equals(func(f *floatingIP) string { return f.network.id }),
			"floating_ip_address": equals(func(f *floatingIP) string { return f.address.String() }),
			"fixed_ip_address":    equals((*floatingIP).fixedAddress),
			"port_id":             equals((*floatingIP).portID),
			"status":              equals((*floatingIP).status),
		}).withTags(func(*floatingIP) []string { return nil }),
	}
	ips.routeReads(s)
	s.route("POST", neutronRoot+"floatingips", s.createFloatingIP)
	s.route("PUT", neutronRoot+"floatingips/{id}", ips.with(s, s.updateFloatingIP))
	s.route("DELETE", neutronRoot+"floatingips/{id}", ips.with(s, func(_ *call, f *floatingIP) *reply {
		s.associate(f, nil, netip.Addr{})
		delete(f.network.subnet.pool.Used, f.address)
		delete(s.floatingIPs, f.id)
		return respond(http.StatusNoContent, nil)
	}))
}

func (s *Sandbox) createFloatingIP(c *call) *reply {
	var body struct {
		FloatingIP struct {
			Description string
			NetworkID   string `json:"floating_network_id"`
			PortID      string `json:"port_id"`
			FixedIP     string `json:"fixed_ip_address"`
		}
	}
	in := &body.FloatingIP
	if refusal := cmp.Or(c.decode(&body), checkLength("description", &in.Description)); refusal != nil {
		return refusal
	}
	n, ok := find(s.networks, c.project, in.NetworkID)
	switch {
	case !ok:
		return notFound("Network %s could not be found.", in.NetworkID).ofKind("NetworkNotFound")
	case !n.external:
		return badRequest("Bad floatingip request: Network %s is not a valid external network.", n.id).ofKind("BadRequest")
	case atLimit(s.floatingIPs, c.project, s.opts.Quota.FloatingIPs):
		return overQuota("floatingip")
	}
	f := &floatingIP{object: s.newObject(c.project, ""), network: n, description: in.Description}
	target, fixed, refusal := s.resolveTarget(f, in.PortID, in.FixedIP)
	if refusal != nil {
		return refusal
	}
	if f.address, refusal = n.subnet.allocate(""); refusal != nil {
		return refusal
	}
	s.floatingIPs[f.id] = f
	s.associate(f, target, fixed)
	return respond(http.StatusCreated, doc{"floatingip": f.view()})
}

func (s *Sandbox) updateFloatingIP(c *call, f *floatingIP) *reply {
	var body struct {
		FloatingIP struct {
			Description *string
			// PortID tells null, which disassociates, from absent.
			PortID  json.RawMessage `json:"port_id"`
			FixedIP string          `json:"fixed_ip_address"`
		}
	}
	in := &body.FloatingIP
	if refusal := c.decode(&body); refusal != nil {
		return refusal
	}
	if refusal := cmp.Or(checkLength("description", in.Description), checkRevision(c, f.revision)); refusal != nil {
		return refusal
	}
	if in.PortID != nil {
		var portID string
		if err := json.Unmarshal(in.PortID, &portID); err != nil {
			return badRequest("Invalid input for port_id. Reason: '%s' is not a valid UUID.", in.PortID)
		}
		target, fixed, refusal := s.resolveTarget(f, portID, in.FixedIP)
		if refusal != nil {
			return refusal
		}
		s.associate(f, target, fixed)
	}
	assign(&f.description, in.Description)
	f.revision++
	f.touch()
	return respond(http.StatusOK, doc{"floatingip": f.view()})
}

// resolveTarget finds the port and address that f may be pointed at; an empty
// portID is none.
func (s *Sandbox) resolveTarget(f *floatingIP, portID, wanted string) (*port, netip.Addr, *reply) {
	var none netip.Addr
	if portID == "" {
		return nil, none, nil
	}
	p, ok := find(s.ports, f.project, portID)
	if !ok {
		return nil, none, notFound("Port %s could not be found.", portID).ofKind("PortNotFound")
	}
	i := slices.IndexFunc(p.fixedIPs, func(ip fixedIP) bool {
		return ip.address.String() == wanted || (wanted == "" && len(p.fixedIPs) == 1)
	})
	if i < 0 {
		return nil, none, badRequest("Bad floatingip request: fixed_ip_address must name one address of port %s.", p.id).ofKind("BadRequest")
	}
	fixed := p.fixedIPs[i]
	if !p.network.routed {
		return nil, none, notFound("External network %s is not reachable from subnet %s.  Therefore, cannot associate Port %s with a Floating IP.",
			f.network.id, fixed.subnet.id, p.id).ofKind("ExternalGatewayForFloatingIPNotFound")
	}
	if slices.ContainsFunc(p.floatingIPs, func(other *floatingIP) bool { return other != f && other.fixed == fixed.address }) {
		return nil, none, conflict("Cannot associate floating IP %s with port %s using fixed IP %s, as that fixed IP already has a floating IP on external network %s.",
			f.id, p.id, fixed.address, f.network.id).ofKind("FloatingIPPortAlreadyAssociated")
	}
	return p, fixed.address, nil
}

// associate moves f to target, or to nothing if that is nil.
func (s *Sandbox) associate(f *floatingIP, target *port, fixed netip.Addr) {
	old := f.port
	f.port = target
	f.fixed = fixed
	if old == target {
		return
	}
	// The old server must let go of the socket before the new one can bind it.
	if old != nil {
		old.floatingIPs = core.Without(old.floatingIPs, f)
		old.server.syncSockets()
	}
	if target != nil {
		target.floatingIPs = append(target.floatingIPs, f)
		target.server.syncSockets()
	}
}

func (f *floatingIP) portID() string {
	if f.port == nil {
		return ""
	}
	return f.port.id
}

func (f *floatingIP) fixedAddress() string {
	if f.port == nil {
		return ""
	}
	return f.fixed.String()
}

func (f *floatingIP) status() string {
	if f.port == nil {
		return "DOWN"
	}
	return statusActive
}

func (f *floatingIP) view() doc {
	return f.neutronView(doc{
		"description": f.description, "floating_network_id": f.network.id, "floating_ip_address": f.address.String(),
		"port_id": orNull(f.portID()), "fixed_ip_address": orNull(f.fixedAddress()), "status": f.status(),
		"revision_number": f.revision,
	})
}
