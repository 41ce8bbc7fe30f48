package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file implements [cloud.Addresses].

// CreatePorts is as in [cloud.Addresses].
func (g *Records[S]) CreatePorts(ctx context.Context, m cloud.MemberSpec) error {
	if err := g.checkFree(ctx, m); err != nil {
		return cloud.BlamePlatform(err)
	}
	addresses := map[string]string{}
	for n, network := range m.Template.Resolved.NetworkIDs {
		addresses[network] = g.SlotAddress(m, n)
	}
	return g.giveRecord(ctx, g.FirstMarks(m.Name, m, cloud.Marks{Member: m.ID, Slot: m.Slot, Revision: m.Revision}), addresses)
}

// SecurePorts is as in [cloud.Addresses].
func (g *Records[S]) SecurePorts(ctx context.Context, next cloud.MemberSpec, oldID string) error {
	if err := cloud.IgnoreGone(g.KeepAddresses(ctx, oldID)); err != nil {
		return err
	}
	return g.checkFree(ctx, next)
}

// CheckAddresses is as in [cloud.Addresses].
func (g *Records[S]) CheckAddresses(ctx context.Context, t cloud.Template, slots []string) error {
	return g.checkFree(ctx, g.NextMembers(t, slots)...)
}

// checkFree makes sure that only the slots' own servers have the names and the addresses of these stable members.
// A cloud would refuse a name only after the old server has gone, and might never refuse an address that DHCP has given out.
func (g *Records[S]) checkFree(ctx context.Context, members ...cloud.MemberSpec) error {
	if len(members) == 0 || !members[0].Template.Shape.Stable {
		return nil
	}
	servers, err := g.backend.ProjectServers(ctx)
	others := cloud.Convert(servers, S.Neutral)
	for _, m := range members {
		wanted := make([]string, len(m.Template.Resolved.NetworkIDs))
		for n := range wanted {
			wanted[n] = g.SlotAddress(m, n)
		}
		for i, other := range others {
			if other.Marks.Owner == g.Owner && other.Marks.Slot == m.Slot {
				continue
			}
			if other.Name == m.Name {
				return fmt.Errorf("slot %s needs the name %s, which another instance has; adopt, rename or delete that instance",
					m.Slot, m.Name)
			}
			for n, network := range m.Template.Resolved.NetworkIDs {
				if servers[i].On(network).holds(wanted[n]) {
					return g.wording.At("network", n, "fixed_ips").Errorf(
						"Slot %s needs the address %s, which the instance %s has. Free the address first.", m.Slot, wanted[n], other.Name)
				}
			}
		}
	}
	return err
}

// KeepAddresses records the addresses that a member has taken. In a stable slot it also
// reserves them, so that DHCP gives them to no other server.
func (g *Records[S]) KeepAddresses(ctx context.Context, memberID string) error {
	listed := g.ServerOf(memberID)
	if listed == nil {
		return cloud.ErrServerGone
	}
	marks := (*listed).Texts()
	stable := marks["stable"] != ""
	addresses := map[string]string{}
	for _, network := range cloud.SplitList(marks["networks"]) {
		nic := (*listed).On(network)
		address := nic.Address()
		if stable {
			address = cmp.Or(nic.Reserved, address)
		}
		if cloud.IsIPv4(address) || (address != "" && !stable) {
			addresses[network] = address
		}
	}
	if err := g.giveRecord(ctx, marks, addresses); err != nil || !stable {
		return err
	}
	return g.backend.Reserve(ctx, *listed, addresses)
}

// SlotAddress is the address that the member must get on its nth network, or "" if the cloud may choose.
func (g *Records[S]) SlotAddress(m cloud.MemberSpec, n int) string {
	if !m.Template.Shape.Stable {
		return m.FixedIP(n)
	}
	return cmp.Or(m.FixedIP(n), g.ofSlot(m.Slot).Address(cloud.ItemAt(m.Template.Resolved.NetworkIDs, n)))
}

// Idle is as in [cloud.Addresses].
func (g *Records[S]) Idle() (ports, floatingIPs []string) {
	return cloud.Convert(g.find(Record.idle), func(r Record) string { return r.ID }), nil
}

// DeleteIdle is as in [cloud.Addresses].
func (g *Records[S]) DeleteIdle(ctx context.Context, keep map[string]bool) error {
	var errs []error
	for _, r := range g.find(func(r Record) bool { return r.idle() && !keep[r.slot()] }) {
		errs = append(errs, g.edit(ctx, r.ID, deletion))
	}
	return errors.Join(errs...)
}

// DeleteMisaddressedPorts has nothing to do: a record reserves no address, and an address that the user gives wins over the record.
func (*Records[S]) DeleteMisaddressedPorts(context.Context) error { return nil }

// RestorePorts has nothing to do, as a deletion detaches nothing.
func (*Records[S]) RestorePorts(context.Context, cloud.MemberSpec) error { return nil }

// AttachFloatingIP always fails. The cloud's block has no floating_ip.
func (g *Records[S]) AttachFloatingIP(context.Context, cloud.MemberSpec) error {
	return errors.New(g.wording.Name + " has no floating IPs")
}
