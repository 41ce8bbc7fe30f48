package sandbox

import (
	"net/http"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	affinity         = "affinity"
	antiAffinity     = "anti-affinity"
	softAffinity     = "soft-affinity"
	softAntiAffinity = "soft-anti-affinity"
)

type serverGroup struct {
	object
	policy string
	// members includes servers in ERROR and those being deleted.
	members []*server
}

// hosts counts the group's members on each host.
func (g *serverGroup) hosts() map[int]int {
	counts := map[int]int{}
	for _, srv := range g.members {
		if srv.host != noHost {
			counts[srv.host]++
		}
	}
	return counts
}

func (s *Sandbox) addServerGroup(p *project, name, policy string) *serverGroup {
	g := &serverGroup{object: s.newObject(p, name), policy: policy}
	s.serverGroups[g.id] = g
	return g
}

func (s *Sandbox) createServerGroup(c *call) *reply {
	var in struct {
		Group struct {
			Name, Policy string
			Policies     []string
		} `json:"server_group"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	policy := in.Group.Policy
	if c.microversion < sinceSinglePolicy {
		if policy != "" || len(in.Group.Policies) != 1 {
			return badRequest("Invalid input for field/attribute server_group. 'policies' must hold one policy.")
		}
		policy = in.Group.Policies[0]
	} else if in.Group.Policies != nil {
		return unexpectedProperty("server_group", "policies")
	}
	if in.Group.Name == "" || !slices.Contains([]string{affinity, antiAffinity, softAffinity, softAntiAffinity}, policy) {
		return badRequest("Invalid input for field/attribute server_group. It needs a name and a known policy.")
	}
	return showServerGroup(c, s.addServerGroup(c.project, in.Group.Name, policy))
}

func (s *Sandbox) withServerGroup(h func(*call, *serverGroup) *reply) handler {
	return func(c *call) *reply {
		g, ok := find(s.serverGroups, c.project, c.PathValue("id"))
		if !ok {
			return notFound("Instance group %s could not be found.", c.PathValue("id"))
		}
		return h(c, g)
	}
}

func (s *Sandbox) listServerGroups(c *call) *reply {
	views := []doc{}
	for _, g := range sorted(s.serverGroups, oldestFirst) {
		if g.visibleTo(c.project) {
			views = append(views, g.view(c))
		}
	}
	return respond(http.StatusOK, doc{"server_groups": views})
}

func showServerGroup(c *call, g *serverGroup) *reply {
	return respond(http.StatusOK, doc{"server_group": g.view(c)})
}

func (s *Sandbox) deleteServerGroup(_ *call, g *serverGroup) *reply {
	delete(s.serverGroups, g.id)
	return respond(http.StatusNoContent, nil)
}

func (g *serverGroup) view(c *call) doc {
	view := doc{"id": g.id, "name": g.name, "members": core.Each(g.members, idOf), "project_id": g.project.id, "user_id": g.project.userID}
	if c.microversion < sinceSinglePolicy {
		view["policies"] = []string{g.policy}
		view["metadata"] = doc{}
	} else {
		view["policy"] = g.policy
		view["rules"] = doc{}
	}
	return view
}
