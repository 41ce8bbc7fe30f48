package group

import (
	"context"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// GoesLast implements [rolling.Driver].
func (d *driver) GoesLast(ctx context.Context, m rolling.Member, last rolling.LastCommand) (bool, error) {
	return d.job(m, false).target().GoesLast(ctx, last)
}
