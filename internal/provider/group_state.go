package provider

import (
	"context"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/group"
)

// fields are the attributes of an object.
type fields = map[string]tftypes.Value

var (
	memberType = func() tftypes.Object {
		types := map[string]tftypes.Type{}
		for name := range memberFields {
			types[name] = tftypes.String
		}
		return tftypes.Object{AttributeTypes: types}
	}()
	membersType = tftypes.Map{ElementType: memberType}
)

func unknown(of tftypes.Type) tftypes.Value { return tftypes.NewValue(of, tftypes.UnknownValue) }

// textValue is null for "".
func textValue(text string) tftypes.Value {
	if text == "" {
		return tftypes.NewValue(tftypes.String, nil)
	}
	return tftypes.NewValue(tftypes.String, text)
}

func numberValue(n int) tftypes.Value { return tftypes.NewValue(tftypes.Number, n) }

// fieldsOf returns a copy of an object's attributes, or of a map's elements.
func fieldsOf(object tftypes.Value) fields {
	var shared fields
	_ = object.As(&shared)
	return maps.Clone(shared)
}

// with returns the object with some attributes changed.
func with(object tftypes.Value, changes fields) tftypes.Value {
	all := fieldsOf(object)
	maps.Copy(all, changes)
	return tftypes.NewValue(object.Type(), all)
}

func memberAttributes(m group.Member) fields {
	return fields{
		"id": textValue(m.ID), "name": textValue(m.Name), "address": textValue(m.Address), "floating_ip": textValue(m.FloatingIP),
		"zone": textValue(m.Zone), "revision": textValue(m.Revision), "status": textValue(m.Status),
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
		if m.Replaced && m.Member == (group.Member{}) {
			values[slot] = unknown(memberType)
			continue
		}
		attributes := memberAttributes(m.Member)
		for name, attribute := range attributes {
			if m.Replaced && attribute.IsNull() && (name != "floating_ip" || !m.NoFloatingIP) {
				attributes[name] = unknown(tftypes.String)
			}
		}
		values[slot] = tftypes.NewValue(memberType, attributes)
	}
	return tftypes.NewValue(membersType, values)
}

// settle fills in what the plan left unknown. What it knew must stay, even if a
// member that the apply did not touch has changed: the next refresh shows that.
func settle(planned, actual tftypes.Value) tftypes.Value {
	switch {
	case !planned.IsKnown():
		return actual
	case planned.IsFullyKnown():
		return planned
	}
	settled, found := fieldsOf(planned), fieldsOf(actual)
	for name, part := range settled {
		settled[name] = settle(part, found[name])
	}
	return tftypes.NewValue(planned.Type(), settled)
}

// observedState is the configuration in base, with the members as the record has them.
func observedState(base tftypes.Value, spec group.Spec, record group.Record) tftypes.Value {
	pending := 0
	if len(spec.Shape.Networks) > 0 {
		pending = group.Change{Prior: spec, Spec: spec, Record: record}.Preview().Pending
	}
	return with(base, fields{"members": membersValue(record.Members(spec)), "pending": numberValue(pending)})
}

// recordKey is where private state holds the group's record.
const recordKey = "group"

type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
}

func loadRecord(ctx context.Context, private privateState, diags *diag.Diagnostics) group.Record {
	data, problems := private.GetKey(ctx, recordKey)
	diags.Append(problems...)
	record, err := group.DecodeRecord(data)
	addError(diags, "Cannot read the group's state", err)
	return record
}
