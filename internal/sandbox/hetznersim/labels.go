package hetznersim

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	labelWord   = `[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?`
	labelPrefix = `(?:[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?/)?`
	labelKey    = labelPrefix + labelWord
	labelValue  = `(?:` + labelWord + `)?`
)

var (
	validKey   = regexp.MustCompile(`^` + labelKey + `$`)
	validValue = regexp.MustCompile(`^` + labelValue + `$`)

	// selectorTerm matches the first term of a selector, and its comma: k, !k, k=v, k==v, k!=v, k in (a,b) or k notin (a,b).
	selectorTerm = regexp.MustCompile(`^ *(?:(!?)(` + labelKey + `)|` +
		`(` + labelKey + `) *(?:(==|=|!=) *(` + labelValue + `)| (in|notin) *\(([^)]*)\))) *(?:,|$)`)
)

// checkLabels does not say which label is wrong, as Hetzner does not.
func checkLabels(labels map[string]string) *reply {
	for key, value := range labels {
		if !validKey.MatchString(key) || !validValue.MatchString(value) || strings.HasPrefix(key, "hetzner.cloud/") {
			return invalid("labels", "invalid label key or value")
		}
	}
	return nil
}

// selector reports whether it picks an object with those labels.
type selector func(labels map[string]string) bool

func parseSelector(text string) (selector, *reply) {
	var terms []selector
	for text != "" {
		parts := selectorTerm.FindStringSubmatch(text)
		if parts == nil {
			return nil, invalid("label_selector", "invalid label selector")
		}
		text = text[len(parts[0]):]
		key := cmp.Or(parts[2], parts[3])
		operator := cmp.Or(parts[1], parts[4], parts[6])
		values := core.Each(strings.Split(parts[5]+parts[7], ","), strings.TrimSpace)
		anyValue := parts[2] != ""
		negated := operator == "!" || operator == "!=" || operator == "notin"
		terms = append(terms, func(labels map[string]string) bool {
			value, present := labels[key]
			matches := present && (anyValue || slices.Contains(values, value))
			return matches != negated
		})
	}
	return func(labels map[string]string) bool {
		return !slices.ContainsFunc(terms, func(term selector) bool { return !term(labels) })
	}, nil
}

// syncSelectors follows a change of the servers or their labels, which the targets of load balancers may select.
func (s *Sandbox) syncSelectors() {
	for _, lb := range s.balancers.items {
		s.syncTargets(lb)
	}
}
