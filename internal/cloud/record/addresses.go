package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file implements [cloud.Addresses].

// Holder is a server that may have a name or an address which a slot needs.
type Holder struct {
	cloud.Server
	// Addresses gives the addresses that the server has or reserves on a network.
	Addresses func(network string) []string
}

// ServerMarks gives the texts of the marks, and the further marks that a record is made from, for the server with the name.
func ServerMarks(name string, m cloud.MemberSpec, marks cloud.Marks) map[string]string {
	texts := marks.Texts()
	texts["name"] = name
	texts["networks"] = strings.Join(m.Template.Resolved.NetworkIDs, ",")
	texts["stable"] = cloud.FlagText(m.Template.Shape.Stable)
	return texts
}

// CreatePorts is as in [cloud.Addresses].
func (g *Records) CreatePorts(ctx context.Context, m cloud.MemberSpec) error {
	if err := g.checkFree(ctx, m); err != nil {
		return rolling.Classify(err, rolling.ErrPlatform)
	}
	addresses := map[string]string{}
	for n, network := range m.Template.Resolved.NetworkIDs {
		addresses[network] = g.SlotAddress(m, n)
	}
	return g.GiveRecord(ctx, ServerMarks(m.Name, m, cloud.Marks{Member: m.ID, Slot: m.Slot, Revision: m.Revision}), addresses)
}

// SecurePorts is as in [cloud.Addresses].
func (g *Records) SecurePorts(ctx context.Context, next cloud.MemberSpec, oldID string) error {
	if err := cloud.IgnoreGone(g.servers.KeepAddresses(ctx, oldID)); err != nil {
		return err
	}
	return g.checkFree(ctx, next)
}

// CheckAddresses is as in [cloud.Addresses].
func (g *Records) CheckAddresses(ctx context.Context, t cloud.Template, slots []string) error {
	return g.checkFree(ctx, g.group.NextMembers(t, slots)...)
}

// checkFree makes sure that only the slots' own servers have the names and the addresses of these stable members.
func (g *Records) checkFree(ctx context.Context, members ...cloud.MemberSpec) error {
	if len(members) == 0 || !members[0].Template.Shape.Stable {
		return nil
	}
	holders, err := g.servers.Holders(ctx)
	for _, m := range members {
		wanted := make([]string, len(m.Template.Resolved.NetworkIDs))
		for n := range wanted {
			wanted[n] = g.SlotAddress(m, n)
		}
		for _, h := range holders {
			if h.Marks.Owner == g.group.Owner && h.Marks.Slot == m.Slot {
				continue
			}
			if h.Name == m.Name {
				return fmt.Errorf("slot %s needs the name %s, which another instance has; adopt, rename or delete that instance",
					m.Slot, m.Name)
			}
			for n, network := range m.Template.Resolved.NetworkIDs {
				if wanted[n] != "" && slices.Contains(h.Addresses(network), wanted[n]) {
					return report.At(g.wording.Block, "network", n, "fixed_ips").Errorf(
						"Slot %s needs the address %s, which the instance %s has. Free the address first.", m.Slot, wanted[n], h.Name)
				}
			}
		}
	}
	return err
}

// SlotAddress is the address that the member must get on its nth network, or "" if the cloud may choose.
func (g *Records) SlotAddress(m cloud.MemberSpec, n int) string {
	if !m.Template.Shape.Stable {
		return m.FixedIP(n)
	}
	return cmp.Or(m.FixedIP(n), g.ofSlot(m.Slot).Address(cloud.ItemAt(m.Template.Resolved.NetworkIDs, n)))
}

// Idle is as in [cloud.Addresses].
func (g *Records) Idle() (ports, floatingIPs []string) {
	return cloud.Convert(g.find(Record.idle), func(r Record) string { return r.ID }), nil
}

// DeleteIdle is as in [cloud.Addresses].
func (g *Records) DeleteIdle(ctx context.Context, keep map[string]bool) error {
	var errs []error
	for _, r := range g.find(func(r Record) bool { return r.idle() && !keep[r.slot()] }) {
		errs = append(errs, g.edit(ctx, r.ID, deletion))
	}
	return errors.Join(errs...)
}

// DeleteMisaddressedPorts has nothing to do: a record reserves no address, and an address that the user gives wins over the record.
func (*Records) DeleteMisaddressedPorts(context.Context) error { return nil }

// RestorePorts has nothing to do, as a deletion detaches nothing.
func (*Records) RestorePorts(context.Context, cloud.MemberSpec) error { return nil }

// AttachFloatingIP always fails. The cloud's block has no floating_ip.
func (g *Records) AttachFloatingIP(context.Context, cloud.MemberSpec) error {
	return errors.New(g.wording.Name + " has no floating IPs")
}
