package host

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// CheckZones refuses a rollout by zones unless every host has a zone. The hosts are by key.
func CheckZones(policy rolling.Policy, hosts map[string]Endpoint) error {
	const mostNamed = 10
	var names []string
	for _, key := range slices.Sorted(maps.Keys(hosts)) {
		if hosts[key].Zone == "" {
			names = append(names, hosts[key].Label(key))
		}
	}
	if !policy.OneZoneAtATime || len(names) == 0 {
		return nil
	}
	if more := len(names) - mostNamed; more > 0 {
		names = append(names[:mostNamed], fmt.Sprintf("and %d more", more))
	}
	return report.At("rollout", "one_zone_at_a_time").Errorf(
		"These hosts have no zone: %s. Give each entry of hosts a zone, or remove one_zone_at_a_time. "+
			"A server that is picked from a cloud has a zone only if that cloud has zones.", strings.Join(names, ", "))
}
