package oceansim

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// A droplet has no status for an error. Only its action tells.
const (
	statusNew    = "new"
	statusActive = "active"
	statusOff    = "off"
)

type droplet struct {
	id       int
	name     string
	status   string
	created  time.Time
	image    *image
	size     *size
	vpc      *vpc
	tags     []string
	features []string
	userData string
	// public is invalid for a droplet with no public network.
	public, private netip.Addr
	guest           *core.Guest

	// unseen makes the API deny that the droplet exists.
	unseen bool
	// built is set once its create has ended. Until then it shows no address.
	built bool
	// pending is the one action that it is carrying out.
	pending *action
	// held is a lock that no action explains.
	held                   bool
	deleting, deleteSticks bool
	// dead makes the guest ignore a shutdown.
	dead bool
}

func (d *droplet) busy() bool { return d.pending != nil || d.held || d.deleting }

func pendingEvent() *reply { return unprocessable("Droplet already has a pending event.") }

// findDroplet finds only what the API admits to.
func (s *Sandbox) findDroplet(id string) *droplet {
	return find(s.droplets, func(d *droplet) bool { return strconv.Itoa(d.id) == id && !d.unseen })
}

func (s *Sandbox) findDroplets(ids []int) ([]*droplet, *reply) {
	found := core.Each(ids, func(id int) *droplet { return s.findDroplet(strconv.Itoa(id)) })
	if i := slices.Index(found, nil); i >= 0 {
		return nil, unprocessable("invalid droplet id: %d", ids[i])
	}
	return found, nil
}

// decodeDroplets reads the body with which a firewall or a load balancer gains or loses droplets.
func (s *Sandbox) decodeDroplets(c *call) ([]*droplet, *reply) {
	var in struct {
		IDs []int `json:"droplet_ids"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return nil, refusal
	}
	if len(in.IDs) == 0 {
		return nil, unprocessable("droplet_ids must not be empty.")
	}
	return s.findDroplets(in.IDs)
}

func dropletIDs(droplets []*droplet) []int {
	return core.Each(droplets, func(d *droplet) int { return d.id })
}

// addresses are the droplet's public, private and reserved addresses, in that order.
func (s *Sandbox) addresses(d *droplet) []netip.Addr {
	all := []netip.Addr{d.public, d.private}
	if ip := s.reservedIPOf(d); ip != nil {
		all = append(all, ip.address)
	}
	return core.Filter(all, netip.Addr.IsValid)
}

func (s *Sandbox) dropletView(d *droplet) doc {
	return doc{
		"id": d.id, "name": d.name, "status": d.status, "locked": d.busy() && d.status != statusNew, "created_at": timestamp(d.created),
		"memory": d.size.memory, "vcpus": d.size.vcpus, "disk": d.size.disk, "size": d.size.view(), "size_slug": d.size.slug,
		"image": d.image.view(), "region": d.vpc.region.view(), "vpc_uuid": d.vpc.id, "networks": d.networks(),
		"tags": d.tags, "features": d.features, "volume_ids": s.volumeIDs(d),
		"kernel": nil, "backup_ids": []int{}, "next_backup_window": nil, "snapshot_ids": []int{},
	}
}

// networks has the private address first, as the API promises no order.
func (d *droplet) networks() doc {
	const netmask = "255.255.240.0"
	v4, v6 := []doc{}, []doc{}
	if d.built {
		v4 = append(v4, doc{"type": "private", "ip_address": d.private.String(), "netmask": netmask, "gateway": "nil"})
	}
	if d.built && d.public.IsValid() {
		gateway := netip.PrefixFrom(d.public, 20).Masked().Addr().Next()
		v4 = append(v4, doc{"type": "public", "ip_address": d.public.String(), "netmask": netmask, "gateway": gateway.String()})
	}
	if d.built && slices.Contains(d.features, "ipv6") {
		// Nothing answers in the range for documentation.
		v6 = append(v6, doc{"type": "public", "ip_address": fmt.Sprintf("2001:db8::%x:%x", d.id>>16, d.id&0xffff), "netmask": 64, "gateway": "2001:db8::1"})
	}
	return doc{"v4": v4, "v6": v6}
}

func (s *Sandbox) routeDroplets() {
	s.routeListing("/v2/droplets", s.listDroplets, "tag_name", "name", "type")
	s.route("POST /v2/droplets", s.createDroplet)
	s.route("GET /v2/droplets/{id}", show("droplet", s.findDroplet, s.dropletView))
	s.route("DELETE /v2/droplets/{id}", on(s.findDroplet, s.deleteDroplet))
}

// listDroplets shows a GPU droplet only to those who ask for that type. Whether a listing by tag shows it is not documented.
func (s *Sandbox) listDroplets(c *call) *reply {
	q := c.query
	if q.Has("tag_name") && (q.Has("name") || q.Has("type")) {
		return refuse(http.StatusBadRequest, "tag_name can not be combined with name or type.")
	}
	if !slices.Contains([]string{"", "droplets", "gpus"}, q.Get("type")) {
		return refuse(http.StatusBadRequest, "type must be droplets or gpus.")
	}
	shown := core.Filter(s.droplets, func(d *droplet) bool {
		hasTag := !q.Has("tag_name") || slices.Contains(d.tags, q.Get("tag_name"))
		hasName := !q.Has("name") || strings.EqualFold(d.name, q.Get("name"))
		return !d.unseen && hasTag && hasName && d.size.gpu == (q.Get("type") == "gpus")
	})
	return page(s, c, "droplets", shown, s.dropletView)
}

func (s *Sandbox) deleteDroplet(_ *call, d *droplet) *reply {
	switch {
	case d.status == statusNew, d.deleting:
		// The delete of a new droplet is accepted, and lost.
		return noContent()
	case d.busy():
		return pendingEvent()
	}
	d.deleting = true
	d.guest.PowerOff()
	s.After(s.Opts.DeleteTime, func() {
		if !d.deleteSticks {
			s.removeDroplet(d)
		}
	})
	return noContent()
}

// removeDroplet frees all that the droplet holds, but for its tags, which stay in the account.
func (s *Sandbox) removeDroplet(d *droplet) {
	if !slices.Contains(s.droplets, d) {
		return
	}
	d.guest.PowerOff()
	s.droplets = core.Without(s.droplets, d)
	s.SetServerCount(len(s.droplets))
	delete(s.public.Used, d.public)
	delete(d.vpc.addresses.Used, d.private)
	for _, v := range s.volumesOf(d) {
		v.detach()
	}
	if ip := s.reservedIPOf(d); ip != nil {
		ip.droplet = nil
	}
	for _, f := range s.firewalls {
		f.droplets = core.Without(f.droplets, d)
	}
	for _, lb := range s.balancers {
		lb.droplets = core.Without(lb.droplets, d)
	}
}
