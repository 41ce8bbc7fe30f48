package group

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/openstack"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Review refuses a change that cannot keep the promises, and warns of a weak
// one. It makes no request.
func (c Change) Review(p Preview) (notices []report.Notice, err error) {
	errs := []error{c.reviewAdoption(p), c.reviewHold(p)}
	if c.Prior.Shape.Stable && c.Spec.Shape.Stable {
		errs = append(errs, c.reviewIdentities(), c.reviewVolumes())
	}
	if !p.rolls() {
		return nil, errors.Join(errs...)
	}
	if len(c.Spec.Settings.Pools) > 0 && c.dropsPool(func(old, next openstack.Pool) bool { return old.ID == next.ID }) {
		errs = append(errs, report.At("openstack", "load_balancer").Errorf("This change replaces members and moves them to another pool. "+
			"The old pool would run empty while its listener may still use it. Change the pool in an apply of its own, or keep both blocks until the rollout is done."))
	}
	if c.Prior.Shape.Name != "" && len(c.Prior.Shape.Networks) == 0 {
		notice, err := c.reviewImport()
		notices, errs = append(notices, notice), append(errs, err)
	}
	if c.Spec.Check.Empty() && len(c.Spec.Units) == 0 && c.Spec.Gates.Kubernetes == nil {
		notices = append(notices, report.Notice{Summary: "This rollout has no health check",
			Detail: "A server counts as healthy once Nova calls it ACTIVE, which proves little: a broken release would replace every member. " +
				"Add http, tcp, command or console to the health block."})
	}
	if p.want.LastGood == "" && (p.replaces() || c.Spec.Policy.Rollback) {
		notice, err := c.noWayBack("No earlier template is stored: the group was imported, has never been whole, or has a write-only script or file.")
		notices, errs = append(notices, notice...), append(errs, err)
	}
	return notices, errors.Join(errs...)
}

// reviewImport is for a first apply after an import that would roll the group.
// Terraform does not show what ignore_changes keeps out of the configuration.
func (c Change) reviewImport() (report.Notice, error) {
	const ignored = "An import leaves every argument empty, and ignore_changes keeps it so. Remove ignore_changes for this first apply."
	notice := report.Notice{Summary: "The imported members were built from another configuration", Detail: "They will be replaced. If that is not meant: " + ignored}
	scripted := slices.ContainsFunc(c.Record.Snapshot.Members, func(o openstack.Observed) bool { return o.Scripted })
	if scripted && len(c.Spec.Shape.UserData) == 0 && !c.Spec.Shape.WriteOnly() {
		return notice, report.At("user_data").Errorf("The imported members have a bootstrap script, and their replacements would have none. %s "+
			"To drop the script, apply once with it first.", ignored)
	}
	return notice, nil
}

// noWayBack says what follows when the last good revision cannot be built.
func (c Change) noWayBack(reason string) ([]report.Notice, error) {
	switch policy := c.Spec.Policy; {
	case policy.Rollback:
		return nil, report.At("rollout", "on_failure").Errorf(`This rollout could not be rolled back. %s Use on_failure = "halt" for this change.`, reason)
	case policy.MaxUnavailable > 0:
		return []report.Notice{{Summary: "A failure of this rollout cannot be undone", Detail: reason +
			" A slot that is emptied for a member that then fails stays empty until the next apply."}}, nil
	default:
		return nil, nil
	}
}

func (c Change) reviewAdoption(p Preview) error {
	if len(p.adopting) > 0 && len(c.Spec.Units) > 0 {
		return report.At("adopt").Errorf("An adopted server is taken as it is, and so would lack the units. Adopt the servers first, and add the unit blocks in the next apply.")
	}
	for _, o := range c.Record.Snapshot.Members {
		if id, ok := p.adopting[o.Slot]; ok && o.Live() {
			return report.At("adopt").Errorf("Slot %s already has the member %s, so it cannot adopt %s. Remove the entry, or give it an empty slot.", o.Slot, o.Name, id)
		}
	}
	return nil
}

