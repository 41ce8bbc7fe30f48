package openstack

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Observed is a member as the cloud shows it, whatever the configuration says.
// It is stored in private state, so that a plan needs no request of its own.
type Observed struct {
	ID         string        `json:"id"`
	ServerID   string        `json:"server_id,omitempty"`
	Group      string        `json:"group,omitempty"`
	Name       string        `json:"name"`
	Slot       string        `json:"slot"`
	Revision   string        `json:"revision,omitempty"`
	State      rolling.State `json:"state"`
	Detail     string        `json:"detail,omitempty"`
	ReadyAt    time.Time     `json:"ready_at,omitzero"`
	Zone       string        `json:"zone,omitempty"`
	Address    string        `json:"address,omitempty"`
	FloatingIP string        `json:"floating_ip,omitempty"`
	// ImageID is "" unless we built the server from the group's image.
	ImageID string `json:"image_id,omitempty"`
	// Lasting is set when its ports are the slot's, and will outlive it.
	Lasting bool `json:"lasting,omitempty"`
	// Adopted is set for a server that we did not build.
	Adopted bool `json:"adopted,omitempty"`
	// Scripted is set when its revision has user data.
	Scripted bool `json:"scripted,omitempty"`
	// Bequest holds an adopted server's addresses by network id, where they are a
	// stable slot's. Nova deletes the ports that it made together with their server.
	Bequest map[string]string `json:"-"`
	// Supplied is set when its floating IP is the user's own.
	Supplied bool `json:"supplied,omitempty"`
	// Damaged is set when it has lost a port or its floating IP.
	Damaged bool `json:"damaged,omitempty"`
	// Unlisted is set when it has lost a tag that it is listed by.
	Unlisted bool `json:"unlisted,omitempty"`
	// Store is the id of the store in which its group is published.
	Store string `json:"store,omitempty"`
	// Held is set when it may have a lock or a cordon.
	Held bool `json:"held,omitempty"`

	Trigger  string            `json:"trigger,omitempty"`
	Proven   string            `json:"proven,omitempty"`
	Labels   string            `json:"labels,omitempty"`
	Tags     []string          `json:"tags,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Groups holds each distinct set of security groups on its ports.
	Groups []string `json:"security_groups,omitempty"`
	Pools  []Pool   `json:"pools,omitempty"`
}

// Snapshot is one reading of a group.
type Snapshot struct {
	Members []Observed `json:"members"`
	// Loose counts the objects that no member uses, or whose marks are unfinished.
	Loose int `json:"loose,omitempty"`
}

// Live reports whether the member has a server that is not being deleted.
func (o Observed) Live() bool { return o.State != rolling.Remains && o.State != rolling.Deleting }

// Sound reports whether the member is ready, or may yet become so.
func (o Observed) Sound() bool { return o.State == rolling.Ready || o.State == rolling.Unproven }

func (p parts) observe() Observed {
	o := Observed{ID: p.id, Name: "member " + p.id, State: rolling.Remains, FloatingIP: p.floatingAddress()}
	for _, f := range p.owned {
		o.Slot, o.Revision = f.Mark.slot, f.Mark.revision
	}
	if access := p.accessPort(); access != nil {
		o.Slot, o.Revision, o.Address = access.Mark.slot, access.Mark.revision, access.address()
	}
	for _, e := range p.entries {
		o.Pools = append(o.Pools, e.pool())
		o.Slot = cmp.Or(o.Slot, e.slot())
	}
	slices.SortFunc(o.Pools, func(a, b Pool) int { return cmp.Or(strings.Compare(a.ID, b.ID), cmp.Compare(a.Port, b.Port)) })
	for _, port := range p.ports {
		if groups := strings.Join(slices.Sorted(slices.Values(port.Groups)), ","); !slices.Contains(o.Groups, groups) {
			o.Groups = append(o.Groups, groups)
		}
	}
	if p.server != nil {
		p.observeServer(&o)
	}
	return o
}

func (p parts) observeServer(o *Observed) {
	s := p.server
	o.ServerID, o.Name, o.Zone = s.ID, s.Name, s.Zone
	o.Group, o.Slot, o.Revision, o.ImageID = s.Metadata[keyGroup], s.Metadata[keySlot], s.Metadata[keyRevision], s.Metadata[keyImage]
	o.Trigger, o.Proven, o.Labels = s.Metadata[keyTrigger], s.Metadata[keyProven], p.mark(keyLabels)
	o.ReadyAt, _ = time.Parse(time.RFC3339Nano, s.Metadata[keyReadyAt])
	o.State, o.Detail = p.state()
	o.Tags = slices.DeleteFunc(slices.Clone(s.Tags), isMark)
	for key, value := range s.Metadata {
		if !isMark(key) {
			if o.Metadata == nil {
				o.Metadata = map[string]string{}
			}
			o.Metadata[key] = value
		}
	}
	o.Unlisted = !slices.Contains(s.Tags, ownerTag(s.owner()))
	ports, _ := strconv.Atoi(s.Metadata[keyPorts])
	// Nova and Neutron must agree, as either can briefly be wrong alone.
	o.Damaged = len(p.ports) < ports && s.fixedAddresses() < ports || s.Metadata[keyFloating] != "" && o.FloatingIP == ""
	o.Adopted, o.Supplied = s.Metadata[keyAdopted] != "", s.Metadata[keyFloating] == supplied
	o.Scripted, o.Held = s.Metadata[keyScript] != "", s.Metadata[keyHeld] != ""
	o.Store = s.Metadata[keyStore]
	o.Lasting = p.accessPort() != nil && p.accessPort().Mark.stable && !o.Adopted
	for _, port := range p.ports {
		if o.Adopted && port.Mark.stable && o.Bequest[port.NetworkID] == "" {
			if o.Bequest == nil {
				o.Bequest = map[string]string{}
			}
			o.Bequest[port.NetworkID] = port.address()
		}
	}
}

func (p parts) state() (state rolling.State, detail string) {
	switch s := p.server; {
	case s.deleting():
		return rolling.Deleting, ""
	case p.double:
		return rolling.Broken, "a duplicate"
	case s.stopped():
		return rolling.Broken, "status " + s.Status
	case s.Metadata[keyState] == stateFailed:
		return rolling.Broken, keptDetail
	case s.Status == statusActive && len(p.ports) == 0 && s.fixedAddresses() == 0:
		return rolling.Broken, "its ports are gone"
	case s.Metadata[keyState] == stateReady:
		return rolling.Ready, ""
	default:
		return rolling.Unproven, ""
	}
}

// Judge compares members with the wanted settings and identities.
func Judge(observed []Observed, settings Settings, identities Identities) []rolling.Member {
	proof, labels := settings.proof(), settings.fingerprints()
	members := make([]rolling.Member, len(observed))
	for i, o := range observed {
		members[i] = rolling.Member{
			ID: o.ID, Name: o.Name, Slot: o.Slot, Revision: o.Revision, State: o.State, Detail: o.Detail, ReadyAt: o.ReadyAt,
			Expired: o.expired(settings, identities),
		}
		switch {
		case o.Proven != proof || !o.hasGroups(settings) || !o.inPools(settings):
			members[i].Drift = rolling.Risky
		case o.Labels != labels || o.Unlisted || !o.hasLabels(settings):
			members[i].Drift = rolling.Cosmetic
		}
	}
	return members
}

func (o Observed) expired(settings Settings, identities Identities) bool {
	if value, given := identities.Triggers[o.Slot]; given && o.Trigger != triggerMark(value, given) {
		return true
	}
	if o.State != rolling.Ready {
		return false
	}
	if address := bySlot(identities.FloatingIPs, o.Slot); o.Damaged || o.Supplied && address != "" && address != o.FloatingIP {
		return true
	}
	// Octavia cannot move an entry to another subnet, nor hold two with one address.
	return slices.ContainsFunc(settings.Pools, func(want Pool) bool {
		return slices.ContainsFunc(o.Pools, func(has Pool) bool {
			return has.SameAs(want) && want.SubnetID != "" && has.SubnetID != "" && has.SubnetID != want.SubnetID
		})
	})
}

func (o Observed) hasGroups(settings Settings) bool {
	want := strings.Join(settings.GroupIDs, ",")
	return want == "" || !slices.ContainsFunc(o.Groups, func(has string) bool { return has != want })
}

func (o Observed) inPools(settings Settings) bool {
	return !slices.ContainsFunc(settings.Pools, func(want Pool) bool {
		return !slices.ContainsFunc(o.Pools, func(has Pool) bool { return has.SameAs(want) && has.MonitorPort == want.MonitorPort })
	})
}

func (o Observed) hasLabels(settings Settings) bool {
	for key, want := range settings.Metadata {
		if has, ok := o.Metadata[key]; !ok || has != want {
			return false
		}
	}
	return !slices.ContainsFunc(settings.Tags, func(tag string) bool { return !slices.Contains(o.Tags, tag) })
}

// Untidy reports whether there is clean-up to do beyond the members' own.
func (s Snapshot) Untidy(settings Settings) bool {
	return s.Loose > 0 || slices.ContainsFunc(s.Members, func(o Observed) bool {
		return o.Held && o.State == rolling.Ready || slices.ContainsFunc(o.Pools, func(has Pool) bool { return !slices.ContainsFunc(settings.Pools, has.SameAs) })
	})
}
