package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource/identityschema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
)

func groupImporter() *importer[group.Spec, group.Record] {
	return &importer[group.Spec, group.Record]{
		identity: identity{
			attributes: map[string]identityschema.Attribute{
				"id": identityschema.StringAttribute{
					RequiredForImport: true,
					Description:       "The group's `id`. On OpenStack it is in the servers' metadata as `rolling:owner`.",
				},
			},
			fromState: func(state value) fields { return fields{"id": state.get("id").raw} },
			importID:  func(identity value) string { return identity.get("id").text() },
		},
		read: importGroup,
		// A failed update can set deletion_protection.
		certain:        []string{"name", "size", "deletion_protection"},
		check:          checkImportedGroup,
		noteRefresh:    noteImportedGroup,
		refreshedNotes: refreshedGroupNotes,
		selfHeals:      func(record group.Record) bool { return record.Link.Store != "" },
	}
}

func noteImportedGroup(r *groupRequest) {
	if r.imported != nil {
		r.connection.importedGroups.Store(r.state.get("name").text(), r.imported)
	}
}

func refreshedGroupNotes(p *groupPlan) []*importNote {
	if noted, found := p.connection.importedGroups.Load(p.config.get("name").text()); found {
		return []*importNote{noted.(*importNote)}
	}
	return nil
}

// checkImportedGroup does not leave an omission to the plan that is repeated at apply,
// as Terraform may have destroyed the members' image by then (P6).
func checkImportedGroup(p *groupPlan, note importNote) error {
	if p.planned["revision"].IsKnown() {
		return note.Group.Check(p.spec)
	}
	if sizeIsKnown(p.config) && p.spec.Size == 0 {
		return nil
	}
	return note.Group.CheckOmissions(p.spec, func(argument string) bool { return omissionIsKnown(p.config, argument) })
}

// omissionIsKnown reports whether it is certain what a group's argument leaves out. Blocks and keys count even with unknown values.
func omissionIsKnown(config value, argument string) bool {
	switch argument {
	case "user_data":
		return config.allKnown("user_data", "user_data_base64", "user_data_wo_version") && allMembers(config, memberIsKnown)
	case "unit":
		return config.allShallowKnown("unit")
	default:
		_, block := configuredCloud(config)
		return block.present() && fieldsOf(block.raw)[argument].IsKnown()
	}
}

func importGroup(ctx context.Context, r *groupRequest, id string) {
	kind, id := cloud.SplitGroupID(strings.TrimSpace(id))
	login, err := r.connection.groupCloud(ctx, kind)
	if err != nil {
		r.fail(err)
		if kind == cloud.OpenStack {
			r.diags.AddWarning("This id is that of a group on OpenStack",
				"The id of a group on another cloud begins with that cloud's name, as in incus:"+id+".")
		}
		return
	}
	record, err := group.FindByID(ctx, login, id)
	if err != nil {
		r.fail(err)
		return
	}
	found, err := recoverGroup(ctx, r.kind, login, id, record)
	if err != nil {
		r.warnUnrecovered(err)
		r.save(ctx, found.state, record)
		return
	}
	r.saveImport(ctx, found.state, found.record, found.note,
		"scaling, max_member_age, deletion_protection, member_triggers, delete_on_destroy, "+
			"and where the cloud's block has them, fixed_ips and stop_before_destroy")
	r.warnLostCheck(found.record.LostCheck)
}

// recoveredGroup is a group as an import or a query finds it.
type recoveredGroup struct {
	state  tftypes.Value
	record group.Record
	note   importNote
}

// recoverGroup reads back the configuration of a group that has been refreshed.
// After an error the result still has a state, which holds only what the members' marks say.
func recoverGroup(
	ctx context.Context, k *kind[group.Spec, group.Record], login cloud.Cloud, id string, record group.Record,
) (recoveredGroup, error) {
	name, size, revision := record.Describe()
	support := supportFor(login.Wording().Kind())
	marked := arguments{"id": support.wording.Kind().GroupID(id), "name": name, "size": &size, "revision": revision}
	build := func(args arguments) tftypes.Value {
		state := buildValue(k.schema(ctx).Type().TerraformType(ctx), args)
		return observedGroup(state, group.Spec{Cloud: support.wording, Size: size, Shape: cloud.Shape{Name: name}}, record)
	}
	recovered, err := group.Recover(ctx, login, record)
	if err != nil {
		return recoveredGroup{state: build(marked)}, err
	}
	state := build(merged(marked, groupArguments(support, recovered.Spec)))
	spec, err := k.readRecovered(state)
	if err != nil {
		return recoveredGroup{state: build(marked)}, err
	}
	note := importNote{Gaps: recovered.Gaps, Group: recovered.Origin}
	preview := group.Change{Prior: spec, Spec: spec, Record: recovered.Record}.Preview()
	if preview.CloudWork && len(note.Gaps) == 0 {
		note.Gaps = []string{unsettledMembers(preview.Summary)}
	}
	return recoveredGroup{state: state, record: recovered.Record, note: note}, nil
}

// unsettledMembers is the gap of a configuration that describes some of the members only, as after a failed rollout.
func unsettledMembers(summary string) string {
	return "Not every member is as this configuration says. Check the configuration, and add its rollout block. " +
		"As it stands, it would then: " + summary + "."
}

// groupArguments is the reverse of [readGroup], for what an import reads back.
func groupArguments(support *cloudSupport, spec group.Spec) arguments {
	health := healthProbeArguments(spec.Check)
	if spec.Check.NoMonitor || (spec.Check.LoadBalancer && len(spec.Settings.Pools) > 0) {
		health = merged(arguments{"load_balancer": new(spec.Check.LoadBalancer)}, health)
	}
	return arguments{
		"name":                spec.Shape.Name,
		"stable_identity":     spec.Shape.Stable,
		"member":              memberArguments(spec),
		"health":              health,
		support.wording.Block: support.groupArguments(spec),
	}
}
