package group

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// unreadableArguments are those that decide a revision, and that the cloud may not show again.
func unreadableArguments(w cloud.Wording) string {
	const common = "and the first size of a data_volume that has been extended by hand"
	return strings.Join(slices.Concat([]string{"triggers"}, w.Unreadable, []string{common}), ", ")
}

const (
	addUserData = "Add user_data, with the members' script. It must match byte for byte, including the last newline. " +
		"If the group used user_data_base64 or user_data_wo, add that instead. An import never reads the script, as it may hold secrets."
	ifIgnored = "If you have added it and ignore_changes lists it, take it off that list for this first apply."
)

// Origin is what an import has learnt of the configuration that built a group's members.
// It is kept in private state until the first update, so its fields keep their JSON names.
type Origin struct {
	// Revision and Slot are those of the member which was described.
	Revision string `json:"revision"`
	Slot     string `json:"slot,omitempty"`
	// Spellings are the ways to write that member's shape, less what cannot be read back.
	Spellings []cloud.Shape `json:"spellings"`
	// Resolved is empty if no such member could be built now.
	Resolved cloud.Resolved `json:"resolved"`
	// Incomplete is the revision of the recovered shape, if that is known not to be the members' shape.
	Incomplete string `json:"incomplete,omitempty"`

	// These are set for what the members have, and the recovered configuration lacks.
	Scripted        bool `json:"scripted,omitempty"`
	NeedsFloatingIP bool `json:"needs_floating_ip,omitempty"`
	NeedsVolumes    bool `json:"needs_volumes,omitempty"`
	// ScriptedSlots are the slots whose members have a script, and another revision than Revision.
	ScriptedSlots []string `json:"scripted_slots,omitempty"`
	// WithheldConfig holds the keys of the members' config whose values may be secret.
	WithheldConfig []string `json:"withheld_config,omitempty"`
}

// omission is something that the members have, and a configuration lacks.
type omission struct {
	// argument is the name of the argument or the block that would give it.
	argument     string
	what, advice string
}

// refusal is the detail of the error for a configuration with this omission.
func (o omission) refusal() string {
	return o.advice + "\n\nThe imported members have " + o.what + ", and their replacements would have none. " +
		"To do without, apply the members' own configuration once first. " + ifIgnored
}

var scriptOmission = omission{"user_data", "a bootstrap script", addUserData}

func (o Origin) lacking(spec Spec) []omission {
	var lacking []omission
	losesScript := func(slot string) bool { return slotIndex(slot) < spec.Size && !spec.hasScript(slot) }
	switch i := slices.IndexFunc(o.ScriptedSlots, losesScript); {
	case o.Scripted && !spec.hasScript(o.Slot) && (len(spec.Members) == 0 || losesScript(o.Slot)):
		lacking = append(lacking, scriptOmission)
	case i >= 0:
		slot := o.ScriptedSlots[i]
		lacking = append(lacking, omission{"user_data", "a bootstrap script in slot " + slot,
			"Add a member block for slot " + slot + ", with that member's user_data. An import never reads the script."})
	}
	if o.describes(spec) {
		return lacking
	}
	if hasUnits(o.Revision) && len(spec.Units) == 0 {
		lacking = append(lacking, omission{"unit", "units", "Add the unit blocks. They are not stored in the cloud."})
	}
	if o.NeedsFloatingIP && spec.Shape.FloatingIP == nil {
		lacking = append(lacking, omission{"floating_ip", "floating IPs",
			"Add a floating_ip block with its addresses. Not every slot has its address now."})
	}
	if o.NeedsVolumes && len(spec.Shape.DataVolumes) == 0 {
		lacking = append(lacking, omission{"data_volume", "data volumes",
			"Add the data_volume blocks. Not every slot has its volumes attached now."})
	}
	missingKeys := slices.DeleteFunc(slices.Clone(o.WithheldConfig), func(key string) bool {
		_, given := spec.Shape.Config[key]
		return given
	})
	if len(missingKeys) > 0 {
		keys := strings.Join(missingKeys, ", ")
		lacking = append(lacking, omission{"config", "a value for " + keys,
			"Add " + keys + " to config. An import never reads such values, as they may be secret."})
	}
	return lacking
}

