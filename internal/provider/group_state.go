package provider

import (
	"maps"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
)

var (
	memberType  = textObject(memberFields)
	membersType = tftypes.Map{ElementType: memberType}
)

func memberAttributes(m group.Member) fields {
	return fields{
		"id":          textValue(m.ID),
		"name":        textValue(m.Name),
		"address":     textValue(m.Address),
		"addresses":   textValue(m.Addresses),
		"port_ids":    textValue(m.PortIDs),
		"volume_ids":  textValue(m.VolumeIDs),
		"image_id":    textValue(m.ImageID),
		"created_at":  textValue(m.CreatedAt),
		"floating_ip": textValue(m.FloatingIP),
		"zone":        textValue(m.Zone),
		"revision":    textValue(m.Revision),
		"status":      textValue(m.Status),
	}
}

func membersValue(members map[string]group.Member) tftypes.Value {
	values := fields{}
	for slot, m := range members {
		values[slot] = tftypes.NewValue(memberType, memberAttributes(m))
	}
	return tftypes.NewValue(membersType, values)
}

func plannedMembersValue(members map[string]group.Planned) tftypes.Value {
	values := fields{}
	for slot, m := range members {
		if m == (group.Planned{Replaced: true}) {
			values[slot] = unknown(memberType)
			continue
		}
		attributes := memberAttributes(m.Member)
		staysNull := map[string]bool{"floating_ip": m.NoFloatingIP, "port_ids": m.NoPorts, "volume_ids": m.NoVolumes}
		for name, attribute := range attributes {
			// A new member keeps what its slot has, such as a stable address. The rest is unknown.
			if m.Replaced && attribute.IsNull() && !staysNull[name] {
				attributes[name] = unknown(tftypes.String)
			}
		}
		values[slot] = tftypes.NewValue(memberType, attributes)
	}
	return tftypes.NewValue(membersType, values)
}

// withoutUnreadDetails leaves out addresses, port_ids, volume_ids, image_id and created_at, where the state is from a release
// that had no such fields and has not been refreshed since. A plan would otherwise show those fields as a change (P7).
func withoutUnreadDetails(members map[string]group.Planned, state value) map[string]group.Planned {
	members = maps.Clone(members)
	for slot, stored := range state.entries() {
		lacksDetails := stored.get("address").present() && stored.get("addresses").absent()
		if m, planned := members[slot]; planned && !m.Replaced && lacksDetails {
			m.Addresses, m.PortIDs, m.VolumeIDs, m.ImageID, m.CreatedAt = "", "", "", "", ""
			members[slot] = m
		}
	}
	return members
}

// observedGroup is the configuration in base, with the members as the record has them.
func observedGroup(base tftypes.Value, spec group.Spec, record group.Record) tftypes.Value {
	unchanged := group.Change{Prior: spec, Spec: spec, Record: record}.Sized()
	pending := 0
	if len(spec.Shape.Networks) > 0 {
		pending = unchanged.Preview().Pending
	}
	if spec.Scaling != nil {
		base = with(base, fields{"size": numberValue(unchanged.Spec.Size)})
	}
	return with(base, fields{"members": membersValue(record.Members(unchanged.Spec)), "pending": numberValue(pending)})
}

// withSafeguards is the prior state, plus each setting of the failed change that keeps a destroy from deleting something.
func withSafeguards(state, config value) tftypes.Value {
	guarded := withVolumeSafeguards(state, config)
	if protection := config.get("deletion_protection"); protection.flag(false) {
		return with(guarded, fields{"deletion_protection": protection.raw})
	}
	return guarded
}

// withVolumeSafeguards is the state with delete_on_destroy turned off for each volume where the configuration has turned it off.
func withVolumeSafeguards(state, config value) tftypes.Value {
	support, block := configuredCloud(state)
	wanted := config.get(support.wording.Block).get("data_volume").items()
	var volumes []tftypes.Value
	for i, volume := range block.get("data_volume").items() {
		if i < len(wanted) && volume.get("delete_on_destroy").flag(false) {
			volume.raw = with(volume.raw, fields{"delete_on_destroy": wanted[i].get("delete_on_destroy").raw})
		}
		volumes = append(volumes, volume.raw)
	}
	if len(volumes) == 0 {
		return state.raw
	}
	list := tftypes.NewValue(block.get("data_volume").raw.Type(), volumes)
	return with(state.raw, fields{support.wording.Block: with(block.raw, fields{"data_volume": list})})
}
