package hetznersim

import (
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// Servers returns the servers, oldest first. Their addresses are the public IPv4 address, the private ones, and the floating IPs.
func (s *Sandbox) Servers() []core.Server {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return core.Each(s.servers.sorted(), func(srv *server) core.Server {
		var public []string
		if srv.ipv4 != nil {
			public = append(public, srv.ipv4.text())
		}
		private := core.Each(srv.nics, func(n *nic) string { return n.address.String() })
		return core.Server{
			ID: srv.key(), Name: srv.name, Image: srv.image.description, Status: srv.status, Location: srv.location.name,
			UserData: srv.userData, Labels: maps.Clone(srv.labels), Serving: srv.guest.Serving(),
			Addresses: slices.Concat(public, private, core.Each(s.floatingIPsOf(srv), (*floatingIP).text)),
			Volumes:   core.Each(s.volumesOf(srv), (*volume).key),
		}
	})
}

// Objects returns "KIND ID NAME" for each thing that a client could leak.
func (s *Sandbox) Objects() []string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	lines := slices.Concat(
		s.servers.lines(), s.volumes.lines(), s.primaryIPs.lines(), s.floatingIPs.lines(), s.placementGroups.lines(), s.sshKeys.lines())
	for _, lb := range s.balancers.sorted() {
		for _, t := range lb.targets {
			if t.server != nil {
				lines = append(lines, "target "+t.server.key()+" "+lb.name)
			}
		}
	}
	return lines
}

func (all *collection[T]) lines() []string {
	return core.Each(all.sorted(), func(item T) string { return all.kind + " " + item.base().key() + " " + item.base().name })
}

// mustFind panics on an unknown name. Names are literals in tests, where a typo
// that gave an empty result would make an assertion pass for nothing.
func (all *collection[T]) mustFind(nameOrID string) T {
	item, found := all.named(nameOrID)
	if !found {
		panic("sandbox: no " + all.kind + " " + nameOrID)
	}
	return item
}

// PoolID returns the id of a load balancer.
func (s *Sandbox) PoolID(name string) string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return s.balancers.mustFind(name).key()
}

// PoolURL returns the address of a load balancer, with no final slash.
func (s *Sandbox) PoolURL(name string) string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return "http://" + core.AddressPort(s.balancers.mustFind(name).address, listenPort).String()
}

// PoolServers returns the ids of the servers behind a load balancer, oldest first.
func (s *Sandbox) PoolServers(name string) []string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	lb := s.balancers.mustFind(name)
	return core.Each(s.servers.where(func(srv *server) bool { return lb.routed[srv].IsValid() }), (*server).key)
}
