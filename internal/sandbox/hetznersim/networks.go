package hetznersim

import (
	"fmt"
	"net/netip"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const maxNetworkMembers = 100

// network has one subnet, which fills it.
type network struct {
	object
	zone      string
	addresses *core.AddressPool
}

// nic is a server's interface on a network.
type nic struct {
	network *network
	address netip.Addr
}

func (n *nic) view() schema.ServerPrivateNet {
	b := n.address.As4()
	return schema.ServerPrivateNet{
		Network: n.network.id, IP: n.address.String(), AliasIPs: []string{}, MACAddress: fmt.Sprintf("86:00:00:%02x:%02x:%02x", b[1], b[2], b[3]),
	}
}

func (srv *server) nicOn(n *network) *nic {
	for _, candidate := range srv.nics {
		if candidate.network == n {
			return candidate
		}
	}
	return nil
}

func (s *Sandbox) serversOn(n *network) []*server {
	return s.servers.where(func(srv *server) bool { return srv.nicOn(n) != nil })
}

func (s *Sandbox) routeNetworks() {
	s.networks = newCollection(s, "network", s.networkView, nil)
	s.servers.routeAction(s, "attach_to_network", s.attachToNetwork)
	s.servers.routeAction(s, "detach_from_network", s.detachFromNetwork)
}

func (s *Sandbox) networkView(n *network) any {
	prefix := n.addresses.Prefix
	return schema.Network{
		ID: n.id, Name: n.name, Created: n.created, Labels: n.labels, IPRange: prefix.String(), Routes: []schema.NetworkRoute{},
		Subnets:       []schema.NetworkSubnet{{Type: "cloud", IPRange: prefix.String(), NetworkZone: n.zone, Gateway: prefix.Addr().Next().String()}},
		Servers:       core.Each(s.serversOn(n), idOf),
		LoadBalancers: core.Each(s.balancers.where(func(lb *balancer) bool { return lb.network == n }), idOf),
	}
}

// checkRoom refuses a server that the network cannot take.
func (s *Sandbox) checkRoom(n *network, srv *server) *reply {
	if n.zone != srv.location.zone {
		return unprocessable("no_subnet_available", "the network has no subnet in the zone %s", srv.location.zone)
	}
	return overQuota("network member", len(s.serversOn(n)), maxNetworkMembers)
}

// plug gives the server an interface with that address, or with any address if that is the zero value.
func (s *Sandbox) plug(srv *server, n *network, address netip.Addr) {
	if s.servers.items[srv.id] == nil {
		return
	}
	if !address.IsValid() {
		// A subnet has far more addresses than a network has members.
		address, _ = n.addresses.Next()
	}
	n.addresses.Used[address] = true
	srv.nics = append(srv.nics, &nic{network: n, address: address})
	srv.guest.Sync()
	s.syncSelectors()
}

func (s *Sandbox) attachToNetwork(c *call, srv *server) *reply {
	var in schema.ServerActionAttachToNetworkRequest
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	n, refusal := s.networks.get(in.Network)
	if refusal != nil {
		return refusal
	}
	var address netip.Addr
	if in.IP != nil {
		address, _ = netip.ParseAddr(*in.IP)
	}
	subnet := n.addresses.Prefix.String()
	switch {
	case srv.nicOn(n) != nil:
		return unprocessable("server_already_attached", "the server is already attached to the network")
	case len(in.AliasIPs) > 0:
		return invalid("alias_ips", "not simulated by the sandbox")
	case valueOr(in.IPRange, subnet) != subnet:
		return invalid("ip_range", "not a subnet of the network")
	case in.IP != nil && !n.addresses.Usable(address):
		return invalid("ip", "not in a subnet of the network")
	case n.addresses.Used[address]:
		return unprocessable("ip_not_available", "the IP %s is not available", address)
	}
	if refusal := s.checkRoom(n, srv); refusal != nil {
		return refusal
	}
	// The address is held from now, so that no second request gets it.
	if address.IsValid() {
		n.addresses.Used[address] = true
	}
	a := s.begin("attach_to_network", &srv.object)
	answer := created(schema.ActionGetResponse{Action: a.state})
	s.After(s.actionTime(), func() {
		delete(n.addresses.Used, address)
		a.finish(func() { s.plug(srv, n, address) })
	})
	return answer
}

func (s *Sandbox) detachFromNetwork(c *call, srv *server) *reply {
	var in schema.ServerActionDetachFromNetworkRequest
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	plugged := srv.nicOn(s.networks.items[in.Network])
	if plugged == nil {
		return unprocessable("server_not_attached_to_network", "the server is not attached to the network")
	}
	return s.act("detach_from_network", s.actionTime(), func() {
		srv.nics = core.Without(srv.nics, plugged)
		delete(plugged.network.addresses.Used, plugged.address)
		srv.guest.Sync()
		s.syncSelectors()
	}, &srv.object)
}
