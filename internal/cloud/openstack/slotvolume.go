package openstack

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file finds or makes a stable slot's data volumes. An index is the position of a data_volume block.

func (g *group) SlotVolumes() cloud.SlotVolumes {
	g.volumesLock.Lock()
	defer g.volumesLock.Unlock()
	return g.volumes
}

func (g *group) recordVolume(slot string, index int, id string) {
	g.volumesLock.Lock()
	defer g.volumesLock.Unlock()
	if cloud.ItemAt(g.volumes[slot], index) != id {
		g.volumes = g.volumes.With(slot, index, id)
	}
}

// LearnVolumes records the data volumes of members whose slots have none recorded, as
// after an import or a killed apply. It asks Cinder only if there is such a member.
func (g *group) LearnVolumes(ctx context.Context) error {
	recorded := g.SlotVolumes()
	slotOfVolume := map[string]string{}
	for _, o := range g.Members() {
		shape, known := g.ShapeOf(o.Revision)
		if known && !makesVolumes(shape) {
			continue
		}
		for _, id := range o.Volumes {
			if !slices.Contains(recorded[o.Slot], id) {
				slotOfVolume[id] = o.Slot
			}
		}
	}
	if len(slotOfVolume) == 0 {
		return nil
	}
	volumes, err := g.api.volumes(ctx, map[string]string{keyOwner: g.Owner})
	for _, v := range volumes {
		const mostBlocks = 1000
		index, bad := strconv.Atoi(v.Metadata[keyVolume])
		validIndex := bad == nil && index >= 0 && index < mostBlocks
		if slot := slotOfVolume[v.ID]; slot != "" && slot == v.Metadata[keySlot] && validIndex {
			g.recordVolume(slot, index, v.ID)
		}
	}
	return err
}

// makesVolumes reports whether the shape has data volumes that the user does not supply.
func makesVolumes(shape cloud.Shape) bool {
	return slices.ContainsFunc(shape.DataVolumes, func(v cloud.DataVolume) bool { return !v.Supplied })
}

func (j *job) volumeMarks(index int) map[string]string {
	return map[string]string{keyOwner: j.Owner, keySlot: j.member.Slot, keyVolume: strconv.Itoa(index)}
}

func (g *group) SecureVolumes(ctx context.Context, next cloud.MemberSpec, oldID string) error {
	old := g.inventory.partsOf(oldID).server
	for index := range next.Template.Shape.DataVolumes {
		id, err := g.job(next).slotVolume(ctx, index, old)
		if err != nil {
			return err
		}
		if old != nil && slices.Contains(old.Volumes, attachedVolume{ID: id, DeletedWithServer: true}) {
			return fmt.Errorf("volume %s would be deleted with the server; run `%s %s %[1]s`", id, Wording.KeepVolume, old.ID)
		}
	}
	return nil
}

// slotVolume returns the slot's volume for a data_volume block. It makes a new volume only
// if the slot never had a volume, or if a read says that the volume was deleted (P10).
// Old is the slot's present server, or nil if the slot has no server.
func (j *job) slotVolume(ctx context.Context, index int, old *server) (string, error) {
	want := j.shape.DataVolumes[index]
	if want.Supplied {
		return j.member.VolumeID(index), nil
	}
	found, err := j.findSlotVolume(ctx, index, old)
	if err == nil && found == nil {
		found, err = j.createVolume(ctx, index, want)
	}
	if err != nil {
		return "", err
	}
	j.recordVolume(j.member.Slot, index, found.ID)
	return found.ID, nil
}

