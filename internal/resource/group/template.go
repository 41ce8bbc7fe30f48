package group

import (
	"context"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Template is all that is needed to build and judge a member of one revision.
// Its JSON form is stored, so fields keep their names.
type Template struct {
	Shape    cloud.Shape    `json:"shape"`
	Units    systemd.Units  `json:"units,omitempty"`
	Check    health.Check   `json:"check"`
	Resolved cloud.Resolved `json:"resolved"`
	// Identities serve a slot for which the configuration no longer has a value.
	Identities cloud.Identities `json:"identities,omitzero"`
	// Members holds the values of member blocks, by slot: see [Template.forSlot].
	Members map[string]MemberBlock `json:"members,omitempty"`
}

// unitsSeparator stands between the server's revision and that of its units.
const unitsSeparator = "+"

// Revision is the shape's revision, followed by the units' revision if there are units, as in "a1b2+c3d4".
func (t Template) Revision() string {
	servers := t.Shape.Revision()
	if len(t.Members) > 0 {
		servers = revision.Digest("rolling_group_members/1", []any{servers, t.Members}, len(servers))
	}
	if len(t.Units) == 0 {
		return servers
	}
	return servers + unitsSeparator + t.Units.Revision()
}

// WriteOnly reports whether the template has write-only values, so that a stored copy is not enough to build a member.
func (t Template) WriteOnly() bool {
	blocks := slices.Collect(maps.Values(t.Members))
	return t.Shape.WriteOnly() || t.Units.WriteOnly() || slices.ContainsFunc(blocks, MemberBlock.writeOnly)
}

// isResolved reports whether the template has the ids that a build needs.
func (t Template) isResolved() bool {
	return t.Shape.Configured() && len(t.Resolved.NetworkIDs) == len(t.Shape.Networks)
}

// server is the part of the template that concerns a cloud.
func (t Template) server() cloud.Template {
	names := map[string]string{}
	for slot, own := range t.Members {
		names[slot] = own.Name
	}
	return cloud.Template{Shape: t.Shape, Resolved: t.Resolved, Identities: t.Identities, Names: names}
}

// hasUnits reports whether the members of a revision have units.
func hasUnits(revision string) bool { return strings.Contains(revision, unitsSeparator) }

// sameServer reports whether two revisions differ in their units at most.
func sameServer(a, b string) bool {
	a, _, _ = strings.Cut(a, unitsSeparator)
	b, _, _ = strings.Cut(b, unitsSeparator)
	return a == b
}

// updateMethod says how a member would get from one revision to another.
func updateMethod(templates map[string]Template, from, to string) rolling.Method {
	next, known := templates[to]
	old, oldKnown := templates[from]
	switch {
	case !known || !sameServer(from, to):
		return rolling.Replace
	case hasUnits(from) && !oldKnown:
		return rolling.Disrupt
	default:
		return next.Units.Method(old.Units)
	}
}

// buildsLike reports whether the template differs from the old, resolved template only in its zones or the sizes of its volumes,
// or in giving the same image, flavor or network by id in place of by name, or the reverse.
func (t Template) buildsLike(old Template) bool {
	same := func(id, name, oldID, oldName string) bool {
		return (id != "" && id == oldID) || (name != "" && name == oldName)
	}
	shape, was, resolved := t.Shape, old.Shape, old.Resolved
	isAlias := slices.Contains(resolved.ImageAliases, shape.ImageName)
	if isAlias || same(shape.ImageID, shape.ImageName, resolved.ImageID, resolved.ImageName) {
		shape.ImageID, shape.ImageName = was.ImageID, was.ImageName
	}
	if same(shape.FlavorID, shape.FlavorName, resolved.FlavorID, resolved.FlavorName) {
		shape.FlavorID, shape.FlavorName = was.FlavorID, was.FlavorName
	}
	shape.Networks = slices.Clone(shape.Networks)
	for i := range min(len(shape.Networks), len(was.Networks)) {
		n := &shape.Networks[i]
		if same(n.ID, n.Name, cloud.ItemAt(resolved.NetworkIDs, i), cloud.ItemAt(resolved.NetworkNames, i)) {
			n.ID, n.Name = was.Networks[i].ID, was.Networks[i].Name
		}
	}
	shape.DataVolumes = slices.Clone(shape.DataVolumes)
	for i := range min(len(shape.DataVolumes), len(was.DataVolumes)) {
		shape.DataVolumes[i].Size = was.DataVolumes[i].Size
	}
	shape.Zones = was.Zones
	t.Shape = shape
	return t.Revision() == old.Revision()
}

// preflight runs the cloud's checks, which also fill in the ids of the security groups.
func preflight(ctx context.Context, login cloud.Cloud, template *Template, settings *cloud.Settings, building bool) error {
	server := template.server()
	err := login.Preflight(ctx, &server, settings, cloud.Needs{Building: building, Monitors: template.Check.LoadBalancer})
	template.Resolved = server.Resolved
	return err
}
