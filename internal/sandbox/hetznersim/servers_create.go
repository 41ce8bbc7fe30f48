package hetznersim

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const maxUserData = 32 << 10

// RootPassword is in the reply to each create that names no SSH key.
const RootPassword = "SandboxRootPassword7Yq" //nolint:gosec // It guards nothing.

// order is a create request, with what its ids and names stand for.
type order struct {
	schema.ServerCreateRequest
	server   *server
	public   schema.ServerCreatePublicNet
	starts   bool
	networks []*network
	volumes  []*volume
}

func (s *Sandbox) createServer(c *call) *reply {
	srv := &server{status: statusInitializing}
	o := &order{server: srv}
	if refusal := c.decode(&o.ServerCreateRequest); refusal != nil {
		return refusal
	}
	o.public = valueOr(o.PublicNet, schema.ServerCreatePublicNet{EnableIPv4: true, EnableIPv6: true})
	o.starts = valueOr(o.StartAfterCreate, true)
	for _, resolve := range []func(*order) *reply{s.resolveBasics, s.resolvePlacement, s.resolveInterfaces, s.resolveVolumes} {
		if refusal := resolve(o); refusal != nil {
			return refusal
		}
	}
	if refusal := overQuota("server", len(s.servers.items), s.Opts.Quota.Servers); refusal != nil {
		return refusal
	}
	if s.soldOut[stock{srv.serverType.name, srv.location.name}] {
		return refuse(http.StatusPreconditionFailed, "resource_unavailable", "error during placement")
	}

	srv.guest = s.NewGuest(func() string { return srv.name }, func() []netip.Addr { return s.reachableAt(srv) })
	srv.guest.Install(srv.image.behaviour)
	if refusal := s.assignPrimaryIPs(o); refusal != nil {
		return refusal
	}
	for _, v := range o.volumes {
		v.server = srv
	}
	s.servers.add(s, srv)
	s.SetServerCount(len(s.servers.items))
	s.syncSelectors()
	return created(s.build(o))
}

func (s *Sandbox) resolveBasics(o *order) *reply {
	srv := o.server
	if refusal := s.servers.describe(&srv.object, o.Name, o.Labels); refusal != nil {
		return refusal
	}
	if srv.userData = o.UserData; len(srv.userData) > maxUserData {
		return invalid("user_data", fmt.Sprintf("Length must be between 0 and %d.", maxUserData))
	}
	var found bool
	if srv.serverType, found = s.serverTypes.named(reference(o.ServerType)); !found {
		return invalid("server_type", "unknown server type")
	}
	images := s.images.where(func(img *image) bool {
		named := o.Image.Name != "" && img.name == o.Image.Name
		return (named || img.id == o.Image.ID) && img.architecture == srv.serverType.architecture
	})
	if len(images) == 0 {
		return invalid("image", "unknown image, or an image of another architecture")
	}
	srv.image = images[0]
	_, refusal := s.sshKeys.getAll(o.SSHKeys)
	return refusal
}

func (s *Sandbox) resolvePlacement(o *order) (refusal *reply) {
	srv := o.server
	if o.Location == "" {
		// Hetzner picks any location, so a client must not count on the first.
		srv.location = srv.serverType.locations[len(s.servers.items)%len(srv.serverType.locations)]
	} else if srv.location, refusal = s.locationNamed("location", o.Location); refusal != nil {
		return refusal
	}
	if !slices.Contains(srv.serverType.locations, srv.location) {
		return invalid("server_type", "unsupported location for server type")
	}
	if o.PlacementGroup != 0 {
		srv.group, refusal = s.placementGroupWithRoom(o.PlacementGroup)
	}
	return refusal
}

func (s *Sandbox) resolveInterfaces(o *order) (refusal *reply) {
	srv := o.server
	public := o.public.EnableIPv4 || o.public.EnableIPv6
	if o.networks, refusal = s.networks.getAll(o.Networks); refusal != nil {
		return refusal
	}
	for _, n := range o.networks {
		if refusal := s.checkRoom(n, srv); refusal != nil {
			return refusal
		}
	}
	if o.starts && !public && len(o.networks) == 0 {
		return invalid("public_net", "a server that starts needs a public or a private network")
	}
	ids := core.Each(o.Firewalls, func(f schema.ServerCreateFirewalls) int64 { return f.Firewall })
	if srv.firewalls, refusal = s.firewalls.getAll(ids); refusal != nil {
		return refusal
	}
	return checkFirewalls(len(ids), public)
}

