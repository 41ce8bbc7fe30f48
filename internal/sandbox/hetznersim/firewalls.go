package hetznersim

import (
	"net/http"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	maxFirewallsPerServer = 5
	allPorts              = "1-65535"
)

// firewall admits TCP from anywhere to its ports, which are allPorts, one that no app uses, or none.
type firewall struct {
	object
	ports string
}

func (f *firewall) admitsApps() bool { return f.ports == allPorts }

func (s *Sandbox) routeFirewalls() {
	s.firewalls = newCollection(s, "firewall", s.firewallView, nil)
	s.firewalls.routeAction(s, "apply_to_resources", func(c *call, f *firewall) *reply {
		var in schema.FirewallActionApplyToResourcesRequest
		if refusal := c.decode(&in); refusal != nil {
			return refusal
		}
		return s.changeFirewall(f, "apply_firewall", in.ApplyTo, f.checkApply, func(srv *server) { srv.firewalls = append(srv.firewalls, f) })
	})
	s.firewalls.routeAction(s, "remove_from_resources", func(c *call, f *firewall) *reply {
		var in schema.FirewallActionRemoveFromResourcesRequest
		if refusal := c.decode(&in); refusal != nil {
			return refusal
		}
		remove := func(srv *server) { srv.firewalls = core.Without(srv.firewalls, f) }
		return s.changeFirewall(f, "remove_firewall", in.RemoveFrom, f.checkRemove, remove)
	})
}

func (s *Sandbox) firewallView(f *firewall) any {
	guarded := s.servers.where(func(srv *server) bool { return slices.Contains(srv.firewalls, f) })
	view := schema.Firewall{
		ID: f.id, Name: f.name, Labels: f.labels, Created: f.created, Rules: []schema.FirewallRule{},
		AppliedTo: core.Each(guarded, func(srv *server) schema.FirewallResource {
			return schema.FirewallResource{Type: "server", Server: &schema.FirewallResourceServer{ID: srv.id}}
		}),
	}
	if f.ports != "" {
		view.Rules = append(view.Rules, schema.FirewallRule{
			Direction: "in", Protocol: "tcp", Port: &f.ports, SourceIPs: []string{"0.0.0.0/0"}, DestinationIPs: []string{},
		})
	}
	return view
}

// checkFirewalls refuses that many firewalls on a server with, or without, a public interface.
func checkFirewalls(count int, public bool) *reply {
	switch {
	case count > maxFirewallsPerServer:
		return overQuota("firewalls per server", count, maxFirewallsPerServer)
	case count > 0 && !public:
		return unprocessable("private_net_only_server", "the server has no public interface")
	}
	return nil
}

func (f *firewall) checkApply(srv *server) *reply {
	if slices.Contains(srv.firewalls, f) {
		return unprocessable("firewall_already_applied", "firewall has already been applied to resource")
	}
	return checkFirewalls(len(srv.firewalls)+1, srv.ipv4 != nil || srv.ipv6 != nil)
}

func (f *firewall) checkRemove(srv *server) *reply {
	if !slices.Contains(srv.firewalls, f) {
		return unprocessable("firewall_already_removed", "firewall has already been removed from resource")
	}
	return nil
}

// changeFirewall runs one action for each server, if all of them pass the check.
func (s *Sandbox) changeFirewall(
	f *firewall, command string, resources []schema.FirewallResource, check func(*server) *reply, change func(*server),
) *reply {
	var servers []*server
	for _, r := range resources {
		if r.Type != "server" || r.Server == nil {
			return invalid("type", "the sandbox simulates only the type server")
		}
		srv := s.servers.items[r.Server.ID]
		switch {
		case srv == nil:
			return refuse(http.StatusNotFound, "firewall_resource_not_found", "resource not found")
		case slices.Contains(servers, srv):
			return unprocessable("server_already_added", "server added more than one time")
		}
		if refusal := check(srv); refusal != nil {
			return refusal
		}
		servers = append(servers, srv)
	}
	return created(schema.ActionListResponse{Actions: core.Each(servers, func(srv *server) schema.Action {
		return s.run(command, s.actionTime(), func() {
			change(srv)
			srv.guest.Sync()
		}, &f.object)
	})})
}
