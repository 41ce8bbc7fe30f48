package sandbox

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

type network struct {
	object
	subnet   *subnet
	external bool
	// routed is whether a router joins it to the external network.
	routed bool
	traits NetworkTraits
}

// NetworkTraits are the ways in which a network can differ from a project's plain one.
type NetworkTraits struct {
	// Shared makes it another project's network. Neutron's policy then forbids
	// choosing an address, address pairs and port security.
	Shared bool
	// LateAddresses makes it a routed provider network: a port that names no
	// subnet or address gets its address only when a server binds it.
	LateAddresses bool
	// NoPortSecurity turns port security off for new ports.
	NoPortSecurity bool
	// GuaranteedBandwidth gives its ports a resource request, which Nova takes
	// only from microversion 2.72, and only on ports that it did not make.
	GuaranteedBandwidth bool
}

type subnet struct {
	object
	network *network
	pool    *core.AddressPool
}

type securityGroup struct {
	object
	// open is whether it lets all traffic in, as opposed to none.
	open bool
}

const neutronRoot = "/network/v2.0/"

// collection describes one kind of Neutron resource.
type collection[T resource] struct {
	// path is its URL segment, key its name in JSON and title its name in errors.
	path, key, title string
	items            map[string]T
	filters          filters[T]
	view             func(T) doc
}

func (k collection[T]) missing(id string) *reply {
	return notFound("%s %s could not be found.", k.title, id).ofKind(strings.ReplaceAll(k.title, " ", "") + "NotFound")
}

func (k collection[T]) with(s *Sandbox, h func(*call, T) *reply) handler {
	return func(c *call) *reply {
		item, ok := find(readable(s, c, k.path, k.items), c.project, c.PathValue("id"))
		if !ok {
			return k.missing(c.PathValue("id"))
		}
		return h(c, item)
	}
}

// routeReads registers the collection's list and show.
func (k collection[T]) routeReads(s *Sandbox) {
	s.route("GET", neutronRoot+k.path, func(c *call) *reply {
		if key := k.filters.unknown(c.query); key != "" {
			return badRequest("['%s'] is invalid attribute for filtering", key)
		}
		return list(s, c, listing[T]{
			key: k.key + "s", items: listed(s, k.path, k.items), filters: k.filters, order: byID, badMarker: k.missing,
			view: func(item T) doc { return selectFields(c, k.view(item)) },
		})
	})
	s.route("GET", neutronRoot+k.path+"/{id}", k.with(s, func(c *call, item T) *reply {
		return respond(http.StatusOK, doc{k.key: selectFields(c, k.view(item))})
	}))
}

func (s *Sandbox) routeNeutron() {
	s.routeVersions("/network", http.StatusOK, func() doc { return doc{"versions": []doc{s.version("v2.0", "/network/v2.0")}} })
	collection[*network]{
		path: "networks", key: "network", title: "Network", items: s.networks, view: (*network).view,
		filters: commonFilters(filters[*network]{
			"status":          equals(func(*network) string { return statusActive }),
			"shared":          equals(func(n *network) string { return strconv.FormatBool(n.traits.Shared) }),
			"router:external": equals(func(n *network) string { return strconv.FormatBool(n.external) }),
		}),
	}.routeReads(s)
	collection[*subnet]{
		path: "subnets", key: "subnet", title: "Subnet", items: s.subnets, view: (*subnet).view,
		filters: commonFilters(filters[*subnet]{
			"network_id": equals(func(n *subnet) string { return n.network.id }),
			"cidr":       equals(func(n *subnet) string { return n.pool.Prefix.String() }),
			"ip_version": equals(func(*subnet) string { return "4" }),
		}),
	}.routeReads(s)
	collection[*securityGroup]{
		path: "security-groups", key: "security_group", title: "Security Group", items: s.securityGroups,
		view: (*securityGroup).view, filters: commonFilters[*securityGroup](nil),
	}.routeReads(s)
	s.routePorts()
	s.routeFloatingIPs()
	s.route("GET", neutronRoot+"quotas/{project}", s.showQuota)
	s.route("GET", neutronRoot+"quotas/{project}/details", s.showQuota)
	s.route("GET", neutronRoot+"quotas/{project}/details.json", s.showQuota)
}

