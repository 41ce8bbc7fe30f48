package incus

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file is the [cloud.VolumeBackend]. A volume's id is POOL/NAME.

// volume is a custom storage volume.
type volume struct {
	Name, Location string
	Config         config
	UsedBy         []string `json:"used_by"`
}

func volumePath(id string) string {
	pool, name, _ := strings.Cut(id, "/")
	return pathOf("storage-pools", pool, "volumes", "custom", name)
}

// describe gives the users, as Incus would let two instances write to one volume.
func (v volume) describe(id string) cloud.Volume {
	size := cloud.WholeGiB(v.Config["size"])
	users := cloud.Convert(v.UsedBy, instanceAt)
	return cloud.Volume{ID: id, Slot: v.Config.mark("slot"), Block: v.Config.mark("volume"), Size: size, Users: users}
}

// volumes gives the owner's volumes in every pool. It leaves out snapshots and copies, which have the marks too (P5).
func (c *client) volumes(ctx context.Context, owner string) (found []cloud.Volume, err error) {
	pools, err := list[struct{ Name string }](ctx, c, "/storage-pools")
	for _, pool := range pools {
		volumes, err := list[volume](ctx, c, pathOf("storage-pools", pool.Name, "volumes", "custom"))
		if err != nil {
			return nil, err
		}
		for _, v := range volumes {
			id := pool.Name + "/" + v.Name
			if v.Config.mark("name") != id || v.Config.mark("owner") != owner {
				continue
			}
			if err := v.Config.checkFormat("volume", id); err != nil {
				return nil, err
			}
			found = append(found, v.describe(id))
		}
	}
	return found, err
}

func (g *group) MarkedVolumes(ctx context.Context) ([]cloud.Volume, error) {
	return g.api.volumes(ctx, g.Owner)
}

func (g *group) TakeOverVolumes(ctx context.Context, t cloud.Takeover) error {
	volumesOf := func(owner string) ([]cloud.Volume, error) { return g.api.volumes(ctx, owner) }
	return t.MoveVolumes(volumesOf, func(v cloud.Volume, _ string) error {
		return g.api.changeVolume(ctx, v.ID, func(keys config) *request { return keys.patch(config{markPrefix + "owner": g.Owner}) })
	})
}

func (g *group) ReadVolume(ctx context.Context, id string) (*cloud.Volume, error) {
	v, err := get[volume](ctx, g.api, volumePath(id))
	return cloud.ConvertFound(v, func(v volume) cloud.Volume { return v.describe(id) }), err
}

func (g *group) Mounted(memberID string, block cloud.DataVolume) string {
	return cmp.Or(g.ServerOf(memberID), &instance{}).volumes()[block.Path]
}

func (g *group) CreateVolume(ctx context.Context, m cloud.MemberSpec, n int) (id string, err error) {
	want := m.Template.Shape.DataVolumes[n]
	if want.Pool == "" {
		if want.Pool, err = g.api.rootPool(ctx, m.Template.Shape); err != nil {
			return "", err
		}
	}
	// An earlier group of the same name may have left its volumes, so the name has a random part.
	name := fmt.Sprintf("%s-data-%d-%s", m.Name, n, rolling.NewID(4))
	id = want.Pool + "/" + name
	keys := config{}.withMarks(map[string]string{
		"format": marksFormat, "owner": g.Owner, "name": id, "group": g.Name, "slot": m.Slot, "volume": strconv.Itoa(n),
	})
	if want.Size > 0 {
		keys["size"] = strconv.Itoa(want.Size) + "GiB"
	}
	_, err = converge(ctx, g.api, volumePath(id), func(v *volume) (*request, error) {
		if v != nil {
			return nil, nil
		}
		path := pathOf("storage-pools", want.Pool, "volumes", "custom")
		return &request{method: http.MethodPost, path: path, body: object{"name": name, "config": keys}}, nil
	})
	return id, err
}

func (g *group) ResizeVolume(ctx context.Context, id string, size int) error {
	return g.api.changeVolume(ctx, id, func(keys config) *request { return keys.patch(config{"size": strconv.Itoa(size) + "GiB"}) })
}

func (g *group) DeleteVolume(ctx context.Context, id string) error {
	return g.api.changeVolume(ctx, id, func(config) *request { return &request{method: http.MethodDelete} })
}

// changeVolume is [converge] for a volume that may be gone.
func (c *client) changeVolume(ctx context.Context, id string, next func(config) *request) error {
	_, err := converge(ctx, c, volumePath(id), func(found *volume) (*request, error) {
		if found == nil {
			return nil, nil
		}
		return next(found.Config), nil
	})
	return err
}
