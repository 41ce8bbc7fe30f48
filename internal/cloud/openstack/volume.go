package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack/auth"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file has the requests to Cinder, and the waits for a volume. slotvolume.go decides which volume is a slot's.

// volumes lists the volumes that have all the marks. A cloud with no Cinder has none.
func (c *client) volumes(ctx context.Context, marks map[string]string) ([]volume, error) {
	filter, _ := json.Marshal(marks) // plain data
	listed, err := list[volume](ctx, c, cinder.get("volumes", "detail").where("metadata", string(filter)), "volumes")
	if errors.Is(err, auth.ErrNoService) {
		return nil, nil
	}
	listed = slices.DeleteFunc(listed, func(v volume) bool { return !v.hasMarks(marks) })
	for _, v := range listed {
		if format := v.Metadata[keyFormat]; format != marksFormat {
			return nil, cloud.NewerFormat("volume", v.ID, format)
		}
	}
	return listed, err
}

func (c *client) volume(ctx context.Context, id string) (*volume, error) {
	return fetchIfExists[volume](ctx, c, cinder.get("volumes", id), "volume")
}

func (g *group) PrepareVolumes(ctx context.Context, m cloud.MemberSpec) ([]string, error) {
	var ids []string
	for index, block := range m.Template.Shape.DataVolumes {
		id, err := g.job(m).slotVolume(ctx, index, nil)
		if err != nil {
			return nil, err
		}
		if err := g.api.awaitAvailable(ctx, id, g.BootTimeout); err != nil {
			return nil, err
		}
		if err := cloud.GrowVolume(ctx, g, id, block.Size); err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (g *group) GrowVolumes(ctx context.Context, m cloud.MemberSpec) error {
	for index, block := range m.Template.Shape.DataVolumes {
		id, err := g.job(m).slotVolume(ctx, index, g.inventory.partsOf(m.ID).server)
		if err != nil {
			return err
		}
		if err := cloud.GrowVolume(ctx, g, id, block.Size); err != nil {
			return fmt.Errorf("%w; if this cloud grows only detached volumes, change triggers in the same apply", err)
		}
	}
	return nil
}

func (g *group) ReadVolume(ctx context.Context, id string) (*cloud.Volume, error) {
	switch v, err := g.api.volume(ctx, id); {
	case v == nil:
		return nil, err
	case v.Status == "error_extending":
		return nil, errors.New("its status is error_extending, which an administrator must reset")
	default:
		return &cloud.Volume{ID: id, Size: v.Size}, nil
	}
}

func (g *group) ResizeVolume(ctx context.Context, id string, size int) error {
	r := cinder.post("volumes", id, "action").with("os-extend", object{"new_size": size})
	// This version is the first to extend a volume that is attached.
	r.microversion = "3.42"
	return g.api.do(ctx, r)
}

func (c *client) awaitAvailable(ctx context.Context, id string, limit time.Duration) error {
	var status string
	err := cloud.Poll(ctx, limit, func(ctx context.Context) (bool, error) {
		v, err := c.volume(ctx, id)
		if v == nil {
			return false, cmp.Or(err, fmt.Errorf("volume %q does not exist", id))
		}
		status = v.Status
		if status == "error" {
			return false, fmt.Errorf("volume %s is in error; repair it, or delete it to start the slot afresh", id)
		}
		return status == "available", nil
	})
	if errors.Is(err, cloud.ErrTimedOut) {
		err = fmt.Errorf("volume %s is still %s, and must be available; detach it from whatever holds it: %w", id, status, err)
		return rolling.Classify(err, rolling.ErrPlatform)
	}
	return err
}

// volumeZone is the slot's zone if Cinder has a zone of that name, and otherwise "".
// On many clouds the storage has zones of its own.
func (j *job) volumeZone(ctx context.Context) (string, error) {
	zone := j.zone()
	if zone == "" {
		return "", nil
	}
	zones, err := j.api.zones(ctx, cinder)
	if !slices.Contains(zones, zone) {
		return "", err
	}
	return zone, nil
}

func (g *group) DisposeOfVolumes(ctx context.Context, toDelete []bool) (kept []string, err error) {
	volumes, err := g.api.volumes(ctx, map[string]string{keyOwner: g.Owner})
	if err != nil {
		return nil, err
	}
	unlisted := slices.DeleteFunc(slices.Concat(slices.Collect(maps.Values(g.SlotVolumes()))...), func(id string) bool {
		return id == "" || slices.ContainsFunc(volumes, func(v volume) bool { return v.ID == id })
	})
	omitted, err := readUnlisted[volume](ctx, g.api, cinder.get("volumes"), "volume", unlisted)
	if err != nil {
		return nil, err
	}
	var going []volume
	for _, v := range slices.Concat(volumes, omitted) {
		i, err := strconv.Atoi(v.Metadata[keyVolume])
		ours := v.Metadata[keyOwner] == g.Owner && !slices.Contains(slices.Concat(g.Identities.VolumeIDs...), v.ID)
		if err == nil && cloud.ItemAt(toDelete, i) && ours {
			going = append(going, v)
		} else {
			kept = append(kept, fmt.Sprintf("%s (slot %s)", v.ID, cmp.Or(v.Metadata[keySlot], "unknown")))
		}
	}
	return kept, parallel.All(going, func(v volume) error { return g.api.deleteVolume(ctx, v.ID) })
}

// deleteVolume waits for the volume to be detached, and then to be gone.
func (c *client) deleteVolume(ctx context.Context, id string) error {
	err := cloud.Poll(ctx, housekeepingLimit, func(ctx context.Context) (bool, error) {
		v, err := c.volume(ctx, id)
		switch {
		case err != nil || v == nil:
			return err == nil, err
		case v.Status == "error_deleting":
			return false, errors.New("its status is error_deleting")
		case v.Status == "available" || v.Status == "error":
			err := c.remove(ctx, cinder.delete("volumes", id))
			if hasStatus(err, http.StatusBadRequest) {
				// A repeat, after a lost reply, finds the volume being deleted.
				if v, _ := c.volume(ctx, id); v == nil || v.Status == "deleting" {
					return false, nil
				}
			}
			return false, err
		default:
			return false, nil
		}
	})
	return wrapIf(err, "deleting volume %s", id)
}
