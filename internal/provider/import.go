package provider

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/unit"
)

// An import puts into the state the arguments that it can read back, and the CLI generates a configuration from
// that state. Such a configuration may be incomplete: user data, for one, is never read. Two rules keep the members safe:
//
//   - While the configuration is incomplete and still as it was generated, a plan changes nothing, and says what to add.
//   - Once it has been edited, a plan is refused if the members would lose something that the import could not read.
//
// Both rules end with the first update that succeeds.

// An importer is what a kind supplies to be imported, and to have an identity.
type importer[Spec any, Record encoder] struct {
	identity
	// read finds the resource, and saves its state, its record and an [importNote].
	read func(ctx context.Context, r *request[Spec, Record], id string)
	// certain names the arguments that an import is sure of. The others may be spelled in another way
	// than the user did, so they do not count as the last applied configuration.
	certain []string
	// check refuses a configuration that lacks what the imported members have, as far as the plan knows the configuration.
	check func(p *planRequest[Spec, Record], note importNote) error
	// The create of a tainted resource gets no private state. So noteRefresh notes each resource of the
	// state, and refreshedNotes gives the import notes of the resources that a create may replace.
	noteRefresh    func(r *request[Spec, Record])
	refreshedNotes func(p *planRequest[Spec, Record]) []*importNote
	// selfHeals reports whether a controller looks after the members.
	selfHeals func(Record) bool
}

// importKey is where private state has the [importNote], from the import until the first update.
const importKey = "import"

// importNote is what an import leaves for the plans that follow it. Its JSON form is stored.
type importNote struct {
	// Gaps are sentences, each on something that the generated configuration lacks.
	Gaps []string `json:"gaps,omitempty"`
	// One of these is set, according to the kind.
	Group group.Origin `json:"group,omitzero"`
	Unit  unit.Origin  `json:"unit,omitzero"`
}

func (t importableResource[_, _]) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	r := t.newRequest(ctx, "import", resp.State.Raw, resp.Private, &resp.Diagnostics)
	id := req.ID
	var wantedID string
	if id == "" && req.Identity != nil {
		given := rootValue(req.Identity.Raw, r.diags)
		wantedID = strings.TrimSpace(given.get("id").text())
		id = t.kind.importer.importID(given)
	}
	if !r.mayConnect() {
		return
	}
	t.kind.importer.read(ctx, r, id)
	if r.failed() {
		return
	}
	found := rootValue(r.newState, r.diags).get("id").text()
	if wantedID != "" && wantedID != found {
		r.diags.AddError("The identity is that of another "+t.kind.noun,
			"The "+t.kind.noun+" that was found has the id "+found+", and not "+wantedID+". Correct the id, or leave it out.")
		return
	}
	resp.State.Raw = withNothingPlanned(r.newState)
	t.setIdentity(resp.Identity, r.newState)
}

// withNothingPlanned gives a state the empty lists that every plan starts from.
func withNothingPlanned(state tftypes.Value) tftypes.Value {
	return with(state, fields{"planned": uniformPlanned([]tftypes.Value{})})
}

// saveImport gives Terraform the result of an import. The warning names the arguments that leave no trace on a member.
func (r *request[_, Record]) saveImport(ctx context.Context, state tftypes.Value, record Record, note importNote, unseen string) {
	r.save(ctx, state, record)
	data, _ := json.Marshal(note) // plain data
	r.setPrivate(ctx, importKey, data)
	r.diags.AddWarning("Check the "+r.kind.noun+"'s rollout settings before its next change",
		"The members do not store these settings, so a generated configuration lacks them. Add those that the "+r.kind.noun+
			" had: rollout, hook, alarm, window, fleet_lock, kubernetes, timeouts, the durations in health, "+unseen+
			". If you still have the original configuration, there is nothing to add.")
}

