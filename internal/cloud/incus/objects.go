package incus

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/record"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// The marks are described in reference/stored-data.md, and every later release must read them.
const (
	userPrefix  = "user."
	markPrefix  = userPrefix + "rolling."
	marksFormat = "1"
	keyTags     = userPrefix + "tags"
	keyUserData = "cloud-init.user-data"
)

// config is an object's config keys, without the user data: that may be write-only, so it is dropped as it is read (P10).
type config map[string]string

func isUserData(key string) bool { return key == keyUserData || key == "user.user-data" }

func (c *config) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*map[string]string)(c))
	maps.DeleteFunc(*c, func(key, _ string) bool { return isUserData(key) })
	return err
}

func (c config) mark(name string) string { return c[markPrefix+name] }

// marks gives the marks by their names.
func (c config) marks() map[string]string {
	texts := map[string]string{}
	for key, value := range c {
		if name, isMark := strings.CutPrefix(key, markPrefix); isMark {
			texts[name] = value
		}
	}
	return texts
}

// withMarks returns a copy that also has the marks.
func (c config) withMarks(texts map[string]string) config {
	merged := config{}
	maps.Copy(merged, c)
	for name, text := range texts {
		merged[markPrefix+name] = text
	}
	return merged
}

// userKeys gives the keys that are the user's and ours to set. It leaves out the older keys for cloud-init, which can hold secrets.
func (c config) userKeys() map[string]string {
	keys := map[string]string{}
	for key, value := range c {
		forCloudInit := slices.Contains([]string{"user.vendor-data", "user.meta-data", "user.network-config"}, key)
		if strings.HasPrefix(key, userPrefix) && !forCloudInit {
			keys[key] = value
		}
	}
	return keys
}

// patch gives the request that sets the wanted keys, or nil if the object has them already. An empty value removes its key.
func (c config) patch(wanted config) *request {
	changes := maps.Clone(wanted)
	maps.DeleteFunc(changes, func(key, value string) bool { return c[key] == value })
	if len(changes) == 0 {
		return nil
	}
	return &request{method: http.MethodPatch, body: object{"config": changes}}
}

func (c config) checkFormat(kind, name string) error {
	if format := c.mark("format"); format != marksFormat {
		return cloud.NewerFormat(kind, name, format)
	}
	return nil
}

// labelKeys gives the config keys for tags and metadata.
func labelKeys(tags []string, metadata map[string]string) config {
	keys := config{keyTags: strings.Join(slices.Sorted(slices.Values(tags)), ",")}
	for key, value := range metadata {
		keys[userPrefix+key] = value
	}
	return keys
}

// device is the options of a NIC, a disk or the like.
type device = map[string]string

func networkOf(d device) string {
	if d["type"] != "nic" {
		return ""
	}
	return cmp.Or(d["network"], d["parent"])
}

// instance is a container or a virtual machine.
type instance struct {
	Name, Type, Status string
	Config             config
	CreatedAt          time.Time `json:"created_at"`
	// The expanded fields include what the profiles give.
	ExpandedConfig  config            `json:"expanded_config"`
	ExpandedDevices map[string]device `json:"expanded_devices"`
	// State is filled in only by a listing.
	State struct {
		Network map[string]struct {
			Hwaddr    string
			Addresses []struct{ Address, Scope string }
		}
	}
}

func (i instance) Key() string              { return i.Config["volatile.uuid"] }
func (i instance) Texts() map[string]string { return i.Config.marks() }
func (i instance) OurFields() string        { return fmt.Sprint(i.Config.userKeys()) }

func (i instance) WithFieldsOf(written instance) instance {
	i.Config = maps.Clone(i.Config)
	maps.DeleteFunc(i.Config, func(key, _ string) bool { return strings.HasPrefix(key, userPrefix) })
	maps.Copy(i.Config, written.Config.userKeys())
	return i
}

// owner is "" for a copy of a member. `incus copy` copies the marks, but gives another name and another UUID (P5).
func (i instance) owner() string {
	if i.Config.mark("name") != i.Name && i.Config.mark("uuid") != i.Key() {
		return ""
	}
	return i.Config.mark("owner")
}

