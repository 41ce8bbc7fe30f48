package openstack

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file has the objects as the APIs return them. Key, WithFieldsOf and OurFields implement [cloud.Object].

// Nova's statuses, where they matter by name.
const (
	statusActive  = "ACTIVE"
	statusBuild   = "BUILD"
	statusError   = "ERROR"
	statusShutOff = "SHUTOFF"
	statusDeleted = "DELETED"
	// statusSoftDeleted servers are not listed, but keep their ports and volumes until Nova reclaims them.
	statusSoftDeleted = "SOFT_DELETED"
)

type server struct {
	ID        string
	Name      string
	Status    string
	Created   time.Time
	Task      string `json:"OS-EXT-STS:task_state"`
	Zone      string `json:"OS-EXT-AZ:availability_zone"`
	Metadata  map[string]string
	Tags      []string
	Addresses map[string][]struct {
		Addr string
		Type string `json:"OS-EXT-IPS:type"`
	}
	Volumes []attachedVolume `json:"os-extended-volumes:volumes_attached"`
	Fault   struct{ Message string }
	Locked  bool
	Image   bootImage
	Flavor  struct {
		Name string `json:"original_name"`
	}
}

// bootImage is the image of a server's local root disk.
type bootImage struct{ ID string }

// UnmarshalJSON also takes the "" that Nova gives for a server that boots from a volume.
func (b *bootImage) UnmarshalJSON(data []byte) error {
	if string(data) == `""` {
		return nil
	}
	return json.Unmarshal(data, (*struct{ ID string })(b))
}

type attachedVolume struct {
	ID                string
	DeletedWithServer bool `json:"delete_on_termination"`
}

func (s server) Key() string   { return s.ID }
func (s server) owner() string { return s.Metadata[keyOwner] }

func (s server) deleted() bool { return s.Status == statusDeleted || s.Status == statusSoftDeleted }

func (s server) deleting() bool {
	return s.deleted() || s.Task == "deleting" || s.Task == "soft-deleting"
}

// statusClaim is what Nova's status says, but a temporary status, such as BUILD or REBOOT, counts as running.
func (s server) statusClaim() rolling.Claim {
	switch s.Status {
	case statusError:
		return rolling.Faulty
	case statusShutOff:
		return rolling.Stopped
	case "PAUSED", "SUSPENDED", "RESCUE", "SHELVED", "SHELVED_OFFLOADED":
		return rolling.Suspended
	default:
		return rolling.Running
	}
}

// neutral is the server in the form that all clouds share.
func (s server) neutral() cloud.Server {
	neutral := cloud.Server{
		ID:        s.ID,
		Name:      s.Name,
		Zone:      s.Zone,
		CreatedAt: s.Created,
		Status:    s.Status,
		Claim:     s.statusClaim(),
		Building:  s.Status == statusBuild,
		Running:   s.statusIsUp(),
		Deleting:  s.deleting(),
		Marks:     decodeMarks(s.Metadata),
		Image:     s.Image.ID,
		Flavor:    s.Flavor.Name,
		Tags:      s.Tags,
		Metadata:  s.Metadata,
	}
	if s.Locked {
		neutral.Locked = lockedError(s.ID)
	}
	return neutral
}

// lastingVolumes are the ids of the attached volumes that would outlive the server.
func (s server) lastingVolumes() []string {
	var ids []string
	for _, v := range s.Volumes {
		if !v.DeletedWithServer {
			ids = append(ids, v.ID)
		}
	}
	return ids
}

// WithFieldsOf keeps the listed server, s, as each write to a server is recorded as a change of its own.
func (s server) WithFieldsOf(server) server { return s }

func (s server) OurFields() string { return fmt.Sprint(s.Metadata, sorted(s.Tags)) }

func (s server) statusIsUp() bool {
	return !s.deleting() && slices.Contains([]string{statusActive, "MIGRATING", "PASSWORD", "VERIFY_RESIZE"}, s.Status)
}

func (s server) countFixedAddresses() int {
	count := 0
	for _, addresses := range s.Addresses {
		for _, address := range addresses {
			if address.Type != "floating" {
				count++
			}
		}
	}
	return count
}

type port struct {
	ID           string
	Mark         description         `json:"description"`
	NetworkID    string              `json:"network_id"`
	DeviceID     string              `json:"device_id"`
	Groups       []string            `json:"security_groups"`
	FixedIPs     []fixedIP           `json:"fixed_ips"`
	AddressPairs []cloud.AddressPair `json:"allowed_address_pairs"`
	// Secured is nil on a cloud where port security cannot be turned off.
	Secured *bool  `json:"port_security_enabled"`
	DNSName string `json:"dns_name"`
}

