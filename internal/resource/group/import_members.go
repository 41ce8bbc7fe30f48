package group

import (
	"context"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// recoverMemberBlocks finds the names and the metadata that are a slot's own. It follows [recovery.recoverSettings].
// The metadata that all members have is taken for the group's.
func (r *recovery) recoverMemberBlocks(ctx context.Context) error {
	var built []cloud.Observed
	for _, slot := range Slots(r.Spec.Size) {
		if o, filled := r.members[slot]; filled && !o.Adopted {
			built = append(built, o)
		}
	}
	metadata, err := r.ownMetadata(ctx, built)
	for _, o := range built {
		own := MemberBlock{Metadata: metadata[o.ServerID]}
		usualName := cloud.Shape{Name: o.Group, Stable: true}.MemberName(o.Slot, "")
		if r.stable() && o.Name != usualName && len(o.Addresses) > 0 {
			own.Name = o.Name
		}
		if !own.Empty() {
			if r.Spec.Members == nil {
				r.Spec.Members = map[string]MemberBlock{}
			}
			r.Spec.Members[o.Slot] = own
		}
		if o.Scripted && o.Revision != r.sample.Revision {
			r.Origin.ScriptedSlots = append(r.Origin.ScriptedSlots, o.Slot)
		}
	}
	return err
}

// ownMetadata is by server id. It makes a request only if the members differ both in their revisions and in their labels.
func (r *recovery) ownMetadata(ctx context.Context, members []cloud.Observed) (map[string]map[string]string, error) {
	differs := func(o cloud.Observed) bool { return o.Revision != r.sample.Revision && o.Labels != r.sample.Labels }
	if !slices.ContainsFunc(members, differs) {
		return nil, nil
	}
	servers, err := r.login.ServersByID(ctx, cloud.Convert(members, func(o cloud.Observed) string { return o.ServerID }))
	shared := r.Spec.Settings.Metadata
	own := map[string]map[string]string{}
	for _, server := range servers {
		has := ourMetadata(server)
		own[server.ID] = has
		maps.DeleteFunc(shared, func(key, value string) bool {
			other, found := has[key]
			return !found || other != value
		})
	}
	for _, has := range own {
		for key := range shared {
			delete(has, key)
		}
	}
	return own, err
}

// ourMetadata leaves out the items that others have set (P5).
func ourMetadata(server cloud.Server) map[string]string {
	ours := cloud.SplitList(server.Marks.LabelFingerprints)
	metadata := map[string]string{}
	for key, value := range server.Metadata {
		if slices.Contains(ours, cloud.KeyFingerprint(key)) {
			metadata[key] = value
		}
	}
	return metadata
}
