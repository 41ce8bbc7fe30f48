package provider

import (
	"context"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// fields are the attributes of an object.
type fields = map[string]tftypes.Value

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

// plannedConfig is the configuration to apply. Only the plan has ignore_changes
// applied, and only the configuration has the write-only values.
func plannedConfig(plan, config tftypes.Value, diags *diag.Diagnostics) value {
	// A file is known by its path, as ignore_changes may keep other blocks than are configured.
	place := func(object fields) (name, key string) {
		for _, name := range []string{"user_data_wo", "content_wo"} {
			if _, has := object[name]; has {
				return name, name + rootValue(object["path"], diags).text()
			}
		}
		return "", ""
	}
	secrets := fields{}
	_ = tftypes.Walk(config, func(_ *tftypes.AttributePath, v tftypes.Value) (bool, error) {
		if v.Type().Is(tftypes.Object{}) {
			name, key := place(fieldsOf(v))
			secrets[key] = fieldsOf(v)[name]
		}
		return true, nil
	})
	merged, err := tftypes.Transform(plan, func(_ *tftypes.AttributePath, v tftypes.Value) (tftypes.Value, error) {
		if v.Type().Is(tftypes.Object{}) {
			if name, key := place(fieldsOf(v)); name != "" && !secrets[key].IsNull() {
				return with(v, fields{name: secrets[key]}), nil
			}
		}
		return v, nil
	})
	addError(diags, "Cannot read the plan", err)
	return rootValue(merged, diags)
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

type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
}

// loadPrivate reads a resource's record from its private state.
func loadPrivate[T any](ctx context.Context, private privateState, key, noun string, decode func([]byte) (T, error), diags *diag.Diagnostics) T {
	data, problems := private.GetKey(ctx, key)
	diags.Append(problems...)
	record, err := decode(data)
	addError(diags, "Cannot read the "+noun+"'s state", err)
	return record
}

// textObject is the type of an object that has a string for each key.
func textObject(descriptions map[string]string) tftypes.Object {
	types := map[string]tftypes.Type{}
	for name := range descriptions {
		types[name] = tftypes.String
	}
	return tftypes.Object{AttributeTypes: types}
}

// plannedSummary keeps the last summary while there is nothing to do, or the
// plan would never be empty. Where only the summary could show that there is
// work, and it reads as before, it is unknown instead.
func plannedSummary(req resource.ModifyPlanRequest, planned fields, text string, work bool) tftypes.Value {
	summary := textValue(text)
	if req.State.Raw.IsNull() {
		return summary
	}
	last := fieldsOf(req.State.Raw)["rollout_summary"]
	unchanged := with(with(req.Plan.Raw, planned), fields{"rollout_summary": last}).Equal(req.State.Raw)
	switch {
	case unchanged && !work:
		return last
	case unchanged && summary.Equal(last):
		return unknown(tftypes.String)
	default:
		return summary
	}
}
