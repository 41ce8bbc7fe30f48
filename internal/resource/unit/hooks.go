package unit

import (
	"context"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
)

// withRolloutHooks runs the before_rollout and after_rollout hooks around the rollout of the preview.
func (o *Operation) withRolloutHooks(ctx context.Context, d *driver, p Preview, roll func() error) error {
	hosts := reached(o.fleet.wanted())
	return o.WithRolloutHooks(ctx, o.RolloutHooks, resource.HookSite{
		Marks: o.hookMarks(hosts),
		Moves: resource.MovesMembers(p.want, p.scope, p.members),
		Facts: command.Facts{Unit: o.Spec.Unit.Name},
		Complete: func() bool {
			wasSkipped := func(m *machine) bool { return m.err != nil && m.seen.Status.Revision != p.want.RevisionOf(m.seen.Key) }
			return len(hosts) > 0 && p.HeldBack == 0 && !slices.ContainsFunc(o.fleet.wanted(), wasSkipped)
		},
		Member: func() (command.Target, bool) {
			m, found := resource.PreferHealthy(hosts, func(m *machine) bool { return o.Down[m.snapshot().Key] == "" })
			if !found {
				return command.Target{}, false
			}
			return unitMember{d, m}.target(), true
		},
	}, roll)
}

func (o *Operation) hookMarks(machines []*machine) host.HookMarks {
	return host.HookMarks{Sessions: sessions(machines), Resource: "unit " + o.Spec.Unit.Name}
}

// removeHookMarks is for a destroy, after which a unit with the same revision must run its hooks anew.
func (o *Operation) removeHookMarks(ctx context.Context) {
	if !o.RolloutHooks.Any() {
		return
	}
	if err := o.hookMarks(reached(o.fleet.machines)).Finish(ctx); err != nil {
		o.Warn("Some hosts keep a mark of a rollout's hooks", err.Error())
	}
}
