package provider

import (
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file has the load_balancer block of the clouds whose load balancers take whole servers, with no port and no weight.

// targetBlock has the arguments id and drain_time, and any more that the cloud has.
func targetBlock(description string, more attributes) schema.Block {
	return repeatedBlock(description, merged(attributes{
		"id": requiredText("The load balancer's id."),
		"drain_time": textArg("How long the requests in flight get to finish, once a member has been taken out of the load balancer. " +
			"A change touches no member. Default: `\"15s\"`."),
	}, more), nil)
}

// readTargets gives a pool with no port for each block, in the blocks' order.
func (r cloudReader) readTargets(v value) []cloud.Pool {
	var pools []cloud.Pool
	for _, block := range v.items() {
		pool := cloud.Pool{ID: block.get("id").nonEmpty(), Drain: block.get("drain_time").duration(defaultDrainTime, 0)}
		if pool.ID != "" && slices.ContainsFunc(pools, pool.SameAs) {
			block.errorf("The load balancer %s is given twice. Remove one.", pool.ID)
		}
		pools = append(pools, pool)
	}
	if asked := r.root.get("health").get("load_balancer"); asked.flag(false) && v.empty() {
		asked.errorf("There is no load balancer to ask. Add a load_balancer block to the %s block, or remove this.", r.Cloud.Block)
	}
	return pools
}

// targetArguments is the reverse of [cloudReader.readTargets], for one block.
func targetArguments(_ int, pool cloud.Pool) arguments {
	return arguments{"id": pool.ID, "drain_time": durationArgument(pool.Drain, defaultDrainTime)}
}
