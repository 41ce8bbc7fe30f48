package openstack

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// Nova's statuses, where they matter by name.
const (
	statusActive  = "ACTIVE"
	statusBuild   = "BUILD"
	statusError   = "ERROR"
	statusShutOff = "SHUTOFF"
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
}

type attachedVolume struct {
	ID string
	// Doomed volumes are deleted with their server.
	Doomed bool `json:"delete_on_termination"`
}

func (s server) id() string    { return s.ID }
func (s server) owner() string { return s.Metadata[keyOwner] }

func (s server) deleting() bool {
	return s.Status == "DELETED" || s.Task == "deleting" || s.Task == "soft-deleting"
}

// stopped reports a status that does not serve, and does not pass by itself.
func (s server) stopped() bool {
	return slices.Contains([]string{statusError, statusShutOff, "PAUSED", "SUSPENDED", "RESCUE", "SHELVED", "SHELVED_OFFLOADED"}, s.Status)
}

func (s server) running() bool {
	return !s.deleting() && slices.Contains([]string{statusActive, "MIGRATING", "PASSWORD", "VERIFY_RESIZE"}, s.Status)
}

func (s server) fixedAddresses() int {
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

// described holds the claim in a Neutron object's description.
type described struct {
	claim
	format string
}

func (d *described) UnmarshalJSON(data []byte) error {
	var description string
	err := json.Unmarshal(data, &description)
	d.claim, d.format = parseClaim(description)
	return err
}

type port struct {
	ID           string
	Name         string
	Mark         described     `json:"description"`
	NetworkID    string        `json:"network_id"`
	DeviceID     string        `json:"device_id"`
	Groups       []string      `json:"security_groups"`
	FixedIPs     []fixedIP     `json:"fixed_ips"`
	AddressPairs []AddressPair `json:"allowed_address_pairs"`
}

type fixedIP struct {
	Address  string `json:"ip_address,omitempty"`
	SubnetID string `json:"subnet_id,omitempty"`
}

func (p port) id() string { return p.ID }

// address prefers IPv4, which floating IPs and most runners need.
func (p port) address() string {
	if i := slices.IndexFunc(p.FixedIPs, func(ip fixedIP) bool { return !strings.Contains(ip.Address, ":") }); i >= 0 {
		return p.FixedIPs[i].Address
	}
	if len(p.FixedIPs) > 0 {
		return p.FixedIPs[0].Address
	}
	return ""
}

type floatingIP struct {
	ID        string
	Mark      described `json:"description"`
	Address   string    `json:"floating_ip_address"`
	NetworkID string    `json:"floating_network_id"`
	PortID    string    `json:"port_id"`
}

func (f floatingIP) id() string { return f.ID }

// entry is a member of an Octavia pool.
type entry struct {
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

func (e entry) id() string { return e.ID }

func (e entry) pool() Pool {
	return Pool{ID: e.PoolID, Port: e.Port, SubnetID: e.SubnetID, MonitorPort: e.MonitorPort}
}

func (e entry) member() string { return e.tagged(memberTag("")) }
func (e entry) slot() string   { return e.tagged(slotTag("")) }

func (e entry) tagged(prefix string) string {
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

type attachment struct {
	ServerID string `json:"server_id"`
}

// named is any object that is looked up by name.
type named struct{ ID, Name string }
