package sandbox

import (
	"net/netip"
)

func (s *Sandbox) powerOn(srv *server) {
	srv.power = powerRunning
	srv.guest.PowerOn(srv.hostname)
}

// syncSockets makes the sockets of a server, if there is one, match its state.
func (srv *server) syncSockets() {
	if srv != nil {
		srv.guest.Sync()
	}
}

// reachableAt returns the addresses at which traffic gets to the server.
func (srv *server) reachableAt() []netip.Addr {
	if srv.hypervisorDead {
		return nil
	}
	var addresses []netip.Addr
	for _, p := range srv.ports {
		if !p.admitsTraffic() {
			continue
		}
		for _, ip := range p.fixedIPs {
			addresses = append(addresses, ip.address)
		}
		for _, f := range p.floatingIPs {
			// A floating IP stays with an address that its port has dropped, and then leads nowhere.
			if p.hasFixedIP("ip_address=" + f.fixed.String()) {
				addresses = append(addresses, f.address)
			}
		}
	}
	return addresses
}
