package upgrade

import (
	"context"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func (m upgradeMember) GoesLast(ctx context.Context, last rolling.LastCommand) (bool, error) {
	return m.target().GoesLast(ctx, last)
}
