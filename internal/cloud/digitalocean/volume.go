package digitalocean

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
)

// A volume that the group made has one tag: rolling:OWNER:1:volume:SLOT:BLOCK.

func volumeTag(owner, slot, block string) string {
	return strings.Join([]string{ownerTag(owner), marksFormat, "volume", slot, block}, ":")
}

// neutralVolume has no slot unless the volume is the owner's.
func neutralVolume(v godo.Volume, owner string) cloud.Volume {
	volume := cloud.Volume{ID: v.ID, Size: int(v.SizeGigaBytes), Users: cloud.Convert(v.DropletIDs, strconv.Itoa)}
	for _, tag := range v.Tags {
		if _, parts := splitTag(tag); len(parts) == 4 && tag == volumeTag(owner, parts[2], parts[3]) {
			volume.Slot, volume.Block = parts[2], parts[3]
		}
	}
	return volume
}

func (c *client) volumes(ctx context.Context, owner string) ([]cloud.Volume, error) {
	listed, err := rest.List[godo.Volume](ctx, c, "volumes")
	volumes := cloud.Convert(listed, func(v godo.Volume) cloud.Volume { return neutralVolume(v, owner) })
	return cloud.Filter(volumes, func(v cloud.Volume) bool { return v.Slot != "" }), err
}

func (g *group) MarkedVolumes(ctx context.Context) ([]cloud.Volume, error) {
	return g.api.volumes(ctx, g.Owner)
}

func (g *group) ReadVolume(ctx context.Context, id string) (*cloud.Volume, error) {
	v, err := rest.Get[godo.Volume](ctx, g.api, pathOf("volumes", id), "volume")
	return cloud.ConvertFound(v, func(v godo.Volume) cloud.Volume { return neutralVolume(v, g.Owner) }), err
}

// CreateVolume relies on the name, which holds the owner's id and is unique in its region: a repeated create is refused.
func (g *group) CreateVolume(ctx context.Context, m cloud.MemberSpec, block int) (string, error) {
	wanted := m.Template.Shape.DataVolumes[block]
	tag := volumeTag(g.Owner, m.Slot, strconv.Itoa(block))
	request := godo.VolumeCreateRequest{
		Name:           fmt.Sprintf("rolling-%s-%s-data-%d", g.Owner, m.Slot, block),
		Description:    "Data of " + m.Name,
		Region:         OptionsOf(m.Template.Shape).Region,
		SizeGigaBytes:  int64(wanted.Size),
		FilesystemType: wanted.Type,
		Tags:           []string{tag},
	}
	answer, err := rest.Call(ctx, g.api, http.MethodPost, "volumes", request)
	if err == nil {
		made, err := rest.Decode[godo.Volume](answer, "volume")
		return made.ID, err
	}
	found, _ := rest.List[godo.Volume](ctx, g.api, "volumes", "name", request.Name, "region", request.Region)
	made := cloud.ItemAt(found, 0)
	if made.Name != request.Name {
		return "", err
	}
	return made.ID, g.api.attach(ctx, tag, resources(godo.VolumeResourceType, made.ID), true)
}

func (g *group) ResizeVolume(ctx context.Context, id string, size int) error {
	action := godo.ActionRequest{"type": "resize", "size_gigabytes": size}
	_, err := rest.Call(ctx, g.api, http.MethodPost, pathOf("volumes", id)+"/actions", action)
	return err
}

// DeleteVolume first waits until the volume is free, which can be some time after its droplet has gone.
func (g *group) DeleteVolume(ctx context.Context, id string) error {
	err := cloud.Poll(ctx, actionLimit, func(ctx context.Context) (bool, error) {
		v, err := g.ReadVolume(ctx, id)
		if v == nil || len(v.Users) == 0 {
			return true, err
		}
		inUse, err := g.api.Exists(ctx, v.Users[0])
		return inUse, err
	})
	if err != nil {
		return err
	}
	return rest.Delete(ctx, g.api, pathOf("volumes", id), nil)
}

func (g *group) DisposeOfVolumes(ctx context.Context, toDelete []bool) (kept []string, err error) {
	if kept, err = g.StableVolumes.DisposeOfVolumes(ctx, toDelete); err != nil {
		return kept, err
	}
	return kept, g.sweep(ctx, "", g.Owner)
}
