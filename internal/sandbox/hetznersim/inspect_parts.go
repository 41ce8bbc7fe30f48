package hetznersim

import (
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// Part is a snapshot of a volume or a primary IP. ServerID is "" while no server has it.
type Part struct {
	Kind, ID, ServerID string
	Labels             map[string]string
}

func (o *object) asPartOf(srv *server) Part {
	part := Part{Kind: o.kind, ID: o.key(), Labels: maps.Clone(o.labels)}
	if srv != nil {
		part.ServerID = srv.key()
	}
	return part
}

// Parts returns the volumes and then the primary IPs, oldest first.
func (s *Sandbox) Parts() []Part {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return slices.Concat(
		core.Each(s.volumes.sorted(), func(v *volume) Part { return v.asPartOf(v.server) }),
		core.Each(s.primaryIPs.sorted(), func(ip *primaryIP) Part { return ip.asPartOf(ip.server) }),
	)
}

// HealthyServers returns those of the PoolServers that get traffic.
func (s *Sandbox) HealthyServers(name string) []string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	lb := s.balancers.mustFind(name)
	return core.Each(s.servers.where(func(srv *server) bool { return lb.pool.Health(srv.key()) == core.Healthy }), (*server).key)
}
