package group

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var atAdopt = report.At("adopt")

// adoptee is an existing server that has been found fit to be the member of a slot.
type adoptee struct {
	slot string
	*cloud.Candidate
}

// vetAdoptees sets o.adoptees, and changes no server. Each server that the plan adopts must run, pass the
// wanted revision's check, and belong to no other group than the abandoned group.
func (o *Operation) vetAdoptees(ctx context.Context) error {
	slots := slices.Sorted(maps.Keys(o.plan.adopting))
	o.adoptees = make([]adoptee, len(slots))
	errs := make([]error, len(slots))
	var all sync.WaitGroup
	for i, slot := range slots {
		all.Go(func() {
			o.adoptees[i], errs[i] = o.driver.vet(ctx, slot, o.plan.adopting[slot], o.template.forSlot(slot), o.abandoned)
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

func (d *driver) vet(ctx context.Context, slot, id string, template Template, abandoned abandonedGroup) (adoptee, error) {
	candidate, err := d.servers.Inspect(ctx, id, template.server())
	a := adoptee{slot: slot, Candidate: candidate}
	if candidate == nil {
		return a, cmp.Or(err, atAdopt.Errorf(
			"This project has no server with the id %q. Correct or remove the entry for slot %s.", id, slot))
	}
	owner := a.Marks.Owner
	ownedByOther := owner != "" && owner != d.Owner && !abandoned.hasOwner(owner)
	networkIDs := template.Resolved.NetworkIDs
	givenIP := d.Identities.FloatingIP(slot)
	lacksFloatingIP := a.FloatingIP == "" || (givenIP != "" && a.FloatingIP != givenIP)
	switch {
	case ownedByOther:
		return a, atAdopt.Errorf("Server %s belongs to the group with the id %s. To manage that group here, import it.",
			id, d.Cloud.Wording().Kind().GroupID(owner))
	case !a.Running:
		return a, atAdopt.Errorf("Server %s is %s. Start it, or remove the entry and let slot %s get a new server.", id, a.Status, slot)
	case len(a.Addresses) < len(networkIDs):
		missing := len(a.Addresses)
		return a, atAdopt.Errorf("Server %s has no port on network %s (network block %d). "+
			"List the networks that it has; you can change them once it is adopted.",
			id, networkIDs[missing], d.Cloud.Wording().NetworkBlock(missing))
	case template.Shape.FloatingIP != nil && lacksFloatingIP:
		return a, atAdopt.Errorf("Server %s does not have the floating IP that the floating_ip block describes. "+
			"Attach it, or add the block once the server is adopted.", id)
	}
	if err := d.vetIdentity(a, template.Shape); err != nil {
		return a, err
	}
	return a, d.vetHealth(ctx, a, template)
}

// address is the server's preferred address on one of the template's networks.
func (a adoptee) address(network int) string {
	return cloud.ItemAt(cloud.ItemAt(a.Addresses, network), 0)
}

// vetIdentity makes sure that the server's successor will get the same addresses and data (P10).
func (d *driver) vetIdentity(a adoptee, shape cloud.Shape) error {
	for network, addresses := range a.Addresses {
		if given := d.Identities.FixedIP(network, a.slot); given != "" && !slices.Contains(addresses, given) {
			return atAdopt.Errorf("Server %s has the address %s, and fixed_ips gives slot %s the address %s. "+
				"Put both in the same order.", a.ID, a.address(network), a.slot, given)
		}
	}
	for block, volume := range shape.DataVolumes {
		given := d.Identities.VolumeID(block, a.slot)
		outlivesServer, attached := a.Volumes[given]
		switch {
		case !volume.Supplied:
			return atAdopt.Errorf("The successor of server %s would get a new, empty data volume. "+
				"Name the volumes that hold the data, in volume_ids.", a.ID)
		case !attached:
			return atAdopt.Errorf("Server %s does not have the volume %s, which volume_ids gives slot %s. Put both in the same order.",
				a.ID, given, a.slot)
		case !outlivesServer:
			return atAdopt.Errorf("Volume %s would be deleted with server %s at the first roll. Run `%s %[2]s %[1]s` first.",
				given, a.ID, d.Cloud.Wording().KeepVolume)
		}
	}
	return nil
}

func (d *driver) vetHealth(ctx context.Context, a adoptee, template Template) error {
	check := template.Check
	if check.Command != nil && check.Command.OnMember {
		// The provider logs in only to members, so a command on the server is first run after the adoption.
		check.Command = nil
	}
	facts := command.Facts{
		Group:      d.Group.Name,
		Slot:       a.slot,
		ID:         a.ID,
		Name:       a.Name,
		Address:    a.address(template.Shape.AccessNetwork()),
		FloatingIP: a.FloatingIP,
		Zone:       a.Zone,
		Revision:   template.Revision(),
	}
	reading := check.Probe(ctx, command.Target{Facts: facts, Bastion: d.SSH.Bastion(SSHTarget(d.SSH, facts))})
	if reading.Health == rolling.Up {
		return nil
	}
	return atAdopt.Errorf("Server %s fails the health check (%s). "+
		"Correct the check, or remove the entry and let slot %s get a new server.", a.ID, reading.Detail, a.slot)
}

// Adopt marks the servers as ready members of their slots' revisions.
func (d *driver) Adopt(ctx context.Context, adoptees []adoptee, revisions rolling.Revisions) error {
	defer d.servers.Listing().Invalidate()
	return parallel.All(adoptees, func(a adoptee) error {
		j := d.job(rolling.Member{ID: cmp.Or(a.Marks.Member, rolling.NewID(4)), Slot: a.slot, Revision: revisions.Of(a.slot)}, false)
		marks := j.newMarks()
		marks.Adopted = cloud.AdoptedAndCompared
		marks.State = cloud.Ready
		marks.ReadyAt = time.Now()
		return a.Adopt(ctx, j.spec(), marks)
	})
}
