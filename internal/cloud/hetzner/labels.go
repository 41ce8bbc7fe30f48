package hetzner

import (
	"cmp"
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

// CheckLabel says what is wrong with a label, or gives "". It is needed as the API's own refusal names neither the label nor the rule.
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
		// A term has one of the two forms of an operator at most, and the other's groups are empty.
		key := term[2]
		operator := cmp.Or(term[1], term[3], term[5])
		values := strings.Split(strings.ReplaceAll(term[4]+term[6], " ", ""), ",")
		value, present := has[key]
		var holds bool
		switch {
		case strings.HasPrefix(key, markPrefix):
			// A mark may have any value, so only a term such as "!rolling/owner" rules out every member.
			holds = operator != "!"
		case operator == "":
			holds = present
		case operator == "!":
			holds = !present
		case operator == "!=" || operator == "notin":
			holds = !present || !slices.Contains(values, value)
		default:
			holds = present && slices.Contains(values, value)
		}
		if !holds {
			return false
		}
	}
	return true
}
