package hetznersim

import (
	"cmp"
	"net/http"
	"net/netip"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	listenPort = 18080

	targetServer   = "server"
	targetSelector = "label_selector"
)

// balancer has one HTTP service, or none if pool is nil.
type balancer struct {
	object
	balancerType schema.LoadBalancerType
	location     *location
	address      netip.Addr
	network      *network
	private      netip.Addr
	pool         *core.Pool
	targets      []*target
	// routed holds the address of each server that the pool knows of.
	routed map[*server]netip.Addr
}

// target is one server, or the servers that a selector picks.
type target struct {
	server   *server
	selector string
	private  bool
}

func (s *Sandbox) routeBalancers() {
	s.balancers = newCollection(s, "load_balancer", s.balancerView, nil)
	s.balancers.routeUpdate(s)
	s.balancers.routeDelete(s, func(lb *balancer) *reply {
		if lb.pool != nil {
			lb.pool.Close()
		}
		delete(s.balancers.items, lb.id)
		return noContent()
	})
	s.balancers.routeAction(s, "add_target", s.addTarget)
	s.balancers.routeAction(s, "remove_target", s.removeTarget)
}

func (s *Sandbox) serversOf(t *target) []*server {
	if t.server != nil {
		return []*server{t.server}
	}
	matches, _ := parseSelector(t.selector)
	return s.servers.where(func(srv *server) bool { return matches(srv.labels) })
}

func (s *Sandbox) balancersOf(srv *server) []*balancer {
	return s.balancers.where(func(lb *balancer) bool { return lb.routed[srv].IsValid() })
}

// addressOf returns where the load balancer reaches a server. It is the zero value if there is no such address.
func (lb *balancer) addressOf(srv *server, private bool) netip.Addr {
	switch n := srv.nicOn(lb.network); {
	case private && n != nil:
		return n.address
	case !private && srv.ipv4 != nil:
		return srv.ipv4.address
	}
	return netip.Addr{}
}

// syncTargets gives the pool the servers that the targets now stand for. A server that leaves finishes its open requests.
func (s *Sandbox) syncTargets(lb *balancer) {
	wanted := map[*server]netip.Addr{}
	for _, t := range lb.targets {
		for _, srv := range s.serversOf(t) {
			if address := lb.addressOf(srv, t.private); address.IsValid() {
				wanted[srv] = address
			}
		}
	}
	before := lb.routed
	lb.routed = wanted
	if lb.pool == nil {
		return
	}
	for srv, address := range before {
		if wanted[srv] != address {
			lb.pool.Release(srv.key())
		}
	}
	for srv, address := range wanted {
		lb.pool.Add(srv.key(), address)
	}
}

// readTarget reads the target that a request names, and looks for it among the load balancer's.
func (s *Sandbox) readTarget(lb *balancer, in schema.LoadBalancerActionAddTargetRequest) (t, existing *target, refusal *reply) {
	t = &target{private: valueOr(in.UsePrivateIP, false)}
	switch {
	case in.Type == targetServer && in.Server != nil:
		if t.server = s.servers.items[in.Server.ID]; t.server == nil {
			refusal = unprocessable("invalid_input", "server with ID %d not found", in.Server.ID)
		}
	case in.Type == targetSelector && in.LabelSelector != nil:
		t.selector = in.LabelSelector.Selector
		_, refusal = parseSelector(t.selector)
	default:
		refusal = invalid("type", "the sandbox simulates only the types server and label_selector")
	}
	for _, other := range lb.targets {
		if other.server == t.server && other.selector == t.selector {
			existing = other
		}
	}
	return t, existing, refusal
}

func (s *Sandbox) addTarget(c *call, lb *balancer) *reply {
	var in schema.LoadBalancerActionAddTargetRequest
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	t, existing, refusal := s.readTarget(lb, in)
	switch {
	case refusal != nil:
		return refusal
	case existing != nil:
		return refuse(http.StatusConflict, "target_already_defined", "target is already defined")
	case t.private && lb.network == nil:
		return unprocessable("load_balancer_not_attached_to_network", "the load balancer is not attached to a network")
	}
	if refusal := cmp.Or(lb.checkServer(t), overQuota("load balancer target", len(lb.routed), lb.balancerType.MaxTargets)); refusal != nil {
		return refusal
	}
	return s.act("add_target", s.Opts.LoadBalancerBusy, func() {
		if t.server == nil || s.servers.items[t.server.id] != nil {
			lb.targets = append(lb.targets, t)
			s.syncTargets(lb)
		}
	}, &lb.object)
}

