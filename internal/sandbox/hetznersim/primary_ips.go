package hetznersim

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const (
	ipv4 = "ipv4"
	ipv6 = "ipv6"
)

// publicAddress is the address of a primary or a floating IP.
type publicAddress struct {
	family  string
	address netip.Addr
}

func (a *publicAddress) text() string {
	if a.family == ipv6 {
		return a.address.String() + "/64"
	}
	return a.address.String()
}

// allocate picks an address of the family. Loopback has no IPv6 range, so those are documentation addresses, where nothing answers.
func (s *Sandbox) allocate(a *publicAddress) *reply {
	switch a.family {
	case ipv6:
		n := s.lastID - firstID
		a.address = netip.MustParseAddr(fmt.Sprintf("2001:db8:%x:%x::", n>>16, n&0xffff))
	case ipv4:
		var err error
		if a.address, err = s.public.Take(); err != nil {
			return refuse(http.StatusPreconditionFailed, "resource_unavailable", "no IP is available")
		}
	default:
		return invalid("type", "must be ipv4 or ipv6")
	}
	return nil
}

type primaryIP struct {
	object
	publicAddress
	location   *location
	autoDelete bool
	server     *server
}

// idOrNull is the id of a server, where a reply allows none.
func (srv *server) idOrNull() *int64 {
	if srv == nil {
		return nil
	}
	return &srv.id
}

func (ip *primaryIP) view() schema.PrimaryIP {
	return schema.PrimaryIP{
		ID: ip.id, Name: ip.name, Labels: ip.labels, Created: ip.created, IP: ip.text(), Type: ip.family, Location: ip.location.view(),
		AssigneeID: ip.server.idOrNull(), AssigneeType: "server", AutoDelete: ip.autoDelete,
		Protection: schema.PrimaryIPProtection{Delete: ip.protected}, DNSPtr: []schema.PrimaryIPDNSPTR{},
	}
}

func (s *Sandbox) routePrimaryIPs() {
	s.primaryIPs = newCollection(s, "primary_ip", func(ip *primaryIP) any { return ip.view() },
		map[string]func(*primaryIP) string{"ip": (*primaryIP).text})
	s.route("POST", "primary_ips", s.createPrimaryIP)
	s.route("PUT", "primary_ips/{id}", s.primaryIPs.with(func(c *call, ip *primaryIP) *reply {
		var in schema.PrimaryIPUpdateRequest
		if refusal := cmp.Or(c.decode(&in), s.primaryIPs.check(&ip.object, cmp.Or(in.Name, ip.name), in.Labels)); refusal != nil {
			return refusal
		}
		ip.autoDelete = valueOr(in.AutoDelete, ip.autoDelete)
		return s.primaryIPs.update(ip, in.Name, in.Labels)
	}))
	s.primaryIPs.routeDelete(s, func(ip *primaryIP) *reply {
		if ip.server != nil {
			return unprocessable("must_be_unassigned", "the primary IP must be unassigned")
		}
		s.removePrimaryIP(ip)
		return noContent()
	})
	s.primaryIPs.routeProtection(s)
	s.primaryIPs.routeAction(s, "assign", s.assignPrimaryIP)
	s.primaryIPs.routeAction(s, "unassign", s.unassignPrimaryIP)
}

func (s *Sandbox) createPrimaryIP(c *call) *reply {
	var in schema.PrimaryIPCreateRequest
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if in.AssigneeID != nil {
		return invalid("assignee_id", "not simulated by the sandbox: give a location")
	}
	ip := &primaryIP{publicAddress: publicAddress{family: in.Type}, autoDelete: valueOr(in.AutoDelete, false)}
	var refusal *reply
	ip.location, refusal = s.locationNamed("location", in.Location)
	if refusal = cmp.Or(refusal, s.primaryIPs.describe(&ip.object, in.Name, in.Labels)); refusal != nil {
		return refusal
	}
	if refusal := s.allocate(&ip.publicAddress); refusal != nil {
		return refusal
	}
	return created(schema.PrimaryIPCreateResponse{PrimaryIP: s.primaryIPs.add(s, ip).view()})
}

func (s *Sandbox) removePrimaryIP(ip *primaryIP) {
	delete(s.primaryIPs.items, ip.id)
	delete(s.public.Used, ip.address)
}

// slotOn returns the server's field for an IP of this family.
func (ip *primaryIP) slotOn(srv *server) **primaryIP {
	if ip.family == ipv6 {
		return &srv.ipv6
	}
	return &srv.ipv4
}

func (ip *primaryIP) checkAssign(srv *server, family string) *reply {
	switch {
	case ip.family != family:
		return unprocessable("primary_ip_version_mismatch", "the primary IP is not of the type %s", family)
	case ip.server != nil:
		return unprocessable("primary_ip_assigned", "the primary IP is already assigned to a server")
	case ip.location != srv.location:
		return unprocessable("primary_ip_datacenter_mismatch", "the primary IP is in another location")
	case *ip.slotOn(srv) != nil:
		return unprocessable("server_has_"+family, "the server already has a primary IP of that type")
	}
	return ip.requireIdle()
}

func (ip *primaryIP) assign(srv *server) {
	ip.server = srv
	*ip.slotOn(srv) = ip
}

func (ip *primaryIP) unassign() {
	if ip.server != nil {
		*ip.slotOn(ip.server) = nil
		ip.server = nil
	}
}

func (s *Sandbox) assignPrimaryIP(c *call, ip *primaryIP) *reply {
	var in schema.PrimaryIPActionAssignRequest
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	srv, refusal := s.servers.get(in.AssigneeID)
	if refusal != nil {
		return refusal
	}
	if ip.server != nil {
		return unprocessable("primary_ip_already_assigned", "the primary IP is already assigned to a server")
	}
	if refusal := cmp.Or(srv.requireOff(), ip.checkAssign(srv, ip.family)); refusal != nil {
		return refusal
	}
	return s.act("assign_primary_ip", s.actionTime(), func() { ip.assign(srv) }, &ip.object, &srv.object)
}

func (s *Sandbox) unassignPrimaryIP(_ *call, ip *primaryIP) *reply {
	srv := ip.server
	if srv == nil {
		return unprocessable("service_error", "the primary IP is not assigned")
	}
	if refusal := cmp.Or(srv.requireIdle(), srv.requireOff()); refusal != nil {
		return refusal
	}
	if ip.family == ipv4 && len(s.balancersOf(srv)) > 0 {
		return unprocessable("server_is_load_balancer_target", "the server's IPv4 address is a load balancer target")
	}
	return s.act("unassign_primary_ip", s.actionTime(), ip.unassign, &ip.object, &srv.object)
}
