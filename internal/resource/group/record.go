package group

import (
	"maps"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
	"terraform.local/rolling/terraform-provider-rolling/internal/versioned"
)

var recordFormat = versioned.Format{
	What:   "the group's private state",
	Remedy: "restore the state, or remove the group from it and import it",
	Newest: 2,
}

// Record is what a group remembers between runs, in Terraform's private state.
type Record struct {
	resource.Versioned
	// LastGood is the latest revision that was ready in every slot.
	LastGood string `json:"last_good,omitempty"`
	// Concluded ends with LastGood, unless a refresh has read that from the members.
	Concluded resource.Concluded `json:"concluded,omitempty"`
	// WatchFailed is set from the failure of a release with alarms or a bake, until a rollout has finished.
	WatchFailed bool `json:"watch_failed,omitempty"`
	// Templates holds LastGood, the latest of Concluded, and every revision that has members.
	Templates map[string]Template `json:"templates,omitempty"`
	// Settings are the settings of the last apply that succeeded, or nil if none has.
	Settings *cloud.Settings `json:"settings,omitempty"`
	// Snapshot is the cloud as last seen. Plans go by it.
	Snapshot cloud.Snapshot `json:"snapshot"`
	// RefreshedAt is the time at which plans judge the members' ages: see [Record.refreshedAt].
	RefreshedAt time.Time `json:"refreshed_at,omitzero"`
	// Location is the project and the region in which the servers were last seen.
	Location cloud.Location `json:"place,omitzero"`
	// Inherited holds the addresses of adopted servers in stable slots, by slot and
	// network id, until the slot has ports that outlive its server.
	Inherited map[string]map[string]string `json:"inherited,omitempty"`
	// Volumes are the slots' own data volumes. They stay recorded when a slot loses its server or is scaled in.
	Volumes cloud.SlotVolumes `json:"volumes,omitempty"`
	// Newer is the image that has the configured image_name by now, if the members run another image.
	Newer NamedImage `json:"newer_image,omitzero"`
	// Failing holds what was last seen of the members that failed their probes, by id.
	Failing map[string]string `json:"failing,omitempty"`
	// Suspects are the members that a failed apply touched and left unhealthy.
	// They are probed, and count as work, until they pass or are replaced (P3).
	Suspects []string `json:"suspects,omitempty"`
	// LostCheck describes the members' check if an import could not read it back, until a check has been applied.
	LostCheck string `json:"lost_check,omitempty"`
	// Filled holds the slots of a group with scaling that have had a ready member, and that no scale-in has given up.
	Filled []string `json:"filled,omitempty"`
	// HeldLimit is update_limit as a count, while it holds members of a group with scaling back.
	HeldLimit int `json:"held_limit,omitempty"`
	// Link is set while the group may have an entry in a store.
	Link published.Link `json:"published,omitzero"`
}

// NamedImage is the id that an image name had at the last refresh.
type NamedImage struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// DecodeRecord reads a stored record. No data, as after an import, gives an empty record.
func DecodeRecord(data []byte) (Record, error) {
	record, err := resource.DecodeRecord[Record](recordFormat, data)
	if err != nil || record.Version != 1 {
		return record, err
	}
	// Format 1 held every member's tags and metadata, where format 2 has a digest.
	labelled, err := versioned.Decode[struct {
		Snapshot struct {
			Members []struct {
				Labels   string
				Tags     []string
				Metadata map[string]string
			}
		}
	}](recordFormat, data)
	for i, m := range labelled.Snapshot.Members {
		record.Snapshot.Members[i].Labels = cloud.LabelsDigest(m.Labels, m.Tags, m.Metadata)
	}
	return record, err
}

// Encode gives the record's stored form.
func (r Record) Encode() []byte { return resource.EncodeRecord(recordFormat, new(r.Withhold(nil))) }

// Withhold returns the record with digests in place of the content of source files.
// Format 1 did not say which files came from a source, so that is taken from the given units.
func (r Record) Withhold(units systemd.Units) Record {
	r.Templates = maps.Clone(r.Templates)
	for revision, template := range r.Templates {
		template.Units = template.Units.Withhold(units...)
		r.Templates[revision] = template
	}
	return r
}

// hasMembers reports whether a server of the revision exists, and has not failed.
func (r Record) hasMembers(revisions rolling.Revisions) bool {
	return slices.ContainsFunc(r.Snapshot.Members, func(o cloud.Observed) bool {
		return sameServer(o.Revision, revisions.Of(o.Slot)) && o.Sound()
	})
}

