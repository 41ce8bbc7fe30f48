package group

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Recovered is a group's configuration, as far as the cloud shows it.
type Recovered struct {
	// Spec has the size, the shape, the settings, the identities and the check if the members store it whole.
	Spec Spec
	// Record is the record that was given. If the shape is complete, it also has the members' template.
	Record Record
	Origin Origin
	// Gaps are sentences, each on something that the members have and Spec lacks.
	Gaps []string
}

// recovery reads a configuration back. Members are alike but for their member blocks, so it goes by one of them.
type recovery struct {
	Recovered
	login cloud.Cloud
	// members has one member with a server for each slot that has any, and sample is one of those.
	members map[string]cloud.Observed
	sample  cloud.Observed
}

// Recover reads back the configuration of a group that has been refreshed. It changes nothing.
// The members' revision is a hash of their shape, and so proves whether the recovered shape is complete.
func Recover(ctx context.Context, login cloud.Cloud, record Record) (Recovered, error) {
	r := &recovery{Recovered: Recovered{Record: record}, login: login}
	r.pickMembers()
	if len(r.members) == 0 {
		return Recovered{}, errors.New("the group has no server")
	}
	servers, err := login.ServersByID(ctx, []string{r.sample.ServerID})
	if len(servers) == 0 {
		return Recovered{}, cmp.Or(err, cloud.ErrServerGone)
	}
	described, err := login.Describe(ctx, r.sample.ServerID)
	if err != nil {
		return Recovered{}, err
	}
	_, r.Spec.Size, _ = record.Describe()
	marked := decodeMarkedCheck(servers[0].Marks.Check)
	r.Spec.Check = marked.Check
	r.recoverSettings(servers[0], described.SecurityGroups)
	if err := r.recoverMemberBlocks(ctx); err != nil {
		return Recovered{}, err
	}
	if err := r.recoverIdentities(ctx, described.Spellings[0]); err != nil {
		return Recovered{}, err
	}
	r.recoverFixedIPs(described)
	r.Origin.WithheldConfig = described.WithheldConfig
	r.recoverShape(described.Spellings)
	r.resolve(ctx)
	// The stored template keeps the reduced check, which can tell whether an old member is up. It must not judge a new release.
	if r.Record.LostCheck = health.Lost(marked.Check, marked.Configured); r.Record.LostCheck != "" {
		r.Spec.Check = health.Check{NoMonitor: marked.NoMonitor}
	}
	return r.Recovered, nil
}

// pickMembers prefers a member that is ready and whole, then one that the group built, and then the newest.
func (r *recovery) pickMembers() {
	rank := func(o cloud.Observed) int {
		switch {
		case o.State != rolling.Ready || o.Incomplete():
			return 0
		case o.Adopted:
			return 1
		default:
			return 2
		}
	}
	worstFirst := slices.SortedFunc(slices.Values(r.Record.Snapshot.Members), func(a, b cloud.Observed) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.ReadyAt.Compare(b.ReadyAt))
	})
	r.members = map[string]cloud.Observed{}
	for _, o := range worstFirst {
		if o.Live() {
			r.members[o.Slot] = o
			r.sample = o
		}
	}
}

// stable reports whether the slots keep their addresses.
func (r *recovery) stable() bool { return len(r.sample.Addresses) > 0 }

// recoverSettings leaves out the tags and metadata that others have set (P5).
func (r *recovery) recoverSettings(server cloud.Server, groups []cloud.SecurityGroup) {
	var settings cloud.Settings
	ours := cloud.SplitList(server.Marks.LabelFingerprints)
	for _, tag := range server.Tags {
		if slices.Contains(ours, cloud.TagFingerprint(tag)) {
			settings.Tags = append(settings.Tags, tag)
		}
	}
	settings.Metadata = ourMetadata(server)

	// The marks also name pools that the member has left, so the entries decide.
	for _, slot := range Slots(r.Spec.Size) {
		settings.Pools = cloud.MergePools(settings.Pools, r.members[slot].Pools)
	}
	for i, pool := range settings.Pools {
		marked := server.Marks.Pools
		settings.Pools[i].Drain = cloud.ItemAt(marked, slices.IndexFunc(marked, pool.SameAs)).Drain
	}

	// The member's mark tells which security groups were given by id.
	var byID []revision.Choice[cloud.Settings]
	for i, group := range groups {
		settings.SecurityGroups = append(settings.SecurityGroups, group.Name)
		byID = append(byID, revision.Choice[cloud.Settings]{func(s *cloud.Settings) {
			s.SecurityGroups = slices.Clone(s.SecurityGroups)
			s.SecurityGroups[i] = group.ID
		}})
	}
	r.Spec.Settings, _ = revision.Search(settings, byID, revision.SearchLimit(0), func(s cloud.Settings) bool {
		return trafficDigest(s) == r.sample.ProvenSettings
	})
}

