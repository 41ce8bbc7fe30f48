package group

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/openstack"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/roster"
	"terraform.local/rolling/terraform-provider-rolling/internal/stored"
)

const recordVersion = 1

// Record is what a group remembers between runs, in Terraform's private state.
// Every later release must read its JSON form.
type Record struct {
	Version int `json:"version"`
	// LastGood is the latest revision that was ready in every slot.
	LastGood string `json:"last_good,omitempty"`
	// Templates holds LastGood, and every revision that has members.
	Templates map[string]openstack.Template `json:"templates,omitempty"`
	// Settings are those of the last apply that succeeded.
	Settings *openstack.Settings `json:"settings,omitempty"`
	// Snapshot is the cloud as last seen. Plans go by it.
	Snapshot openstack.Snapshot `json:"snapshot"`
	// Place is where its servers were last seen.
	Place openstack.Place `json:"place,omitzero"`
	// Inherited holds the addresses of adopted servers in stable slots, by slot and
	// network id, until the slot has ports that outlive its server.
	Inherited map[string]map[string]string `json:"inherited,omitempty"`
	// Failing holds what was last seen of the members that failed their probes, by id.
	Failing map[string]string `json:"failing,omitempty"`
	// Suspects are the members that a failed apply touched and left unhealthy.
	// They are probed, and count as work, until they pass or are replaced (P3).
	Suspects []string `json:"suspects,omitempty"`
	// Link is set while the group may have an entry in a store.
	Link roster.Link `json:"published,omitzero"`
}

// DecodeRecord reads a stored record. No data is the record of an imported group.
func DecodeRecord(data []byte) (Record, error) {
	if len(data) == 0 {
		return Record{}, nil
	}
	return stored.Decode[Record](stored.Format{
		What: "the group's private state", Remedy: "restore the state, or remove the group from it and import it", Newest: recordVersion,
	}, data)
}

// Encode gives the record's stored form.
func (r Record) Encode() []byte {
	r.Version = recordVersion
	data, _ := json.Marshal(r) // plain data
	return data
}

// hasMembers reports whether a server of the revision exists, and has not failed.
func (r Record) hasMembers(revision string) bool {
	return slices.ContainsFunc(r.Snapshot.Members, func(o openstack.Observed) bool { return openstack.SameServer(o.Revision, revision) && o.Sound() })
}

// pinnedImage is the image that the revision's first member got. A revision
// that has only failed pins none, so a fixed image of the same name is taken up.
func (r Record) pinnedImage(revision string) string {
	for _, o := range r.Snapshot.Members {
		if openstack.SameServer(o.Revision, revision) && o.ImageID != "" && o.Sound() {
			return o.ImageID
		}
	}
	if openstack.SameServer(revision, r.LastGood) {
		return r.Templates[r.LastGood].Resolved.ImageID
	}
	if r.hasMembers(revision) {
		return r.Templates[revision].Resolved.ImageID
	}
	return ""
}

// fallback is the last good revision, if a member can be built from it.
func (r Record) fallback(wanted string) string {
	template := r.Templates[r.LastGood]
	if r.LastGood == wanted || len(template.Resolved.NetworkIDs) > 0 && (!template.WriteOnly() || r.Link.Unsealable == r.LastGood) {
		return r.LastGood
	}
	return ""
}