// warnLostCheck says nothing if the check has been read back whole.
func (r *request[_, _]) warnLostCheck(lost string) {
	if lost != "" {
		r.diags.AddWarning("The import cannot read back the "+r.kind.noun+"'s health check",
			"The check was "+lost+". The members do not store the rest of it, so a generated configuration has no check. "+
				"Until the health block has one, a plan that would disrupt a member is refused.")
	}
}

// warnUnrecovered is for an import that finds the resource, and cannot read back its configuration.
func (r *request[_, _]) warnUnrecovered(err error) {
	r.diags.AddWarning("Cannot read back the "+r.kind.noun+"'s configuration",
		"The "+r.kind.noun+" is imported, but its configuration must be written by hand, as "+err.Error()+".")
}

// readRecovered reads the recovered arguments as a configuration. It fails if they would not make a valid one.
func (k *kind[Spec, _]) readRecovered(state tftypes.Value) (Spec, error) {
	var diags diag.Diagnostics
	spec := k.readConfig(rootValue(state, &diags), planning)
	if problems := diags.Errors(); len(problems) > 0 {
		return spec, invalidRecovery{problems[0]}
	}
	return spec, nil
}

type invalidRecovery struct{ diag.Diagnostic }

func (e invalidRecovery) Error() string {
	return "what was read back is not valid (" + e.Summary() + ": " + strings.TrimSuffix(e.Detail(), ".") + ")"
}

// loadImportNote returns nil unless the resource has been imported, and not updated since.
func (r *request[_, _]) loadImportNote(ctx context.Context) *importNote {
	var note importNote
	data := r.getPrivate(ctx, importKey)
	if len(data) == 0 {
		return nil
	}
	addError(r.diags, "Cannot read the "+r.kind.noun+"'s state", json.Unmarshal(data, &note))
	return &note
}

// lastApplied is the part of the state that says what was last applied.
func (r *request[_, _]) lastApplied() value {
	if r.imported == nil {
		return r.state
	}
	certain := fields{}
	for _, name := range r.kind.importer.certain {
		certain[name] = r.state.get(name).raw
	}
	return rootValue(with(buildValue(r.state.raw.Type(), arguments{}), certain), r.state.diags)
}

// guardImport applies the two rules above to the kind's plan. The first validationDiags diagnostics are not the kind's.
func (p *planRequest[_, _]) guardImport(ctx context.Context, validationDiags int) {
	if gaps := p.importGaps(); len(gaps) > 0 && p.asImported() {
		// Nothing will be done, so what the kind has to say of its own plan does not apply.
		*p.diags = (*p.diags)[:validationDiags]
		for name := range p.planned {
			p.planned[name] = p.state.get(name).raw
		}
		p.diags.AddWarning("The imported configuration of "+p.config.get("name").text()+" is incomplete",
			"Until you edit it, no plan changes or repairs a member.\n\n- "+strings.Join(gaps, "\n- "))
		return
	}
	for _, note := range p.importNotes(ctx) {
		if !p.failed() {
			p.fail(p.kind.importer.check(p, *note))
		}
	}
}

func (p *planRequest[_, _]) importGaps() []string {
	if p.imported == nil {
		return nil
	}
	gaps := p.imported.Gaps
	if p.kind.importer.selfHeals(p.record) {
		gaps = append(gaps, "Add self_heal = true. The controller then takes the health check and the hooks from this configuration.")
	}
	return gaps
}

// asImported reports whether every argument is as the import left it in the state.
func (p *planRequest[_, _]) asImported() bool {
	for name, argument := range fieldsOf(p.plan) {
		if _, computed := p.planned[name]; !computed && !argument.Equal(p.state.get(name).raw) {
			return false
		}
	}
	return true
}

// importNotes are those that the plan must heed: the resource's own, or in a create those of the resources that it may replace.
func (p *planRequest[_, _]) importNotes(ctx context.Context) []*importNote {
	if note := p.loadImportNote(ctx); note != nil {
		return []*importNote{note}
	}
	if p.hasRecord(ctx) || !p.creating() {
		return nil
	}
	return p.kind.importer.refreshedNotes(p)
}
