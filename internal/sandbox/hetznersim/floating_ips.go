package hetznersim

import (
	"cmp"
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

type floatingIP struct {
	object
	publicAddress
	description *string
	home        *location
	server      *server
}

func (ip *floatingIP) view() schema.FloatingIP {
	return schema.FloatingIP{
		ID: ip.id, Name: ip.name, Labels: ip.labels, Created: ip.created, Description: ip.description, IP: ip.text(), Type: ip.family,
		Server: ip.server.idOrNull(), HomeLocation: ip.home.view(),
		Protection: schema.FloatingIPProtection{Delete: ip.protected}, DNSPtr: []schema.FloatingIPDNSPtr{},
	}
}

// moveTo gives the address to a server, or with nil to none.
func (ip *floatingIP) moveTo(next *server) {
	last := ip.server
	ip.server = next
	for _, srv := range core.Without([]*server{last, next}, nil) {
		srv.guest.Sync()
	}
}

func (s *Sandbox) floatingIPsOf(srv *server) []*floatingIP {
	return s.floatingIPs.where(func(ip *floatingIP) bool { return ip.server == srv })
}

func (s *Sandbox) routeFloatingIPs() {
	s.floatingIPs = newCollection(s, "floating_ip", func(ip *floatingIP) any { return ip.view() }, nil)
	s.route("POST", "floating_ips", s.createFloatingIP)
	s.floatingIPs.routeUpdate(s)
	s.floatingIPs.routeDelete(s, func(ip *floatingIP) *reply {
		delete(s.floatingIPs.items, ip.id)
		delete(s.public.Used, ip.address)
		return noContent()
	})
	s.floatingIPs.routeProtection(s)
	s.floatingIPs.routeAction(s, "assign", s.assignFloatingIP)
	s.floatingIPs.routeAction(s, "unassign", func(_ *call, ip *floatingIP) *reply {
		return s.act("unassign_floating_ip", s.actionTime(), func() { ip.moveTo(nil) }, &ip.object)
	})
}

func (s *Sandbox) createFloatingIP(c *call) *reply {
	var in schema.FloatingIPCreateRequest
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if in.Server != nil {
		return invalid("server", "not simulated by the sandbox: give a home_location")
	}
	ip := &floatingIP{publicAddress: publicAddress{family: in.Type}, description: in.Description}
	var refusal *reply
	ip.home, refusal = s.locationNamed("home_location", valueOr(in.HomeLocation, ""))
	refusal = cmp.Or(refusal,
		s.floatingIPs.describe(&ip.object, valueOr(in.Name, fmt.Sprint(s.lastID+1)), in.Labels),
		overQuota("floating IP", len(s.floatingIPs.items), s.Opts.Quota.FloatingIPs))
	if refusal != nil {
		return refusal
	}
	if refusal := s.allocate(&ip.publicAddress); refusal != nil {
		return refusal
	}
	return created(schema.FloatingIPCreateResponse{FloatingIP: s.floatingIPs.add(s, ip).view()})
}

// assignFloatingIP takes the IP from any server that has it.
func (s *Sandbox) assignFloatingIP(c *call, ip *floatingIP) *reply {
	var in schema.FloatingIPActionAssignRequest
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	srv, refusal := s.servers.get(in.Server)
	switch {
	case refusal != nil:
		return refusal
	case srv.location.zone != ip.home.zone:
		return invalid("server", "the server is in another network zone")
	case (ip.family == ipv4 && srv.ipv4 == nil) || (ip.family == ipv6 && srv.ipv6 == nil):
		return invalid("server", "the server has no primary IP of that type")
	}
	return s.act("assign_floating_ip", s.actionTime(), func() { ip.moveTo(srv) }, &ip.object, &srv.object)
}