func (s *Sandbox) resolveVolumes(o *order) (refusal *reply) {
	if o.volumes, refusal = s.volumes.getAll(o.Volumes); refusal != nil {
		return refusal
	}
	if valueOr(o.Automount, false) && len(o.volumes) == 0 {
		return invalid("automount", "needs a volume")
	}
	for _, v := range o.volumes {
		if refusal := v.checkAttach(o.server); refusal != nil {
			return refusal
		}
	}
	return nil
}

// assignPrimaryIPs gives the server the IPs that the request names, or new ones. A refusal changes nothing.
func (s *Sandbox) assignPrimaryIPs(o *order) *reply {
	var ips []*primaryIP
	for _, wanted := range []struct {
		family  string
		enabled bool
		id      int64
	}{{ipv4, o.public.EnableIPv4, o.public.IPv4ID}, {ipv6, o.public.EnableIPv6, o.public.IPv6ID}} {
		switch {
		case wanted.id != 0 && !wanted.enabled:
			return invalid("public_net", wanted.family+" is given, but not enabled")
		case wanted.id != 0:
			ip, refusal := s.primaryIPs.get(wanted.id)
			if refusal == nil {
				refusal = ip.checkAssign(o.server, wanted.family)
			}
			if refusal != nil {
				return refusal
			}
			ips = append(ips, ip)
		case wanted.enabled:
			ips = append(ips, &primaryIP{publicAddress: publicAddress{family: wanted.family}, location: o.server.location, autoDelete: true})
		}
	}
	for _, ip := range ips {
		if ip.id == 0 {
			// Only IPv4 can run out, and it comes first.
			if refusal := s.allocate(&ip.publicAddress); refusal != nil {
				return refusal
			}
			s.primaryIPs.add(s, ip)
			ip.name = "primary_ip-" + ip.key()
		}
		ip.assign(o.server)
	}
	return nil
}

// build begins the actions of a create. The server is initializing for eight tenths
// of the build time, and then off and starting for a tenth each. A failed action leaves it off.
func (s *Sandbox) build(o *order) schema.ServerCreateResponse {
	srv := o.server
	tenth := s.Opts.BuildTime / 10
	create := s.begin("create_server", &srv.object)
	var start *action
	var attachments []*action
	if o.starts {
		start = s.begin("start_server", &srv.object)
	}
	for range o.networks {
		attachments = append(attachments, s.begin("attach_to_network", &srv.object))
	}
	for _, v := range o.volumes {
		attachments = append(attachments, s.begin("attach_volume", &srv.object, &v.object))
	}
	next := core.Without(append([]*action{start}, attachments...), nil)
	answer := schema.ServerCreateResponse{
		Server: s.serverView(srv), Action: create.state, NextActions: core.Each(next, func(a *action) schema.Action { return a.state }),
	}
	if len(o.SSHKeys) == 0 {
		answer.RootPassword = new(RootPassword)
	}
	if srv.image.behaviour.NeverBoots {
		create.failure = "action_failed"
	}
	for _, a := range next {
		a.failure = cmp.Or(a.failure, create.failure)
	}

	s.After(8*tenth, func() {
		create.finish(func() {})
		srv.stop()
		for i, n := range o.networks {
			attachments[i].finish(func() { s.plug(srv, n, netip.Addr{}) })
		}
		for i, v := range o.volumes {
			a := attachments[len(o.networks)+i]
			a.finish(func() {})
			if a.failure != "" {
				v.server = nil
			}
		}
		if start == nil {
			return
		}
		s.After(tenth, func() {
			if start.failure == "" && srv.status == statusOff {
				srv.status = statusStarting
			}
			s.After(tenth, func() { start.finish(srv.start) })
		})
	})
	return answer
}
