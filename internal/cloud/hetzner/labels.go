package hetzner

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// Hetzner's limits.
const (
	MostFirewalls      = 5
	MostInPlacement    = 10
	MostUserData       = 32 << 10
	LeastVolumeSize    = 10
	LargestVolumeSize  = 10240
	reservedLabelGroup = "hetzner.cloud/"
)

// CheckLabel gives a sentence, as the API's own refusal names neither the label nor the rule.
func CheckLabel(key, value string) (problem string) {
	if strings.HasPrefix(key, markPrefix) || strings.HasPrefix(key, reservedLabelGroup) {
		return fmt.Sprintf("The keys under %s and %s are taken. Give %q another key.", markPrefix, reservedLabelGroup, key)
	}
	if valid, _ := hcloud.ValidateResourceLabels(map[string]any{key: value}); !valid {
		return fmt.Sprintf(`Hetzner refuses the label %q. A key and a value have at most 63 letters, digits, "-", "_" and ".", `+
			`with a letter or digit at each end. A key may have a prefix, as in example.com/role.`, key)
	}
	return ""
}

// selectorTerm matches k, !k, k=v, k==v, k!=v, k in (a,b) and k notin (a,b).
var selectorTerm = regexp.MustCompile(`(!?)\s*([\w./-]+)\s*(?:(==|!=|=)\s*([\w.-]*)|(in|notin)\s*\(([^)]*)\))?`)

// selects reports whether a label selector could match a server that has the labels, and any marks.
func selects(selector string, has labels) bool {
	for _, term := range selectorTerm.FindAllStringSubmatch(selector, -1) {
		negated, key, operator := term[1] != "", term[2], term[3]+term[5]
		value, matches := has[key]
		if operator != "" {
			values := strings.Split(strings.ReplaceAll(term[4]+term[6], " ", ""), ",")
			matches = matches && slices.Contains(values, value)
		}
		negated = negated || operator == "!=" || operator == "notin"
		// A selector by a mark is refused unless it rules out every member, as "!rolling/owner" does.
		if strings.HasPrefix(key, markPrefix) {
			matches = operator == "" || !negated
		}
		if matches == negated {
			return false
		}
	}
	return true
}