type fixedIP struct {
	Address  string `json:"ip_address,omitempty"`
	SubnetID string `json:"subnet_id,omitempty"`
}

func (p port) Key() string { return p.ID }

// WithFieldsOf keeps of the listed port, p, what Nova sets on binding: the device, and on a routed network the address.
func (p port) WithFieldsOf(written port) port {
	written.DeviceID = p.DeviceID
	if len(written.FixedIPs) == 0 {
		written.FixedIPs = p.FixedIPs
	}
	return written
}

func (p port) OurFields() string { return fmt.Sprint(p.Mark.String(), sorted(p.Groups), p.address()) }

func (p port) hasPortSecurity() bool { return p.Secured == nil || *p.Secured }

func (p port) addresses() []string {
	return cloud.Convert(p.FixedIPs, func(ip fixedIP) string { return ip.Address })
}

func (p port) hasAddress(address string) bool { return slices.Contains(p.addresses(), address) }

func (p port) address() string { return preferIPv4(p.addresses()) }

// preferIPv4 picks the first IPv4 address, which floating IPs and most runners need, or else the first address, or else "".
func preferIPv4(addresses []string) string {
	i := slices.IndexFunc(addresses, func(address string) bool { return !strings.Contains(address, ":") })
	return cloud.ItemAt(addresses, max(0, i))
}

type floatingIP struct {
	ID        string
	Mark      description `json:"description"`
	Address   string      `json:"floating_ip_address"`
	NetworkID string      `json:"floating_network_id"`
	PortID    string      `json:"port_id"`
}

func (f floatingIP) Key() string { return f.ID }

func (f floatingIP) WithFieldsOf(written floatingIP) floatingIP { return written }

func (f floatingIP) OurFields() string { return f.Mark.String() + f.PortID }

// poolEntry is what Octavia calls a member of a pool.
type poolEntry struct {
	ID           string
	PoolID       string `json:"-"`
	Address      string
	Port         int    `json:"protocol_port"`
	MonitorPort  int    `json:"monitor_port"`
	SubnetID     string `json:"subnet_id"`
	Weight       int
	Enabled      bool   `json:"admin_state_up"`
	Provisioning string `json:"provisioning_status"`
	Operating    string `json:"operating_status"`
	Tags         []string
}

func (e poolEntry) Key() string { return e.ID }

// WithFieldsOf keeps of the listed entry, e, only the monitor's verdict.
func (e poolEntry) WithFieldsOf(written poolEntry) poolEntry {
	written.Operating = e.Operating
	return written
}

func (e poolEntry) OurFields() string {
	return fmt.Sprint(e.Weight, e.Enabled, e.MonitorPort, sorted(e.Tags))
}

func (e poolEntry) pool() cloud.Pool {
	return cloud.Pool{ID: e.PoolID, Port: e.Port, SubnetID: e.SubnetID, MonitorPort: e.MonitorPort}
}

// verdict takes DRAINING for a pass, as Octavia shows that for a healthy entry of weight 0.
func (e poolEntry) verdict() cloud.Verdict {
	switch e.Operating {
	case "ONLINE", "DRAINING":
		return cloud.Passing
	case statusError:
		return cloud.Failing
	case "OFFLINE":
		return cloud.Offline
	default:
		return cloud.NoVerdict
	}
}

func (e poolEntry) member() string { return e.tagged(memberTag("")) }
func (e poolEntry) slot() string   { return e.tagged(slotTag("")) }

// tagged returns the rest of the first tag that has the prefix, or "".
func (e poolEntry) tagged(prefix string) string {
	for _, tag := range e.Tags {
		if value, ok := strings.CutPrefix(tag, prefix); ok {
			return value
		}
	}
	return ""
}

type volume struct {
	ID          string
	Status      string
	Size        int
	Metadata    map[string]string
	Attachments []attachment
}

func (v volume) hasMarks(marks map[string]string) bool {
	for key, value := range marks {
		if v.Metadata[key] != value {
			return false
		}
	}
	return true
}

type attachment struct {
	ServerID string `json:"server_id"`
}

// idAndName is all that is read of an object that is looked up by name.
type idAndName struct{ ID, Name string }
