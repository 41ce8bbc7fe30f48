package cloud

import (
	"maps"
	"slices"
	"strconv"

	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// Template is all that a cloud needs to build a server of one revision.
type Template struct {
	Shape    Shape
	Resolved Resolved
	// Identities are the fallback for a slot for which the configuration no longer has a value.
	Identities Identities
	// Names holds the names from member blocks by slot, in a template that is for all slots.
	Names map[string]string
}

// Shape is what a member's server is. Its JSON names go into the revision: renaming a field,
// or adding a field whose default is not its zero value, would roll every group (P7).
//
// All clouds share this one flat struct, and each cloud's block sets only the fields that the cloud has.
// Only the cloud itself reads KeyPair, ConfigDrive, BlockDevices, Hints, Profiles, Config, and a network's port settings.
type Shape struct {
	Name     string `json:"name"`
	UserData []byte `json:"user_data,omitempty"`
	// UserDataVersion stands for a write-only script, which is never stored.
	UserDataVersion string            `json:"user_data_wo_version,omitempty"`
	Triggers        map[string]string `json:"triggers,omitempty"`
	Stable          bool              `json:"stable_identity,omitempty"`
	// OwnName and OwnMetadata come from the member block of the one slot that the shape is for.
	OwnName     string            `json:"member_name,omitempty"`
	OwnMetadata map[string]string `json:"member_metadata,omitempty"`
	// ScriptSlot is set if UserDataVersion stands for the script of that slot's member block, and not for the group's.
	ScriptSlot string `json:"user_data_wo_slot,omitempty"`

	ImageID      string        `json:"image_id,omitempty"`
	ImageName    string        `json:"image_name,omitempty"`
	FlavorID     string        `json:"flavor_id,omitempty"`
	FlavorName   string        `json:"flavor_name,omitempty"`
	KeyPair      string        `json:"key_pair,omitempty"`
	ConfigDrive  bool          `json:"config_drive,omitempty"`
	Zones        []string      `json:"availability_zones,omitempty"`
	Networks     []Network     `json:"networks,omitempty"`
	FloatingIP   *FloatingIP   `json:"floating_ip,omitempty"`
	BlockDevices []BlockDevice `json:"block_devices,omitempty"`
	DataVolumes  []DataVolume  `json:"data_volumes,omitempty"`
	// Hints are for the cloud's scheduler: strings, and lists of them.
	Hints map[string]any `json:"scheduler_hints,omitempty"`
	// Profiles are applied in order. Nil stands for the cloud's default profile.
	Profiles []string `json:"profiles,omitempty"`
	// Config holds options of the server, under the cloud's own keys.
	Config map[string]string `json:"config,omitempty"`
	// SSHKeys is sorted, and names each key as the user does.
	SSHKeys        []string `json:"ssh_keys,omitempty"`
	PlacementGroup string   `json:"placement_group,omitempty"`
	// NoIPv4 and NoIPv6 leave out a public address that the cloud gives by default.
	NoIPv4 bool `json:"no_ipv4,omitempty"`
	NoIPv6 bool `json:"no_ipv6,omitempty"`
}

// Network is one port of each member.
type Network struct {
	ID           string        `json:"uuid,omitempty"`
	Name         string        `json:"name,omitempty"`
	SubnetID     string        `json:"subnet_id,omitempty"`
	Access       bool          `json:"access_network,omitempty"`
	AddressPairs []AddressPair `json:"allowed_address_pairs,omitempty"`
	// SecurityGroups, if there are any, replace the group's.
	SecurityGroups []string `json:"security_groups,omitempty"`
	// PortSecurity is "on", "off", or "" for the network's own setting.
	PortSecurity string `json:"port_security,omitempty"`
	VNICType     string `json:"vnic_type,omitempty"`
}

// The values of [Network.PortSecurity].
const (
	PortSecurityOn  = "on"
	PortSecurityOff = "off"
)

// AddressPair is a further address that a port may use.
type AddressPair struct {
	IP  string `json:"ip_address"`
	MAC string `json:"mac_address,omitempty"`
}

// FloatingIP says where members' floating IPs come from.
type FloatingIP struct {
	Pool string `json:"pool,omitempty"`
	// Supplied means that the addresses are the user's own, in [Identities].
	Supplied bool `json:"supplied,omitempty"`
}

// BlockDevice is a disk that the cloud makes with each server.
type BlockDevice struct {
	UUID        string `json:"uuid,omitempty"`
	Source      string `json:"source_type"`
	Destination string `json:"destination_type"`
	BootIndex   int    `json:"boot_index,omitempty"`
	Size        int    `json:"volume_size,omitempty"`
	VolumeType  string `json:"volume_type,omitempty"`
	GuestFormat string `json:"guest_format,omitempty"`
	DeviceType  string `json:"device_type,omitempty"`
	DiskBus     string `json:"disk_bus,omitempty"`
	// Keep is set if the disk outlives the server.
	Keep bool `json:"keep,omitempty"`
}

// DataVolume is a volume that belongs to the slot.
type DataVolume struct {
	Size int    `json:"size,omitempty"`
	Type string `json:"volume_type,omitempty"`
	// Path is where the cloud mounts the volume, and Pool is the storage pool that holds the volume.
	Path string `json:"path,omitempty"`
	Pool string `json:"pool,omitempty"`
	// Supplied means that the volumes are the user's own, in [Identities].
	Supplied bool `json:"supplied,omitempty"`
}

// Resolved holds the ids behind a shape's names.
type Resolved struct {
	ImageID         string   `json:"image_id,omitempty"`
	FlavorID        string   `json:"flavor_id,omitempty"`
	NetworkIDs      []string `json:"network_ids,omitempty"`
	FloatingNetwork string   `json:"floating_network_id,omitempty"`
	// NetworkGroups holds the ids behind each network's own security groups.
	NetworkGroups [][]string `json:"network_security_group_ids,omitempty"`

	// The names behind the ids let a plan see that a configuration only spells them in another way.
	ImageName    string   `json:"image_name,omitempty"`
	FlavorName   string   `json:"flavor_name,omitempty"`
	NetworkNames []string `json:"network_names,omitempty"`
	// ImageAliases holds every name that stands for the image, on a cloud where an image can have several.
	ImageAliases []string `json:"image_aliases,omitempty"`
	// ImageGone is set when the last refresh found that no server can be built from the image.
	ImageGone bool `json:"image_gone,omitempty"`
}

// Identities are the values that the user gives slot by slot. They stay out of
// the revision, so that adding a slot rolls no other.
type Identities struct {
	FixedIPs    [][]string `json:"fixed_ips,omitempty"` // by network, then slot
	FloatingIPs []string   `json:"floating_ips,omitempty"`
	VolumeIDs   [][]string `json:"volume_ids,omitempty"` // by data volume, then slot
	// Triggers holds member_triggers.
	Triggers map[string]string `json:"-"`
}

// FixedIP is the slot's address on a network, or "".
func (i Identities) FixedIP(network int, slot string) string {
	return bySlot(ItemAt(i.FixedIPs, network), slot)
}

// FloatingIP is the slot's floating IP, or "".
func (i Identities) FloatingIP(slot string) string { return bySlot(i.FloatingIPs, slot) }

// VolumeID is the slot's volume in a data_volume block, or "".
func (i Identities) VolumeID(block int, slot string) string {
	return bySlot(ItemAt(i.VolumeIDs, block), slot)
}

func bySlot(values []string, slot string) string {
	index, err := strconv.Atoi(slot)
	if err != nil {
		return ""
	}
	return ItemAt(values, index)
}

// Settings are the parts of a member that change in place. They are stored too.
type Settings struct {
	Tags           []string          `json:"tags,omitempty"`
	Metadata       map[string]string `json:"metadata,omitempty"`
	SecurityGroups []string          `json:"security_groups,omitempty"`
	// GroupIDs are the ids behind SecurityGroups, sorted, once they are resolved.
	GroupIDs []string `json:"security_group_ids,omitempty"`
	Pools    []Pool   `json:"pools,omitempty"`
}

// For returns the settings of a member of the shape, whose own metadata is added to the group's.
func (s Settings) For(shape Shape) Settings {
	if len(shape.OwnMetadata) > 0 {
		metadata := map[string]string{}
		maps.Copy(metadata, s.Metadata)
		maps.Copy(metadata, shape.OwnMetadata)
		s.Metadata = metadata
	}
	return s
}

// Revision identifies the shape.
func (s Shape) Revision() string { return revision.Digest("rolling_group/1", s, 12) }

// Configured reports whether the shape comes from a configuration. After an import, a shape has only a name.
// Every cloud's block gives at least one network.
func (s Shape) Configured() bool { return len(s.Networks) > 0 }

// WriteOnly reports whether the user data is write-only, and so is not in the shape.
func (s Shape) WriteOnly() bool { return s.UserDataVersion != "" }

// Zone assigns the zones to the slots in turn, so a slot's zone never depends on the size.
func (s Shape) Zone(slot int) string {
	if len(s.Zones) == 0 {
		return ""
	}
	return s.Zones[slot%len(s.Zones)]
}

// AccessNetwork is the index of the network whose address a member is known by.
func (s Shape) AccessNetwork() int {
	return max(0, slices.IndexFunc(s.Networks, func(n Network) bool { return n.Access }))
}

// MemberName is the name of a server. A host name has at most 63 characters, so
// a long group name is shortened, with a digest that keeps two such groups apart.
func (s Shape) MemberName(slot, id string) string {
	const longestHostName = 63
	if s.OwnName != "" {
		return s.OwnName
	}
	suffix := "-" + slot
	if !s.Stable {
		suffix += "-" + id
	}
	name := []rune(s.Name)
	if len(name)+len(suffix) <= longestHostName {
		return s.Name + suffix
	}
	suffix = "-" + NameDigest(s.Name)[:4] + suffix
	return string(name[:max(0, longestHostName-len(suffix))]) + suffix
}

// NeedsImage reports whether anything is made from the group's image.
func (s Shape) NeedsImage() bool {
	fromImage := func(d BlockDevice) bool { return d.Source == "image" && d.UUID == "" }
	return !s.BootsFromVolume() || slices.ContainsFunc(s.BlockDevices, fromImage)
}

// BootsFromVolume reports whether the root disk is one of the block devices.
func (s Shape) BootsFromVolume() bool {
	return slices.ContainsFunc(s.BlockDevices, func(d BlockDevice) bool { return d.BootIndex == 0 && d.Destination == "volume" })
}
