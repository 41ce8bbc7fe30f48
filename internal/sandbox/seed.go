package sandbox

import (
	"fmt"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// The ids of demo's load balancer and its pools are the same in every sandbox,
// so that examples can spell them out.
const (
	LoadBalancerID    = "00000000-0000-4000-8000-000000000010"
	WebPoolID         = "00000000-0000-4000-8000-000000000001"
	WebNextPoolID     = "00000000-0000-4000-8000-000000000002"
	UnmonitoredPoolID = "00000000-0000-4000-8000-000000000003"
)

var seededPools = []struct {
	id, name  string
	port      int
	monitored bool
}{
	{WebPoolID, "web", 18080, true},
	{WebNextPoolID, "web-next", 18081, true},
	{UnmonitoredPoolID, "unmonitored", 18082, false},
}

// PoolNames returns the names of the pools that every sandbox starts with.
func PoolNames() []string {
	var names []string
	for _, p := range seededPools {
		names = append(names, p.name)
	}
	return names
}

func (s *Sandbox) seed() error {
	for _, name := range core.Images() {
		s.addImage(name, name)
	}
	for _, name := range []string{"demo", "alt"} {
		p := &project{id: ProjectID(name), name: name, userID: UserID(name), keyPairs: map[string]string{name: placeholderKey}}
		s.projects = append(s.projects, p)
		s.addNetwork(p, "private").routed = true
		s.addNetwork(p, "backend").routed = true
		s.addNetwork(p, "isolated")
		for _, group := range []string{"default", "web", "closed"} {
			g := &securityGroup{object: s.newObject(p, group), open: group != "closed"}
			s.securityGroups[g.id] = g
		}
	}
	s.demo = s.projects[0]

	public := s.addNetwork(nil, "public")
	public.external = true
	// Tenants see the external network, but not its subnet.
	delete(s.subnets, public.subnet.id)

	for _, seeded := range []struct {
		owner  *project
		name   string
		traits NetworkTraits
	}{
		{nil, "shared", NetworkTraits{Shared: true}},
		{s.demo, "routed", NetworkTraits{LateAddresses: true}},
		{s.demo, "unsecured", NetworkTraits{NoPortSecurity: true}},
		{s.demo, "guaranteed", NetworkTraits{GuaranteedBandwidth: true}},
	} {
		n := s.addNetwork(seeded.owner, seeded.name)
		n.routed = true
		n.traits = seeded.traits
	}
	s.addImage("app-community", "app-v1").community = true
	return s.seedBalancer()
}

// addNetwork gives a new network the next /20 of the sandbox's range.
func (s *Sandbox) addNetwork(p *project, name string) *network {
	n := &network{object: s.newObject(p, name)}
	n.subnet = &subnet{object: s.newObject(p, name), network: n, pool: s.Subnet(len(s.networks))}
	s.networks[n.id] = n
	s.subnets[n.subnet.id] = n.subnet
	return n
}

func (s *Sandbox) seedBalancer() error {
	private, _ := findNamed(s.subnets, s.demo, "private")
	vip, _ := private.allocate("")
	lb := &balancer{
		object:       s.newObject(s.demo, "web"),
		provisioning: statusActive,
		provider:     s.opts.LoadBalancerProvider,
		vip:          fixedIP{subnet: private, address: vip},
	}
	lb.id = LoadBalancerID
	s.balancers[lb.id] = lb

	for _, seeded := range seededPools {
		if err := s.addPool(lb, seeded.id, seeded.name, seeded.port, seeded.monitored); err != nil {
			return err
		}
	}
	return nil
}

// addPool gives a load balancer a pool behind a listener of its own.
func (s *Sandbox) addPool(lb *balancer, id, name string, port int, monitored bool) error {
	l := &listener{object: s.newObject(s.demo, name), balancer: lb, protocol: protocolHTTP, port: port}
	p := &pool{
		object: s.newObject(s.demo, name), balancer: lb, provisioning: statusActive, protocol: protocolHTTP,
		listener: l, members: map[string]*member{},
	}
	p.id = id
	l.pool = p
	s.listeners[l.id] = l
	s.pools[p.id] = p
	if monitored {
		p.monitor = &monitor{object: s.newObject(s.demo, name), pool: p, provisioning: statusActive, monitorInput: monitorInput{
			Type: "HTTP", Delay: 1, Timeout: 1, MaxRetries: 1, MaxRetriesDown: 1, URLPath: "/", ExpectedCodes: "200",
		}}
		s.monitors[p.monitor.id] = p.monitor
	}
	if err := s.openListener(l); err != nil {
		return fmt.Errorf("starting the listener of pool %s: %w", name, err)
	}
	return nil
}
