package unit

import (
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// A host runs the images that a release has set, and else the unit's own. A host that joins runs what the other hosts run.

// released is what a release has set on most of the hosts that have the unit, or earlier if there are no such hosts.
func (f *fleet) released(earlier string) string {
	counts := map[string]int{}
	for _, m := range f.machines {
		status := m.snapshot().Status
		hasServed := status.State != rolling.Unproven || status.Previous != ""
		if m.err == nil && status.Managed() && hasServed {
			counts[status.Released]++
		}
	}
	most := 0
	for _, settings := range slices.Sorted(maps.Keys(counts)) {
		if counts[settings] >= most {
			earlier, most = settings, counts[settings]
		}
	}
	return earlier
}

// lastApplied is the unit as last applied in full. The wanted unit's own images are compared with it.
func (c Change) lastApplied() systemd.Unit {
	if template, stored := c.Record.Templates[c.Record.LastGood]; stored {
		return template.Unit
	}
	return c.Prior.Unit
}

// superseded names the released settings that the unit overrides from now on. For example, a release set
// UI_IMAGE to ui:2, the unit was then applied with ui:2 too, and now changes to ui:3. That later change wins.
func (c Change) superseded(released string) (names []string) {
	for name, image := range systemd.ParseReleased(released) {
		if c.lastApplied().Setting(name) == image && c.Spec.Unit.Setting(name) != image {
			names = append(names, name)
		}
	}
	return names
}

// joiningImages are the released images for a host that has no revision yet.
func (c Change) joiningImages() systemd.Images {
	images := systemd.ParseReleased(c.Record.Released)
	for _, name := range c.superseded(c.Record.Released) {
		delete(images, name)
	}
	return images
}

// reviewReleased refuses a change that a release would override, and a change that would
// quietly undo a release by renaming the unit's file, to which the release's drop-in is tied.
func (c Change) reviewReleased() error {
	applied, to := c.lastApplied(), c.Spec.Unit
	overridden, lost := map[string]bool{}, map[string]bool{}
	for _, seen := range c.Record.Hosts {
		from := c.Prior.Unit
		if !from.Known() || from.Name != seen.Status.Name {
			from = seen.Status.Outline(to.User)
		}
		for name, image := range systemd.ParseReleased(seen.Status.Released) {
			wanted := to.Setting(name)
			switch {
			case wanted == image || wanted == "" || applied.Setting(name) == image:
				// The unit agrees with the release, lacks the setting, or supersedes the release.
			case !to.KeepsDropIns(from):
				lost[name+"="+image] = true
			case applied.Known() && wanted != applied.Setting(name) && wanted != c.Prior.Unit.Setting(name):
				overridden[name+"="+image] = true
			}
		}
	}
	list := func(set map[string]bool) string { return strings.Join(slices.Sorted(maps.Keys(set)), " and ") }
	switch {
	case len(lost) > 0:
		return report.At("content").Errorf("A rolling_release has set %s on the hosts. This change gives the unit's file another name, "+
			"so the hosts would go back to the unit's own images. Set those values in the unit too.", list(lost))
	case len(overridden) > 0:
		return report.At("content").Errorf("A rolling_release has set %s on the hosts, which would override this change. "+
			"Change the release's target instead. "+
			"To let the unit decide again, apply once with the released value in the unit; a later change then wins.", list(overridden))
	}
	return nil
}
