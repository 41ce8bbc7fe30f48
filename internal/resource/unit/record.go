package unit

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
	"terraform.local/rolling/terraform-provider-rolling/internal/versioned"
)

// Format 2 may have a digest where format 1 has the content of a source file.
var recordFormat = versioned.Format{
	What:   "the unit's private state",
	Remedy: "restore the state, or remove the unit from it and import it",
	Newest: 2,
}

// Record is what a unit remembers between runs, in Terraform's private state.
type Record struct {
	resource.Versioned
	// LastGood is the latest revision that was ready on every host.
	LastGood  string    `json:"last_good,omitempty"`
	Templates templates `json:"templates,omitempty"`
	// Concluded ends with LastGood, unless it is empty.
	Concluded resource.Concluded `json:"concluded,omitempty"`
	// Hosts are the wanted hosts and all others that have the unit, as last seen.
	Hosts []Seen `json:"hosts,omitempty"`
	// Servers are what Selector picked when it was last asked.
	Selector *cloud.Selector          `json:"selector,omitempty"`
	Servers  map[string]host.Endpoint `json:"servers,omitempty"`
	// Location is the project and region in which Selector found the servers.
	Location cloud.Location `json:"place,omitzero"`
	// Released holds the images that a release has set on most hosts, as in [systemd.Status].
	// It is kept when those hosts are gone, for the hosts that replace them.
	Released string `json:"released,omitempty"`
	// LostCheck describes the hosts' check if an import could not read it back, until a check has been applied.
	LostCheck string `json:"lost_check,omitempty"`
	// Link is set while the unit may have an entry in a store.
	Link published.Link `json:"published,omitzero"`

	// unsealed holds the revisions whose write-only files came from a store.
	unsealed map[string]bool
}

// Template is a revision, with the check that it is judged by.
type Template struct {
	Unit  systemd.Unit `json:"unit"`
	Check health.Check `json:"check"`
}

// Seen is a host as last seen.
type Seen struct {
	Key       string        `json:"key"`
	Endpoint  host.Endpoint `json:"endpoint"`
	MachineID string        `json:"machine_id,omitempty"`
	// Pinned is the SSH host key that the host showed.
	Pinned string         `json:"pinned,omitempty"`
	Status systemd.Status `json:"status"`
	// Unreachable is why the last reading failed, or "". Status is then from an earlier reading.
	Unreachable string `json:"unreachable,omitempty"`
	// Failing is why the host failed its probes, or "".
	Failing string `json:"failing,omitempty"`
	// Suspect is set when a failed apply left the host unhealthy. The host is then
	// probed, and counts as work, until it passes (P3).
	Suspect bool `json:"suspect,omitempty"`
	// Missed is set for a host that a replacement could not mark as due. The host counts as due until it has been rolled.
	Missed bool `json:"missed,omitempty"`
	// HandingOver is set while the host has the unit's [systemd.HandOver].
	HandingOver bool `json:"handing_over,omitempty"`
}

func (s Seen) label() string { return s.Endpoint.Label(s.Key) }

func sortedByKey(hosts []Seen) []Seen {
	slices.SortFunc(hosts, func(a, b Seen) int { return strings.Compare(a.Key, b.Key) })
	return hosts
}

// DecodeRecord reads a stored record, or gives an empty record for no data.
func DecodeRecord(data []byte) (Record, error) {
	return resource.DecodeRecord[Record](recordFormat, data)
}

// Encode gives the record's stored form.
func (r Record) Encode() []byte { return resource.EncodeRecord(recordFormat, new(r.withhold())) }

// withhold returns the record with digests in place of the content of source files.
// Format 1 did not say which files came from a source, so that is taken from the configured units.
func (r Record) withhold(configured ...systemd.Unit) Record {
	r.Templates = maps.Clone(r.Templates)
	for revision, template := range r.Templates {
		template.Unit = template.Unit.Withhold(configured...)
		r.Templates[revision] = template
	}
	return r
}

// proven lists the stored revisions that have served: the last good revision, and each revision that was proven on a host.
func (r Record) proven() templates {
	served := map[string]bool{r.LastGood: true}
	for _, seen := range r.Hosts {
		if seen.Status.State == rolling.Ready || seen.Status.State == rolling.Broken {
			_, whole := r.templateOf(seen)
			served[whole] = true
		}
	}
	proven := templates{}
	for revision, template := range r.Templates {
		if served[revision] {
			proven[revision] = template
		}
	}
	return proven
}

// wanted are the hosts that get the unit. They are not known for a selector that has not been asked yet.
func (r Record) wanted(spec Spec) (hosts map[string]host.Endpoint, known bool) {
	if spec.Selector == nil {
		return spec.matching(spec.Hosts), true
	}
	if !reflect.DeepEqual(r.Selector, spec.Selector) {
		return nil, false
	}
	return spec.matching(r.Servers), true
}

