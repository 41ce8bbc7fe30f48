package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

func timeoutsBlock(ctx context.Context, destroys bool) schema.Block {
	const rule = " may take, such as `\"45m\"`. At the limit it stops as it does on an interrupt. Default: no limit, as each member's waits have their own."
	return timeouts.Block(ctx, timeouts.Opts{
		Create: true, CreateDescription: "How long the first create" + rule,
		Read: true, ReadDescription: "How long a refresh" + rule,
		Update: true, UpdateDescription: "How long a whole rollout" + rule,
		Delete: destroys, DeleteDescription: "How long a destroy" + rule,
	})
}

func checkTimeouts(v value) {
	for operation := range fieldsOf(v.raw) {
		v.get(operation).duration(0, shortest)
	}
}

// withTimeout applies the resource's limit for an operation, if it sets one.
func withTimeout(ctx context.Context, root value, operation string) (context.Context, context.CancelFunc) {
	if limit := root.get("timeouts").get(operation).duration(0, shortest); limit > 0 {
		return context.WithTimeoutCause(ctx, limit, report.ErrTimeout)
	}
	return context.WithCancel(ctx)
}