// describes reports whether the spec would build the member which was described.
func (o Origin) describes(spec Spec) bool { return spec.ForSlot(o.Slot).Revision() == o.Revision }

const lackingSummary = "The configuration lacks what the imported members have"

// CheckOmissions is the part of [Origin.Check] that a plan can make before it knows the revision.
// Known reports whether the plan can tell what an argument, such as "user_data" or "config", leaves out.
func (o Origin) CheckOmissions(spec Spec, known func(argument string) bool) error {
	var errs []error
	for _, lacking := range o.lacking(spec) {
		if known(lacking.argument) {
			errs = append(errs, &report.Error{Summary: lackingSummary, Detail: lacking.refusal()})
		}
	}
	return errors.Join(errs...)
}

// Check refuses a configuration whose servers would lack something that the imported members have.
func (o Origin) Check(spec Spec) error {
	if spec.Size == 0 {
		return nil
	}
	var errs []error
	for _, lacking := range o.lacking(spec) {
		errs = append(errs, &report.Error{Summary: lackingSummary, Detail: lacking.refusal()})
	}
	if zones := o.provenZones(spec.ForSlot(o.Slot).Shape); len(spec.Shape.Zones) == 0 && len(zones) > 0 {
		advice := "Add " + spec.Cloud.ZonesArgument + ` = ["` + strings.Join(zones, `", "`) + `"].`
		errs = append(errs, &report.Error{Summary: lackingSummary, Detail: omission{what: "set zones", advice: advice}.refusal()})
	}
	if len(errs) == 0 && !o.describes(spec) && o.Incomplete != "" && sameServer(spec.Revision(), o.Incomplete) {
		return &report.Error{Summary: lackingSummary, Detail: "The imported members were built with more than this configuration says, " +
			"so they would all be replaced. Add or correct whichever of these the group had: " + unreadableArguments(spec.Cloud) +
			". To replace the members with what the configuration says, give triggers any value."}
	}
	return errors.Join(errs...)
}

// provenZones are the zones that the members were built with, if the rest of the shape is theirs.
func (o Origin) provenZones(shape cloud.Shape) []string {
	if len(o.Spellings) == 0 {
		return nil
	}
	if respelled, exact := o.respell(shape); exact {
		return respelled.Zones
	}
	return nil
}

// Recognize lets the members stay if the spec only spells their configuration in another way, such as
// with image_name where they were built with image_id (P7). The spec's template is then stored as theirs.
func (o Origin) Recognize(record Record, spec Spec) Record {
	template := spec.template()
	if len(o.Spellings) == 0 || o.describes(spec) {
		return record
	}
	respelled, _ := o.respellWhole(template)
	built := respelled.revisions()
	if built.Of(o.Slot) != o.Revision {
		return record
	}
	template.Resolved = o.Resolved
	record = o.store(record, template.forSlot(o.Slot))
	for _, slot := range Slots(spec.Size) {
		record.Templates[built.Of(slot)] = template.forSlot(slot)
	}
	return record
}

// respellWhole is [Origin.respell] for a group's template. It goes by the slot of the member which was described.
func (o Origin) respellWhole(whole Template) (Template, bool) {
	shared := whole.Shape
	shape, exact := o.respell(whole.forSlot(o.Slot).Shape)
	shape.UserData, shape.UserDataVersion = shared.UserData, shared.UserDataVersion
	shape.OwnName, shape.OwnMetadata, shape.ScriptSlot = "", nil, ""
	whole.Shape = shape
	return whole, exact
}