// reviewHold refuses to leave members on a pool or network that the
// configuration no longer names, as Terraform may delete that next.
func (c Change) reviewHold(p Preview) error {
	if p.Held == 0 && (!p.Work || c.Spec.Policy.WhenClosed != rolling.Defer) {
		return nil
	}
	refuse := func(what string) error {
		if p.Held == 0 {
			return report.At("rollout", "when_closed").Errorf("A closed window could hold members back from a change of %s, and the old one may be deleted next. "+
				`Make that change with when_closed = "fail" or "wait".`, what)
		}
		return report.At("rollout", "update_limit").Errorf("update_limit would hold %d members back from a change of %s, and the old one may be deleted next. "+
			`Make that change with update_limit = "100%%", apart from the staged one.`, p.Held, what)
	}
	if c.dropsPool(openstack.Pool.SameAs) {
		return refuse("pool")
	}
	for _, old := range c.Prior.Shape.Networks {
		if !slices.ContainsFunc(c.Spec.Shape.Networks, func(n openstack.Network) bool {
			return n.ID == old.ID && n.Name == old.Name && n.SubnetID == old.SubnetID
		}) {
			return refuse("network")
		}
	}
	return nil
}

// dropsPool reports whether a pool of the prior configuration has no match in
// the new one. An id that is not known yet may turn out to be any.
func (c Change) dropsPool(match func(old, next openstack.Pool) bool) bool {
	return slices.ContainsFunc(c.Prior.Settings.Pools, func(old openstack.Pool) bool {
		return !slices.ContainsFunc(c.Spec.Settings.Pools, func(next openstack.Pool) bool { return next.ID == "" || next.Port == 0 || match(old, next) })
	})
}

const keepsIdentity = "With stable_identity a slot keeps that for life. Undo the change, or make a new group."

// reviewIdentities refuses what would take a zone, an address or a volume from a stable slot.
func (c Change) reviewIdentities() error {
	members := c.Record.Members(c.Prior)
	was, will := c.Prior, c.Spec
	for i, slot := range Slots(min(was.Size, will.Size)) {
		if zone := will.Shape.Zone(i); zone != was.Shape.Zone(i) && zone != "" && zone != members[slot].Zone {
			return report.At("openstack", "availability_zones").Errorf("Slot %s would move to the zone %q. %s", slot, zone, keepsIdentity)
		}
		for nic := range min(len(was.Shape.Networks), len(will.Shape.Networks)) {
			ip := entry(will.Identities.FixedIPs, nic, i)
			if ip != entry(was.Identities.FixedIPs, nic, i) && ip != "" && ip != members[slot].Address {
				return report.At("openstack", "network", nic, "fixed_ips").Errorf("Slot %s would change its address to %s. %s", slot, ip, keepsIdentity)
			}
		}
		for index := range min(len(was.Shape.DataVolumes), len(will.Shape.DataVolumes)) {
			if entry(will.Identities.VolumeIDs, index, i) != entry(was.Identities.VolumeIDs, index, i) {
				return report.At("openstack", "data_volume", index, "volume_ids").Errorf("Slot %s would change its volume. %s", slot, keepsIdentity)
			}
		}
	}
	for nic, old := range was.Shape.Networks {
		if min(was.Size, will.Size) > 0 && (nic >= len(will.Shape.Networks) || will.Shape.Networks[nic].SubnetID != old.SubnetID) {
			return report.At("openstack", "network").Errorf("The slots would lose their ports on network block %d. %s", nic, keepsIdentity)
		}
	}
	return nil
}

func entry(values [][]string, index, slot int) string {
	if index < len(values) && slot < len(values[index]) {
		return values[index][slot]
	}
	return ""
}

func (c Change) reviewVolumes() error {
	for i, doomed := range c.Spec.DeleteVolumes {
		if len(c.Spec.DeleteVolumes) < len(c.Prior.DeleteVolumes) && doomed && !c.Prior.DeleteVolumes[i] {
			return report.At("openstack", "data_volume", i).Errorf("Volumes are known by their block's position, so this block would now stand for volumes that were to be kept, " +
				"and destroy would delete them. Remove only the last block, or apply the change of delete_on_destroy on its own.")
		}
	}
	for i, old := range c.Prior.Shape.DataVolumes {
		if volumes := c.Spec.Shape.DataVolumes; i < len(volumes) && volumes[i] != old {
			return report.At("openstack", "data_volume", i).Errorf("The slots' volumes would change their size or type. %s "+
				"To grow a volume, extend it with `openstack volume set --size`, and leave size as it is.", keepsIdentity)
		}
	}
	return nil
}

