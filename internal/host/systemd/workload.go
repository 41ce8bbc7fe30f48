package systemd

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd/unitfile"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Workload is a unit that is already on a host, as a release sees it. A release
// owns one drop-in of the unit, and nothing else.
type Workload struct {
	name unitfile.Name
	host *Host
	// base is a deployment with no record, which gives the workload a watch and a journal.
	base *Deployment

	// What follows is set by Inspect.
	dropIn string
	// quadlet is the variable that stands for a Quadlet's one container, or "" for a plain unit.
	quadlet string
	// text is the drop-in's content.
	text string
	// starts is set if the release restarts the unit: not a oneshot, and not a stopped unit that something else starts.
	starts bool
	record *ReleaseRecord
	// manager is the deployment of the workload's rolling_unit. It is nil unless that unit has on_change = "overlap".
	manager *Deployment
}

// Survey is what a host says of a workload.
type Survey struct {
	// Running is what each copy of the unit was started with, or would be if it is stopped.
	Running []Images
	// Configured is what the next start would use.
	Configured Images
	// Shadowed holds, by variable, the EnvironmentFile= that sets the variable. Such a file overrides any drop-in.
	Shadowed map[string]string
	// Runtime is the program that can pull its images, or "" if that is not known.
	Runtime string
	// Quadlet is set for a .container Quadlet, all of whose variables stand for its one container.
	Quadlet bool
	// RefusesRestart is set for a unit with RefuseManualStop= or RefuseManualStart=.
	RefusesRestart bool
	// Down says why the unit does not serve, if it does not.
	Down string
}

// Workload returns a unit on a host that has been read. The name must be valid.
func (h *Host) Workload(name string, timeout time.Duration) *Workload {
	parsed, _ := unitfile.ParseName(name)
	return &Workload{name: parsed, host: h, base: h.Deployment("release", timeout)}
}

// findInstall returns the install of the rolling_unit that manages the unit, and sets w.manager.
// For an unmanaged unit, the install has only the unit's name in Units.
func (w *Workload) findInstall() (install, error) {
	name := w.name.String()
	for owner, r := range w.host.allRecords() {
		if r.Current.Name != name && !slices.Contains(r.Current.Units, w.name.Unit(unitfile.File{})) {
			continue
		}
		fromTemplate := strings.Contains(path.Base(r.Current.unitFile()), "@.")
		switch {
		case isMemberOwner(owner):
			return install{}, errors.New("it belongs to the unit block of a rolling_group, whose next server would boot without the release; " +
				"change the image in that block")
		case r.Current.Name != name && fromTemplate:
			return install{}, fmt.Errorf("it is a slice of %s; name the workload that", r.Current.Name)
		}
		w.manager = nil
		if r.Current.overlaps() {
			w.manager = w.host.Deployment(owner, w.base.Timeout)
		}
		return r.Current, nil
	}
	if w.name.Bare() {
		return install{}, errors.New("it is a template that no rolling_unit runs here; name one of its instances")
	}
	return install{Units: []string{w.name.Unit(unitfile.File{})}}, nil
}

// Inspect asks systemd and the running processes. It changes nothing.
func (w *Workload) Inspect(ctx context.Context) (Survey, error) {
	current, err := w.findInstall()
	if err != nil {
		return Survey{}, err
	}
	states, err := w.host.states(ctx, current.Units)
	switch {
	case err != nil:
		return Survey{}, err
	case len(states) == 0 || states[0].LoadState == "not-found":
		return Survey{}, errors.New("the host has no such unit; check the name and the scope, or install it first")
	case !states[0].loaded():
		return Survey{}, fmt.Errorf("%s; mend the unit first", states[0])
	}
	output, err := w.host.Call(ctx, "survey_workload", current.Units)
	if err != nil {
		return Survey{}, err
	}
	survey, source := w.parseSurvey(output)
	if err := w.findDropIn(current, source); err != nil {
		return survey, err
	}
	startedByOthers := current.Dormant || current.Main.Role == triggered
	w.starts = !states[0].endsAfterRun() && (!startedByOthers || states[0].active())
	survey.Quadlet = w.Quadlet()
	if states[0].endsAfterRun() {
		// A run that is under way is left to finish, so only the next run counts.
		survey.Running = []Images{survey.Configured}
	}
	survey.RefusesRestart = w.starts && (states[0].RefuseManualStop || states[0].RefuseManualStart)
	for _, state := range states {
		if w.starts && !state.idle(current.Main.Role) && state.down() {
			survey.Down = state.String()
		}
	}
	w.base.mu.Lock()
	w.base.unmanaged = &install{Name: w.name.String(), Units: current.Units, Dormant: !w.starts, Secret: current.Secret}
	if current.Main.Role == onDemand {
		w.base.unmanaged.Main.Role = onDemand
	}
	w.base.mu.Unlock()
	return survey, w.load(ctx)
}

