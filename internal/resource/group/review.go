package group

import (
	"errors"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Review refuses a change that cannot keep the promises, and warns of a risky
// change. It makes no request.
func (c Change) Review(p Preview) (notices []report.Notice, err error) {
	errs := []error{c.reviewAdoption(p), c.reviewModes(p)}
	if c.Prior.Shape.Stable && c.Spec.Shape.Stable {
		errs = append(errs, c.reviewIdentities(), c.reviewVolumes())
	}
	notices = slices.Concat(c.noticeImages(p), c.noticeSuspended(p), c.noticeLostAddresses(p), c.noticeRestarts(p))
	imported := c.Prior.Shape.Name != "" && !c.Prior.Shape.Configured()
	if imported && p.rolls() {
		notice, err := c.reviewImport()
		notices = append(notices, notice)
		errs = append(errs, err)
	}
	risks, err := c.ReviewRisks(p)
	return append(notices, risks...), errors.Join(append(errs, err)...)
}

// ReviewRisks is the part of [Change.Review] that takes an unknown value for a changed value. It runs
// even when much is unknown: at apply, Terraform may have destroyed the old pool or image already (P6).
func (c Change) ReviewRisks(p Preview) ([]report.Notice, error) {
	holdErr := c.reviewHeldBack(p)
	if !p.rolls() || p.want.LastGood != "" || (!p.replacesServers() && !c.Spec.Policy.Rollback) {
		return nil, holdErr
	}
	notices, err := c.noWayBack(c.whyNoWayBack())
	return notices, errors.Join(holdErr, err)
}

func (c Change) whyNoWayBack() string {
	switch template, stored := c.Record.Templates[c.Record.LastGood]; {
	case template.Resolved.ImageGone:
		return "The image of the last good revision, " + template.Resolved.ImageID + ", is gone."
	case c.Record.LastGood != "" && !stored:
		return "The members run " + c.Record.LastGood + ", whose template the state lacks: " +
			"the apply that built them was killed, or the state is older. " +
			"An apply with their configuration stores it, and replaces nothing."
	default:
		return "No earlier template is stored: the group was imported, has never been whole, or has a write-only script or file."
	}
}

// reviewImport is for a first apply after an import that would roll the group.
// Terraform does not show what ignore_changes keeps out of the configuration.
func (c Change) reviewImport() (report.Notice, error) {
	notice := report.Notice{
		Summary: "The imported members were built from another configuration",
		Detail: "They will be replaced. If that is not meant, add what the import could not read back. " +
			"user_data must match byte for byte, including the last newline. " + ifIgnored,

		AboutRollout: true,
	}
	losesScript := func(o cloud.Observed) bool { return o.Scripted && !c.Spec.hasScript(o.Slot) }
	if slices.ContainsFunc(c.Record.Snapshot.Members, losesScript) {
		return notice, report.At("user_data").Errorf("%s", scriptOmission.refusal())
	}
	return notice, nil
}

// noWayBack says what follows when the last good revision cannot be built.
func (c Change) noWayBack(reason string) ([]report.Notice, error) {
	switch policy := c.Spec.Policy; {
	case policy.Rollback:
		return nil, report.At("rollout", "on_failure").Errorf(
			`This rollout could not be rolled back. %s Use on_failure = "halt" for this change.`, reason)
	case policy.MaxUnavailable > 0:
		return []report.Notice{{Summary: "A failure of this rollout cannot be undone", AboutRollout: true, Detail: reason +
			" A slot that is emptied for a member that then fails stays empty until the next apply."}}, nil
	default:
		return nil, nil
	}
}

func (c Change) reviewAdoption(p Preview) error {
	if len(p.adopting) > 0 && len(c.Spec.Units) > 0 {
		return atAdopt.Errorf(
			"An adopted server is taken as it is, and so would lack the units. " +
				"Adopt the servers first, and add the unit blocks in the next apply.")
	}
	for _, o := range c.Record.Snapshot.Members {
		if id, ok := p.adopting[o.Slot]; ok && o.Live() {
			return atAdopt.Errorf(
				"Slot %s already has the member %s, so it cannot adopt %s. Remove the entry, or give it an empty slot.",
				o.Slot, o.Name, id)
		}
	}
	return nil
}

// reviewModes refuses to give a file its default mode where the file had no mode before. That change
// leaves the revision as it is, so the members would keep whatever mode the file has.
func (c Change) reviewModes(p Preview) error {
	stored := c.Record.Templates[p.Revision].Units
	for i, u := range c.Spec.Units[:min(len(stored), len(c.Spec.Units))] {
		if path := u.NewlyGivenMode(stored[i]); path != "" {
			return report.At("unit").Errorf(
				"%s is now given its default mode, which is no new revision, "+
					"so the members would keep any other mode that it has. "+
					"Change the triggers of %s in the same apply.", path, u.Name)
		}
	}
	return nil
}

// reviewHeldBack refuses to leave members on a pool or network that the
// configuration no longer names, as Terraform may delete that next.
func (c Change) reviewHeldBack(p Preview) error {
	mayDefer := p.CloudWork && c.Spec.Policy.WhenClosed == rolling.Defer
	if p.HeldBack == 0 && !mayDefer {
		return nil
	}
	refuse := func(what string) error {
		if p.HeldBack == 0 {
			return report.At("rollout", "when_closed").Errorf(
				"A closed window could hold members back from a change of %s, and the old one may be deleted next. "+
					`Make that change with when_closed = "fail" or "wait".`, what)
		}
		return report.At("rollout", "update_limit").Errorf(
			"update_limit would hold %d members back from a change of %s, and the old one may be deleted next. "+
				`Make that change with update_limit = "100%%", apart from the staged one.`, p.HeldBack, what)
	}
	if added := c.slotsAddedWithBlocks(); p.HeldBack > 0 && len(added) > 0 {
		return report.At("rollout", "update_limit").Errorf(
			"update_limit would hold %d members on a revision that lacks the member block of the new slot %s, "+
				"so a rollback could not build that slot. Add the slot in an apply of its own.", p.HeldBack, added[0])
	}
	for _, old := range c.Prior.Settings.Pools {
		if !slices.ContainsFunc(c.Spec.Settings.Pools, old.SameAs) {
			return refuse("pool")
		}
	}
	for _, old := range c.Prior.Shape.Networks {
		if !slices.ContainsFunc(c.Spec.Shape.Networks, func(n cloud.Network) bool {
			return n.ID == old.ID && n.Name == old.Name && n.SubnetID == old.SubnetID
		}) {
			return refuse("network")
		}
	}
	return nil
}

const keepsIdentity = "With stable_identity a slot keeps that for life. Undo the change, or make a new group."

// reviewIdentities refuses what would take a zone, an address or a volume from a stable slot.
func (c Change) reviewIdentities() error {
	members := c.Record.Members(c.Prior)
	was, will := c.Prior, c.Spec
	for i, slot := range Slots(min(was.Size, will.Size)) {
		if zone := will.Shape.Zone(i); zone != was.Shape.Zone(i) && zone != "" && zone != members[slot].Zone {
			return c.Spec.at(c.Spec.Cloud.ZonesArgument).Errorf("Slot %s would move to the zone %q. %s", slot, zone, keepsIdentity)
		}
		for nic := range min(len(was.Shape.Networks), len(will.Shape.Networks)) {
			ip := will.Identities.FixedIP(nic, slot)
			if ip != was.Identities.FixedIP(nic, slot) && ip != "" && ip != members[slot].Address {
				return c.Spec.atNetwork(nic, "fixed_ips").Errorf(
					"Slot %s would change its address to %s. %s", slot, ip, keepsIdentity)
			}
		}
		for index := range min(len(was.Shape.DataVolumes), len(will.Shape.DataVolumes)) {
			if will.Identities.VolumeID(index, slot) != was.Identities.VolumeID(index, slot) {
				return c.Spec.at("data_volume", index, "volume_ids").Errorf("Slot %s would change its volume. %s", slot, keepsIdentity)
			}
		}
	}
	for nic, old := range was.Shape.Networks {
		if min(was.Size, will.Size) > 0 && (nic >= len(will.Shape.Networks) || will.Shape.Networks[nic].SubnetID != old.SubnetID) {
			return c.Spec.at("network").Errorf(
				"The slots would lose their ports on network block %d. %s", c.Spec.Cloud.NetworkBlock(nic), keepsIdentity)
		}
	}
	return nil
}

func (c Change) reviewVolumes() error {
	for i, toDelete := range c.Spec.DeleteVolumes {
		if len(c.Spec.DeleteVolumes) < len(c.Prior.DeleteVolumes) && toDelete && !c.Prior.DeleteVolumes[i] {
			return c.Spec.at("data_volume", i).Errorf(
				"Volumes are known by their block's position, so this block would now stand for volumes that were to be kept, " +
					"and destroy would delete them. Remove only the last block, or apply the change of delete_on_destroy on its own.")
		}
	}
	for i := range min(len(c.Spec.Shape.DataVolumes), len(c.Prior.Shape.DataVolumes)) {
		old := c.Prior.Shape.DataVolumes[i]
		volume := c.Spec.Shape.DataVolumes[i]
		atOldSize := volume
		atOldSize.Size = old.Size
		switch at := c.Spec.at("data_volume", i, "size"); {
		case atOldSize != old:
			return c.Spec.at("data_volume", i).Errorf("The slots' volumes would change their type, pool or path. %s", keepsIdentity)
		case old.Size == 0 && volume.Size > 0:
			return at.Errorf("The slots' volumes were made with no size, so a size could cut off data. " +
				"Remove size, and set it on the volumes with the cloud's own client.")
		case volume.Size < old.Size:
			return at.Errorf("The slots' volumes have %d GB, and a volume cannot shrink. Give at least that size.", old.Size)
		}
	}
	return nil
}
