package openstack

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// parts are the objects that make up one member. They are read-only.
type parts struct {
	id     string
	server *server
	// duplicate marks a second server from one create, whose reply was lost.
	duplicate bool
	ports     []port
	attached  []floatingIP // on the member's ports, whoever owns the floating IPs
	owned     []floatingIP // allocated for this member alone
	entries   []poolEntry
	// member is worked out once, as every turn of the engine asks for every member.
	member func() *cloud.Member
}

// accessPort is the port whose address the member is known by. The result is nil if the member has no ports.
func (p parts) accessPort() *port {
	if len(p.ports) == 0 {
		return nil
	}
	return &p.ports[max(0, slices.IndexFunc(p.ports, func(p port) bool { return p.Mark.accessPort }))]
}

// floatingIP is the floating IP on the access port, if the member is meant to have one. Otherwise the result is empty.
func (p parts) floatingIP() floatingIP {
	if access := p.accessPort(); access != nil && p.mark(keyFloating) != "" {
		for _, f := range p.attached {
			if f.PortID == access.ID {
				return f
			}
		}
	}
	return floatingIP{}
}

// mark is a value of the server's metadata, or "" if the member has no server.
func (p parts) mark(key string) string {
	if p.server == nil {
		return ""
	}
	return getLong(p.server.Metadata, key)
}

// observe puts the member together from its objects.
func (p parts) observe() *cloud.Member {
	m := cloud.NewMember(p.id)
	m.Duplicate = p.duplicate
	floating := p.floatingIP()
	m.FloatingIP, m.FloatingID = floating.Address, floating.ID
	// Each kind of object names the slot, so any object that is left is enough.
	for _, f := range p.owned {
		m.Slot, m.Revision = f.Mark.slot, f.Mark.revision
		m.FloatingID = cmp.Or(m.FloatingID, f.ID)
	}
	if access := p.accessPort(); access != nil {
		m.Slot, m.Revision = access.Mark.slot, access.Mark.revision
		m.Address = access.address()
	}
	byPool := func(a, b poolEntry) int {
		return cmp.Or(strings.Compare(a.PoolID, b.PoolID), cmp.Compare(a.Port, b.Port))
	}
	for _, e := range slices.SortedFunc(slices.Values(p.entries), byPool) {
		m.AddEntry(cloud.PoolEntry{ID: e.ID, Pool: e.pool(), Verdict: e.verdict(), Status: e.Operating})
		m.Slot = cmp.Or(m.Slot, e.slot())
	}
	for _, port := range p.ports {
		port.observe(&m.Observed)
	}
	if p.server != nil {
		p.observeServer(m)
	}
	return m
}

// observe adds one port's facts to its member.
func (p port) observe(o *cloud.Observed) {
	o.PortIDs = append(o.PortIDs, p.ID)
	o.AllAddresses = append(o.AllAddresses, p.addresses()...)
	o.ReplacementPending = o.ReplacementPending || p.Mark.ReplacementPending
	if p.Mark.ofStableSlot {
		o.Addresses = append(o.Addresses, p.addresses()...)
	}
	switch {
	case !p.hasPortSecurity():
	case p.Mark.groupsFromNetwork:
		has := cloud.SplitList(cloud.GroupFingerprints(p.Groups...))
		o.Stripped = o.Stripped || !cloud.ContainsAll(has, cloud.SplitList(p.Mark.groupFingerprints))
	default:
		if groups := strings.Join(sorted(p.Groups), ","); !slices.Contains(o.Groups, groups) {
			o.Groups = append(o.Groups, groups)
		}
		if p.Mark.groupsManaged {
			o.SetGroups = cmp.Or(p.Mark.groupFingerprints, cloud.GroupFingerprints(p.Groups...))
		}
	}
}

func (p parts) observeServer(m *cloud.Member) {
	s, access := p.server, p.accessPort()
	neutral := s.neutral()
	neutral.Disconnected = s.Status == statusActive && len(p.ports) == 0 && s.countFixedAddresses() == 0
	if neutral.Marks.State == cloud.Ready && access != nil && access.Mark.leaving {
		neutral.Marks.State = cloud.Leaving
	}
	m.SetServer(neutral)

	if len(m.Addresses) > 0 {
		m.Volumes = s.lastingVolumes()
	}
	m.Unlisted = !slices.Contains(s.Tags, ownerTag(s.owner()))
	ports, _ := strconv.Atoi(s.Metadata[keyPorts])
	// Nova and Neutron must agree, as either service can briefly be wrong.
	lostPort := len(p.ports) < ports && s.countFixedAddresses() < ports
	lostFloatingIP := s.Metadata[keyFloating] != "" && m.FloatingIP == ""
	m.Damaged = lostPort || lostFloatingIP
	m.Supplied = s.Metadata[keyFloating] == supplied
	m.Lasting = access != nil && access.Mark.ofStableSlot && !m.Adopted
	for _, port := range p.ports {
		if m.Adopted && port.Mark.ofStableSlot && m.AdoptedAddresses[port.NetworkID] == "" {
			if m.AdoptedAddresses == nil {
				m.AdoptedAddresses = map[string]string{}
			}
			m.AdoptedAddresses[port.NetworkID] = port.address()
		}
	}
}
