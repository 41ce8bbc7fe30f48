package hetznersim

import (
	"cmp"
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// The seeded objects have the same ids in every sandbox, so that examples can spell them out.
// Each kind counts from 1, in the order of the tables below.
const (
	WebPoolID        = "1"
	NetworkID        = 1
	FirewallID       = 1
	PlacementGroupID = 1
	SSHKeyID         = 1
)

const (
	x86    = "x86"
	arm    = "arm"
	europe = "eu-central"

	// demoKey stands in for a public key. Servers run no sshd.
	demoKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA demo"
)

// addAll stores seeded items under the names, with ids from 1.
func (all *collection[T]) addAll(s *Sandbox, names []string, items ...T) []T {
	for i, item := range items {
		item.base().id = int64(i + 1)
		item.base().name = names[i]
		all.add(s, item)
	}
	return items
}

func (s *Sandbox) seed() error {
	locations := s.locations.addAll(s, []string{"fsn1", "nbg1", "hel1", "ash"},
		&location{city: "Falkenstein", country: "DE", zone: europe},
		&location{city: "Nuremberg", country: "DE", zone: europe},
		&location{city: "Helsinki", country: "FI", zone: europe},
		&location{city: "Ashburn, VA", country: "US", zone: "us-east"})
	s.serverTypes.addAll(s, []string{"cx23", "cx33", "cax11"},
		&serverType{architecture: x86, cores: 2, disk: 40, locations: locations},
		&serverType{architecture: x86, cores: 4, disk: 80, locations: locations},
		&serverType{architecture: arm, cores: 2, disk: 40, locations: locations[:3]})
	for _, architecture := range []string{x86, arm} {
		for _, name := range core.Images() {
			s.addImage(name, name, architecture)
		}
		s.addImage("debian-13", "app-v1", architecture)
	}
	s.addImage("", "app-v1", x86).labels["app"] = "snapshot"
	s.createSSHKey(&sshKey{object: object{id: SSHKeyID}}, schema.SSHKeyCreateRequest{Name: "demo", PublicKey: demoKey})

	networks := s.networks.addAll(s, []string{"private", "backend"},
		&network{zone: europe, addresses: s.Subnet(1)},
		&network{zone: europe, addresses: s.Subnet(2)})
	s.firewalls.addAll(s, []string{"web", "admin", "closed"}, &firewall{ports: allPorts}, &firewall{ports: "22"}, &firewall{})
	s.placementGroups.addAll(s, []string{spread}, &placementGroup{})
	return s.seedBalancers(locations[0], networks[0])
}

func (s *Sandbox) addImage(name, behavesLike, architecture string) *image {
	behaviour, known := core.Image(behavesLike)
	if !known {
		panic("sandbox: no built-in image " + behavesLike)
	}
	return s.images.add(s, &image{
		object: object{name: name}, description: cmp.Or(name, behavesLike), architecture: architecture, behaviour: behaviour,
	})
}

// seedBalancers makes web and web-next, and idle, which has no service and no network.
func (s *Sandbox) seedBalancers(home *location, private *network) error {
	small := schema.LoadBalancerType{ID: 1, Name: "lb11", Description: "LB11", MaxServices: 5, MaxTargets: 25, MaxConnections: 10000}
	large := schema.LoadBalancerType{ID: 3, Name: "lb31", Description: "LB31", MaxServices: 30, MaxTargets: 150, MaxConnections: 40000}
	balancers := s.balancers.addAll(s, []string{"web", "web-next", "idle"},
		&balancer{balancerType: large, network: private},
		&balancer{balancerType: small, network: private},
		&balancer{balancerType: small})
	for _, lb := range balancers {
		lb.location = home
		lb.address, _ = s.public.Take()
		if lb.network == nil {
			continue
		}
		lb.private, _ = private.addresses.Take()
		var err error
		if lb.pool, err = s.NewPool(core.AddressPort(lb.address, listenPort), s.Opts.AppPort, core.Check{}); err != nil {
			return fmt.Errorf("starting the load balancer %s: %w", lb.name, err)
		}
	}
	return nil
}
