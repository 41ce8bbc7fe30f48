package provider

import (
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// unknownZone stands for a zone that is not known until the apply.
const unknownZone = "(known after apply)"

func readZone(v value) string {
	if !v.known() {
		return unknownZone
	}
	return strings.TrimSpace(v.nonEmpty())
}

// checkHostZones is for a release or an upgrade. A unit is checked once it is known which hosts match.
func checkHostZones(rollout value, policy rolling.Policy, hosts map[string]host.Endpoint) {
	if err := host.CheckZones(policy, hosts); err != nil {
		rollout.get("one_zone_at_a_time").errorf("%s", err)
	}
}

// checkGroupZones refuses a rollout by zones for a group that is not spread over zones.
func checkGroupZones(root value, spec group.Spec) {
	_, block := configuredCloud(root)
	if !spec.Policy.OneZoneAtATime || !block.present() || len(spec.Shape.Zones) > 0 {
		return
	}
	argument := root.get("rollout").get("one_zone_at_a_time")
	switch zones := spec.Cloud.ZonesArgument; {
	case zones == "":
		argument.errorf("A group with the %s block has no zones. Remove one_zone_at_a_time.", spec.Cloud.Block)
	case block.get(zones).known():
		argument.errorf("The group lists no zones. Set %s in the %s block, or remove one_zone_at_a_time.", zones, spec.Cloud.Block)
	}
}
