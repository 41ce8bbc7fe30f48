package oceansim

import (
	"fmt"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// What every sandbox starts with.
const (
	Region = "fra1"
	Size   = "s-1vcpu-1gb"
	TeamID = "00000000-0000-4000-8000-000000000042"

	// The load balancer WebPoolID selects the droplets with BalancerTag, and so takes a group of any size. WebNextPoolID takes ten, by id.
	WebPoolID     = "00000000-0000-4000-8000-000000000001"
	WebNextPoolID = "00000000-0000-4000-8000-000000000002"
	BalancerTag   = "lb-web"

	// FirewallID admits all of TCP, and AdminFirewallID only SSH. TagFirewallID is like the first, and guards the droplets with FirewallTag.
	FirewallID      = "00000000-0000-4000-8000-000000000011"
	AdminFirewallID = "00000000-0000-4000-8000-000000000012"
	TagFirewallID   = "00000000-0000-4000-8000-000000000013"
	FirewallTag     = "fw-web"

	// VPCID is a VPC in Region that is not its default.
	VPCID = "00000000-0000-4000-8000-000000000021"
	// SnapshotID is a private image that exists only in Region, and needs a disk of 50 GB.
	SnapshotID = 2

	SSHKeyID          = 1
	SSHKeyFingerprint = "18:0d:ae:aa:62:a7:6e:74:56:99:b9:fe:aa:1c:49:50"
)

const (
	accountID = "00000000-0000-4000-8000-000000000041"
	projectID = "00000000-0000-4000-8000-000000000043"
	// Nobody has the private half of demoKey.
	demoKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIMVt5AbTXYl4Nt9cAGbtfyus9LeximMFGG3O3LODwoc1 demo"
	// firstID gives ids as many digits as real ones have.
	firstID = 500_000_000
)

var seeded = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

func (s *Sandbox) seed() error {
	s.public = s.Subnet(0)
	s.vpcs = []*vpc{{id: VPCID, name: "backend", region: findRegion(Region), addresses: s.Subnet(1)}}
	for i, r := range regions {
		id := fmt.Sprintf("00000000-0000-4000-8000-00000000003%d", i)
		s.vpcs = append(s.vpcs, &vpc{id: id, name: "default-" + r.slug, region: r, isDefault: true, addresses: s.Subnet(2 + i)})
	}
	s.keys = []*sshKey{{id: SSHKeyID, name: "demo", fingerprint: SSHKeyFingerprint, public: demoKey}}
	s.makeTags(BalancerTag, FirewallTag)
	s.seedImages()
	s.firewalls = []*firewall{
		seededFirewall(FirewallID, "web", "0"),
		seededFirewall(AdminFirewallID, "admin", "22"),
		seededFirewall(TagFirewallID, "web-tag", "0", FirewallTag),
	}
	return s.seedBalancers()
}

func (s *Sandbox) seedImages() {
	publish := func(slug, like string) {
		s.images = append(s.images, &image{
			id: s.nextID(), name: slug, slug: slug, public: true, regions: allRegions, minDisk: 7, behaviour: behaviourOf(like), created: seeded,
		})
	}
	for _, name := range core.Images() {
		publish(name, name)
	}
	publish("debian-13-x64", "app-v1")
	s.images = append(s.images, &image{
		id: SnapshotID, name: "app-snapshot", regions: []string{Region}, minDisk: 50, behaviour: behaviourOf("app-v1"), created: seeded,
	})
}

func behaviourOf(name string) core.Behaviour {
	behaviour, known := core.Image(name)
	if !known {
		panic("oceansim: there is no image " + name)
	}
	return behaviour
}

func seededFirewall(id, name, ports string, tags ...string) *firewall {
	anywhere := &ruleTarget{Addresses: []string{"0.0.0.0/0"}}
	return &firewall{
		id: id, name: name, created: seeded, tags: append([]string{}, tags...),
		inbound:  []firewallRule{{Protocol: "tcp", Ports: ports, Sources: anywhere}},
		outbound: []firewallRule{{Protocol: "tcp", Ports: "0", Destinations: anywhere}},
	}
}

// seedBalancers gives them checks that are quicker than the defaults, so that a roll takes seconds.
func (s *Sandbox) seedBalancers() error {
	const entryPort = 18080
	for _, lb := range []*balancer{{id: WebPoolID, name: "web", tag: BalancerTag}, {id: WebNextPoolID, name: "web-next"}} {
		lb.created = seeded
		lb.vpc = s.vpcIn(findRegion(Region), "")
		lb.rule = forwardingRule{EntryProtocol: "http", EntryPort: entryPort, TargetProtocol: "http", TargetPort: s.Opts.AppPort}
		lb.check = healthCheck{Protocol: "http", Port: s.Opts.AppPort, Path: "/", Interval: 1, Timeout: 1, Healthy: 2, Unhealthy: 2}
		if err := s.addBalancer(lb); err != nil {
			return fmt.Errorf("starting the load balancer %s: %w", lb.name, err)
		}
	}
	return nil
}
