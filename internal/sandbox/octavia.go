package sandbox

import (
	"cmp"
	"maps"
	"net/http"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

func (s *Sandbox) routeOctavia() {
	s.routeVersions("/load-balancer", http.StatusOK, func() doc {
		return doc{"versions": []doc{s.version("v2.26", "/load-balancer/v2")}}
	})
	balancers := octaviaKind[*balancer]{key: "loadbalancer", title: "Load Balancer", items: s.balancers, view: s.balancerView,
		filters: filters[*balancer]{
			"provider":            equals(func(lb *balancer) string { return lb.provider }),
			"provisioning_status": equals((*balancer).provisioningStatus),
		}}
	listeners := octaviaKind[*listener]{key: "listener", title: "Listener", items: s.listeners, view: (*listener).view,
		filters: filters[*listener]{"loadbalancer_id": equals(func(l *listener) string { return l.balancer.id })}}
	pools := octaviaKind[*pool]{key: "pool", title: "Pool", items: s.pools, view: (*pool).view,
		filters: filters[*pool]{"loadbalancer_id": equals(func(p *pool) string { return p.balancer.id })}}
	monitors := octaviaKind[*monitor]{key: "healthmonitor", title: "Health Monitor", items: s.monitors, view: (*monitor).view,
		filters: filters[*monitor]{"pool_id": equals(func(m *monitor) string { return m.pool.id })}}

	for pattern, h := range map[string]handler{
		"POST /loadbalancers":                 s.createBalancer,
		"GET /loadbalancers":                  balancers.list(s),
		"GET /loadbalancers/{id}":             balancers.with(balancers.show),
		"DELETE /loadbalancers/{id}":          balancers.with(s.deleteBalancer),
		"POST /listeners":                     s.createListener,
		"GET /listeners":                      listeners.list(s),
		"GET /listeners/{id}":                 listeners.with(listeners.show),
		"DELETE /listeners/{id}":              listeners.with(s.deleteListener),
		"POST /pools":                         s.createPool,
		"GET /pools":                          pools.list(s),
		"GET /pools/{id}":                     pools.with(pools.show),
		"DELETE /pools/{id}":                  pools.with(s.deletePool),
		"POST /healthmonitors":                s.createMonitor,
		"GET /healthmonitors":                 monitors.list(s),
		"GET /healthmonitors/{id}":            monitors.with(monitors.show),
		"DELETE /healthmonitors/{id}":         monitors.with(s.deleteMonitor),
		"POST /pools/{id}/members":            pools.with(s.createMember),
		"GET /pools/{id}/members":             pools.with(s.listMembers),
		"PUT /pools/{id}/members":             pools.with(s.replaceMembers),
		"GET /pools/{id}/members/{member}":    pools.with(s.withMember(showMember)),
		"PUT /pools/{id}/members/{member}":    pools.with(s.withMember(s.updateMember)),
		"DELETE /pools/{id}/members/{member}": pools.with(s.withMember(s.deleteMember)),
	} {
		method, path, _ := strings.Cut(pattern, " ")
		s.route(method, "/load-balancer/v2/lbaas"+path, h)
		s.route(method, "/load-balancer/v2.0/lbaas"+path, h)
	}
}

// octaviaKind describes one kind of Octavia resource.
type octaviaKind[T resource] struct {
	key, title string
	items      map[string]T
	filters    filters[T]
	view       func(T) doc
}

// findOwn differs from find as Octavia does from the other services: another
// project's resource is forbidden rather than missing.
func findOwn[T resource](all map[string]T, p *project, title, id string) (T, *reply) {
	item, exists := all[id]
	if !exists {
		return item, notFound("%s %s not found.", title, id)
	}
	if !item.base().visibleTo(p) {
		return item, refuse(http.StatusForbidden, "Policy does not allow this request to be performed.")
	}
	return item, nil
}

func (k octaviaKind[T]) with(h func(*call, T) *reply) handler {
	return func(c *call) *reply {
		item, refusal := findOwn(k.items, c.project, k.title, c.PathValue("id"))
		if refusal != nil {
			return refusal
		}
		return h(c, item)
	}
}

func (k octaviaKind[T]) show(c *call, item T) *reply {
	return respond(http.StatusOK, doc{k.key: selectFields(c, k.view(item))})
}

func (k octaviaKind[T]) list(s *Sandbox) handler {
	known := commonFilters(k.filters)
	return func(c *call) *reply {
		if key := known.unknown(c.query); key != "" {
			return badRequest("Supplied filter argument '%s' is not valid.", key)
		}
		return list(s, c, listing[T]{
			key: k.key + "s", items: k.items, filters: known, order: oldestFirst,
			view:      func(item T) doc { return selectFields(c, k.view(item)) },
			badMarker: func(id string) *reply { return badRequest("Supplied pagination marker '%s' is not valid.", id) },
		})
	}
}

// refuseIfBusy blames the resource named, although it is the load balancer
// that is locked.
func (lb *balancer) refuseIfBusy(title, id string) *reply {
	if lb.provisioningStatus() == statusActive {
		return nil
	}
	return conflict("%s %s is immutable and cannot be updated.", title, id)
}

func (o *object) octaviaView(provisioning string, view doc) doc {
	const layout = "2006-01-02T15:04:05"
	common := doc{
		"id": o.id, "name": o.name, "project_id": o.projectID(), "tenant_id": o.projectID(),
		"provisioning_status": provisioning, "operating_status": online, "admin_state_up": true, "tags": []string{},
		"created_at": o.created.UTC().Format(layout), "updated_at": o.updated.UTC().Format(layout),
	}
	maps.Copy(common, view)
	return common
}

func link[T resource](item T) doc { return doc{"id": item.base().id} }

// accepted answers with the new resource as it is before its change is applied.
func (s *Sandbox) accepted(lb *balancer, key string, view doc, apply func()) *reply {
	s.reconfigure(lb, apply)
	return respond(http.StatusCreated, doc{key: view})
}

func (s *Sandbox) createBalancer(c *call) *reply {
	var body struct {
		LoadBalancer struct {
			Name      string
			Provider  string
			SubnetID  string `json:"vip_subnet_id"`
			NetworkID string `json:"vip_network_id"`
			Address   string `json:"vip_address"`
		}
	}
	if refusal := c.decode(&body); refusal != nil {
		return refusal
	}
	in := body.LoadBalancer
	provider := cmp.Or(in.Provider, s.opts.LoadBalancerProvider)
	if checkProvider(provider) != nil {
		return badRequest("Provider '%s' is not enabled.", provider)
	}
	if n, ok := find(s.networks, c.project, in.NetworkID); ok {
		in.SubnetID = cmp.Or(in.SubnetID, n.subnet.id)
	}
	vipSubnet, ok := find(s.subnets, c.project, in.SubnetID)
	if !ok {
		return badRequest("Subnet %s not found.", in.SubnetID)
	}
	address, refusal := vipSubnet.allocate(in.Address)
	if refusal != nil {
		return refusal
	}
	lb := &balancer{
		object: s.newObject(c.project, in.Name), provisioning: pendingCreate, provider: provider,
		vip: fixedIP{subnet: vipSubnet, address: address},
	}
	s.balancers[lb.id] = lb
	return s.accepted(lb, "loadbalancer", s.balancerView(lb), func() {})
}

func (s *Sandbox) childrenOf(lb *balancer) (listeners []*listener, pools []*pool) {
	for _, l := range sorted(s.listeners, oldestFirst) {
		if l.balancer == lb {
			listeners = append(listeners, l)
		}
	}
	for _, p := range sorted(s.pools, oldestFirst) {
		if p.balancer == lb {
			pools = append(pools, p)
		}
	}
	return listeners, pools
}

func (s *Sandbox) deleteBalancer(c *call, lb *balancer) *reply {
	listeners, pools := s.childrenOf(lb)
	if len(listeners)+len(pools) > 0 && !strings.EqualFold(c.query.Get("cascade"), "true") {
		return badRequest("Validation failure: Cannot delete Load Balancer %s with children", lb.id)
	}
	if lb.provisioning != statusActive {
		return conflict("Invalid state %s of loadbalancer resource %s", lb.provisioning, lb.id)
	}
	lb.provisioning = pendingDelete
	s.reconfigure(lb, func() {
		for _, p := range pools {
			s.removePool(p)
		}
		for _, l := range listeners {
			l.endpoint.Close()
			delete(s.listeners, l.id)
		}
		delete(lb.vip.subnet.pool.Used, lb.vip.address)
		delete(s.balancers, lb.id)
	})
	return respond(http.StatusNoContent, nil)
}

func (s *Sandbox) balancerView(lb *balancer) doc {
	listeners, pools := s.childrenOf(lb)
	return lb.octaviaView(lb.provisioningStatus(), doc{
		"provider": lb.provider, "listeners": core.Each(listeners, link), "pools": core.Each(pools, link),
		"vip_address": lb.vip.address.String(), "vip_subnet_id": lb.vip.subnet.id, "vip_network_id": lb.vip.subnet.network.id,
	})
}

const (
	protocolHTTP = "HTTP"
	protocolTCP  = "TCP"
)

func (s *Sandbox) createListener(c *call) *reply {
	var body struct {
		Listener struct {
			Name, Protocol string
			BalancerID     string `json:"loadbalancer_id"`
			Port           int    `json:"protocol_port"`
		}
	}
	if refusal := c.decode(&body); refusal != nil {
		return refusal
	}
	in := body.Listener
	lb, refusal := findOwn(s.balancers, c.project, "Load Balancer", in.BalancerID)
	if refusal != nil {
		return refusal
	}
	if in.Protocol != protocolHTTP && in.Protocol != protocolTCP {
		return badRequest("The sandbox has only HTTP and TCP listeners.")
	}
	if refusal := cmp.Or(checkPort("protocol_port", &in.Port), lb.refuseIfBusy("Load Balancer", lb.id)); refusal != nil {
		return refusal
	}
	for _, other := range s.listeners {
		if other.balancer == lb && other.port == in.Port {
			return conflict("Another listener on this Load Balancer is already using protocol %s and port %d", other.protocol, in.Port)
		}
	}
	l := &listener{object: s.newObject(c.project, in.Name), balancer: lb, provisioning: pendingCreate, protocol: in.Protocol, port: in.Port}
	s.listeners[l.id] = l
	// A port that cannot be bound shows as the listener's provisioning status.
	return s.accepted(lb, "listener", l.view(), func() { _ = s.openListener(l) })
}

func (s *Sandbox) deleteListener(_ *call, l *listener) *reply {
	if refusal := l.balancer.refuseIfBusy("Load Balancer", l.balancer.id); refusal != nil {
		return refusal
	}
	l.provisioning = pendingDelete
	s.reconfigure(l.balancer, func() {
		l.endpoint.Close()
		if l.pool != nil {
			l.pool.listener = nil
		}
		delete(s.listeners, l.id)
	})
	return respond(http.StatusNoContent, nil)
}

func checkPort(field string, number *int) *reply {
	if number != nil && (*number < 1 || *number > core.MaxPort) {
		return badRequest("Invalid input for field/attribute %s. Value: '%d'. Value should be between 1 and %d", field, *number, core.MaxPort)
	}
	return nil
}

func (l *listener) view() doc {
	view := doc{"protocol": l.protocol, "protocol_port": l.port, "loadbalancers": []doc{link(l.balancer)}, "default_pool_id": nil}
	if l.pool != nil {
		view["default_pool_id"] = l.pool.id
	}
	return l.octaviaView(l.provisioning, view)
}