// findSlotVolume goes by the old server's attachments first, then by the recorded id, and last by a listing.
// A nil result with no error means that a new volume may be made.
func (j *job) findSlotVolume(ctx context.Context, index int, old *server) (*volume, error) {
	recordedID := cloud.ItemAt(j.SlotVolumes()[j.member.Slot], index)
	if old != nil {
		if attached, err := j.attachedSlotVolume(ctx, index, recordedID, *old); attached != nil || err != nil {
			return attached, err
		}
	}
	if recordedID != "" {
		if recorded, err := j.api.volume(ctx, recordedID); recorded != nil || err != nil {
			return recorded, err
		}
	}
	listed, err := j.listedSlotVolume(ctx, index)
	switch {
	case listed != nil || err != nil:
	case recordedID != "":
		j.Warn("A slot gets a new, empty volume", fmt.Sprintf("The volume %s of slot %s was deleted.", recordedID, j.member.Slot))
	case old != nil && j.wasBuiltWithVolume(*old, index):
		err = fmt.Errorf("the slot's volume for data_volume block %d is neither attached nor listed; %s",
			index, j.markAdvice(index, "VOLUME"))
	}
	return listed, err
}

// attachedSlotVolume returns nil if the server has no volume that could be the slot's.
func (j *job) attachedSlotVolume(ctx context.Context, index int, recordedID string, s server) (*volume, error) {
	if slices.ContainsFunc(s.Volumes, func(v attachedVolume) bool { return v.ID == recordedID }) {
		if recorded, err := j.api.volume(ctx, recordedID); recorded != nil || err != nil {
			return recorded, err
		}
		return nil, fmt.Errorf("the slot's volume %s is attached to the server, but Cinder does not know it; "+
			"apply again once `openstack volume show %[1]s` works", recordedID)
	}
	accounted := slices.Concat(j.SlotVolumes()[j.member.Slot], slices.Concat(j.Identities.VolumeIDs...))
	var unmarked []string
	for _, id := range s.lastingVolumes() {
		if slices.Contains(accounted, id) {
			continue
		}
		v, err := j.api.volume(ctx, id)
		switch {
		case err != nil:
			return nil, err
		case v != nil && v.hasMarks(j.volumeMarks(index)):
			return v, nil
		case v == nil || v.Metadata[keyOwner] != j.Owner || v.Metadata[keyVolume] == "":
			unmarked = append(unmarked, id)
		}
	}
	_, known := j.ShapeOf(s.Metadata[keyRevision])
	mayHaveVolume := recordedID != "" || !known || j.wasBuiltWithVolume(s, index)
	if len(unmarked) > 0 && mayHaveVolume {
		return nil, fmt.Errorf("the server has the volume %s, but none that is known as the slot's for data_volume block %d, "+
			"so its successor would lose data; %s",
			listSome(unmarked), index, j.markAdvice(index, unmarked[0]))
	}
	return nil, nil
}

func (j *job) wasBuiltWithVolume(s server, index int) bool {
	shape, _ := j.ShapeOf(s.Metadata[keyRevision])
	return index < len(shape.DataVolumes)
}

func (j *job) markAdvice(index int, id string) string {
	return fmt.Sprintf("mark the volume that holds the data with `openstack volume set "+
		"--property %s=%s --property %s=%s --property %s=%s --property %s=%d %s`",
		keyFormat, marksFormat, keyOwner, j.Owner, keySlot, j.member.Slot, keyVolume, index, id)
}

func (j *job) listedSlotVolume(ctx context.Context, index int) (*volume, error) {
	found, err := j.api.volumes(ctx, j.volumeMarks(index))
	if len(found) > 1 {
		return nil, fmt.Errorf("volumes %s and %s are both marked as this slot's; delete the empty one", found[0].ID, found[1].ID)
	}
	return cloud.First(found, always), err
}

func (j *job) createVolume(ctx context.Context, index int, want cloud.DataVolume) (*volume, error) {
	metadata := map[string]string{keyFormat: marksFormat, keyGroup: j.shape.Name, keyRevision: j.member.Revision}
	maps.Copy(metadata, j.volumeMarks(index))
	fields := object{"name": fmt.Sprintf("%s-data-%d", j.member.Name, index), "size": want.Size, "metadata": metadata}
	setIf(fields, "volume_type", want.Type)
	zone, err := j.volumeZone(ctx)
	if err != nil {
		return nil, err
	}
	setIf(fields, "availability_zone", zone)
	find := func(ctx context.Context) (*volume, error) { return j.listedSlotVolume(ctx, index) }
	return create(ctx, j.api, cinder.post("volumes").with("volume", fields), "volume", find)
}
