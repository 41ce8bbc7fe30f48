package upgrade

import (
	"maps"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/upgrade/ostree"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/versioned"
)

var recordFormat = versioned.Format{
	What:   "the upgrade's private state",
	Remedy: "remove the resource from the state and apply; the hosts' own records let it go on",
	Newest: 1,
}

// Record is what an upgrade remembers between runs, in Terraform's private state.
type Record struct {
	resource.Versioned
	// Hosts are as last seen, by their logins.
	Hosts map[string]Seen `json:"hosts,omitempty"`
	// Concluded lists the versions on which an upgrade of every host has finished.
	Concluded resource.Concluded `json:"concluded,omitempty"`
	// Staged is set when the last apply that succeeded left hosts pending.
	Staged bool `json:"staged,omitempty"`
}

// Seen is a host as last seen.
type Seen struct {
	Key       string `json:"key,omitempty"`
	MachineID string `json:"machine_id,omitempty"`
	// Pinned is the SSH host key that the host showed.
	Pinned  string                `json:"pinned,omitempty"`
	Running Running               `json:"running,omitzero"`
	Upgrade systemd.UpgradeRecord `json:"upgrade,omitzero"`
	// Busy is the target version of another resource's unfinished upgrade of this host. Upgrade is then empty.
	Busy string `json:"busy,omitempty"`
	// Unread is why the last reading failed, or "". The other fields are then from an earlier reading.
	Unread string `json:"unread,omitempty"`
}

// Running is what a host runs.
type Running struct {
	// Version is "" where it could not be read.
	Version string `json:"version,omitempty"`
	// VersionSource identifies how Version was read: see [Spec.versionSource].
	VersionSource string         `json:"gauge,omitempty"`
	Ostree        *ostree.Status `json:"ostree,omitempty"`
}

// DecodeRecord reads a stored record, or gives an empty record for no data.
func DecodeRecord(data []byte) (Record, error) {
	return resource.DecodeRecord[Record](recordFormat, data)
}

// Encode gives the record's stored form.
func (r Record) Encode() []byte { return resource.EncodeRecord(recordFormat, &r) }

// Without returns the record without what it knows of a host, as when another server has taken the host's address.
func (r Record) Without(endpoint host.Endpoint) Record {
	r.Hosts = maps.Clone(r.Hosts)
	delete(r.Hosts, endpoint.Login())
	return r
}

// unknownVersion stands in for a version that has not been read. No version has a space at its end.
const unknownVersion = "unread "

// known reports whether the version has been read, and in the way that the spec asks for.
func (s Seen) known(spec Spec) bool {
	return s.Running.Version != "" && s.Running.VersionSource == spec.versionSource()
}

// judge is the host as the engine sees it. A host that needs its script again after a failure may
// well be serving, so it counts as ready and outdated, and keeps to the window and the budget.
func (s Seen) judge(spec Spec, key string) rolling.Member {
	m := rolling.Member{ID: key, Slot: key, Name: key, Revision: s.Running.Version, State: rolling.Ready, ReadyAt: s.Upgrade.ReadyAt}
	if !s.known(spec) {
		m.Revision = unknownVersion
	}
	switch {
	case s.Upgrade.Phase == systemd.Settled:
	case s.underWay() || !s.due(spec):
		m.State, m.Detail = rolling.Unproven, s.status()
	default:
		m.Revision += " (unfinished)"
	}
	return m
}

// Member is a host, as the members attribute shows it.
type Member struct{ Address, Version, Status string }

func (s Seen) status() string {
	if s.Unread != "" {
		return "unreachable"
	}
	switch s.Upgrade.Phase {
	case systemd.Settled:
		return string(rolling.Ready)
	case systemd.Failed:
		return "failed"
	case systemd.Launched:
		return "upgrading"
	default:
		return string(rolling.Unproven)
	}
}

// Members gives each host of the spec.
func (r Record) Members(spec Spec) map[string]Member {
	members := map[string]Member{}
	for key, endpoint := range spec.Hosts {
		seen, found := r.Hosts[endpoint.Login()]
		if !found {
			seen.Unread = "not read yet"
		}
		members[key] = Member{Address: endpoint.Address, Version: seen.Running.Version, Status: seen.status()}
	}
	return members
}
