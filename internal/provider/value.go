package provider

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// value is a place in a configuration or a state. Reading it validates it and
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

func rootValue(raw tftypes.Value, diags *diag.Diagnostics) value {
	return value{raw: raw, path: path.Empty(), diags: diags}
}

func (v value) known() bool { return v.raw.IsFullyKnown() }

// allKnown reports whether the named parts are known.
func (v value) allKnown(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !v.get(name).known() })
}

// absent reports a value that is known to be unset.
func (v value) absent() bool { return v.raw.IsKnown() && v.raw.IsNull() }

// present reports a value that is known to be set, although its parts may be unknown.
func (v value) present() bool { return v.raw.IsKnown() && !v.raw.IsNull() }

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

// errorQuietly names the place without pointing at it, as Terraform would print its source.
func (v value) errorQuietly(format string, args ...any) {
	v.diags.AddError("Invalid "+v.path.String(), fmt.Sprintf(format, args...))
}

// fail reports a parser's error as a sentence.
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

// need reports the missing argument of a block that is there. The schema cannot
// require it, as Terraform would then require it where the block is absent.
func (v value) need(name string) value {
	child := v.get(name)
	if v.present() && child.absent() {
		v.errorf("The %s argument is required.", name)
	}
	return child
}

// oneOf reports arguments of which exactly one must be set, or with optional at most one.
func (v value) oneOf(optional bool, names ...string) {
	set, unset := 0, 0
	for _, name := range names {
		if v.get(name).present() {
			set++
		} else if v.get(name).absent() {
			unset++
		}
	}
	summary, detail := "Conflicting arguments", "Set only one of "
	if set <= 1 {
		if !v.present() || optional || unset < len(names) {
			return
		}
		summary, detail = "Missing argument", "Set one of "
	}
	detail += strings.Join(names, ", ") + "."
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

// word is text that may be unset, but not empty.
func (v value) word() string {
	if v.present() && strings.TrimSpace(v.text()) == "" {
		v.errorf("It is empty. Give it a value, or leave it out.")
	}
	return v.text()
}

// choice reads one of the options. With "" as the fallback there is no default.
func (v value) choice(fallback string, options ...string) string {
	if !v.present() {
		return fallback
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

// words reads a list or a set of strings, of which none may be null or empty.
func (v value) words() []string {
	var words []string
	for _, item := range v.items() {
		if item.absent() {
			v.errorf("It holds a null. Remove that, as with compact().")
		}
		words = append(words, item.word())
	}
	return words
}

// entries are the elements of a map, less those that are null.
func (v value) entries() map[string]value {
	var raws map[string]tftypes.Value
	if v.present() {
		_ = v.raw.As(&raws)
	}
	entries := map[string]value{}
	for key, raw := range raws {
		entries[key] = value{raw: raw, path: v.path.AtMapKey(key), diags: v.diags}
	}
	maps.DeleteFunc(entries, func(_ string, entry value) bool { return entry.absent() })
	return entries
}

func (v value) texts() map[string]string {
	var texts map[string]string
	for key, entry := range v.entries() {
		if texts == nil {
			texts = map[string]string{}
		}
		texts[key] = entry.text()
	}
	return texts
}
