package openstack

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// parts are the objects that make up one member. They are read-only.
type parts struct {
	id     string
	server *server
	// double marks a second server from one create, whose reply was lost.
	double   bool
	ports    []port
	attached []floatingIP // on its ports, whoever owns them
	owned    []floatingIP // allocated for this member alone
	entries  []entry
}

// accessPort is the port whose address the member is known by.
func (p parts) accessPort() *port {
	if len(p.ports) == 0 {
		return nil
	}
	return &p.ports[max(0, slices.IndexFunc(p.ports, func(p port) bool { return p.Mark.access }))]
}

// floatingAddress is the floating IP that we attached, if it still is.
func (p parts) floatingAddress() string {
	if access := p.accessPort(); access != nil && p.server != nil && p.server.Metadata[keyFloating] != "" {
		for _, f := range p.attached {
			if f.PortID == access.ID {
				return f.Address
			}
		}
	}
	return ""
}

func (p parts) mark(key string) string {
	if p.server == nil {
		return ""
	}
	return getLong(p.server.Metadata, key)
}

// member returns what is known of a member, which may be nothing.
func (v *inventory) member(id string) parts {
	v.mu.Lock()
	defer v.mu.Unlock()
	if p := v.indexed()[id]; p != nil {
		return *p
	}
	return parts{id: id}
}

func (v *inventory) members() []*parts {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.SortedFunc(maps.Values(v.indexed()), func(a, b *parts) int { return strings.Compare(a.id, b.id) })
}

// indexed sorts the objects by member. The caller holds the lock.
func (v *inventory) indexed() map[string]*parts {
	if v.index != nil {
		return v.index
	}
	v.index = map[string]*parts{}
	of := func(id string) *parts {
		if v.index[id] == nil {
			v.index[id] = &parts{id: id}
		}
		return v.index[id]
	}
	for _, s := range v.servers.items {
		p := of(s.Metadata[keyMember])
		if p.server != nil {
			if preferred(s, *p.server) {
				s, *p.server = *p.server, s
			}
			p = of(p.id + "-" + s.ID)
			p.double = true
		}
		p.server = &s
	}
	holder := map[string]*parts{}
	for _, p := range v.ports.items {
		// Whatever has taken over a port of ours keeps it (P5).
		if p.Mark.member != "" && !v.strangers[p.DeviceID] {
			m := of(p.Mark.member)
			m.ports, holder[p.ID] = append(m.ports, p), m
			slices.SortFunc(m.ports, func(a, b port) int { return cmp.Compare(a.Mark.nic, b.Mark.nic) })
		}
	}
	for _, f := range v.floating.items {
		if m := holder[f.PortID]; m != nil {
			m.attached = append(m.attached, f)
		}
		if f.Mark.owner == v.owner && f.Mark.member != "" {
			m := of(f.Mark.member)
			m.owned = append(m.owned, f)
		}
	}
	for _, e := range v.entries.items {
		m := of(e.member())
		m.entries = append(m.entries, e)
	}
	return v.index
}

// preferred picks between two servers of one member.
func preferred(a, b server) bool {
	rank := func(s server) int {
		switch {
		case s.deleting() || s.stopped():
			return 2
		case s.Metadata[keyState] != stateReady:
			return 1
		default:
			return 0
		}
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID)) < 0
}

// findPorts returns the group's ports that match.
func (v *inventory) findPorts(match func(port) bool) []port {
	v.mu.Lock()
	defer v.mu.Unlock()
	var found []port
	for _, p := range v.ports.items {
		if !v.strangers[p.DeviceID] && match(p) {
			found = append(found, p)
		}
	}
	return found
}

// findFloatingIPs returns the project's floating IPs that match.
func (v *inventory) findFloatingIPs(match func(floatingIP) bool) []floatingIP {
	v.mu.Lock()
	defer v.mu.Unlock()
	var found []floatingIP
	for _, f := range v.floating.items {
		if match(f) {
			found = append(found, f)
		}
	}
	return found
}
