package group

import (
	"context"
	"errors"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Resolve finds the ids for the wanted revision. It asks the cloud only if a
// member may be built or the revision is new, so a deleted image blocks no other change.
func (c Change) Resolve(ctx context.Context, login cloud.Cloud, p Preview) (Template, error) {
	template := c.Spec.template()
	stored, isStored := c.storedTemplate(p.Revision)
	template.Resolved = stored.Resolved
	if !p.mayBuild(p.want.Wanted) {
		if err := c.CheckReach(ctx, login); err != nil || isStored {
			return template, err
		}
	}
	running := c.Record.hasMembers(p.want.Wanted) || c.Record.hasMembers(stored.revisions())
	pinned := c.pinnedImage(p.want.Wanted)
	needed := p.mayBuild(p.want.Wanted) || !running
	if _, newer := c.newerImage(p); newer != "" {
		// The apply ships the image that the plan showed.
		pinned = newer
	}
	if pinned != "" && needed {
		image, err := login.Image(ctx, pinned)
		switch {
		case err != nil:
			return template, err
		case image.Usable:
		case running && c.Spec.Shape.ImageName != "":
			return template, c.Spec.at(c.Spec.Cloud.ImageArgument).Errorf(
				"A member must be built, but the image %s, which the others run, is gone. "+
					"Name another image, or change triggers to roll them all to the one that now has this name.", pinned)
		default:
			pinned = ""
		}
	}
	resolved, err := login.Resolve(ctx, c.Spec.Shape, pinned)
	if err != nil && !needed {
		// An imported group runs as it is, although no more members could be built.
		return template, nil
	}
	if err != nil {
		return template, err
	}
	template.Resolved = resolved
	if checker, offered := login.(cloud.SettingsChecker); offered && p.mayBuild(p.want.Wanted) {
		err = checker.CheckSettings(ctx, c.Spec.Shape, c.Spec.Settings, c.Spec.Size+c.Spec.Policy.MaxSurge)
	}
	return template, errors.Join(err, c.checkNetworks(resolved), c.CheckFixedIPs(ctx, login))
}

// CheckFixedIPs refuses an address that does not fit its network. It asks the cloud only if the addresses change.
func (c Change) CheckFixedIPs(ctx context.Context, login cloud.Cloud) error {
	addresses := c.Spec.Identities.FixedIPs
	changed := !slices.EqualFunc(addresses, c.Prior.Identities.FixedIPs, slices.Equal)
	if checker, offered := login.(cloud.FixedIPChecker); offered && changed {
		return checker.CheckFixedIPs(ctx, c.Spec.Shape.Networks, addresses)
	}
	return nil
}

// CheckReach refuses a zone that a load balancer cannot reach. It asks the cloud only if a pool is new or the zones change.
func (c Change) CheckReach(ctx context.Context, login cloud.Cloud) error {
	zones, pools := c.Spec.Shape.Zones, c.Spec.Settings.Pools
	isNew := func(pool cloud.Pool) bool { return !hasPoolID(c.Prior.Settings.Pools, pool.ID) }
	changed := slices.ContainsFunc(pools, isNew) || !slices.Equal(zones, c.Prior.Shape.Zones)
	if checker, offered := login.(cloud.ReachChecker); offered && changed {
		return checker.CheckReach(ctx, zones, pools)
	}
	return nil
}

// storedTemplate is the revision's own template, or else the last good template if both revisions build the same servers.
func (c Change) storedTemplate(revision string) (Template, bool) {
	if template, stored := c.Record.Templates[revision]; stored {
		return template, true
	}
	template, stored := c.Record.Templates[c.Record.LastGood]
	return template, stored && (sameServer(c.Record.LastGood, revision) || c.Spec.template().buildsLike(template))
}

// pinnedImage is the id of the image that further members of the revision must get, or "" if they take the image that
// has the name now. A revision that has only failed pins no image, so a corrected image of the same name is taken up.
func (c Change) pinnedImage(wanted rolling.Revisions) string {
	r := c.Record
	for _, o := range r.Snapshot.Members {
		if sameServer(o.Revision, wanted.Of(o.Slot)) && o.ImageID != "" && o.Sound() {
			return o.ImageID
		}
	}
	lastGood, stored := r.Templates[r.LastGood]
	own := r.Templates[wanted.Whole].Resolved.ImageID
	switch {
	case sameServer(wanted.Shared, r.revisionsOf(r.LastGood).Shared):
		return lastGood.Resolved.ImageID
	case own != "" && r.hasMembers(wanted):
		return own
	case stored && c.Spec.template().buildsLike(lastGood):
		return lastGood.Resolved.ImageID
	default:
		return ""
	}
}

// checkNetworks compares ids, so that a stable group may rename a network, or name it by id.
func (c Change) checkNetworks(resolved cloud.Resolved) error {
	if !c.Prior.Shape.Stable || !c.Spec.Shape.Stable || min(c.Prior.Size, c.Spec.Size) == 0 {
		return nil
	}
	for nic, id := range c.Record.Templates[c.Prior.Revision()].Resolved.NetworkIDs {
		if knownToDiffer(cloud.ItemAt(resolved.NetworkIDs, nic), id) {
			return c.Spec.atNetwork(nic).Errorf("The slots would lose their ports on network %s. %s", id, keepsIdentity)
		}
	}
	return nil
}