// running includes the status Ready, which a guest can set.
func (i instance) running() bool { return i.Status == "Running" || i.Status == "Ready" }
func (i instance) stopped() bool { return i.Status == "Stopped" }

func (i instance) Neutral() cloud.Server {
	s := cloud.Server{
		ID:        i.Key(),
		Name:      i.Name,
		CreatedAt: i.CreatedAt,
		Status:    i.Status,
		Claim:     map[string]rolling.Claim{"Stopped": rolling.Stopped, "Frozen": rolling.Suspended, "Error": rolling.Faulty}[i.Status],
		Running:   i.running(),
		Image:     i.Config["volatile.base_image"],
		Flavor:    i.Type,
		Tags:      cloud.SplitList(i.Config[keyTags]),
		Metadata:  map[string]string{},
	}
	if i.owner() != "" {
		s.Marks = cloud.ParseMarks(i.Config.mark)
		s.FormatError = i.Config.checkFormat("instance", i.Name)
	}
	for key, value := range i.Config.userKeys() {
		if key != keyTags && !strings.HasPrefix(key, markPrefix) {
			s.Metadata[strings.TrimPrefix(key, userPrefix)] = value
		}
	}
	// Stopped is no fault, as a guest that reboots is Stopped for a moment.
	if i.Status == "Error" {
		s.Fault = fmt.Errorf("the instance has the status Error; see `incus info --show-log %s`", i.Name)
	}
	if slices.Contains([]string{"true", "1", "yes", "on"}, strings.ToLower(i.ExpandedConfig["security.protection.delete"])) {
		s.Locked = rolling.Classify(fmt.Errorf("instance %s is protected; once it may go, run "+
			"`incus config set %[1]s security.protection.delete=false`", i.Name), rolling.ErrStuck)
	}
	return s
}

// nic returns the name of the first NIC on the network, or "". The network "" stands for any network.
func (i instance) nic(network string) string {
	for _, name := range slices.Sorted(maps.Keys(i.ExpandedDevices)) {
		if d := i.ExpandedDevices[name]; d["type"] == "nic" && (network == "" || networkOf(d) == network) {
			return name
		}
	}
	return ""
}

// On finds the guest's link by its MAC address, as a guest may rename a NIC.
func (i instance) On(network string) record.Interface {
	nic := i.nic(network)
	mac := cmp.Or(i.ExpandedDevices[nic]["hwaddr"], i.Config["volatile."+nic+".hwaddr"])
	var v4, v6 []string
	for _, name := range slices.Sorted(maps.Keys(i.State.Network)) {
		link := i.State.Network[name]
		for _, a := range link.Addresses {
			switch {
			case mac == "" || !strings.EqualFold(link.Hwaddr, mac) || a.Scope != "global":
			case cloud.IsIPv4(a.Address):
				v4 = append(v4, a.Address)
			default:
				v6 = append(v6, a.Address)
			}
		}
	}
	return record.Interface{Name: nic, Reserved: i.ExpandedDevices[nic]["ipv4.address"], Addresses: append(v4, v6...)}
}

func (i instance) VolumeIDs() []string { return slices.Sorted(maps.Values(i.volumes())) }

// volumes gives the ids of the attached custom volumes, by the path at which each is mounted.
func (i instance) volumes() map[string]string {
	ids := map[string]string{}
	for _, d := range i.ExpandedDevices {
		if d["type"] == "disk" && d["pool"] != "" && d["source"] != "" {
			ids[d["path"]] = d["pool"] + "/" + d["source"]
		}
	}
	return ids
}

// profile is a profile of the user's, or an anchor.
type profile struct {
	Name    string
	Config  config
	Devices map[string]device
}

// network is a network that Incus manages, or an interface of the host.
type network struct {
	Name, Type string
	Managed    bool
	Config     config
}

func (n network) hasIPv4() bool { return n.Config["ipv4.address"] != "none" }

// reserves reports whether a NIC's ipv4.address has an effect on the network.
func (n network) reserves() bool {
	return n.Managed && (n.Type == "bridge" || n.Type == "ovn") && n.hasIPv4() && n.Config["ipv4.dhcp"] != "false"
}
