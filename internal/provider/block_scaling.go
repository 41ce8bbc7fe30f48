package provider

import (
	"math"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
)

const defaultScaleInDelay = 5 * time.Minute

func scalingBlock() schema.Block {
	const run = "A command that prints one number. The controller runs it, with `ROLLING_GROUP` set to the group's name. " +
		"One of this and `prometheus_url` is required."
	metric := merged(metricArguments(run), attributes{
		"per_member": schema.Float64Attribute{Required: true, MarkdownDescription: "How much of the value one member should carry."},
	})
	schedule := merged(windowArguments(), attributes{"min": requiredNumber("The fewest members while the schedule is open.")})
	return singleBlock("Let `rollingctl controller` size the group, in place of `size`. It needs `self_heal`. "+
		"A new group starts at `min`, and an apply changes the size only to bring it within the bounds.",
		attributes{
			"min": numberArg("The fewest members. With `0`, the controller may remove every member. Default: `1`."),
			"max": numberArg("The most members, up to 2,000, not counting `max_surge`. Required."),
			"scale_in_delay": textArg("How long the need must have been lower before the group shrinks. " +
				"It grows at once. Default: `\"5m\"`."),
		},
		blocks{
			"metric": repeatedBlock("A measure of the whole group's load, which needs `ceil(value / per_member)` members. "+
				"The largest need wins. While any metric has no value, the group does not shrink.", metric, nil),
			"schedule": repeatedBlock("A weekly span with a higher `min`.", schedule, nil),
		})
}

// readScaling gives nil for a group with a fixed size, and while the bounds are unknown.
func readScaling(root value, during phase) *scaling.Policy {
	v := root.get("scaling")
	if root.get("size").absent() && v.absent() {
		root.errorAboutArguments("Missing argument", "Set size, or add a scaling block to let the controller choose the size.")
	}
	if !v.present() {
		return nil
	}
	// A state and a plan have the current size beside the block.
	if during == validating && root.get("size").present() {
		root.get("size").errorf("With a scaling block the controller chooses the size, so remove this. " +
			"The group keeps its members, within min and max.")
	}
	if heals := root.get("self_heal"); heals.known() && !heals.flag(false) {
		v.errorf("The controller does the scaling, and knows only the groups in its store. Set self_heal = true, and give the provider a store.")
	}
	policy := &scaling.Policy{
		Min:   v.get("min").integer(1, 0, group.MaxSize),
		Max:   v.need("max").integer(group.MaxSize, 1, group.MaxSize),
		Delay: v.get("scale_in_delay").duration(defaultScaleInDelay, 0),
	}
	if v.get("min").known() && policy.Min > policy.Max {
		v.get("min").errorf("It is %d, which is above the max of %d. Lower min, or raise max.", policy.Min, policy.Max)
	}
	for _, block := range v.get("metric").items() {
		policy.Metrics = append(policy.Metrics, scaling.Metric{Source: readMetric(block), PerMember: readPerMember(block.get("per_member"))})
	}
	for _, block := range v.get("schedule").items() {
		schedule := scaling.Schedule{StoredWindow: readWindow(block).Stored(), Min: block.get("min").integer(0, 1, group.MaxSize)}
		if schedule.Min > policy.Max {
			block.get("min").errorf("It is %d, which is above the max of %d. Lower it, or raise max.", schedule.Min, policy.Max)
		}
		policy.Schedules = append(policy.Schedules, schedule)
	}
	if !v.allKnown("min", "max") {
		return nil
	}
	return policy
}

func readPerMember(v value) float64 {
	share := v.float(1)
	if share <= 0 || math.IsInf(share, 0) {
		v.errorf("It is %v. Give the load that one member should carry, which is above 0.", share)
	}
	return share
}

// sizeIsKnown reports whether a plan can tell how many slots a group has.
func sizeIsKnown(config value) bool {
	return config.get("size").known() && config.get("scaling").allKnown("min", "max")
}
