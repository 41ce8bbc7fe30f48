package hetznersim

import (
	"cmp"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	spread           = "spread"
	maxSpreadServers = 10
)

type placementGroup struct{ object }

func (s *Sandbox) serversIn(g *placementGroup) []*server {
	return s.servers.where(func(srv *server) bool { return srv.group == g })
}

func (s *Sandbox) placementGroupView(g *placementGroup) schema.PlacementGroup {
	servers := core.Each(s.serversIn(g), idOf)
	return schema.PlacementGroup{ID: g.id, Name: g.name, Labels: g.labels, Created: g.created, Type: spread, Servers: servers}
}

func (s *Sandbox) routePlacementGroups() {
	s.placementGroups = newCollection(s, "placement_group", func(g *placementGroup) any { return s.placementGroupView(g) },
		map[string]func(*placementGroup) string{"type": func(*placementGroup) string { return spread }})
	s.route("POST", "placement_groups", s.createPlacementGroup)
	s.placementGroups.routeDelete(s, func(g *placementGroup) *reply {
		for _, srv := range s.serversIn(g) {
			srv.group = nil
		}
		delete(s.placementGroups.items, g.id)
		return noContent()
	})
	s.servers.routeAction(s, "add_to_placement_group", s.addToPlacementGroup)
	s.servers.routeAction(s, "remove_from_placement_group", func(_ *call, srv *server) *reply {
		return s.act("remove_from_placement_group", s.actionTime(), func() { srv.group = nil }, &srv.object)
	})
}

func (s *Sandbox) createPlacementGroup(c *call) *reply {
	var in schema.PlacementGroupCreateRequest
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if in.Type != spread {
		return invalid("type", "must be spread")
	}
	g := &placementGroup{}
	if refusal := s.placementGroups.describe(&g.object, in.Name, in.Labels); refusal != nil {
		return refusal
	}
	return created(schema.PlacementGroupCreateResponse{PlacementGroup: s.placementGroupView(s.placementGroups.add(s, g))})
}

func (s *Sandbox) placementGroupWithRoom(id int64) (*placementGroup, *reply) {
	g, refusal := s.placementGroups.get(id)
	if refusal == nil && len(s.serversIn(g)) >= maxSpreadServers {
		refusal = unprocessable("placement_error", "placement group %d already contains %d servers", id, maxSpreadServers)
	}
	return g, refusal
}

func (s *Sandbox) addToPlacementGroup(c *call, srv *server) *reply {
	var in schema.ServerActionAddToPlacementGroupRequest
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	g, refusal := s.placementGroupWithRoom(in.PlacementGroup)
	if refusal = cmp.Or(refusal, srv.requireOff()); refusal != nil {
		return refusal
	}
	return s.act("add_to_placement_group", 0, func() { srv.group = g }, &srv.object)
}

func (srv *server) requireOff() *reply {
	if srv.status != statusOff {
		return unprocessable("server_not_stopped", "the server must be powered off")
	}
	return nil
}
