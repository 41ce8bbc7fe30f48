package group

import (
	"cmp"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// compareSettings compares members with the wanted settings and identities. The templates give each member's own metadata.
func compareSettings(
	observed []cloud.Observed, settings cloud.Settings, identities cloud.Identities, templates map[string]Template,
) []rolling.Member {
	wantedSettings := trafficDigest(settings)
	sharedLabels := labelsDigest(settings)
	members := make([]rolling.Member, len(observed))
	for i, o := range observed {
		labels := sharedLabels
		if shape := templates[o.Revision].Shape; len(shape.OwnMetadata) > 0 {
			labels = labelsDigest(settings.For(shape))
		}
		members[i] = rolling.Member{
			ID:          o.ID,
			Name:        o.Name,
			Slot:        o.Slot,
			Revision:    o.Revision,
			State:       o.State,
			Detail:      o.Detail,
			ReadyAt:     o.ReadyAt,
			CreatedAt:   o.CreatedAt,
			Claim:       o.Claim,
			Leaving:     o.Leaving,
			MustReplace: mustReplace(o, settings, identities),
		}
		switch {
		case o.Claim == rolling.Faulty || o.Claim == rolling.Suspended:
			// The cloud lets nobody change such a server.
		case o.ProvenSettings != wantedSettings || o.Stripped || !hasSecurityGroups(o, settings) || !inPools(o, settings):
			members[i].Drift = rolling.Risky
		case o.Labels != labels || o.Unlisted:
			members[i].Drift = rolling.Cosmetic
		}
	}
	return members
}

// labelsDigest is the [cloud.Observed.Labels] of a member that has the settings.
func labelsDigest(s cloud.Settings) string {
	return cloud.LabelsDigest(s.Fingerprints(), s.Tags, s.Metadata)
}

// mustReplace reports a member that must be replaced whatever its revision.
func mustReplace(o cloud.Observed, settings cloud.Settings, identities cloud.Identities) bool {
	if value, given := identities.Triggers[o.Slot]; given && o.Trigger != triggerDigest(value) {
		return true
	}
	if o.State != rolling.Ready || o.Claim == rolling.Suspended {
		return false
	}
	given := identities.FloatingIP(o.Slot)
	lacksGivenIP := o.Supplied && given != "" && given != o.FloatingIP
	if o.Damaged || lacksGivenIP {
		return true
	}
	// A load balancer cannot move a pool entry to another subnet, nor hold two pool entries with one address.
	return slices.ContainsFunc(settings.Pools, func(want cloud.Pool) bool {
		onOtherSubnet := func(has cloud.Pool) bool { return has.SameAs(want) && knownToDiffer(has.SubnetID, want.SubnetID) }
		return slices.ContainsFunc(o.Pools, onOtherSubnet)
	})
}

// knownToDiffer takes "" for a value that is not known.
func knownToDiffer(a, b string) bool { return a != "" && b != "" && a != b }

// hasSecurityGroups reports whether each port has the wanted security groups. Groups that others have added do not matter (P5).
func hasSecurityGroups(o cloud.Observed, settings cloud.Settings) bool {
	return !slices.ContainsFunc(o.Groups, func(has string) bool { return !cloud.ContainsAll(cloud.SplitList(has), settings.GroupIDs) })
}

func inPools(o cloud.Observed, settings cloud.Settings) bool {
	return !slices.ContainsFunc(settings.Pools, func(want cloud.Pool) bool {
		matches := func(has cloud.Pool) bool { return has.SameAs(want) && has.MonitorPort == want.MonitorPort }
		return !slices.ContainsFunc(o.Pools, matches)
	})
}

// configuration is what an apply wants of the members. A controller has no configuration,
// and so never replaces a member that only differs from the configuration.
type configuration struct {
	// Template is the wanted template. Its names need not be resolved.
	Template Template
	// Wanted are the revisions of Template.
	Wanted rolling.Revisions
	// Known holds, by revision, the templates that members were built from, and then those of the wanted slots.
	Known    map[string]Template
	Settings cloud.Settings
	// Before are the settings of the last apply. Before is nil if no apply has succeeded.
	Before *cloud.Settings
	// Planned holds the ids of the members that the plan saw.
	Planned map[string]bool
	// Expired holds the ids of the members that are due for their age.
	Expired map[string]bool
	// LabelsSteerTraffic is as in [cloud.Wording].
	LabelsSteerTraffic bool
}

// compare adds to [compareSettings] how each member differs from the member that would be built (P7).
func (c configuration) compare(observed []cloud.Observed) []rolling.Member {
	members := compareSettings(observed, c.Settings, c.Template.Identities, c.Known)
	wantedSettings := trafficDigest(c.Settings)
	newLabels := c.Before == nil || labelsDigest(*c.Before) != labelsDigest(c.Settings)
	type move struct{ from, to string }
	alike := map[move]bool{}
	for i, o := range observed {
		m := &members[i]
		m.MustReplace = m.MustReplace || o.ReplacementPending
		if o.State != rolling.Ready {
			continue
		}
		built, known := c.Known[o.Revision]
		wanted := c.Wanted.Of(o.Slot)
		toWanted := move{o.Revision, wanted}
		if _, compared := alike[toWanted]; !compared {
			alike[toWanted] = known && o.Revision != wanted && c.Template.forSlot(o.Slot).buildsLike(built)
		}
		if o.Claim != rolling.Suspended {
			m.MustReplace = m.MustReplace || differsFrom(o, built) || lacksIdentity(o, c.Template.Identities)
		}
		if c.Expired[o.ID] {
			*m = m.Expire()
		}
		// A member that the wanted revision would build alike is only marked with that revision, as when image_name
		// is replaced by the same image's id. The cloud lets us mark only a running server.
		// A member that a rollback has just built must keep its revision, or the rollback would replace it again.
		if alike[toWanted] && c.Planned[o.ID] && o.Claim == rolling.Running && inZoneOf(o, c.Template.Shape, built.Shape) {
			m.Revision = wanted
			m.Drift = max(m.Drift, rolling.Cosmetic)
		}
		m.MayCutOff = m.Drift == rolling.Risky && o.ProvenSettings != wantedSettings && c.takesSecurityGroupFrom(o)
		if c.LabelsSteerTraffic && m.Drift != rolling.InSync && o.Labels != labelsDigest(c.Settings.For(built.Shape)) {
			m.Drift = rolling.Risky
			// Even a label that is added can cut a member off, as a server with no firewall is open to everyone.
			// The plan of an adoption knows nothing of the server's labels, so it has planned no trial member for them.
			beingAdopted := o.Adopted && c.Before == nil
			m.MayCutOff = m.MayCutOff || (newLabels && !beingAdopted)
		}
	}
	return members
}

// differsFrom reports a server that was rebuilt or resized by hand, or adopted with another image or flavor.
func differsFrom(o cloud.Observed, t Template) bool {
	image := cmp.Or(o.ImageID, t.Resolved.ImageID, t.Shape.ImageID)
	flavor := cmp.Or(t.Shape.FlavorName, t.Resolved.FlavorName)
	return knownToDiffer(o.OtherImage, image) || knownToDiffer(o.Flavor, flavor)
}

// lacksIdentity reports a stable slot's member that lacks an address or a volume which the user gives the slot.
func lacksIdentity(o cloud.Observed, identities cloud.Identities) bool {
	lacks := func(blocks int, given func(block int, slot string) string, has []string) bool {
		for block := range blocks {
			if value := given(block, o.Slot); value != "" && !slices.Contains(has, value) {
				return true
			}
		}
		return false
	}
	lacksAddress := lacks(len(identities.FixedIPs), identities.FixedIP, o.Addresses)
	lacksVolume := lacks(len(identities.VolumeIDs), identities.VolumeID, o.Volumes)
	return len(o.Addresses) > 0 && (lacksAddress || lacksVolume)
}

// inZoneOf reports whether a member that was built from the old shape runs where the new shape would put it.
func inZoneOf(o cloud.Observed, shape, old cloud.Shape) bool {
	slot := slotIndex(o.Slot)
	zone := shape.Zone(slot)
	return zone == "" || zone == o.Zone || zone == old.Zone(slot)
}

// takesSecurityGroupFrom reports whether the member loses a security group. Groups only
// let traffic in, so adding a group cannot cut a member off.
func (c configuration) takesSecurityGroupFrom(o cloud.Observed) bool {
	switch wanted := c.Settings; {
	case len(o.Groups) == 0:
		return false
	case o.SetGroups == "":
		// The member loses the project's default group.
		return len(wanted.SecurityGroups) > 0
	case len(wanted.GroupIDs) > 0 || len(wanted.SecurityGroups) == 0:
		return !cloud.ContainsAll(cloud.SplitList(cloud.GroupFingerprints(wanted.GroupIDs...)), cloud.SplitList(o.SetGroups))
	default:
		// A plan has only the names.
		hadNone := c.Before == nil || len(c.Before.SecurityGroups) == 0
		return hadNone || !cloud.ContainsAll(wanted.SecurityGroups, c.Before.SecurityGroups)
	}
}