// provenUnits are the units of the last good revision, and of each revision that a member is ready on.
func (r Record) provenUnits() []systemd.Unit {
	units := slices.Clone(r.Templates[r.LastGood].Units)
	for revision, template := range r.Templates {
		revisions := r.revisionsOf(revision)
		readyOnIt := func(m cloud.Observed) bool { return m.Revision == revisions.Of(m.Slot) && m.State == rolling.Ready }
		if slices.ContainsFunc(r.Snapshot.Members, readyOnIt) {
			units = append(units, template.Units...)
		}
	}
	return units
}

// withSnapshot takes in a new listing, and forgets what no longer applies.
func (r Record) withSnapshot(snapshot cloud.Snapshot) Record {
	r.Snapshot = snapshot
	var running []slotRevision
	ready := map[string]bool{}
	inherited := map[string]map[string]string{}
	maps.Copy(inherited, r.Inherited)
	for _, o := range snapshot.Members {
		running = append(running, slotRevision{o.Slot, o.Revision})
		ready[o.ID] = o.State == rolling.Ready
		if o.AdoptedAddresses != nil {
			inherited[o.Slot] = o.AdoptedAddresses
		} else if o.State == rolling.Ready && !o.Adopted {
			delete(inherited, o.Slot)
		}
	}
	r.Inherited = nil
	if len(inherited) > 0 {
		r.Inherited = inherited
	}
	r.Templates = neededTemplates(r.Templates, []string{r.LastGood, r.Concluded.Latest()}, running)
	r.Failing = maps.Clone(r.Failing)
	maps.DeleteFunc(r.Failing, func(id, _ string) bool { return !ready[id] })
	r.Suspects = slices.DeleteFunc(slices.Clone(r.Suspects), func(id string) bool { return r.Failing[id] == "" })
	return r
}

// withDriverView takes in what the driver has seen and written, with no request.
func (r Record) withDriverView(driver *driver) Record {
	r.Volumes = driver.SlotVolumes()
	return r.withSnapshot(driver.CachedSnapshot())
}

// withTemplate returns the record with one more template.
func (r Record) withTemplate(template Template) Record {
	templates := map[string]Template{}
	maps.Copy(templates, r.Templates)
	templates[template.Revision()] = template
	r.Templates = templates
	return r
}

func (r Record) configuration(spec Spec) *configuration {
	wanted := spec.revisions()
	known := spec.template().withSlots(wanted.Whole)
	maps.Copy(known, r.slotTemplates())
	planned := map[string]bool{}
	for _, o := range r.Snapshot.Members {
		planned[o.ID] = true
	}
	return &configuration{
		Template:           spec.template(),
		Wanted:             wanted,
		Planned:            planned,
		Known:              known,
		Settings:           spec.Settings,
		Before:             r.Settings,
		Expired:            r.expired(spec),
		LabelsSteerTraffic: spec.Cloud.LabelsSteerTraffic,
	}
}

// checkDiffers reports whether the spec's health check is not the check that is stored with the spec's revision.
func (r Record) checkDiffers(spec Spec) bool {
	stored, ok := r.Templates[spec.Revision()]
	return ok && revision.Digest("", stored.Check, 16) != revision.Digest("", spec.Check, 16)
}

// compareWith compares the members with the spec.
func (r Record) compareWith(spec Spec) []rolling.Member {
	config := r.configuration(spec)
	if r.Settings != nil && slices.Equal(r.Settings.SecurityGroups, spec.Settings.SecurityGroups) {
		// A plan resolves no names, so the security groups keep the ids that they had at the last apply.
		config.Settings.GroupIDs = r.Settings.GroupIDs
	}
	members := config.compare(r.Snapshot.Members)
	corrected := r.checkDiffers(spec)
	for i, m := range members {
		// The probes used the stored check, so their failure does not count once that check has been corrected.
		checkStillApplies := !corrected || m.Revision != config.Wanted.Of(m.Slot)
		counts := (spec.Repair && checkStillApplies) || slices.Contains(r.Suspects, m.ID)
		if detail := r.Failing[m.ID]; detail != "" && counts {
			members[i].Health, members[i].Detail = rolling.Down, detail
		}
	}
	return members
}
