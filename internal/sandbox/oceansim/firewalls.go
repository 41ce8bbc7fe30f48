package oceansim

import (
	"cmp"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

var firewallName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9.-]+$`)

type firewallRule struct {
	Protocol     string      `json:"protocol"`
	Ports        string      `json:"ports"`
	Sources      *ruleTarget `json:"sources,omitempty"`
	Destinations *ruleTarget `json:"destinations,omitempty"`
}

type ruleTarget struct {
	Addresses []string `json:"addresses,omitempty"`
	Droplets  []int    `json:"droplet_ids,omitempty"`
	Balancers []string `json:"load_balancer_uids,omitempty"`
	Tags      []string `json:"tags,omitempty"`
}

// admits looks at the port alone, as all traffic in the sandbox comes from one machine.
func (r firewallRule) admits(port int) bool {
	from, to, _ := strings.Cut(r.Ports, "-")
	lowest, _ := strconv.Atoi(from)
	highest, _ := strconv.Atoi(cmp.Or(to, from))
	return r.Protocol == "tcp" && (r.Ports == "0" || r.Ports == "all" || (lowest <= port && port <= highest))
}

type firewall struct {
	id, name          string
	created           time.Time
	inbound, outbound []firewallRule
	tags              []string
	// droplets are what the API shows. Until its pending change has ended, a droplet is as it was before.
	droplets []*droplet
	pending  []*firewallChange
}

type firewallChange struct {
	droplet  *droplet
	removing bool
}

func (f *firewall) selects(d *droplet) bool {
	return slices.ContainsFunc(f.tags, func(tag string) bool { return slices.Contains(d.tags, tag) })
}

func (f *firewall) guards(d *droplet) bool {
	if change := find(f.pending, func(c *firewallChange) bool { return c.droplet == d }); change != nil {
		return change.removing || f.selects(d)
	}
	return slices.Contains(f.droplets, d) || f.selects(d)
}

// reachableAt returns the addresses at which traffic reaches the droplet's app. A droplet with no firewall is open.
func (s *Sandbox) reachableAt(d *droplet) []netip.Addr {
	guards := core.Filter(s.firewalls, func(f *firewall) bool { return f.guards(d) })
	admitted := len(guards) == 0
	for _, f := range guards {
		admitted = admitted || slices.ContainsFunc(f.inbound, func(r firewallRule) bool { return r.admits(s.Opts.AppPort) })
	}
	if !admitted {
		return nil
	}
	return s.addresses(d)
}

func (s *Sandbox) findFirewall(id string) *firewall {
	return find(s.firewalls, func(f *firewall) bool { return f.id == id })
}

func (f *firewall) view() doc {
	status := "succeeded"
	if len(f.pending) > 0 {
		status = "waiting"
	}
	return doc{
		"id": f.id, "name": f.name, "status": status, "created_at": timestamp(f.created),
		"inbound_rules": f.inbound, "outbound_rules": f.outbound, "droplet_ids": dropletIDs(f.droplets), "tags": f.tags,
		"pending_changes": core.Each(f.pending, func(c *firewallChange) doc {
			return doc{"droplet_id": c.droplet.id, "removing": c.removing, "status": "waiting"}
		}),
	}
}

func (s *Sandbox) routeFirewalls() {
	s.routeListing("/v2/firewalls", func(c *call) *reply { return page(s, c, "firewalls", s.firewalls, (*firewall).view) })
	s.routeListing("/v2/droplets/{id}/firewalls", on(s.findDroplet, func(c *call, d *droplet) *reply {
		assigned := core.Filter(s.firewalls, func(f *firewall) bool { return slices.Contains(f.droplets, d) || f.selects(d) })
		return page(s, c, "firewalls", assigned, (*firewall).view)
	}))
	s.route("POST /v2/firewalls", s.createFirewall)
	s.route("GET /v2/firewalls/{id}", show("firewall", s.findFirewall, (*firewall).view))
	s.route("DELETE /v2/firewalls/{id}", on(s.findFirewall, func(_ *call, f *firewall) *reply {
		s.firewalls = core.Without(s.firewalls, f)
		return noContent()
	}))
	for method, removing := range map[string]bool{http.MethodPost: false, http.MethodDelete: true} {
		s.route(method+" /v2/firewalls/{id}/droplets", on(s.findFirewall, func(c *call, f *firewall) *reply {
			droplets, refusal := s.decodeDroplets(c)
			if refusal != nil {
				return refusal
			}
			s.assignFirewall(f, droplets, removing)
			return noContent()
		}))
		s.route(method+" /v2/firewalls/{id}/tags", on(s.findFirewall, func(c *call, f *firewall) *reply { return s.retagFirewall(c, f, removing) }))
	}
}

func (s *Sandbox) createFirewall(c *call) *reply {
	var in struct {
		Name     string         `json:"name"`
		Inbound  []firewallRule `json:"inbound_rules"`
		Outbound []firewallRule `json:"outbound_rules"`
		Droplets []int          `json:"droplet_ids"`
		Tags     []string       `json:"tags"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if !firewallName.MatchString(in.Name) || len(in.Inbound)+len(in.Outbound) == 0 {
		return unprocessable("A firewall needs a valid name and at least one rule.")
	}
	droplets, refusal := s.findDroplets(in.Droplets)
	if refusal = cmp.Or(refusal, s.checkTagsExist(in.Tags)); refusal != nil {
		return refusal
	}
	f := &firewall{id: uuid.NewString(), name: in.Name, created: time.Now(), inbound: in.Inbound, outbound: in.Outbound, tags: s.makeTags(in.Tags...)}
	s.assignFirewall(f, droplets, false)
	s.firewalls = append(s.firewalls, f)
	return respond(http.StatusAccepted, doc{"firewall": f.view()})
}

func (s *Sandbox) checkTagsExist(tags []string) *reply {
	for _, tag := range tags {
		if s.findTag(tag) == nil {
			return unprocessable("tag %s does not exist", tag)
		}
	}
	return nil
}

func (s *Sandbox) assignFirewall(f *firewall, droplets []*droplet, removing bool) {
	for _, d := range droplets {
		if slices.Contains(f.droplets, d) != removing {
			continue
		}
		f.droplets = changed(f.droplets, d, removing)
		change := &firewallChange{d, removing}
		f.pending = append(f.pending, change)
		s.After(s.delays.Action, func() { f.pending = core.Without(f.pending, change) })
	}
}

func (s *Sandbox) retagFirewall(c *call, f *firewall, removing bool) *reply {
	var in struct {
		Tags []string `json:"tags"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if refusal := s.checkTagsExist(in.Tags); refusal != nil {
		return refusal
	}
	for _, tag := range in.Tags {
		f.tags = changed(f.tags, tag, removing)
	}
	return noContent()
}

func changed[T comparable](items []T, item T, removing bool) []T {
	if removing {
		return core.Without(items, item)
	}
	return with(items, item)
}
