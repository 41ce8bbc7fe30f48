package release

import (
	"context"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Revision stands for the targets of all workloads. The release's hooks run once for each such revision.
func (s Spec) Revision() string { return revision.Digest("release/1", s.revisionsByWorkload(), 12) }

func (s Spec) revisionsByWorkload() map[string]string {
	revisions := map[string]string{}
	for _, w := range s.Workloads {
		revisions[w.Name] = digest(w.targets())
	}
	return revisions
}

// withRolloutHooks runs the before_rollout and after_rollout hooks around the rollouts of all workloads.
func (o *Operation) withRolloutHooks(ctx context.Context, roll func() error) error {
	moves := slices.ContainsFunc(o.Preview.plans, func(plan workloadPlan) bool {
		var members []rolling.Member
		for _, hw := range o.fleet.of(plan.Name) {
			members = append(members, hw.reading().member(plan.Workload, hw.key, o.Owner))
		}
		return resource.MovesMembers(plan.want, plan.scope, members)
	})
	names := slices.Sorted(maps.Keys(o.Spec.revisionsByWorkload()))
	return o.WithRolloutHooks(ctx, o.RolloutHooks, resource.HookSite{
		Marks:    host.HookMarks{Sessions: o.fleet.sessions(), Resource: "release " + strings.Join(names, " ")},
		Moves:    moves,
		Complete: func() bool { return o.Preview.Pending() == 0 },
		Member: func() (command.Target, bool) {
			healthy := func(hw *hostWorkload) bool { return hw.reading().Down == "" && o.Down[hw.key] == "" }
			hw, found := resource.PreferHealthy(o.fleet.reached(), healthy)
			if !found {
				return command.Target{}, false
			}
			return hw.target(), true
		},
	}, roll)
}
