package oceansim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// Volume is a snapshot of a volume.
type Volume struct {
	ID, Name, DropletID string
	Tags                []string
	// UncleanDetachments counts the times that it left a guest that had not been shut down.
	UncleanDetachments int
}

func (d *droplet) key() string { return strconv.Itoa(d.id) }

// Servers returns the droplets, oldest first, with those that the API does not show yet and those being deleted.
// A droplet's addresses are its public, its private and its reserved one.
func (s *Sandbox) Servers() []core.Server {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return core.Each(s.droplets, func(d *droplet) core.Server {
		return core.Server{
			ID: d.key(), Name: d.name, Image: d.image.name, Status: d.status, Location: d.vpc.region.slug, UserData: d.userData,
			Tags: slices.Clone(d.tags), Addresses: core.Each(s.addresses(d), netip.Addr.String), Volumes: s.volumeIDs(d), Serving: d.guest.Serving(),
		}
	})
}

// Volumes returns the volumes, oldest first.
func (s *Sandbox) Volumes() []Volume {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return core.Each(s.volumes, func(v *volume) Volume {
		snapshot := Volume{ID: v.id, Name: v.Name, Tags: slices.Clone(v.tags), UncleanDetachments: v.unclean}
		if v.droplet != nil {
			snapshot.DropletID = v.droplet.key()
		}
		return snapshot
	})
}

// Tags returns the account's tags, oldest first.
func (s *Sandbox) Tags() []string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return slices.Clone(s.tags)
}

// Objects returns "KIND ID NAME" for each droplet, volume, reserved IP, tag and droplet of a load balancer.
func (s *Sandbox) Objects() []string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	all := slices.Concat(
		core.Each(s.droplets, func(d *droplet) string { return fmt.Sprintf("server %d %s", d.id, d.name) }),
		core.Each(s.volumes, func(v *volume) string { return fmt.Sprintf("volume %s %s", v.id, v.Name) }),
		core.Each(s.reservedIPs, func(ip *reservedIP) string { return fmt.Sprintf("reserved-ip %[1]s %[1]s", ip.address) }),
		core.Each(s.tags, func(tag string) string { return fmt.Sprintf("tag %[1]s %[1]s", tag) }),
	)
	for _, lb := range s.balancers {
		all = append(all, core.Each(s.membersOf(lb), func(d *droplet) string { return fmt.Sprintf("target %d %s", d.id, lb.name) })...)
	}
	return all
}

// mustFindBalancer panics on an unknown name. Names are literals in tests, where a typo
// that gave an empty result would make an assertion pass for nothing.
func (s *Sandbox) mustFindBalancer(name string) *balancer {
	lb := cmp.Or(s.findBalancer(name), find(s.balancers, func(lb *balancer) bool { return lb.name == name }))
	if lb == nil {
		panic("oceansim: there is no load balancer " + name)
	}
	return lb
}

// PoolID returns the id of a load balancer. Like every method that takes a name, it panics if there is no such thing.
func (s *Sandbox) PoolID(name string) string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return s.mustFindBalancer(name).id
}

// PoolURL returns the address of a load balancer, with no final slash.
func (s *Sandbox) PoolURL(name string) string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return s.mustFindBalancer(name).pool.URL()
}

// PoolServers returns the ids of the droplets that a load balancer has.
func (s *Sandbox) PoolServers(name string) []string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return core.Each(s.membersOf(s.mustFindBalancer(name)), (*droplet).key)
}

// HealthyServers returns those of the PoolServers that get traffic.
func (s *Sandbox) HealthyServers(name string) []string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	lb := s.mustFindBalancer(name)
	return core.Filter(core.Each(s.membersOf(lb), (*droplet).key), func(key string) bool { return lb.pool.Health(key) == core.Healthy })
}

// FirewallDroplets returns the ids of the droplets that a firewall guards now, by id or by tag.
func (s *Sandbox) FirewallDroplets(id string) []string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	f := s.findFirewall(id)
	if f == nil {
		panic("oceansim: there is no firewall " + id)
	}
	return core.Each(core.Filter(s.droplets, f.guards), (*droplet).key)
}