// neutronView adds the fields that every Neutron resource has.
func (o *object) neutronView(view doc) doc {
	view["id"] = o.id
	view["project_id"] = o.projectID()
	view["tenant_id"] = o.projectID()
	view["created_at"] = timestamp(o.created)
	view["updated_at"] = timestamp(o.updated)
	view["tags"] = []string{}
	return view
}

func (n *network) view() doc {
	view := n.neutronView(doc{
		"name": n.name, "description": "", "status": statusActive, "admin_state_up": true, "shared": n.traits.Shared, "mtu": 1500,
		"subnets": []string{n.subnet.id}, "router:external": n.external, "port_security_enabled": !n.traits.NoPortSecurity,
		"l2_adjacency": !n.traits.LateAddresses, "qos_policy_id": n.qosPolicyID(),
	})
	if n.traits.Shared {
		view["project_id"] = ProjectID("admin")
		view["tenant_id"] = ProjectID("admin")
	}
	return view
}

func (n *network) qosPolicyID() any {
	if !n.traits.GuaranteedBandwidth {
		return nil
	}
	return stableID("qos/" + n.id)
}

func (n *subnet) view() doc {
	return n.neutronView(doc{
		"name": n.name, "description": "", "network_id": n.network.id, "ip_version": 4, "enable_dhcp": true,
		"cidr": n.pool.Prefix.String(), "gateway_ip": n.pool.Prefix.Addr().Next().String(),
	})
}

func (g *securityGroup) view() doc {
	rules := []doc{}
	if g.open {
		rules = append(rules, doc{"id": stableID(g.id), "security_group_id": g.id, "direction": "ingress", "ethertype": "IPv4"})
	}
	return g.neutronView(doc{"name": g.name, "description": "", "stateful": true, "security_group_rules": rules})
}

func (s *Sandbox) defaultSecurityGroups(p *project) []*securityGroup {
	group, _ := findNamed(s.securityGroups, p, "default")
	return []*securityGroup{group}
}

func (s *Sandbox) showQuota(c *call) *reply {
	if c.PathValue("project") != c.project.id {
		return refuse(http.StatusForbidden, "Only admin is authorized to access quotas for another tenant").ofKind("AdminRequired")
	}
	entry := func(limit, used int) any {
		limit = cmp.Or(limit, -1)
		if strings.Contains(c.URL.Path, "/details") {
			return doc{"limit": limit, "used": used, "reserved": 0}
		}
		return limit
	}
	return respond(http.StatusOK, doc{"quota": doc{
		"port":       entry(s.opts.Quota.Ports, countOwned(s.ports, c.project)),
		"floatingip": entry(s.opts.Quota.FloatingIPs, countOwned(s.floatingIPs, c.project)),
	}})
}

func overQuota(kind string) *reply {
	return conflict("Quota exceeded for resources: ['%s'].", kind).ofKind("OverQuota")
}

func checkLength(field string, value *string) *reply {
	if value != nil && utf8.RuneCountInString(*value) > maxName {
		return badRequest("Invalid input for %s. Reason: '%s' exceeds maximum length of %d.", field, *value, maxName)
	}
	return nil
}

// checkRevision applies If-Match. It is atomic here but not in Neutron, so it
// must not be used as a lock.
func checkRevision(c *call, revision int) *reply {
	wanted, given := strings.CutPrefix(c.Header.Get("If-Match"), "revision_number=")
	if given && wanted != strconv.Itoa(revision) {
		return refuse(http.StatusPreconditionFailed, "Constrained to %s, but current revision is %d", wanted, revision).
			ofKind("RevisionNumberConstraintFailed")
	}
	return nil
}
