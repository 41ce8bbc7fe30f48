package provider

import (
	"maps"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// fields are the attributes of an object, or the elements of a map.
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

// withWriteOnlyValues returns the configuration to apply. Only the plan has
// ignore_changes applied, and only the configuration has the write-only values.
func withWriteOnlyValues(plan, config tftypes.Value) (tftypes.Value, error) {
	secrets := map[writeOnlyArgument]tftypes.Value{}
	_ = tftypes.Walk(config, func(_ *tftypes.AttributePath, v tftypes.Value) (bool, error) {
		for argument, secret := range findWriteOnly(v) {
			if !secret.IsNull() {
				secrets[argument] = secret
			}
		}
		return true, nil
	})
	if len(secrets) == 0 {
		return plan, nil
	}
	return tftypes.Transform(plan, func(_ *tftypes.AttributePath, v tftypes.Value) (tftypes.Value, error) {
		for argument := range findWriteOnly(v) {
			if secret, found := secrets[argument]; found {
				v = with(v, fields{argument.name: secret})
			}
		}
		return v, nil
	})
}

// writeOnlyArgument identifies a file block by its path and a member block by its slot, and not by the
// block's position: ignore_changes may keep other blocks than are configured.
type writeOnlyArgument struct{ name, filePath, slot string }

// findWriteOnly gives the write-only arguments of an object, with their values. Any other value has none.
func findWriteOnly(v tftypes.Value) map[writeOnlyArgument]tftypes.Value {
	if !v.Type().Is(tftypes.Object{}) {
		return nil
	}
	object := fieldsOf(v)
	secrets := map[writeOnlyArgument]tftypes.Value{}
	for _, name := range []string{"user_data_wo", "content_wo", "content_wo_by_host"} {
		if secret, found := object[name]; found {
			filePath := value{raw: object["path"]}.text()
			slot := value{raw: object["slot"]}.text()
			secrets[writeOnlyArgument{name, filePath, slot}] = secret
		}
	}
	return secrets
}

// fillUnknown fills in what the plan left unknown. What the plan knew must stay, even if
// a member that the apply did not touch has changed: the next refresh shows that change.
func fillUnknown(planned, actual tftypes.Value) tftypes.Value {
	switch {
	case !planned.IsKnown():
		return actual
	case planned.IsFullyKnown():
		return planned
	}
	filled, found := fieldsOf(planned), fieldsOf(actual)
	for name, part := range filled {
		filled[name] = fillUnknown(part, found[name])
	}
	return tftypes.NewValue(planned.Type(), filled)
}

// textObject is the type of an object that has a string for each key.
func textObject(descriptions map[string]string) tftypes.Object {
	types := map[string]tftypes.Type{}
	for name := range descriptions {
		types[name] = tftypes.String
	}
	return tftypes.Object{AttributeTypes: types}
}