// recoverIdentities finds the floating IPs and the volumes that the user gives each slot.
// If a slot's value is not known, the whole list is left out, as a list cannot have a hole.
func (r *recovery) recoverIdentities(ctx context.Context, shape cloud.Shape) error {
	if !r.stable() {
		return nil
	}
	suppliesVolumes := slices.ContainsFunc(shape.DataVolumes, func(v cloud.DataVolume) bool { return v.Supplied })
	var floatingIPs []string
	volumeIDs := make([][]string, len(shape.DataVolumes))
	for _, slot := range Slots(r.Spec.Size) {
		member, filled := r.members[slot]
		floatingIPs = append(floatingIPs, member.FloatingIP)
		var described cloud.Description
		if filled && suppliesVolumes && len(member.Volumes) == len(shape.DataVolumes) {
			var err error
			if described, err = r.login.Describe(ctx, member.ServerID); err != nil {
				return err
			}
		}
		for block, volume := range shape.DataVolumes {
			if volume.Supplied {
				volumeIDs[block] = append(volumeIDs[block], cloud.ItemAt(described.VolumeIDs, block))
			}
		}
	}

	if shape.FloatingIP != nil && shape.FloatingIP.Supplied {
		r.Origin.NeedsFloatingIP = slices.Contains(floatingIPs, "")
		if !r.Origin.NeedsFloatingIP {
			r.Spec.Identities.FloatingIPs = floatingIPs
		}
	}
	r.Origin.NeedsVolumes = slices.Contains(slices.Concat(volumeIDs...), "")
	if !r.Origin.NeedsVolumes {
		r.Spec.Identities.VolumeIDs = volumeIDs
	}
	return nil
}

// recoverFixedIPs leaves out the list of a network on which a slot has no address now.
func (r *recovery) recoverFixedIPs(described cloud.Description) {
	fixedIPs := make([][]string, len(described.Spellings[0].Networks))
	for _, nic := range described.FixedNetworks {
		addresses := cloud.Convert(Slots(r.Spec.Size), func(slot string) string { return cloud.ItemAt(r.members[slot].Addresses, nic) })
		if !slices.Contains(addresses, "") {
			fixedIPs[nic] = addresses
			r.Spec.Identities.FixedIPs = fixedIPs
		}
	}
}

// recoverShape picks the spelling whose hash is the members' revision, or else the cloud's best one.
func (r *recovery) recoverShape(spellings []cloud.Shape) {
	origin := &r.Origin
	origin.Revision = r.sample.Revision
	origin.Slot = r.sample.Slot
	origin.Scripted = r.sample.Scripted
	for i, shape := range spellings {
		shape.Name = r.sample.Group
		shape.Stable = r.stable()
		if !shape.Stable {
			// Someone else has attached these volumes.
			shape.DataVolumes = nil
		}
		if i == 0 && len(shape.Zones) == 0 {
			shape.Zones = r.zones()
			origin.Spellings = append(origin.Spellings, shape)
			shape.Zones = nil
		}
		origin.Spellings = append(origin.Spellings, shape)
	}

	shape := origin.Spellings[0]
	// The members may be in their zones by chance, so only the cloud's record or the revision can show that zones were set.
	shape.Zones = spellings[0].Zones
	if origin.NeedsFloatingIP {
		shape.FloatingIP = nil
	}
	if origin.NeedsVolumes {
		shape.DataVolumes = nil
	}
	r.Spec.Shape = shape
	respelled, exact := origin.respellWhole(r.Spec.template())
	r.Spec.Shape = respelled.Shape
	if !exact {
		origin.Incomplete = r.Spec.Revision()
	}

	for _, lacking := range origin.lacking(r.Spec) {
		r.Gaps = append(r.Gaps, lacking.advice)
	}
	switch {
	case exact:
	case len(r.Gaps) > 0:
		r.Gaps = append(r.Gaps, "If the group had any of these, add them too: "+unreadableArguments(r.login.Wording())+".")
	default:
		r.Gaps = append(r.Gaps, "The members were built with more than could be read back. "+
			"Add or correct whichever of these the group had: "+unreadableArguments(r.login.Wording())+".")
	}
}

// zones is the shortest list that deals each member the zone that the member is in. It is nil if there is no such list.
func (r *recovery) zones() []string {
	slots := Slots(r.Spec.Size)
	var zones []string
	for _, slot := range slots {
		if r.members[slot].Zone == "" {
			return nil
		}
		zones = append(zones, r.members[slot].Zone)
		misplaced := slices.ContainsFunc(slots, func(slot string) bool {
			zone := r.members[slot].Zone
			return zone != "" && zone != zones[slotIndex(slot)%len(zones)]
		})
		if !misplaced {
			break
		}
	}
	return zones
}

// resolve finds the ids behind the shape, and stores the template if it is complete. If a name no
// longer resolves, as when the image is gone, the group runs as it is, and has no revision to go back to.
func (r *recovery) resolve(ctx context.Context) {
	template := r.Spec.template()
	var err error
	if template.Resolved, err = r.login.Resolve(ctx, template.Shape, r.sample.ImageID); err != nil {
		return
	}
	if err := preflight(ctx, r.login, &template, &cloud.Settings{}, false); err != nil {
		return
	}
	r.Origin.Resolved = template.Resolved
	if template.Revision() == r.Origin.Revision {
		r.Record = r.Origin.store(r.Record, template)
	}
}
