package hetznersim

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// A server has no error status: only its action tells of a failure.
const (
	statusInitializing = "initializing"
	statusStarting     = "starting"
	statusRunning      = "running"
	statusStopping     = "stopping"
	statusOff          = "off"
	statusDeleting     = "deleting"
)

var statuses = []string{
	statusInitializing, statusStarting, statusRunning, statusStopping, statusOff, statusDeleting, "migrating", "rebuilding", "unknown",
}

type server struct {
	object
	status     string
	serverType *serverType
	image      *image
	location   *location
	userData   string
	group      *placementGroup
	ipv4, ipv6 *primaryIP
	nics       []*nic
	firewalls  []*firewall
	backups    bool
	guest      *core.Guest
	// dead is set while the guest neither answers nor obeys a shutdown.
	dead bool
	// deleteSticks keeps a delete from ending. finishDelete then ends it.
	deleteSticks bool
	finishDelete func()
}

// hostname matches a name that RFC 1123 allows.
var hostname = regexp.MustCompile(`^(?i)[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$`)

func (s *Sandbox) routeServers() {
	s.servers = newCollection(s, "server", func(srv *server) any { return s.serverView(srv) }, map[string]func(*server) string{
		"status": func(srv *server) string { return srv.status },
	})
	s.servers.checkName = func(name string) *reply {
		if len(name) > 253 || !hostname.MatchString(name) {
			return invalid("name", "Name must be a valid hostname.")
		}
		return nil
	}
	s.route("POST", "servers", s.createServer)
	s.servers.routeUpdate(s)
	s.servers.routeDelete(s, s.deleteServer)
	s.servers.routeProtection(s)
	s.servers.routeAction(s, "poweron", s.powerOn)
	s.servers.routeAction(s, "shutdown", s.shutDown)
	s.servers.routeAction(s, "poweroff", func(_ *call, srv *server) *reply {
		return s.act("stop_server", s.actionTime(), srv.stop, &srv.object)
	})
	for _, name := range []string{"reboot", "reset"} {
		s.servers.routeAction(s, name, func(_ *call, srv *server) *reply {
			return s.act(name+"_server", s.actionTime(), func() {
				srv.stop()
				srv.start()
			}, &srv.object)
		})
	}
	for name, backups := range map[string]bool{"enable_backup": true, "disable_backup": false} {
		s.servers.routeAction(s, name, func(_ *call, srv *server) *reply {
			return s.act(name, s.actionTime(), func() { srv.backups = backups }, &srv.object)
		})
	}
}

// start boots the server, unless it has been removed meanwhile.
func (srv *server) start() {
	if srv.status != statusDeleting {
		srv.status = statusRunning
		srv.guest.PowerOn(srv.name)
	}
}

func (srv *server) stop() {
	srv.guest.PowerOff()
	if srv.status != statusDeleting {
		srv.status = statusOff
	}
}

func (s *Sandbox) powerOn(_ *call, srv *server) *reply {
	if !srv.connected() {
		return unprocessable("service_error", "no public or private network interfaces found")
	}
	return s.act("start_server", s.actionTime(), func() {
		if srv.status == statusOff {
			srv.start()
		}
	}, &srv.object)
}

// connected reports whether the server has an interface, without which it cannot start.
func (srv *server) connected() bool { return srv.ipv4 != nil || srv.ipv6 != nil || len(srv.nics) > 0 }

// shutDown succeeds as soon as the guest has been asked. The server is off later, or never if the guest is dead.
func (s *Sandbox) shutDown(_ *call, srv *server) *reply {
	return s.act("shutdown_server", 0, func() {
		if srv.dead {
			return
		}
		srv.guest.PowerOff()
		s.After(s.actionTime(), srv.stop)
	}, &srv.object)
}

