package openstack

import (
	"context"
	"errors"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

// This file checks, before an apply's first change, that the slots can have their addresses and volumes.

// CheckAddresses goes by the last listing for the floating IPs.
func (g *group) CheckAddresses(ctx context.Context, t cloud.Template, slots []string) error {
	if err := g.checkFixedIPs(ctx, t.Resolved.NetworkIDs, slots); err != nil {
		return err
	}
	for _, slot := range slots {
		address := g.Identities.FloatingIP(slot)
		inUse := func(f floatingIP) bool { return f.Address == address && f.PortID != "" }
		for _, f := range g.inventory.findFloatingIPs(inUse) {
			isSlotPort := func(p port) bool { return p.ID == f.PortID && p.Mark.slot == slot }
			if len(g.inventory.findPorts(isSlotPort)) == 0 {
				return report.At("openstack", "floating_ip", "addresses").Errorf(
					"Slot %s is given %s, which is in use on port %s. Detach it there first. "+
						"To swap two slots' addresses, go by way of a third.", slot, address, f.PortID)
			}
		}
	}
	return nil
}

func (g *group) CheckVolumes(ctx context.Context, _ cloud.Template, slots []string) error {
	slotOfServer := map[string]string{}
	for _, m := range g.Members() {
		slotOfServer[m.ServerID] = m.Slot
	}
	return parallel.All(slots, func(slot string) error {
		var errs []error
		for index := range g.Identities.VolumeIDs {
			id := g.Identities.VolumeID(index, slot)
			if id == "" {
				continue
			}
			v, err := g.api.volume(ctx, id)
			if v != nil && slices.ContainsFunc(v.Attachments, func(a attachment) bool { return slotOfServer[a.ServerID] != slot }) {
				err = report.At("openstack", "data_volume", index, "volume_ids").Errorf(
					"Slot %s is given the volume %s, which another server has. Detach it there first.", slot, id)
			}
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
}

func (g *group) checkFixedIPs(ctx context.Context, networkIDs, slots []string) error {
	if len(slots) == 0 || len(slices.Concat(g.Identities.FixedIPs...)) == 0 {
		return nil
	}
	ports, err := g.api.ports(ctx, "project_id", g.api.session.ProjectID())
	if err != nil {
		return err
	}
	for nic, networkID := range networkIDs {
		for _, slot := range slots {
			address := g.Identities.FixedIP(nic, slot)
			for _, p := range ports {
				ours := p.Mark.owner == g.Owner && (p.Mark.slot == slot || g.misaddressed(p))
				if p.NetworkID == networkID && p.hasAddress(address) && !ours {
					return report.At("openstack", "network", nic, "fixed_ips").Errorf(
						"Slot %s is given %s, which the port %s has. No server was made or deleted. "+
							"Free the address, or give another.", slot, address, p.ID)
				}
			}
		}
	}
	return nil
}

// misaddressed reports a port that waits for a member, and lacks the address that the user now gives its slot.
func (g *group) misaddressed(p port) bool {
	given := g.Identities.FixedIP(p.Mark.nic, p.Mark.slot)
	return p.Mark.member == "" && given != "" && !p.hasAddress(given)
}

// DeleteMisaddressedPorts deletes the ports that a failed apply made with entries of
// fixed_ips which have since been corrected. Their addresses may now be other slots'.
func (g *group) DeleteMisaddressedPorts(ctx context.Context) error {
	return parallel.All(g.inventory.findPorts(g.misaddressed), func(p port) error { return g.deletePort(ctx, p.ID) })
}