// parseSurvey reads the output of survey_workload. source is the file that the unit was generated from, if any.
func (w *Workload) parseSurvey(output string) (survey Survey, source string) {
	survey = Survey{Configured: Images{}, Shadowed: map[string]string{}}
	var file string
	// aliases are the variables that stand for a Quadlet's container: by the file's name, and by ContainerName=.
	var aliases []string
	set := func(images Images, ref string) {
		for _, variable := range aliases {
			images[variable] = ref
		}
	}
	w.quadlet = ""
	for line := range strings.Lines(output) {
		kind, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		variable, ref, _ := strings.Cut(value, "=")
		switch kind {
		case "source":
			source = value
		case "image":
			quadlet, _ := unitfile.ParseName(path.Base(source))
			w.quadlet = Variable(quadlet.Prefix)
			aliases = []string{w.quadlet}
			set(survey.Configured, value)
		case "container":
			if containerPattern.MatchString(value) {
				aliases = append(aliases, Variable(value))
				set(survey.Configured, survey.Configured[w.quadlet])
			}
		case "runtime":
			survey.Runtime = value
		case "file":
			file = value
		case "shadowed":
			survey.Shadowed[variable] = file
			survey.Configured[variable] = ref
		case "configured":
			survey.Configured[variable] = ref
		case "copy":
			survey.Running = append(survey.Running, Images{}.With(survey.Configured))
		case "started":
			survey.Running[len(survey.Running)-1][variable] = ref
		case "runs":
			set(survey.Running[len(survey.Running)-1], value)
		}
	}
	return survey, source
}

// findDropIn sets the drop-in's path: beside the unit's file, or beside the Quadlet that the unit is generated from.
func (w *Workload) findDropIn(current install, source string) error {
	u := Unit{Name: w.name.String(), User: w.host.User}
	switch {
	case current.unitFile() != "":
		w.dropIn = current.releaseDropIn()
		return nil
	case w.quadlet != "" && strings.HasSuffix(source, "@.container"):
		return fmt.Errorf("it is generated from %s, whose drop-in would change every instance", source)
	case w.quadlet != "":
		u.Name = path.Base(source)
	}
	w.dropIn = releaseDropInOf(u.unitPath(w.host.Home()))
	return nil
}

func (w *Workload) dir() host.RecordDir {
	return host.RecordDir{Session: w.host.Session, Name: "releases/" + releaseRecordOf(w.dropIn)}
}

// Key tells the workloads of a host apart, whatever they are called.
func (w *Workload) Key() string { return w.dropIn }

// Quadlet reports a workload that Podman generates from a .container file, and that so has one container.
func (w *Workload) Quadlet() bool { return w.quadlet != "" }

// Watch is [Deployment.Watch].
func (w *Workload) Watch() host.Watch { return w.base.Watch() }

// WatchProven is [Deployment.WatchProven].
func (w *Workload) WatchProven() host.Watch { return w.base.WatchProven() }

// Units names the workload's copies.
func (w *Workload) Units() []string { return w.base.current().Units }

// Journal is [Deployment.Journal].
func (w *Workload) Journal(ctx context.Context) []rolling.LogExcerpt { return w.base.Journal(ctx) }
