package systemd

import (
	"context"
	"strconv"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Status is a deployment as the host shows it. It is stored in private state.
type Status struct {
	// State is "" where the host has nothing of the unit.
	State    rolling.State `json:"state,omitempty"`
	Detail   string        `json:"detail,omitempty"`
	Name     string        `json:"name,omitempty"`
	Revision string        `json:"revision,omitempty"`
	// Previous is the revision that the host can go back to by itself.
	Previous string    `json:"previous,omitempty"`
	ReadyAt  time.Time `json:"ready_at,omitzero"`
	Trigger  string    `json:"trigger,omitempty"`
	// Edited is set when a file is no longer as it was installed.
	Edited bool `json:"edited,omitempty"`
	// Drifted names the edited files, with commas between.
	Drifted string `json:"drifted,omitempty"`
	// EditedStart is set if a process reads one of the edited files only at its start, so that a reload is not enough.
	EditedStart bool `json:"edited_start,omitempty"`
	// StartDigest is [Unit.StartDigest].
	StartDigest string `json:"launch,omitempty"`
	// OnChange is how the unit was last changed.
	OnChange OnChange `json:"on_change,omitempty"`
	// OtherModes has a digest of the path of each file that kept the mode it had on the host, with spaces between.
	OtherModes string `json:"other_modes,omitempty"`

	// Disabled is set if the unit was installed not to start at boot.
	Disabled bool `json:"disabled,omitempty"`
	// Dormant is [Unit.Dormant]: the unit is only installed, for something else to start.
	Dormant bool `json:"dormant,omitempty"`
	// Toggled is set when the unit was enabled or disabled by hand.
	Toggled bool `json:"toggled,omitempty"`
	// Creating is set until the owner's first create has returned. Until then, a later create may take the unit over.
	Creating bool `json:"creating,omitempty"`
	// Unfinished is set until a create has succeeded.
	Unfinished bool `json:"unfinished,omitempty"`
	// ReplacementPending is set when a replacement of the resource has yet to roll the host.
	ReplacementPending bool `json:"expired,omitempty"`
	// Sliced is set when the unit runs as numbered instances ([Unit.Slices]), which are not systemd's .slice units.
	Sliced bool `json:"sliced,omitempty"`
	// Released holds what a rolling_release has set, as NAME=VALUE with spaces between.
	Released string `json:"released,omitempty"`
	// Held is set while the host may have a lock or a cordon.
	Held gate.Hold `json:"held,omitzero"`
}

// Managed reports whether the owner has a record on the host.
func (s Status) Managed() bool { return s.State != rolling.Absent && s.Revision != Unmanaged }

// Outline is a unit with only what the status knows: its name, and whether it has slices.
func (s Status) Outline(user bool) Unit {
	u := Unit{Name: s.Name, User: user}
	if s.Sliced {
		u.Slices = 1
	}
	return u
}

// CachedStatus is the status by the record alone, with no request.
func (d *Deployment) CachedStatus() Status {
	r := d.record()
	if r == nil {
		if current := d.current(); current.Revision == Unmanaged {
			return Status{State: rolling.Ready, Name: current.Name, Revision: Unmanaged, StartDigest: current.StartDigest}
		}
		return Status{}
	}
	status := Status{
		State:              rolling.Unproven,
		Name:               r.Current.Name,
		Revision:           r.Current.Revision,
		ReadyAt:            r.ReadyAt,
		Trigger:            r.Trigger,
		StartDigest:        r.Current.StartDigest,
		OnChange:           r.Current.OnChange,
		OtherModes:         strings.Join(r.Current.OtherModes, " "),
		Disabled:           r.Current.Disabled,
		Dormant:            r.Current.Dormant,
		Creating:           r.Creating,
		Unfinished:         r.Unfinished,
		ReplacementPending: r.Current.ReplacementPending,
		Sliced:             r.Current.sliced(),
		Held:               r.Held,
	}
	if r.Phase == phaseReady {
		status.State = rolling.Ready
	}
	if r.Previous != nil {
		status.Previous = r.Previous.Revision
	}
	return status
}

// inspection describes a unit that [Deployment.Inspect] found running, with no file edited.
// Later steps use it to skip requests and checks.
type inspection struct {
	at               time.Time
	dependencyDigest string
	states           []unitState
}

func (d *Deployment) setInspection(found inspection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inspected = found
}

// keepsDependencies reports that the inspected unit has this [Unit.dependencyDigest].
func (d *Deployment) keepsDependencies(dependencyDigest string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return dependencyDigest != "" && d.inspected.dependencyDigest == dependencyDigest
}

// recentStates returns the states of an inspection that began within the given time, or else nil. It returns them only once.
func (d *Deployment) recentStates(within time.Duration) []unitState {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.inspected.at) >= within {
		return nil
	}
	d.inspected.at = time.Time{}
	return d.inspected.states
}