// deleteServer removes the server at once, and frees its addresses and volumes only when the action ends.
func (s *Sandbox) deleteServer(srv *server) *reply {
	a := s.begin("delete_server", &srv.object)
	answer := ok(schema.ServerDeleteResponse{Action: a.state})
	if a.failure != "" {
		a.finish(nil)
		return answer
	}
	finish := func() {
		s.removeServer(srv)
		s.After(s.Opts.DeleteTime, func() { a.finish(func() { s.release(srv) }) })
	}
	if srv.deleteSticks {
		srv.status = statusDeleting
		srv.guest.PowerOff()
		srv.finishDelete = finish
	} else {
		finish()
	}
	return answer
}

func (s *Sandbox) removeServer(srv *server) {
	srv.status = statusDeleting
	srv.guest.PowerOff()
	delete(s.servers.items, srv.id)
	s.SetServerCount(len(s.servers.items))
	for _, lb := range s.balancers.items {
		lb.targets = slices.DeleteFunc(lb.targets, func(t *target) bool { return t.server == srv })
	}
	s.syncSelectors()
}

// release frees what a removed server held.
func (s *Sandbox) release(srv *server) {
	for _, ip := range []*primaryIP{srv.ipv4, srv.ipv6} {
		if ip == nil {
			continue
		}
		ip.unassign()
		if ip.autoDelete {
			s.removePrimaryIP(ip)
		}
	}
	for _, n := range srv.nics {
		delete(n.network.addresses.Used, n.address)
	}
	srv.nics = nil
	for _, v := range s.volumesOf(srv) {
		v.server = nil
	}
	for _, ip := range s.floatingIPsOf(srv) {
		ip.server = nil
	}
}

// reachableAt returns the addresses at which traffic gets to the server. Firewalls guard only the public one.
// A guest must configure a floating IP itself. The sandbox runs no user data, and takes an address that the user data names for configured.
func (s *Sandbox) reachableAt(srv *server) []netip.Addr {
	addresses := core.Each(srv.nics, func(n *nic) netip.Addr { return n.address })
	admitted := len(srv.firewalls) == 0 || slices.ContainsFunc(srv.firewalls, (*firewall).admitsApps)
	if srv.ipv4 != nil && admitted {
		addresses = append(addresses, srv.ipv4.address)
		for _, ip := range s.floatingIPsOf(srv) {
			if strings.Contains(srv.userData, ip.text()) {
				addresses = append(addresses, ip.address)
			}
		}
	}
	return addresses
}

func (s *Sandbox) serverView(srv *server) schema.Server {
	view := schema.Server{
		ID: srv.id, Name: srv.name, Status: srv.status, Created: srv.created, Labels: srv.labels, Locked: srv.running > 0,
		ServerType: s.serverTypeView(srv.serverType), PrimaryDiskSize: srv.serverType.disk, Location: srv.location.view(),
		Protection:    schema.ServerProtection{Delete: srv.protected, Rebuild: srv.protected},
		Volumes:       core.Each(s.volumesOf(srv), idOf),
		LoadBalancers: core.Each(s.balancersOf(srv), idOf),
		PrivateNet:    core.Each(srv.nics, (*nic).view),
		PublicNet: schema.ServerPublicNet{
			FloatingIPs: core.Each(s.floatingIPsOf(srv), idOf),
			Firewalls: core.Each(srv.firewalls, func(f *firewall) schema.ServerFirewall {
				if srv.status == statusInitializing {
					return schema.ServerFirewall{ID: f.id, Status: "pending"}
				}
				return schema.ServerFirewall{ID: f.id, Status: "applied"}
			}),
		},
	}
	// A server forgets an image that has been deleted.
	if s.images.items[srv.image.id] != nil {
		view.Image = new(srv.image.view())
	}
	if srv.ipv4 != nil {
		view.PublicNet.IPv4 = schema.ServerPublicNetIPv4{ID: srv.ipv4.id, IP: srv.ipv4.text()}
	}
	if srv.ipv6 != nil {
		view.PublicNet.IPv6 = schema.ServerPublicNetIPv6{ID: srv.ipv6.id, IP: srv.ipv6.text()}
	}
	if srv.group != nil {
		view.PlacementGroup = new(s.placementGroupView(srv.group))
	}
	if srv.backups {
		view.BackupWindow = new("22-02")
	}
	return view
}
