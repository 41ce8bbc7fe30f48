package cloud

import (
	"slices"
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
	Claim      rolling.Claim `json:"claim,omitempty"`
	Leaving    bool          `json:"leaving,omitempty"`
	Detail     string        `json:"detail,omitempty"`
	ReadyAt    time.Time     `json:"ready_at,omitzero"`
	CreatedAt  time.Time     `json:"created_at,omitzero"`
	Zone       string        `json:"zone,omitempty"`
	Address    string        `json:"address,omitempty"`
	FloatingIP string        `json:"floating_ip,omitempty"`
	// AllAddresses has every address but the floating IP. It may be empty if Address is the only one.
	AllAddresses []string `json:"all_addresses,omitempty"`
	// ImageID is "" unless we built the server from the group's image.
	ImageID string `json:"image_id,omitempty"`
	// OtherImage is the image that a rebuilt or adopted server runs, or "" if the server runs ImageID.
	OtherImage string `json:"other_image,omitempty"`
	// Flavor is the name of the server's flavor.
	Flavor string `json:"flavor,omitempty"`
	// ReplacementPending is set when a replacement of the whole resource has yet to replace the member.
	ReplacementPending bool `json:"due,omitempty"`
	// Lasting is set when the ports are the slot's, and will outlive the server.
	Lasting bool `json:"lasting,omitempty"`
	// Adopted is set for a server that we did not build.
	Adopted bool `json:"adopted,omitempty"`
	// Scripted is set when the member's revision has user data.
	Scripted bool `json:"scripted,omitempty"`
	// AdoptedAddresses holds an adopted server's addresses by network id, if the server fills a
	// stable slot. A cloud may delete those addresses together with the server.
	AdoptedAddresses map[string]string `json:"-"`
	// Supplied is set when the member's floating IP is the user's own.
	Supplied bool `json:"supplied,omitempty"`
	// Damaged is set when the member has lost a port or its floating IP.
	Damaged bool `json:"damaged,omitempty"`
	// Unlisted is set when the member has lost a tag that the listing goes by.
	Unlisted bool `json:"unlisted,omitempty"`
	// Store is the id of the store in which the group is published.
	Store string `json:"store,omitempty"`
	// Held is set when the member may have a lock or a cordon.
	Held bool `json:"held,omitempty"`

	Trigger        string `json:"trigger,omitempty"`
	ProvenSettings string `json:"proven,omitempty"`
	// Labels is the [LabelsDigest] of the tags and metadata that the group set.
	Labels string `json:"labels_digest,omitempty"`
	// Groups holds each distinct set of security groups on the ports that security_groups applies to.
	// A set is its sorted ids, joined by commas.
	Groups []string `json:"security_groups,omitempty"`
	// SetGroups holds the [GroupFingerprints] of the security groups that we set.
	SetGroups string `json:"set_groups,omitempty"`
	// Stripped is set when a port lacks a security group of its network block.
	Stripped bool   `json:"stripped,omitempty"`
	Pools    []Pool `json:"pools,omitempty"`

	// These ids let the next reading ask for an object that a listing omits. EntryIDs is in the order of Pools.
	// PortIDs has one id for each network that the member is on, even on a cloud where ports are not objects.
	PortIDs    []string `json:"port_ids,omitempty"`
	FloatingID string   `json:"floating_id,omitempty"`
	EntryIDs   []string `json:"entry_ids,omitempty"`
	// Addresses and Volumes are empty unless the slot is stable. They hold the addresses and volume ids that outlive the server.
	Addresses []string `json:"addresses,omitempty"`
	Volumes   []string `json:"volumes,omitempty"`

	// pooled is set when the member's marks name a pool.
	pooled bool
}

// Snapshot is one reading of a group.
type Snapshot struct {
	Members []Observed `json:"members"`
	// Loose counts the objects that no member uses, or whose marks are unfinished.
	Loose int `json:"loose,omitempty"`
	// IdlePorts and IdleFloatingIPs are the ids of the objects that wait for a stable slot's next member.
	IdlePorts       []string `json:"idle_ports,omitempty"`
	IdleFloatingIPs []string `json:"idle_floating_ips,omitempty"`
}

// Live reports whether the member has a server that is not being deleted.
func (o Observed) Live() bool { return o.State != rolling.Remains && o.State != rolling.Deleting }

// Sound reports whether the member is ready, or may yet become so.
func (o Observed) Sound() bool { return o.State == rolling.Ready || o.State == rolling.Unproven }

// Incomplete reports a ready member that seems to lack a port, its floating IP or its entry in a pool.
func (o Observed) Incomplete() bool {
	lacksEntry := o.pooled && len(o.Pools) == 0
	return o.State == rolling.Ready && (o.Damaged || len(o.PortIDs) == 0 || lacksEntry)
}

const keptDetail = "kept after it failed"

// Kept reports a member that a failed apply left for someone to look at.
func (o Observed) Kept() bool { return o.State == rolling.Broken && o.Detail == keptDetail }

// Untidy reports whether there are loose objects, held gates or entries in pools that the settings do not name.
func (s Snapshot) Untidy(settings Settings) bool {
	unwanted := func(has Pool) bool { return !slices.ContainsFunc(settings.Pools, has.SameAs) }
	return s.Loose > 0 || slices.ContainsFunc(s.Members, func(o Observed) bool {
		return (o.Held && o.State == rolling.Ready) || slices.ContainsFunc(o.Pools, unwanted)
	})
}

// Store is the id of the store that a ready member is marked with, or "".
func (s Snapshot) Store() string {
	for _, o := range s.Members {
		if o.Store != "" && o.State == rolling.Ready {
			return o.Store
		}
	}
	return ""
}

// Disowns reports whether there are ready members, and no ready member is marked with the store.
func (s Snapshot) Disowns(store string) bool {
	ready := slices.DeleteFunc(slices.Clone(s.Members), func(o Observed) bool { return o.State != rolling.Ready })
	return len(ready) > 0 && !slices.ContainsFunc(ready, func(o Observed) bool { return o.Store == store })
}
