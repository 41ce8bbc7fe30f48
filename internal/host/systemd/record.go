package systemd

import (
	"encoding/json"
	"path"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/versioned"
)

// Format 2 adds fields to format 1, and keeps only the edited files in a backup.
const recordVersion = 2

// Unmanaged is the revision of a unit that ran before a resource took it over.
const Unmanaged = rolling.Unmanaged

// phase is how far an update has come. Neither the files nor systemd can tell
// "written" from "restarted and healthy".
type phase string

const (
	// phaseBegun says that hooks may have run, and that no file has changed.
	phaseBegun phase = "begun"
	// phaseWritten says that files may have changed, and units may have been restarted.
	phaseWritten phase = "written"
	phaseReady   phase = "ready"
	// phaseRemoving says that the unit may be partly taken off.
	phaseRemoving phase = "removing"
)

// record is one owner's unit on one host. Its format is described in
// reference/stored-data.md, and every later release must read it.
type record struct {
	Version int `json:"version"`
	// Creating is set until the owner's first create has returned.
	Creating bool `json:"creating,omitempty"`
	// Unfinished is set until a create has succeeded. The replacement that follows a failed create resumes it.
	Unfinished bool      `json:"unfinished,omitempty"`
	Phase      phase     `json:"phase"`
	ReadyAt    time.Time `json:"ready_at,omitzero"`
	Trigger    string    `json:"trigger,omitempty"`
	Held       gate.Hold `json:"held,omitzero"`

	Current install `json:"current"`
	// Previous is what last served, and Backup the directory with its files as they then were.
	Previous *install `json:"previous,omitempty"`
	Backup   string   `json:"backup,omitempty"`
	// Paths and Units are all that the owner must clean up, including the leftovers of an update.
	Paths []string `json:"paths"`
	Units []string `json:"units"`
	// Originals are the units as they were before the owner took them. Dirs are the directories that the owner has made.
	Originals []original `json:"originals,omitempty"`
	Dirs      []string   `json:"dirs,omitempty"`
	// RestartDue is set from when an undo puts files back until it has restarted the units.
	RestartDue bool `json:"restart_due,omitempty"`
	// Services are what ran on the host before an update that is not yet proven.
	Services Services `json:"services,omitzero"`
}

// install is one revision, as it was put on the host.
type install struct {
	Name     string   `json:"name"`
	Revision string   `json:"revision"`
	Paths    []string `json:"paths,omitempty"`
	Units    []string `json:"units,omitempty"`
	// Copy is the directory that holds the files as they should be. Comparing
	// with it finds hand edits, and needs no hash of write-only content.
	Copy     string       `json:"copy,omitempty"`
	Disabled bool         `json:"disabled,omitempty"`
	Dormant  bool         `json:"dormant,omitempty"`
	Quadlet  bool         `json:"quadlet,omitempty"`
	Packaged bool         `json:"packaged,omitempty"`
	Secret   bool         `json:"secret,omitempty"`
	Check    health.Check `json:"check,omitzero"`
	// CheckKinds are the kinds of the configured check, of which Check is the public part.
	CheckKinds []string `json:"check_kinds,omitempty"`
	// DependencyDigest is [Unit.dependencyDigest], which tells an update what it need not redo.
	DependencyDigest string `json:"ties,omitempty"`
	// ReplacementPending is set when a replacement of the resource has yet to roll this install.
	ReplacementPending bool `json:"expired,omitempty"`

	// Main describes each of Units.
	Main       component   `json:"main,omitzero"`
	Companions []component `json:"companions,omitempty"`
	// CompanionsDigest is a digest of the companions' content, and StartDigest is [Unit.StartDigest].
	CompanionsDigest string `json:"company,omitempty"`
	StartDigest      string `json:"launch,omitempty"`
	// Controlled are the units whose originals the install has displaced. For example, slices displace the plain unit.
	Controlled []string `json:"claims,omitempty"`
	// Also are the units that are enabled together with the main unit.
	Also        []string `json:"also,omitempty"`
	OnChange    OnChange `json:"on_change,omitempty"`
	RefusesStop bool     `json:"refuses_stop,omitempty"`
	// OtherModes has a digest of the path of each file that has kept another mode than the revision's.
	OtherModes []string `json:"other_modes,omitempty"`
	// Prepare is [Unit.Prepare], for an import.
	Prepare string `json:"prepare,omitempty"`
	// Released is what a release had set when the install last served.
	Released Images `json:"released,omitempty"`
}

// newInstall describes a unit on a host. The caller adds what only the host can say.
func newInstall(u Unit, home string) install {
	i := install{
		Name:             u.Name,
		Revision:         u.Revision(),
		Paths:            u.Paths(home),
		Units:            u.instances(nil),
		Disabled:         u.Handling.Disabled,
		Dormant:          u.Dormant(),
		Quadlet:          u.fileName().Quadlet(),
		Packaged:         u.Packaged,
		Secret:           u.WriteOnly(),
		DependencyDigest: u.dependencyDigest(),
		Main:             u.describe(u),
		Companions:       u.companions(),
		StartDigest:      u.StartDigest(),
		Controlled:       u.controlledUnits(),
		Also:             u.alsoEnabled(),
		OnChange:         u.Handling.onChange(),
		RefusesStop:      u.RefusesStop(),
		Prepare:          u.Prepare,
	}
	if len(u.Companions) > 0 {
		i.CompanionsDigest = revision.Digest("companions/1", u.Companions, 12)
	}
	return i
}

// controlledUnits names the systemd units that the install may stop or start. It is empty for an unmanaged unit.
func (i install) controlledUnits() []string {
	if i.Revision == Unmanaged {
		return nil
	}
	controlled := i.Controlled
	if controlled == nil && i.sliced() {
		// Format 1 does not say that slices run in the place of the plain unit.
		controlled = slices.DeleteFunc(Unit{Name: i.Name}.displaced(), func(name string) bool { return !startable(name) })
	}
	return union(controlled, i.Units)
}

// unitFile is the path of the unit's own file, or "" for an unmanaged or a packaged unit.
func (i install) unitFile() string {
	if len(i.Paths) == 0 || i.Packaged {
		return ""
	}
	return i.Paths[0]
}

// hasLeftovers reports whether the record covers units or files that the current install does not have.
func (r record) hasLeftovers() bool {
	return len(without(r.Units, unitsOf(r.Current.components())))+len(without(r.Paths, r.Current.Paths)) > 0
}

func (r *record) dropLeftovers() {
	r.Units = unitsOf(r.Current.components())
	r.Paths = r.Current.Paths
}

// sliced reports an install whose file is a template for slices, as web@.service is for the name web.service.
func (i install) sliced() bool {
	return i.unitFile() != "" && path.Base(i.unitFile()) != Unit{Name: i.Name}.fileName().String()
}

func decodeRecord(owner, text string) (*record, error) {
	return versioned.Decode[*record](versioned.Format{
		What:   "the record of " + owner,
		Remedy: "delete its directory, and the unit is treated as unmanaged",
		Newest: recordVersion,
	}, []byte(text))
}

func (r record) encode() string {
	r.Version = recordVersion
	text, _ := json.Marshal(r) // plain data
	return string(text)
}

// save appends the call that writes the record as it is now.
func (r record) save(s *scripts.Script) { s.Call("save_record", r.encode()) }

func union(a, b []string) []string { return append(slices.Clone(a), without(b, a)...) }

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(some, item) })
}
