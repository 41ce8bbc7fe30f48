package provider

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource/identityschema"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/unit"
)

func unitImporter() *importer[unit.Spec, unit.Record] {
	return &importer[unit.Spec, unit.Record]{
		identity: identity{
			attributes: map[string]identityschema.Attribute{
				"name": identityschema.StringAttribute{RequiredForImport: true, Description: "The unit's name, such as `web.service`."},
				"host": identityschema.StringAttribute{
					RequiredForImport: true,
					Description:       "One of the unit's hosts, as `[USER@]ADDRESS[:PORT]`. An import also takes several, with commas between.",
				},
				"id": identityschema.StringAttribute{
					OptionalForImport: true,
					Description:       "The unit's id. An import that gives it fails if the host's unit has another.",
				},
			},
			// Only a host can be asked for a unit, so the id alone would not do for an import. The name and the hosts can change in place.
			mutable: true,
			fromState: func(state value) fields {
				return fields{"id": state.get("id").raw, "name": state.get("name").raw, "host": textValue(identityHost(state))}
			},
			importID: func(identity value) string { return identity.get("name").text() + "/" + identity.get("host").text() },
		},
		read:           importUnit,
		certain:        []string{"name", "scope"},
		check:          checkImportedUnit,
		noteRefresh:    func(r *unitRequest) { r.connection.units.noteRefresh(r) },
		refreshedNotes: refreshedUnitNotes,
		selfHeals:      func(record unit.Record) bool { return record.Link.Store != "" },
	}
}

func refreshedUnitNotes(p *unitPlan) (notes []*importNote) {
	for _, replaced := range mayReplaceUnits(p) {
		if replaced.imported != nil {
			notes = append(notes, replaced.imported)
		}
	}
	return notes
}

func checkImportedUnit(p *unitPlan, note importNote) error {
	switch {
	case p.planned["revision"].IsKnown():
		return note.Unit.Check(p.spec)
	case unitPathsKnown(p.config):
		return note.Unit.CheckFiles(p.spec)
	default:
		return nil
	}
}

// unitPathsKnown reports whether the paths of the unit's files and drop-ins are known, although their content may not be.
func unitPathsKnown(config value) bool {
	unknownPath := func(file value) bool { return !file.allKnown("path") }
	return config.allKnown("name", "scope", "slices", "on_change") && config.allShallowKnown("drop_ins", "file") &&
		!slices.ContainsFunc(config.get("file").items(), unknownPath)
}

// requireLostCheck refuses in the plan to roll an imported unit without the check that the import could not read (P6).
// If it is not known yet whether there will be a check, the apply decides.
func requireLostCheck(ctx context.Context, p *unitPlan, change unit.Change, preview unit.Preview) {
	switch {
	case p.failed() || !p.config.get("health").allKnown("http", "tcp", "command"):
	case p.creating():
		// A replacement rolls every host.
		p.fail(p.spec.RequireCheck(replacedLostCheck(ctx, p)))
	case unitHostsKnown(p, preview):
		p.fail(change.CheckJudged(preview))
	default:
		p.fail(change.CheckJudgedOnAnyHost())
	}
}

// replacedLostCheck is the [unit.Record.LostCheck] of a resource that the create may replace, or "".
func replacedLostCheck(ctx context.Context, p *unitPlan) string {
	if p.hasRecord(ctx) {
		return p.loadRecord(ctx).LostCheck
	}
	for _, replaced := range mayReplaceUnits(p) {
		if replaced.lostCheck != "" {
			return replaced.lostCheck
		}
	}
	return ""
}

// identityHost is the first member by key, or "" if there is none.
// It ignores the members' status, so that the identity changes only when the set of hosts does.
func identityHost(state value) string {
	members := state.get("members").entries()
	if len(members) == 0 {
		return ""
	}
	key := slices.Min(slices.Collect(maps.Keys(members)))
	endpoint := host.Endpoint{Address: members[key].get("address").text()}
	if configured, found := state.get("hosts").entries()[key]; found {
		endpoint.User = configured.get("user").text()
		endpoint.Port = configured.get("port").port()
	}
	return unit.HostID(endpoint)
}

func importUnit(ctx context.Context, r *unitRequest, id string) {
	found, err := unit.Import(ctx, r.connection.unitClients(), id)
	if err != nil {
		r.fail(err)
		return
	}
	certain := arguments{"id": found.ID, "name": found.Unit.Name}
	if found.Unit.User {
		certain["scope"] = "user"
	}
	stateType := r.newState.Type()
	state := buildValue(stateType, merged(certain, recoveredUnitArguments(found)))
	spec, err := r.kind.readRecovered(state)
	if found.RecoveryErr != nil {
		err = found.RecoveryErr
	}
	if err != nil {
		r.warnUnrecovered(err)
		r.save(ctx, observedUnit(buildValue(stateType, certain), unit.Spec{}, found.Record), found.Record)
		return
	}
	note := importNote{Gaps: found.Origin.Gaps(), Unit: found.Origin}
	preview := unit.Change{Prior: spec, Spec: spec, Record: found.Record}.Preview()
	if preview.HostWork && len(note.Gaps) == 0 {
		note.Gaps = []string{unsettledMembers(preview.Summary)}
	}
	r.saveImport(ctx, observedUnit(state, unit.Spec{}, found.Record), found.Record, note,
		"its other hosts, match, member_triggers, unreachable, validate, each file's validate and on_change")
	r.warnLostCheck(found.Record.LostCheck)
}

// recoveredUnitArguments is the reverse of [readUnitSpec], for what an import reads back.
func recoveredUnitArguments(found unit.Imported) arguments {
	hosts := map[string]arguments{}
	for _, seen := range found.Record.Hosts {
		hosts[seen.Key] = arguments{"address": seen.Endpoint.Address, "port": seen.Endpoint.Port, "user": seen.Endpoint.User}
	}
	u := found.Unit
	args := arguments{
		"revision":   found.Revision,
		"hosts":      hosts,
		"content":    u.Content,
		"drop_ins":   u.DropIns,
		"companions": u.Companions,
		"prepare":    u.Prepare,
		"slices":     u.Slices,
		"on_change":  string(unlessDefault(u.Handling.OnChange, systemd.Restart)),
		"health":     healthProbeArguments(found.Check),
		"file": repeated(u.Files, func(_ int, f systemd.File) arguments {
			mode := unlessDefault(fmt.Sprintf("%04o", f.Mode), "0644")
			return arguments{"path": f.Path, "content": new(string(f.Content)), "mode": mode, "owner": f.Owner, "group": f.Group}
		}),
	}
	if u.Handling.Disabled {
		args["enabled"] = new(false)
	}
	return args
}