// Resolve finds the ids for the wanted revision. It asks the cloud only if a
// member may be built or the revision is new, so a deleted image blocks nothing else.
func (c Change) Resolve(ctx context.Context, cloud *openstack.Cloud, p Preview) (openstack.Template, []report.Notice, error) {
	stored, isStored := c.Record.Templates[p.Revision]
	if lastGood := c.Record.LastGood; !isStored && openstack.SameServer(lastGood, p.Revision) {
		stored, isStored = c.Record.Templates[lastGood]
	}
	template := c.Spec.template()
	template.Resolved = stored.Resolved
	if isStored && !p.builds(p.Revision) {
		notices, err := c.checkFallback(ctx, cloud, p)
		return template, notices, err
	}
	pinned, needed := c.Record.pinnedImage(p.Revision), p.builds(p.Revision) || !c.Record.hasMembers(p.Revision)
	if pinned != "" && needed {
		exists, err := cloud.HasImage(ctx, pinned)
		switch {
		case err != nil:
			return template, nil, err
		case exists:
		case c.Record.hasMembers(p.Revision) && c.Spec.Shape.ImageName != "":
			return template, nil, report.At("openstack", "image_name").Errorf("A member must be built, but the image %s, which the others run, is gone. "+
				"Name another image, or change triggers to roll them all to the one that now has this name.", pinned)
		default:
			pinned = ""
		}
	}
	resolved, err := cloud.Resolve(ctx, c.Spec.Shape, pinned)
	if err != nil {
		if !needed {
			// An imported group runs as it is, although no more could be built.
			return template, nil, nil
		}
		return template, nil, err
	}
	template.Resolved = resolved
	notices, err := c.checkFallback(ctx, cloud, p)
	return template, notices, errors.Join(err, c.checkNetworks(resolved))
}

// checkNetworks compares ids, so that a stable group may rename a network, or name it by id.
func (c Change) checkNetworks(resolved openstack.Resolved) error {
	if !c.Prior.Shape.Stable || !c.Spec.Shape.Stable || min(c.Prior.Size, c.Spec.Size) == 0 {
		return nil
	}
	for nic, id := range c.Record.Templates[c.Prior.Revision()].Resolved.NetworkIDs {
		if nic < len(resolved.NetworkIDs) && resolved.NetworkIDs[nic] != id {
			return report.At("openstack", "network", nic).Errorf("The slots would lose their ports on network %s. %s", id, keepsIdentity)
		}
	}
	return nil
}

// checkFallback looks for the last good revision's image, where the apply relies on it.
func (c Change) checkFallback(ctx context.Context, cloud *openstack.Cloud, p Preview) ([]report.Notice, error) {
	lastGood, policy := p.want.LastGood, c.Spec.Policy
	image := c.Record.Templates[lastGood].Resolved.ImageID
	relied := p.builds(lastGood) || p.replaces() && (policy.Rollback || policy.MaxUnavailable > 0)
	if image == "" || lastGood == p.Revision || !relied {
		return nil, nil
	}
	if exists, err := cloud.HasImage(ctx, image); exists || err != nil {
		return nil, err
	}
	reason := "The image of the last good revision, " + image + ", is gone."
	if p.builds(lastGood) {
		return nil, report.At("rollout", "update_limit").Errorf("A slot beyond update_limit needs a new member. %s Raise update_limit.", reason)
	}
	return c.noWayBack(reason)
}

// checkUnchanged holds the cloud against what the plan saw (P6).
func checkUnchanged(p Preview, planned, now openstack.Snapshot) error {
	live := func(s openstack.Snapshot) map[string]openstack.Observed {
		members := map[string]openstack.Observed{}
		for _, o := range s.Members {
			if o.Live() {
				members[o.ServerID+o.Slot+o.Revision] = o
			}
		}
		return members
	}
	before, after := live(planned), live(now)
	changed := map[string]bool{}
	for key, o := range before {
		// A slot that the plan keeps cannot be refilled, so its member must still stand.
		kept := p.scope.Goals[o.Slot].Aim == rolling.Keep || p.staying[o.Slot]
		if now, same := after[key]; !same || kept && o.State == rolling.Ready && now.State != o.State {
			changed[o.Slot] = true
		}
	}
	for key, o := range after {
		if _, same := before[key]; !same {
			changed[o.Slot] = true
		}
	}
	if len(changed) == 0 {
		return nil
	}
	slots := slices.SortedFunc(maps.Keys(changed), func(a, b string) int { return slotIndex(a) - slotIndex(b) })
	return &report.Error{
		Summary: "The plan is stale",
		Detail: "Members have changed since the plan was made (slot " + strings.Join(slots[:min(len(slots), 20)], ", slot ") +
			"). Nothing was changed. Plan again, with a refresh.",
	}
}
