package digitalocean

import (
	"context"
	"slices"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
)

// This file gives a group droplets and volumes that exist already.

func (g *group) Inspect(ctx context.Context, serverID string, t cloud.Template) (*cloud.Candidate, error) {
	d, err := g.api.droplet(ctx, serverID)
	if d == nil {
		return nil, err
	}
	if err := CheckSize(d.SizeSlug); err != nil {
		return nil, err
	}
	candidate := cloud.NewCandidate(d.Neutral(), d.VolumeIDs)
	if d.VPCUUID == cloud.ItemAt(t.Resolved.NetworkIDs, 0) {
		candidate.Addresses = [][]string{{d.accessAddress(t.Shape)}}
	}
	if t.Shape.FloatingIP != nil {
		reserved, err := g.api.reservedIPs(ctx)
		if err != nil {
			return nil, err
		}
		candidate.FloatingIP = reserved[serverID]
	}
	candidate.Adopt = func(ctx context.Context, m cloud.MemberSpec, marks cloud.Marks) error {
		for block := range t.Shape.DataVolumes {
			m.VolumeIDs = append(m.VolumeIDs, m.VolumeID(block))
		}
		m.Name = d.Name
		earlier, err := g.move(ctx, serverID, func(droplet) texts { return g.firstTexts(m).with(marks.Texts()) })
		if err == nil && len(earlier) > 0 {
			err = g.sweep(ctx, "", earlier...)
		}
		return err
	}
	return candidate, nil
}

// move gives the droplet, as it is now, to the group with the marks that wanted returns. Nil marks leave the droplet alone.
// It returns the other owners whose tags it has taken off. An interrupted move leaves such tags too.
func (g *group) move(ctx context.Context, dropletID string, wanted func(droplet) texts) (earlier []string, err error) {
	err = g.inTagTurn(ctx, func() error {
		d, err := g.api.droplet(ctx, dropletID)
		if d == nil || wanted(*d) == nil {
			return err
		}
		earlier = cloud.Without(cloud.Convert(d.Tags, ownerOf), []string{"", g.Owner})
		return g.api.rewrite(ctx, *d, g.Owner, wanted(*d))
	})
	return earlier, err
}

func (g *group) TakeOver(ctx context.Context, t cloud.Takeover) error {
	first := t.Anchors[0]
	if first.ServerID != "" {
		// If this takeover is killed before it has moved a droplet, the next one must know of the tags that it has made.
		first.From = append(cloud.Without(t.Owners, []string{first.Owner}), g.Owner)
		if err := cloud.IgnoreGone(g.api.WriteAnchor(ctx, first)); err != nil {
			return err
		}
	}
	moveAnchor := func(a cloud.Anchor) error {
		if a.ID == first.ID && len(a.From) == 0 {
			// From is the last trace of the old owners, so their tags go first.
			if err := g.sweep(ctx, "", t.Owners...); err != nil {
				return err
			}
		}
		_, err := g.move(ctx, a.ServerID, func(d droplet) texts {
			if d.owner != g.Owner && !slices.Contains(t.Owners, d.owner) {
				return nil
			}
			return d.texts.with(a.Texts())
		})
		return cloud.IgnoreGone(err)
	}
	volumesOf := func(owner string) ([]cloud.Volume, error) { return g.api.volumes(ctx, owner) }
	moveVolume := func(v cloud.Volume, from string) error { return g.moveVolume(ctx, v, from) }
	if err := t.InOrder(moveAnchor, func() error { return t.MoveVolumes(volumesOf, moveVolume) }); err != nil {
		return err
	}
	return g.Listing().Reload(ctx)
}

func (g *group) moveVolume(ctx context.Context, v cloud.Volume, from string) error {
	volume := resources(godo.VolumeResourceType, v.ID)
	if err := g.api.attach(ctx, volumeTag(g.Owner, v.Slot, v.Block), volume, false); err != nil {
		return err
	}
	return rest.Delete(ctx, g.api, pathOf("tags", volumeTag(from, v.Slot, v.Block), "resources"), volume)
}
