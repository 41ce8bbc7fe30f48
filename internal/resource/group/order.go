package group

import (
	"context"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// GoesLast implements [rolling.Driver].
func (d *driver) GoesLast(ctx context.Context, m rolling.Member, last rolling.LastCommand) (bool, error) {
	return d.job(m, false).target().GoesLast(ctx, last)
}

// withZones gives each member the zone in which its server runs, which need not be its slot's zone.
func (d *driver) withZones(members []rolling.Member) []rolling.Member {
	for i, m := range members {
		members[i].Zone = d.observe(d.servers.Member(m.ID)).Zone
	}
	return members
}
