package release

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// reading is one workload on one host, as last seen.
type reading struct {
	systemd.Survey
	Record systemd.ReleaseRecord
	// Err is why the workload could not be read.
	Err error
	// Skipped is set with Err for a host that allows no login, and that the release goes on without.
	Skipped bool
	// Suspect is set for a host that a failed apply left unhealthy, and could not mark.
	Suspect bool
}

// runs reports whether every copy of the unit has the images, and would keep them at a restart.
func (r reading) runs(images systemd.Images) bool {
	differs := func(has systemd.Images) bool { return !agree(has, images) }
	return agree(r.Configured, images) && !slices.ContainsFunc(r.Running, differs)
}

// images lists what the copies of the unit run as a container, in canonical form.
func (r reading) images(c Container) []string {
	var images []string
	for _, running := range r.Running {
		images = append(images, Canonical(running[c.variable()]))
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// asRecorded reports whether the unit still runs the images that its record names, and so was not changed by hand.
func (r reading) asRecorded() bool {
	known := []systemd.Images{r.Record.To}
	if !r.Record.Ready && r.Record.Served != nil {
		known = append(append(known, r.Record.Served.Images), r.Record.Tried...)
	}
	for variable := range r.Record.To {
		for _, running := range r.Running {
			if !slices.ContainsFunc(known, func(images systemd.Images) bool { return same(running[variable], images[variable]) }) {
				return false
			}
		}
	}
	return true
}

// wanted gives the images that the host should run: the targets, and the original image of each container
// that a failed apply moved and that the release no longer names.
func (r reading) wanted(targets systemd.Images, owner string) systemd.Images {
	if !r.unfinished(owner) || r.Quadlet {
		return targets
	}
	return r.Record.Origin.Images.With(targets)
}

// unfinished reports that this release has moved the host, and has not concluded.
func (r reading) unfinished(owner string) bool {
	return r.Record.Origin != nil && r.Record.Owner == owner && r.asRecorded()
}

// whyUnsettable says why a drop-in cannot set the container's image on this host, or "".
func (r reading) whyUnsettable(c Container) string {
	variable := c.variable()
	if file := r.Shadowed[variable]; file != "" {
		return fmt.Sprintf("%s sets %s, and an EnvironmentFile= overrides any drop-in; set it with Environment= instead", file, variable)
	}
	if _, known := r.Configured[variable]; known {
		return ""
	}
	var names []string
	for _, variable := range slices.Sorted(maps.Keys(r.Configured)) {
		names = append(names, strings.ToLower(strings.TrimSuffix(variable, "_IMAGE")))
	}
	if len(names) == 0 {
		return fmt.Sprintf("it has no container %s; give the unit Environment=%s=..., and use that variable as its image",
			c.Name, variable)
	}
	return fmt.Sprintf("it has no container %s, only %s", c.Name, strings.Join(names, ", "))
}

// joins reports a host that no release has touched, beside a peer on which this release is concluded.
// Such a host has been added or reinstalled, so an unexpected image on it is not someone else's release.
func (r reading) joins(peers map[string]reading, targets systemd.Images, owner string) bool {
	if r.Record.Version != 0 || owner == "" {
		return false
	}
	for _, peer := range peers {
		concluded := peer.Record.Owner == owner && peer.Record.Ready && !peer.unfinished(owner)
		if peer.Err == nil && concluded && peer.runs(targets) {
			return true
		}
	}
	return false
}

// mismatch says how a container fails its precondition, or "". Running the target is never a mismatch, so
// that a repeated apply succeeds. After a failed apply, the image from before that apply counts too. For example,
// a host that 1 -> 2 left on 2 passes both the corrected release 1 -> 3, and a release whose target is 1.
func (r reading) mismatch(c Container, owner string, applied bool) string {
	if r.unfinished(owner) {
		origin := r.Record.Origin.Images[c.variable()]
		if origin != "" && (same(origin, c.Current) || same(origin, c.Target)) {
			return ""
		}
	}
	for _, image := range r.images(c) {
		switch {
		case same(image, c.Target):
			// This copy has been released already.
		case applied && r.Record.Owner != owner && same(image, r.Record.To[c.variable()]):
			return fmt.Sprintf("%s runs %s, from a later release", c.Name, image)
		case c.Current != "" && !same(image, c.Current):
			return fmt.Sprintf("%s runs %s, not %s", c.Name, image, Canonical(c.Current))
		}
	}
	return ""
}

func digest(images systemd.Images) string {
	canonical := systemd.Images{}
	for variable, image := range images {
		canonical[variable] = Canonical(image)
	}
	return revision.Digest("images/1", canonical, 12)
}

// running gives the images that the unit's first copy runs, for the containers that wanted names.
func (r reading) running(wanted systemd.Images) systemd.Images {
	images := systemd.Images{}
	for variable := range wanted {
		if len(r.Running) > 0 {
			images[variable] = r.Running[0][variable]
		}
	}
	return images
}

// member is the host as the engine sees it, on the way to the targets.
func (r reading) member(w Workload, key, owner string) rolling.Member {
	wanted := w.targets()
	m := rolling.Member{
		ID: key, Slot: key, Name: w.Name + " on " + key, Revision: digest(r.running(wanted)),
		State: rolling.Ready, ReadyAt: r.Record.ReadyAt, Detail: r.Down, Zone: w.Hosts[key].Zone,
	}
	// The first copy may have the targets while another copy, or the unit's configuration, lacks them.
	m.MustReplace = m.Revision == digest(wanted) && !r.runs(r.wanted(wanted, owner))
	switch {
	case r.Skipped:
		m.State, m.Detail = rolling.Unproven, r.Err.Error()
	case !r.Record.Ready || r.Suspect:
		m.State = rolling.Unproven
	case r.Down != "":
		m.State = rolling.Broken
	}
	return m
}