func (lb *balancer) checkServer(t *target) *reply {
	srv := t.server
	switch {
	case srv == nil:
		return nil
	case srv.location.zone != lb.location.zone:
		return invalid("server", "the server is in another network zone")
	case t.private && srv.nicOn(lb.network) == nil:
		return unprocessable("server_not_attached_to_network", "the server is not attached to the load balancer's network")
	case t.private && srv.running > 0:
		return unprocessable("resolve_cloud_private_targets_error", "the server's private address could not be resolved")
	case !t.private && srv.ipv4 == nil:
		return unprocessable("missing_ipv4", "the server has no public IPv4 address")
	}
	return nil
}

func (s *Sandbox) removeTarget(c *call, lb *balancer) *reply {
	var in schema.LoadBalancerActionAddTargetRequest
	// A removal has the fields of an addition, but for use_private_ip.
	if refusal := cmp.Or(c.decode(&schema.LoadBalancerActionRemoveTargetRequest{}), c.decode(&in)); refusal != nil {
		return refusal
	}
	_, existing, refusal := s.readTarget(lb, in)
	if refusal != nil {
		return refusal
	}
	if existing == nil {
		return unprocessable("load_balancer_target_not_found", "target not found")
	}
	return s.act("remove_target", s.Opts.LoadBalancerBusy, func() {
		lb.targets = core.Without(lb.targets, existing)
		s.syncTargets(lb)
	}, &lb.object)
}

func (s *Sandbox) balancerView(lb *balancer) any {
	view := schema.LoadBalancer{
		ID: lb.id, Name: lb.name, Labels: lb.labels, Created: lb.created, Location: lb.location.view(), LoadBalancerType: lb.balancerType,
		Algorithm:  schema.LoadBalancerAlgorithm{Type: "round_robin"},
		PublicNet:  schema.LoadBalancerPublicNet{Enabled: true, IPv4: schema.LoadBalancerPublicNetIPv4{IP: lb.address.String()}},
		PrivateNet: []schema.LoadBalancerPrivateNet{},
		Services:   []schema.LoadBalancerService{},
		Targets:    core.Each(lb.targets, func(t *target) schema.LoadBalancerTarget { return s.targetView(lb, t) }),
	}
	if lb.network != nil {
		view.PrivateNet = append(view.PrivateNet, schema.LoadBalancerPrivateNet{Network: lb.network.id, IP: lb.private.String()})
	}
	if lb.pool != nil {
		view.Services = append(view.Services, schema.LoadBalancerService{
			Protocol: "http", ListenPort: listenPort, DestinationPort: s.Opts.AppPort, HTTP: &schema.LoadBalancerServiceHTTP{Certificates: []int64{}},
			HealthCheck: &schema.LoadBalancerServiceHealthCheck{
				Protocol: "http", Port: s.Opts.AppPort, Interval: 1, Timeout: 1, Retries: 1,
				HTTP: &schema.LoadBalancerServiceHealthCheckHTTP{Path: "/", StatusCodes: []string{"2??", "3??"}},
			},
		})
	}
	return view
}

func (s *Sandbox) targetView(lb *balancer, t *target) schema.LoadBalancerTarget {
	view := schema.LoadBalancerTarget{UsePrivateIP: t.private, HealthStatus: []schema.LoadBalancerTargetHealthStatus{}}
	if t.server == nil {
		view.Type = targetSelector
		view.LabelSelector = &schema.LoadBalancerTargetLabelSelector{Selector: t.selector}
		view.Targets = core.Each(s.serversOf(t), func(srv *server) schema.LoadBalancerTarget {
			return s.targetView(lb, &target{server: srv, private: t.private})
		})
		return view
	}
	view.Type = targetServer
	view.Server = &schema.LoadBalancerTargetServer{ID: t.server.id}
	if lb.pool != nil {
		view.HealthStatus = append(view.HealthStatus, s.healthView(lb, t.server))
	}
	return view
}

func (s *Sandbox) healthView(lb *balancer, srv *server) schema.LoadBalancerTargetHealthStatus {
	health := lb.pool.Health(srv.key())
	view := schema.LoadBalancerTargetHealthStatus{ListenPort: listenPort, Status: string(health)}
	if health != core.Unhealthy {
		return view
	}
	view.Detail = new("layer4_no_connection")
	if status := s.StatusAt(core.AddressPort(lb.routed[srv], s.Opts.AppPort)); status > http.StatusOK {
		view.Detail = new("unexpected_http_status")
		view.HTTPStatusCode = &status
	}
	return view
}
