package oceansim

import (
	"encoding/binary"
	"net/http"
	"net/netip"
	"strconv"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// reservedIP has no name, tag or description, so nothing shows who made it.
type reservedIP struct {
	address netip.Addr
	region  *region
	droplet *droplet
	// last is its latest action.
	last *action
}

func (ip *reservedIP) locked() bool { return ip.last != nil && ip.last.status == inProgress }

func (s *Sandbox) findReservedIP(address string) *reservedIP {
	return find(s.reservedIPs, func(ip *reservedIP) bool { return ip.address.String() == address })
}

func (s *Sandbox) reservedIPOf(d *droplet) *reservedIP {
	return find(s.reservedIPs, func(ip *reservedIP) bool { return ip.droplet == d })
}

func (s *Sandbox) reservedIPView(ip *reservedIP) doc {
	view := doc{"ip": ip.address.String(), "region": ip.region.view(), "droplet": nil, "locked": ip.locked(), "project_id": projectID}
	if ip.droplet != nil {
		view["droplet"] = s.dropletView(ip.droplet)
	}
	return view
}

func (s *Sandbox) routeReservedIPs() {
	s.routeListing("/v2/reserved_ips", func(c *call) *reply { return page(s, c, "reserved_ips", s.reservedIPs, s.reservedIPView) })
	s.route("POST /v2/reserved_ips", s.createReservedIP)
	s.route("GET /v2/reserved_ips/{id}", show("reserved_ip", s.findReservedIP, s.reservedIPView))
	s.route("DELETE /v2/reserved_ips/{id}", on(s.findReservedIP, s.deleteReservedIP))
}

func (s *Sandbox) reserve(r *region) (*reservedIP, error) {
	address, err := s.public.Take()
	if err != nil {
		return nil, err
	}
	ip := &reservedIP{address: address, region: r}
	s.reservedIPs = append(s.reservedIPs, ip)
	return ip, nil
}

func (s *Sandbox) createReservedIP(c *call) *reply {
	var in struct {
		Region string `json:"region"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	switch {
	case findRegion(in.Region) == nil:
		return unprocessable("invalid region: %q", in.Region)
	case len(s.reservedIPs) >= s.reservedIPLimit():
		return unprocessable("creating this reserved IP will exceed your reserved IP limit")
	}
	ip, err := s.reserve(findRegion(in.Region))
	if err != nil {
		return unprocessable("%v", err)
	}
	return respond(http.StatusAccepted, doc{"reserved_ip": s.reservedIPView(ip), "links": doc{}})
}

func lockedIP() *reply { return unprocessable("The reserved IP already has a pending event.") }

func (s *Sandbox) deleteReservedIP(_ *call, ip *reservedIP) *reply {
	if ip.locked() {
		return lockedIP()
	}
	s.reservedIPs = core.Without(s.reservedIPs, ip)
	delete(s.public.Used, ip.address)
	return noContent()
}

// actOnReservedIP takes an assigned address away from its droplet without asking.
func (s *Sandbox) actOnReservedIP(c *call, ip *reservedIP) *reply {
	var in struct {
		Type      string `json:"type"`
		DropletID int    `json:"droplet_id"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	to := s.findDroplet(strconv.Itoa(in.DropletID))
	switch {
	case ip.locked():
		return lockedIP()
	case in.Type == "unassign" && ip.droplet == nil:
		return unprocessable("The reserved IP is not assigned to a Droplet.")
	case in.Type == "unassign":
		return s.moveReservedIP(ip, "unassign_ip", ip.droplet, nil)
	case in.Type != "assign":
		return unprocessable("invalid action type: %q", in.Type)
	case to == nil:
		return notFound()
	case to.vpc.region != ip.region:
		return unprocessable("The reserved IP and the Droplet must be in the same region.")
	case !to.public.IsValid():
		return unprocessable("A Droplet without public networking can not have a reserved IP.")
	case s.reservedIPOf(to) != nil:
		return unprocessable("Droplet is already assigned to a reserved IP.")
	}
	return s.moveReservedIP(ip, "assign_ip", to, to)
}

// moveReservedIP gives the address to a droplet, or to none. The action is an event of the droplet busied.
func (s *Sandbox) moveReservedIP(ip *reservedIP, kind string, busied, to *droplet) *reply {
	if busied.busy() {
		return pendingEvent()
	}
	ip.last = s.newAction(kind, "reserved_ip", ip.region, ip)
	ip.last.resourceID = binary.BigEndian.Uint32(ip.address.AsSlice())
	return s.perform(ip.last, busied, http.StatusCreated, func() {
		from := ip.droplet
		ip.droplet = to
		// The old guest must free the socket before the new one takes it.
		if from != nil {
			from.guest.Sync()
		}
	})
}