// Inspect compares the files with the host's copies, and asks systemd for the units' states.
// If the owner has no record, it looks for an unmanaged unit that runs under the name of wanted.
func (d *Deployment) Inspect(ctx context.Context, wanted Unit) (Status, error) {
	d.setInspection(inspection{})
	d.host.mu.Lock()
	unreadable := d.host.unreadable[d.owner]
	d.host.mu.Unlock()
	if unreadable != nil {
		return Status{}, unreadable
	}
	r := d.record()
	if r == nil {
		err := d.findUnmanaged(ctx, wanted)
		return d.CachedStatus(), err
	}
	status := d.CachedStatus()
	var paths []string
	var components []component
	if r.Phase == phaseReady {
		paths, components = r.Current.Paths, r.Current.components()
	}
	s := d.dir().Script()
	s.Call("print_edited", r.Current.Copy, paths)
	s.Call("print_released_images", r.Current.releaseDropIn())
	s.Call("show_units", showProperties, unitsOf(components))
	asked := time.Now()
	output, err := d.host.Run(ctx, s, quickTimeout)
	if err != nil {
		return status, err
	}
	edited, shown, _ := strings.Cut(output, "\n")
	status.Released, shown, _ = strings.Cut(shown, "\n")
	status.noteEdits(paths, edited, wanted)
	d.mu.Lock()
	d.released = ParseReleased(status.Released)
	d.drifted = status.Drifted
	d.editedStart = status.EditedStart
	d.mu.Unlock()
	states, err := d.host.readStates(ctx, unitsOf(components), shown)
	intact := err == nil && !status.Edited && r.Phase == phaseReady && len(r.Current.Companions) == 0
	for i, state := range states {
		intact = intact && state.up() && state.loaded()
		needed := !r.Current.Dormant && components[i].Role != triggered && !state.idle(components[i].Role)
		if needed && state.down() {
			status.State, status.Detail = rolling.Broken, state.String()
		}
		enabledByHand := r.Current.Disabled && state.UnitFileState == "enabled"
		disabledByHand := !r.Current.Disabled && state.UnitFileState == "disabled"
		if enabledByHand || disabledByHand {
			status.Toggled = true
		}
	}
	if intact && !status.Toggled {
		d.setInspection(inspection{at: asked, dependencyDigest: r.Current.DependencyDigest, states: states})
	}
	return status, err
}

// noteEdits takes the indexes of the paths that differ, with spaces between.
func (s *Status) noteEdits(paths []string, indexes string, wanted Unit) {
	var drifted []string
	for index := range strings.FieldsSeq(indexes) {
		if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(paths) {
			drifted = append(drifted, paths[i])
			s.EditedStart = s.EditedStart || File{Path: paths[i]}.forSystemd() || wanted.startInputs()[paths[i]] != nil
		}
	}
	s.Edited = len(drifted) > 0
	s.Drifted = strings.Join(drifted, ", ")
	if s.Edited {
		s.Detail = s.Drifted + " was changed by hand"
	}
}

// findUnmanaged sets d.unmanaged to the active units that wanted would take over, or to nil if none is active.
func (d *Deployment) findUnmanaged(ctx context.Context, wanted Unit) error {
	if wanted.Name == "" {
		return nil
	}
	states, err := d.host.states(ctx, wanted.controlledUnits())
	found := install{Name: wanted.Name, Revision: Unmanaged, Disabled: true, Quadlet: wanted.fileName().Quadlet()}
	for _, state := range states {
		if state.active() {
			found.Units = append(found.Units, state.name)
			found.Disabled = found.Disabled && state.UnitFileState != "enabled"
		}
	}
	if err == nil && len(found.Units) > 0 && wanted.Handling.Strongest() == Reload {
		var shown string
		shown, err = d.host.Call(ctx, "print_unit_files", found.Units[0])
		found.StartDigest = wanted.startDigestBefore(found.Units[0], shown, d.host.Home())
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unmanaged = nil
	if len(found.Units) > 0 {
		d.unmanaged = &found
	}
	return err
}
