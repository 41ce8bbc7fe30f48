package provider

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// value is one part of a configuration or a state, with its path. Reading it validates it and
// applies its default, so validate, plan and apply share one set of rules.
//
// Any part can be unknown before apply, whole blocks included, which the
// framework's struct models cannot hold. An unknown value reads as its default
// and raises no error, and everything inside it is unknown too.
type value struct {
	raw   tftypes.Value
	path  path.Path
	diags *diag.Diagnostics
}

// phase is when a configuration is read, which decides what to do with local files and write-only values.
type phase int

const (
	// fromState reads no local files, which may have changed or gone since the state was applied.
	fromState phase = iota
	// validating allows for local files that do not exist yet.
	validating
	// planning allows for write-only values that ignore_changes has hidden.
	planning
	applying
)

func rootValue(raw tftypes.Value, diags *diag.Diagnostics) value {
	return value{raw: raw, path: path.Empty(), diags: diags}
}

// known reports whether the value and all its parts are known.
func (v value) known() bool { return v.raw.IsFullyKnown() }

// allKnown reports whether the named parts are known.
func (v value) allKnown(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !v.get(name).known() })
}

// knownExcept reports whether all parts of an object are known, but for the named parts.
func (v value) knownExcept(names ...string) bool {
	for name, part := range fieldsOf(v.raw) {
		if !slices.Contains(names, name) && !part.IsFullyKnown() {
			return false
		}
	}
	return true
}

// allShallowKnown reports whether the named blocks or lists are known themselves, although their contents may not be.
func (v value) allShallowKnown(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !v.get(name).raw.IsKnown() })
}

// absent reports a value that is known to be unset.
func (v value) absent() bool { return v.raw.IsKnown() && v.raw.IsNull() }

// present reports a value that is known to be set, although its parts may be unknown.
func (v value) present() bool { return v.raw.IsKnown() && !v.raw.IsNull() }

// has reports whether the block's schema has the argument.
func (v value) has(name string) bool {
	object, _ := v.raw.Type().(tftypes.Object)
	return object.AttributeTypes[name] != nil
}

// get returns an attribute or a nested block. That of a null or unknown value is null or unknown too.
func (v value) get(name string) value {
	child := value{raw: v.raw, path: v.path.AtName(name), diags: v.diags}
	if v.present() {
		var fields map[string]tftypes.Value
		_ = v.raw.As(&fields)
		var ok bool
		if child.raw, ok = fields[name]; !ok {
			v.diags.AddError("Provider bug", "The schema has no "+child.path.String()+". Please report this.")
		}
	}
	return child
}

// items are the elements of a list, a set or a repeated block.
func (v value) items() []value {
	var raws []tftypes.Value
	if v.present() {
		_ = v.raw.As(&raws)
	}
	items := make([]value, len(raws))
	for i, raw := range raws {
		items[i] = value{raw: raw, path: v.path, diags: v.diags}
		if !v.raw.Type().Is(tftypes.Set{}) {
			items[i].path = v.path.AtListIndex(i)
		}
	}
	return items
}

// empty reports a list or a repeated block that is known to have no elements.
func (v value) empty() bool { return v.raw.IsKnown() && len(v.items()) == 0 }

func (v value) errorf(format string, args ...any) {
	v.diags.AddAttributeError(v.path, "Invalid "+v.path.String(), fmt.Sprintf(format, args...))
}

// errorQuietly is errorf for a value that may be secret or long. It names the path in
// words only, as Terraform prints the source of an attribute that an error points at.
func (v value) errorQuietly(format string, args ...any) {
	v.diags.AddError("Invalid "+v.path.String(), fmt.Sprintf(format, args...))
}

// fail reports a parser's error as a sentence, unless the error is nil.
func (v value) fail(err error) {
	if err != nil {
		v.errorf("%s.", err)
	}
}

// failQuietly is fail for text that may hold secrets.
func (v value) failQuietly(err error) {
	if err != nil {
		v.errorQuietly("%s.", err)
	}
}

// need is get for an argument that a block must have. The schema cannot require the
// argument, as Terraform would then require it also where the block is absent.
func (v value) need(name string) value {
	child := v.get(name)
	if v.present() && child.absent() {
		v.errorf("The %s argument is required.", name)
	}
	return child
}

// exactlyOneOf reports an error unless one of the arguments is set, or may turn out to be.
func (v value) exactlyOneOf(names ...string) {
	v.atMostOneOf(names...)
	maybeSet := func(name string) bool { return !v.get(name).absent() }
	if v.present() && !slices.ContainsFunc(names, maybeSet) {
		v.errorAboutArguments("Missing argument", "Set one of "+strings.Join(names, ", ")+".")
	}
}

