package release

import (
	"context"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func (m releaseMember) GoesLast(ctx context.Context, last rolling.LastCommand) (bool, error) {
	return m.target().GoesLast(ctx, last)
}
