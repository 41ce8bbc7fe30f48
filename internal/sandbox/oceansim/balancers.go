package oceansim

import (
	"cmp"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/google/uuid"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// mostDropletsByID is from DigitalOcean's page of limits. A balancer that selects by tag has no such limit.
const mostDropletsByID = 10

type forwardingRule struct {
	EntryProtocol  string `json:"entry_protocol"`
	EntryPort      int    `json:"entry_port"`
	TargetProtocol string `json:"target_protocol"`
	TargetPort     int    `json:"target_port"`
}

func (r forwardingRule) isSimulated() bool {
	isPlain := func(protocol string) bool { return protocol == "http" || protocol == "tcp" }
	return isPlain(r.EntryProtocol) && isPlain(r.TargetProtocol) && min(r.EntryPort, r.TargetPort) > 0 && max(r.EntryPort, r.TargetPort) <= core.MaxPort
}

type healthCheck struct {
	Protocol  string `json:"protocol"`
	Port      int    `json:"port"`
	Path      string `json:"path"`
	Interval  int    `json:"check_interval_seconds"`
	Timeout   int    `json:"response_timeout_seconds"`
	Healthy   int    `json:"healthy_threshold"`
	Unhealthy int    `json:"unhealthy_threshold"`
}

var defaultCheck = healthCheck{Protocol: "http", Port: 80, Path: "/", Interval: 10, Timeout: 5, Healthy: 3, Unhealthy: 5}

// balancer shows no weight, no drain and no health of its droplets.
type balancer struct {
	id, name string
	created  time.Time
	vpc      *vpc
	address  netip.Addr
	rule     forwardingRule
	check    healthCheck
	// A balancer has a tag, or else droplets.
	tag      string
	droplets []*droplet

	pool *core.Pool
	// targets are the droplets that the pool has, or is about to get.
	targets map[*droplet]bool
}

func (s *Sandbox) findBalancer(id string) *balancer {
	return find(s.balancers, func(lb *balancer) bool { return lb.id == id })
}

func (s *Sandbox) membersOf(lb *balancer) []*droplet {
	if lb.tag == "" {
		return lb.droplets
	}
	return core.Filter(s.tagged(lb.tag), func(d *droplet) bool { return d.vpc == lb.vpc })
}

// syncTargets lets a change of members reach the traffic after Options.LoadBalancerBusy, of which the API shows nothing.
// A droplet that leaves may finish its open requests. DigitalOcean's specification does not say whether it may.
func (s *Sandbox) syncTargets(lb *balancer) {
	members := s.membersOf(lb)
	changes := core.Filter(members, func(d *droplet) bool { return !lb.targets[d] })
	changes = append(changes, core.Filter(slices.Collect(maps.Keys(lb.targets)), func(d *droplet) bool { return !slices.Contains(members, d) })...)
	lb.targets = map[*droplet]bool{}
	for _, d := range members {
		lb.targets[d] = true
	}
	for _, d := range changes {
		s.After(s.Opts.LoadBalancerBusy, func() {
			if lb.targets[d] {
				lb.pool.Add(d.key(), d.private)
			} else {
				lb.pool.Release(d.key())
			}
		})
	}
}

// openPool starts the balancer's traffic and checks afresh.
func (s *Sandbox) openPool(lb *balancer) (err error) {
	check := core.Check{
		Interval: time.Duration(lb.check.Interval) * time.Second, Rise: lb.check.Healthy, Fall: lb.check.Unhealthy,
		Port: lb.check.Port, TCP: lb.check.Protocol == "tcp",
	}
	lb.targets = nil
	lb.pool, err = s.NewPool(core.AddressPort(lb.address, lb.rule.EntryPort), lb.rule.TargetPort, check)
	return err
}

func (s *Sandbox) addBalancer(lb *balancer) (err error) {
	if lb.address, err = s.public.Take(); err != nil {
		return err
	}
	if err := s.openPool(lb); err != nil {
		return err
	}
	s.balancers = append(s.balancers, lb)
	return nil
}

func (s *Sandbox) balancerView(lb *balancer) doc {
	return doc{
		"id": lb.id, "name": lb.name, "ip": lb.address.String(), "status": "active", "created_at": timestamp(lb.created),
		"type": "REGIONAL", "network": "EXTERNAL", "size_unit": 1, "algorithm": "round_robin", "project_id": projectID,
		"region": lb.vpc.region.view(), "vpc_uuid": lb.vpc.id, "tag": lb.tag, "droplet_ids": dropletIDs(s.membersOf(lb)),
		"forwarding_rules": []forwardingRule{lb.rule}, "health_check": lb.check, "sticky_sessions": doc{"type": "none"},
	}
}

func (s *Sandbox) routeBalancers() {
	s.routeListing("/v2/load_balancers", func(c *call) *reply { return page(s, c, "load_balancers", s.balancers, s.balancerView) })
	s.route("POST /v2/load_balancers", s.createBalancer)
	s.route("GET /v2/load_balancers/{id}", show("load_balancer", s.findBalancer, s.balancerView))
	s.route("DELETE /v2/load_balancers/{id}", on(s.findBalancer, func(_ *call, lb *balancer) *reply {
		s.balancers = core.Without(s.balancers, lb)
		lb.targets = nil
		lb.pool.Close()
		return noContent()
	}))
	for method, removing := range map[string]bool{http.MethodPost: false, http.MethodDelete: true} {
		s.route(method+" /v2/load_balancers/{id}/droplets", on(s.findBalancer, func(c *call, lb *balancer) *reply {
			droplets, refusal := s.decodeDroplets(c)
			if refusal != nil {
				return refusal
			}
			return cmp.Or(lb.assign(droplets, removing), noContent())
		}))
	}
}

func (lb *balancer) assign(droplets []*droplet, removing bool) *reply {
	members := lb.droplets
	for _, d := range droplets {
		switch {
		case lb.tag != "":
			return unprocessable("Droplets can not be added to or removed from a load balancer that has a tag.")
		case d.vpc != lb.vpc:
			return unprocessable("Droplet %d is not in the load balancer's region and VPC.", d.id)
		}
		members = changed(members, d, removing)
	}
	if len(members) > mostDropletsByID {
		return unprocessable("A load balancer can have no more than %d Droplets by id. Use a tag for more.", mostDropletsByID)
	}
	lb.droplets = members
	return nil
}

func (s *Sandbox) createBalancer(c *call) *reply {
	in := struct {
		Name     string           `json:"name"`
		Region   string           `json:"region"`
		VPC      string           `json:"vpc_uuid"`
		Rules    []forwardingRule `json:"forwarding_rules"`
		Check    healthCheck      `json:"health_check"`
		Droplets []int            `json:"droplet_ids"`
		Tag      string           `json:"tag"`
	}{Check: defaultCheck}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	network := s.vpcIn(findRegion(in.Region), in.VPC)
	switch {
	case network == nil:
		return unprocessable("invalid region or VPC")
	case len(in.Rules) != 1 || !in.Rules[0].isSimulated():
		return unsimulated("a load balancer with other than one forwarding rule, of http or tcp")
	case min(in.Check.Interval, in.Check.Healthy, in.Check.Unhealthy, in.Check.Port) < 1 || in.Check.Port > core.MaxPort:
		return unprocessable("invalid health_check")
	case in.Tag != "" && checkTags(in.Tag) != nil:
		return unprocessable("%v", checkTags(in.Tag))
	}
	lb := &balancer{id: uuid.NewString(), name: in.Name, created: time.Now(), vpc: network, rule: in.Rules[0], check: in.Check, tag: in.Tag}
	droplets, refusal := s.findDroplets(in.Droplets)
	if refusal = cmp.Or(refusal, lb.assign(droplets, false)); refusal != nil {
		return refusal
	}
	if err := s.addBalancer(lb); err != nil {
		return unprocessable("%v", err)
	}
	return respond(http.StatusAccepted, doc{"load_balancer": s.balancerView(lb)})
}