// wantedHosts lists the hosts that get the unit: each as last seen, but with the key and the login that the spec now gives it.
func (r Record) wantedHosts(spec Spec) []Seen {
	known := r.byLocation()
	wanted, _ := r.wanted(spec)
	var hosts []Seen
	for key, endpoint := range wanted {
		seen := known[endpoint.Location()]
		seen.Key, seen.Endpoint = key, endpoint
		hosts = append(hosts, seen)
	}
	return sortedByKey(hosts)
}

// leavingHosts lists the hosts that have the unit, and that the spec no longer wants.
func (r Record) leavingHosts(spec Spec) []Seen {
	wanted, _ := r.wanted(spec)
	return r.others(wanted)
}

func (r Record) byLocation() map[host.Location]Seen {
	hosts := map[host.Location]Seen{}
	for _, seen := range r.Hosts {
		hosts[seen.Endpoint.Location()] = seen
	}
	return hosts
}

// unitAt gives the stored unit of a host's revision, and whether that can be put on a host that lacks it.
func (r Record) unitAt(revision, key string) (u systemd.Unit, buildable bool) {
	template, whole := r.Templates.find(revision, key, r.LastGood)
	return template.Unit, whole != "" && (!template.Unit.WriteOnly() || r.unsealed[whole])
}

// withTemplates adds the given templates, and drops those that no host needs.
func (r Record) withTemplates(more ...Template) Record {
	all := templates{}
	maps.Copy(all, r.Templates)
	preferred := []string{r.LastGood}
	for _, template := range more {
		revision := template.Unit.Revision()
		all[revision] = template
		preferred = append(preferred, revision)
	}
	needed := map[string]bool{r.LastGood: true}
	for _, seen := range r.Hosts {
		_, whole := all.find(seen.Status.Revision, seen.Key, preferred...)
		needed[whole] = true
	}
	maps.DeleteFunc(all, func(revision string, _ Template) bool { return !needed[revision] })
	r.Templates = all
	return r
}

func triggerMark(value string) string { return revision.Digest("trigger/1", value, 12) }

// triggered reports a host, under its wanted key, whose member trigger is new.
func (s Seen) triggered(spec Spec, key string) bool {
	value, given := spec.MemberTriggers[key]
	return given && s.Status.Trigger != triggerMark(value)
}

// judge compares a host, under its wanted key, with the spec.
func (s Seen) judge(spec Spec, key string) rolling.Member {
	status, handling := s.Status, spec.Unit.Handling
	m := rolling.Member{
		ID: key, Slot: key, Name: s.Endpoint.Label(key), Revision: status.Revision,
		State: status.State, Detail: status.Detail, ReadyAt: status.ReadyAt, Zone: s.Endpoint.Zone,
	}
	lacksModes := status.LacksModesOf(spec.Unit) && status.Revision == spec.Unit.RevisionOn(key)
	m.MustReplace = status.Edited || status.ReplacementPending || s.Missed || s.triggered(spec, key) || lacksModes
	// A release reads on_change from the host's record, so the record must say whether that is "overlap".
	overlapDiffers := status.OnChange != "" && (status.OnChange == systemd.Overlap) != (handling.OnChange == systemd.Overlap)
	enablementDiffers := status.Toggled || status.Disabled != handling.Disabled || status.Dormant != spec.Unit.Dormant()
	if status.Managed() && (overlapDiffers || enablementDiffers) {
		m.Drift = rolling.Cosmetic
	}
	if s.Failing != "" && (spec.Repair || s.Suspect) {
		m.Health, m.Detail = rolling.Down, s.Failing
	}
	return m
}

// Member is a host, as the members attribute shows it.
type Member struct{ Address, Revision, Status string }

// StatusMissing is the status of a host that has nothing of the unit.
const StatusMissing = "missing"

func (s Seen) member() Member {
	member := Member{Address: s.Endpoint.Address, Revision: s.Status.Revision, Status: string(s.Status.State)}
	switch {
	case s.Unreachable != "":
		member.Status = "unreachable"
	case s.Status.State == rolling.Absent:
		member.Status = StatusMissing
	case s.Status.State != rolling.Ready:
		// The state is the status.
	case s.Failing != "":
		member.Status = "unhealthy"
	case s.Status.Edited:
		member.Status = "edited"
	}
	return member
}

// Members gives each wanted host, and each other host that still has the unit.
func (r Record) Members(spec Spec) map[string]Member {
	members := map[string]Member{}
	for _, seen := range slices.Concat(r.wantedHosts(spec), r.leavingHosts(spec)) {
		if _, taken := members[seen.Key]; !taken {
			members[seen.Key] = seen.member()
		}
	}
	return members
}

// others are the hosts that have the unit and are not among the wanted.
func (r Record) others(wanted map[string]host.Endpoint) []Seen {
	isWanted := map[host.Location]bool{}
	for _, endpoint := range wanted {
		isWanted[endpoint.Location()] = true
	}
	var others []Seen
	for _, seen := range r.Hosts {
		if !isWanted[seen.Endpoint.Location()] && seen.Status.Managed() {
			others = append(others, seen)
		}
	}
	return others
}