// store returns the record with the template as that of the members' revision.
func (o Origin) store(record Record, template Template) Record {
	templates := map[string]Template{}
	maps.Copy(templates, record.Templates)
	templates[o.Revision] = template
	record.Templates = templates
	_, size, _ := record.Describe()
	if _, common := record.commonRevision(Spec{Size: size}); common == o.Revision && template.isResolved() {
		record.LastGood = o.Revision
	}
	return record
}

// respell looks for the spelling of the shape that the members were built from. It varies
// only those parts of the shape that describe the members, and so never hides a real change.
func (o Origin) respell(shape cloud.Shape) (cloud.Shape, bool) {
	var choices []revision.Choice[cloud.Shape]
	own := shape.Revision()
	for _, copyPart := range shapeParts(shape, o.Spellings[0]) {
		var choice revision.Choice[cloud.Shape]
		seen := map[string]bool{}
		for _, spelling := range o.Spellings {
			edit := func(s *cloud.Shape) { copyPart(s, spelling) }
			edited := shape
			edit(&edited)
			result := edited.Revision()
			if result != own && !seen[result] {
				choice = append(choice, edit)
			}
			seen[result] = true
		}
		if describesMembers := seen[own]; describesMembers && len(choice) > 0 {
			choices = append(choices, choice)
		}
	}
	return revision.Search(shape, choices, revision.SearchLimit(len(shape.UserData)), func(s cloud.Shape) bool {
		return sameServer(s.Revision(), o.Revision)
	})
}

// A shapePart copies one argument, which can be spelled in several ways, from one shape to another.
type shapePart func(to *cloud.Shape, from cloud.Shape)

// shapeParts lists the parts that both shapes have.
func shapeParts(a, b cloud.Shape) []shapePart {
	parts := []shapePart{
		func(to *cloud.Shape, from cloud.Shape) { to.ImageID, to.ImageName = from.ImageID, from.ImageName },
		func(to *cloud.Shape, from cloud.Shape) { to.FlavorID, to.FlavorName = from.FlavorID, from.FlavorName },
		func(to *cloud.Shape, from cloud.Shape) { to.Zones = from.Zones },
		func(to *cloud.Shape, from cloud.Shape) { to.FloatingIP = from.FloatingIP },
	}
	for i := range min(len(a.Networks), len(b.Networks)) {
		for _, copyPart := range networkParts {
			parts = append(parts, func(to *cloud.Shape, from cloud.Shape) {
				to.Networks = slices.Clone(to.Networks)
				copyPart(&to.Networks[i], from.Networks[i])
			})
		}
	}
	for i := range min(len(a.BlockDevices), len(b.BlockDevices)) {
		parts = append(parts, func(to *cloud.Shape, from cloud.Shape) {
			to.BlockDevices = slices.Clone(to.BlockDevices)
			to.BlockDevices[i].VolumeType = from.BlockDevices[i].VolumeType
		}, func(to *cloud.Shape, from cloud.Shape) {
			to.BlockDevices = slices.Clone(to.BlockDevices)
			to.BlockDevices[i].Size = from.BlockDevices[i].Size
		})
	}
	for i := range min(len(a.DataVolumes), len(b.DataVolumes)) {
		parts = append(parts, func(to *cloud.Shape, from cloud.Shape) {
			to.DataVolumes = slices.Clone(to.DataVolumes)
			to.DataVolumes[i].Type = from.DataVolumes[i].Type
		})
	}
	return parts
}

var networkParts = []func(to *cloud.Network, from cloud.Network){
	func(to *cloud.Network, from cloud.Network) { to.ID, to.Name = from.ID, from.Name },
	func(to *cloud.Network, from cloud.Network) { to.SubnetID = from.SubnetID },
	func(to *cloud.Network, from cloud.Network) { to.PortSecurity = from.PortSecurity },
	func(to *cloud.Network, from cloud.Network) { to.SecurityGroups = from.SecurityGroups },
	func(to *cloud.Network, from cloud.Network) { to.AddressPairs = from.AddressPairs },
}
