package upgrade

import (
	"context"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// withRolloutHooks runs the before_rollout and after_rollout hooks around the upgrade.
func (o *Operation) withRolloutHooks(ctx context.Context, roll func() error) error {
	hosts := o.fleet.included()
	marks := host.HookMarks{Resource: "upgrade"}
	var members []rolling.Member
	for _, m := range hosts {
		marks.Sessions = append(marks.Sessions, m.host.Session)
		members = append(members, upgradeMember{o, m}.Observe())
	}
	return o.WithRolloutHooks(ctx, o.RolloutHooks, resource.HookSite{
		Marks: marks,
		Moves: resource.MovesMembers(o.confirmed.want, o.confirmed.scope, members),
		Facts: command.Facts{Version: o.Spec.Version},
		Complete: func() bool {
			lacksVersion := func(m *machine) bool { return m.snapshot().Running.Version != o.Spec.Version }
			return len(hosts) > 0 && !slices.ContainsFunc(o.fleet, lacksVersion)
		},
		Member: func() (command.Target, bool) {
			m, found := resource.PreferHealthy(hosts, func(m *machine) bool { return o.Down[m.key] == "" })
			if !found {
				return command.Target{}, false
			}
			return m.target(), true
		},
	}, roll)
}