func (v value) atMostOneOf(names ...string) {
	set := 0
	for _, name := range names {
		if v.get(name).present() {
			set++
		}
	}
	if set > 1 {
		v.errorAboutArguments("Conflicting arguments", "Set only one of "+strings.Join(names, ", ")+".")
	}
}

// oneOf is exactlyOneOf if one of the arguments is required, and otherwise atMostOneOf.
func (v value) oneOf(required bool, names ...string) {
	if required {
		v.exactlyOneOf(names...)
	} else {
		v.atMostOneOf(names...)
	}
}

func (v value) errorAboutArguments(summary, detail string) {
	if v.path.Equal(path.Empty()) {
		v.diags.AddError(summary, detail)
	} else {
		v.diags.AddAttributeError(v.path, summary+" in "+v.path.String(), detail)
	}
}

func (v value) text() string {
	var text string
	if v.present() {
		_ = v.raw.As(&text)
	}
	return text
}

// nonEmpty reads text that may be unset, but not empty.
func (v value) nonEmpty() string {
	if v.present() && strings.TrimSpace(v.text()) == "" {
		v.errorf("It is empty. Give it a value, or leave it out.")
	}
	return v.text()
}

// choice reads the default or one of the other options. A default of "" is no option.
func (v value) choice(fallback string, others ...string) string {
	if !v.present() {
		return fallback
	}
	options := others
	if fallback != "" {
		options = append([]string{fallback}, others...)
	}
	if !slices.Contains(options, v.text()) {
		v.errorf(`%q is not an option. Use "%s".`, v.text(), strings.Join(options, `" or "`))
	}
	return v.text()
}

func (v value) flag(fallback bool) bool {
	if v.present() {
		_ = v.raw.As(&fallback)
	}
	return fallback
}

// optionalFlag is nil for a flag that is not set.
func (v value) optionalFlag() *bool {
	if !v.present() {
		return nil
	}
	return new(v.flag(false))
}

func (v value) integer(fallback, least, most int) int {
	if !v.present() {
		return fallback
	}
	var number big.Float
	_ = v.raw.As(&number)
	n, _ := number.Int64()
	if n < int64(least) || n > int64(most) {
		v.errorf("%d is out of range. Use %d to %d.", n, least, most)
		return fallback
	}
	return int(n)
}

func (v value) float(fallback float64) float64 {
	if !v.present() {
		return fallback
	}
	var number big.Float
	_ = v.raw.As(&number)
	f, _ := number.Float64()
	return f
}

func (v value) port() int { return v.integer(0, 1, 65535) }

func (v value) duration(fallback, least time.Duration) time.Duration {
	if !v.present() {
		return fallback
	}
	d, err := time.ParseDuration(strings.TrimSpace(v.text()))
	switch {
	case err != nil:
		v.errorf(`%q is not a duration. Write it with a unit, as "90s", "5m" or "1h30m".`, v.text())
	case d < least:
		v.errorf("%q is too short. Use at least %s.", v.text(), least)
	default:
		return d
	}
	return fallback
}

func (v value) amount(fallback rolling.Amount) rolling.Amount {
	if !v.present() {
		return fallback
	}
	amount, err := rolling.ParseAmount(v.text())
	if err != nil {
		v.fail(err)
		return fallback
	}
	return amount
}

// textList reads a list or a set of strings, of which none may be null or empty.
func (v value) textList() []string {
	var texts []string
	for _, item := range v.items() {
		if item.absent() {
			v.errorf("It holds a null. Remove that, as with compact().")
		}
		texts = append(texts, item.nonEmpty())
	}
	return texts
}

// entries are the elements of a map, less those that are null.
func (v value) entries() map[string]value {
	var raws map[string]tftypes.Value
	if v.present() {
		_ = v.raw.As(&raws)
	}
	entries := map[string]value{}
	for key, raw := range raws {
		if !raw.IsNull() {
			entries[key] = value{raw: raw, path: v.path.AtMapKey(key), diags: v.diags}
		}
	}
	return entries
}

// textMap reads a map of strings. It is nil if the map has no entries.
func (v value) textMap() map[string]string {
	var texts map[string]string
	for key, entry := range v.entries() {
		if texts == nil {
			texts = map[string]string{}
		}
		texts[key] = entry.text()
	}
	return texts
}