// observed takes in a new reading, and forgets what no longer applies.
func (r Record) observed(snapshot openstack.Snapshot) Record {
	r.Snapshot = snapshot
	revisions, ready := map[string]bool{r.LastGood: true}, map[string]bool{}
	inherited := map[string]map[string]string{}
	maps.Copy(inherited, r.Inherited)
	for _, o := range snapshot.Members {
		revisions[o.Revision], ready[o.ID] = true, o.State == rolling.Ready
		if o.Bequest != nil {
			inherited[o.Slot] = o.Bequest
		} else if o.State == rolling.Ready && !o.Adopted {
			delete(inherited, o.Slot)
		}
	}
	if r.Inherited = nil; len(inherited) > 0 {
		r.Inherited = inherited
	}
	r.Templates, r.Failing = maps.Clone(r.Templates), maps.Clone(r.Failing)
	maps.DeleteFunc(r.Templates, func(revision string, _ openstack.Template) bool { return !revisions[revision] })
	maps.DeleteFunc(r.Failing, func(id, _ string) bool { return !ready[id] })
	r.Suspects = slices.DeleteFunc(slices.Clone(r.Suspects), func(id string) bool { return r.Failing[id] == "" })
	return r
}

// withTemplate returns the record with one more template.
func (r Record) withTemplate(template openstack.Template) Record {
	templates := map[string]openstack.Template{}
	maps.Copy(templates, r.Templates)
	templates[template.Revision()] = template
	r.Templates = templates
	return r
}

// settings are the spec's, with the ids that its security groups last had.
func (r Record) settings(spec Spec) openstack.Settings {
	settings := spec.Settings
	if r.Settings != nil && slices.Equal(r.Settings.SecurityGroups, settings.SecurityGroups) {
		settings.GroupIDs = r.Settings.GroupIDs
	}
	return settings
}

func (r Record) checkDiffers(spec Spec) bool {
	stored, ok := r.Templates[spec.Revision()]
	return ok && revision.Digest("", stored.Check, 16) != revision.Digest("", spec.Check, 16)
}

// judge compares the members with the spec.
func (r Record) judge(spec Spec) []rolling.Member {
	members := openstack.Judge(r.Snapshot.Members, r.settings(spec), spec.Identities)
	// The probes went by the stored check, which says nothing of a corrected one.
	wanted, corrected := spec.Revision(), r.checkDiffers(spec)
	for i, m := range members {
		if detail := r.Failing[m.ID]; detail != "" && (spec.Repair && (!corrected || m.Revision != wanted) || slices.Contains(r.Suspects, m.ID)) {
			members[i].Health, members[i].Detail = rolling.Down, detail
		}
	}
	return members
}

// Member is a slot, as the members attribute shows it.
type Member struct {
	ID, Name, Address, FloatingIP, Zone, Revision, Status string
	// lasting is set when the addresses and the zone will outlive the server.
	lasting bool
}

// The values of a member's status, best first.
const (
	StatusReady     = "ready"
	StatusUnhealthy = "unhealthy"
	StatusUnproven  = "unproven"
	StatusBroken    = "broken"
	StatusDeleting  = "deleting"
	StatusMissing   = "missing"
)

// Members gives each wanted slot, and each other that has a server, by its best member.
func (r Record) Members(spec Spec) map[string]Member {
	order := []string{StatusReady, StatusUnhealthy, StatusUnproven, StatusBroken, StatusDeleting, StatusMissing}
	members, best := map[string]Member{}, map[string]rolling.Member{}
	for _, slot := range Slots(spec.Size) {
		members[slot] = Member{Status: StatusMissing}
	}
	for i, m := range r.judge(spec) {
		o, status := r.Snapshot.Members[i], string(m.State)
		if m.Health == rolling.Down {
			status = StatusUnhealthy
		}
		rival, contested := best[m.Slot]
		if m.State == rolling.Remains || contested &&
			cmp.Or(cmp.Compare(slices.Index(order, status), slices.Index(order, members[m.Slot].Status)), rival.ReadyAt.Compare(m.ReadyAt)) >= 0 {
			continue
		}
		best[m.Slot] = m
		members[m.Slot] = Member{
			ID: o.ServerID, Name: o.Name, Address: o.Address, FloatingIP: o.FloatingIP, Zone: o.Zone, Revision: o.Revision,
			Status: status, lasting: o.Lasting && !o.Damaged && m.State == rolling.Ready,
		}
	}
	return members
}
