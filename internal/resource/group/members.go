package group

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Member is a slot, as the members attribute shows it.
type Member struct {
	ID, Name, Address, FloatingIP, Zone, Revision, Status string
	// Addresses, PortIDs and VolumeIDs are lists, joined by commas.
	Addresses, PortIDs, VolumeIDs string
	ImageID, CreatedAt            string
	// slotOwnsAddresses is set when all the addresses are the slot's, and so outlive the server.
	slotOwnsAddresses bool
	// hasAllVolumes is set when the server has a volume for each data_volume block.
	hasAllVolumes bool
	// lasting is set when the addresses and the zone will outlive the server.
	lasting bool
}

// The values of a member's status.
const (
	StatusReady     = "ready"
	StatusUnhealthy = "unhealthy"
	StatusUnproven  = "unproven"
	StatusStopped   = "stopped"
	StatusSuspended = "suspended"
	StatusBroken    = "broken"
	StatusDeleting  = "deleting"
	StatusMissing   = "missing"
)

var bestFirst = []string{
	StatusReady, StatusUnhealthy, StatusUnproven, StatusStopped, StatusSuspended, StatusBroken, StatusDeleting, StatusMissing,
}

// status is what was last seen of a member.
func (r Record) status(o cloud.Observed) string {
	switch {
	case o.State != rolling.Ready:
		return string(o.State)
	case o.Claim == rolling.Faulty:
		return StatusBroken
	case o.Claim == rolling.Stopped:
		return StatusStopped
	case o.Claim == rolling.Suspended:
		return StatusSuspended
	case r.Failing[o.ID] != "":
		return StatusUnhealthy
	default:
		return StatusReady
	}
}

// Members describes each wanted slot, and each other slot that has a server. Of two members in
// a slot the member with the better status is shown, or else the member that became ready later.
func (r Record) Members(spec Spec) map[string]Member {
	if r.checkDiffers(spec) {
		// The probes went by the stored check, which says nothing of the corrected check.
		r.Failing = maps.Clone(r.Failing)
		maps.DeleteFunc(r.Failing, func(id, _ string) bool { return !slices.Contains(r.Suspects, id) })
	}
	members, readyAt := map[string]Member{}, map[string]time.Time{}
	for _, slot := range Slots(spec.Size) {
		members[slot] = Member{Status: StatusMissing}
	}
	for _, o := range r.Snapshot.Members {
		status := r.status(o)
		rivalReadyAt, contested := readyAt[o.Slot]
		rank := cmp.Compare(slices.Index(bestFirst, status), slices.Index(bestFirst, members[o.Slot].Status))
		rivalWins := contested && cmp.Or(rank, rivalReadyAt.Compare(o.ReadyAt)) >= 0
		if o.State == rolling.Remains || rivalWins {
			continue
		}
		readyAt[o.Slot] = o.ReadyAt
		member := Member{
			ID:         o.ServerID,
			Name:       o.Name,
			Address:    o.Address,
			FloatingIP: o.FloatingIP,
			Zone:       o.Zone,
			Revision:   o.Revision,
			Status:     status,
			lasting:    o.Lasting && !o.Damaged && o.State == rolling.Ready,
		}
		members[o.Slot] = r.withDetails(member, o, spec)
	}
	return members
}

// withDetails adds the member's addresses, ports, volumes, image and age.
func (r Record) withDetails(m Member, o cloud.Observed, spec Spec) Member {
	addresses := o.AllAddresses
	if len(addresses) == 0 {
		addresses = cloud.SplitList(o.Address)
	}
	m.Addresses = strings.Join(addresses, ",")
	m.slotOwnsAddresses = cloud.ContainsAll(o.Addresses, addresses)
	if spec.Cloud.Ports {
		m.PortIDs = strings.Join(o.PortIDs, ",")
	}

	template := spec.template()
	if !template.Shape.Configured() {
		template = r.Templates[r.LastGood]
	}
	var volumes []string
	for block := range template.Shape.DataVolumes {
		id := cmp.Or(template.Identities.VolumeID(block, o.Slot), cloud.ItemAt(r.Volumes[o.Slot], block))
		if slices.Contains(o.Volumes, id) {
			volumes = append(volumes, id)
		}
	}
	m.hasAllVolumes = len(volumes) == len(template.Shape.DataVolumes)
	if !template.Shape.Configured() {
		// A data source knows no blocks.
		volumes = o.Volumes
	}
	m.VolumeIDs = strings.Join(volumes, ",")

	m.ImageID = cmp.Or(o.OtherImage, o.ImageID)
	if !o.CreatedAt.IsZero() {
		m.CreatedAt = o.CreatedAt.UTC().Format(time.RFC3339)
	}
	return m
}
