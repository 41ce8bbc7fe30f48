package sandbox

import (
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// plugNICs binds the server's ports, and makes those that are missing.
func (s *Sandbox) plugNICs(srv *server) bool {
	for _, n := range srv.nics {
		p := s.ports[n.portID]
		if n.network != nil {
			p = s.makePort(srv, n)
		}
		if p == nil {
			return false
		}
		// A port that names another device is lost to both servers: Nova
		// cleans up after the loser by unbinding it.
		taken := p.deviceID != ""
		s.unplug(p)
		if taken {
			return false
		}
		if p.deferred && len(p.fixedIPs) == 0 && s.replaceFixedIPs(p, []fixedIPInput{{}}) != nil {
			return false
		}
		p.server = srv
		p.madeByNova = n.network != nil
		p.deviceID = srv.id
		p.deviceOwner = "compute:" + srv.zone
		p.revise()
		srv.ports = append(srv.ports, p)
	}
	return true
}

// makePort makes a port with the user's own rights, or returns nil.
func (s *Sandbox) makePort(srv *server, n nic) *port {
	traits := n.network.traits
	if traits.GuaranteedBandwidth {
		return nil
	}
	in := portInput{NetworkID: n.network.id}
	if n.fixedIP != "" {
		in.FixedIPs = []fixedIPInput{{IPAddress: n.fixedIP}}
	}
	if !slices.Equal(srv.securityGroups, s.defaultSecurityGroups(srv.project)) {
		ids := core.Each(srv.securityGroups, idOf)
		in.SecurityGroups = &ids
	}
	p, _ := s.createPort(srv.project, in)
	return p
}

func (s *Sandbox) unplug(p *port) {
	srv := p.server
	if srv == nil {
		return
	}
	p.server = nil
	p.deviceID = ""
	p.deviceOwner = ""
	p.revise()
	srv.ports = core.Without(srv.ports, p)
	srv.syncSockets()
}

// releasePorts unbinds the ports that the server was given. Nova finds the
// others by their device_id, so a port that no longer names the server survives.
func (s *Sandbox) releasePorts(srv *server) {
	for _, p := range s.ports {
		given := p.server == srv && !p.madeByNova
		if p.deviceID == srv.id && !given {
			s.removePort(p)
		}
	}
	for _, p := range srv.ports {
		id := p.deviceID
		owner := p.deviceOwner
		s.unplug(p)
		if p.madeByNova {
			p.deviceID = id
			p.deviceOwner = owner
		}
	}
}
