package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// guard is a driver that checks again, before each action on a member, what allowed
// the repair. The controller can be cut off from the store or the members at any moment.
type guard struct {
	rolling.Driver
	want rolling.Desired
	// applyFinished is set if the entry is [published.Settled].
	applyFinished bool
	// permanentlyDown holds the ids of the members that the platform calls faulty, and that keep failing their check.
	permanentlyDown map[string]bool
	// markDue, if set, flags the members that work and are to be replaced.
	markDue func([]rolling.Member)
	// confirm returns an error if the lease is in doubt, or a host upgrade has the member.
	confirm func(context.Context, rolling.Action) error

	mu      sync.Mutex
	members []rolling.Member
	// health holds each member's latest reading, by id.
	health map[string]rolling.Health
}

func newGuard(
	driver rolling.Driver, found published.Finding, applyFinished bool, confirm func(context.Context, rolling.Action) error,
) *guard {
	down := map[string]bool{}
	for _, m := range found.Members {
		down[m.ID] = m.Claim == rolling.Faulty && m.Health == rolling.Down && !m.StatusOnly && !m.Unconfirmed
	}
	return &guard{
		Driver:          driver,
		want:            found.Want,
		applyFinished:   applyFinished,
		permanentlyDown: down,
		confirm:         confirm,
		health:          map[string]rolling.Health{},
	}
}

func (g *guard) Observe(ctx context.Context) ([]rolling.Member, error) {
	members, err := g.Driver.Observe(ctx)
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = slices.Clone(members)
	members = slices.Clone(members)
	for i, m := range members {
		if g.permanentlyDown[m.ID] && m.State == rolling.Ready && m.Claim == rolling.Faulty {
			// The engine removes a broken member at any time. If the member stayed ready, a run
			// outside a window would end before its own probes had shown the member to be down.
			members[i].State = rolling.Broken
		}
	}
	if g.markDue != nil {
		g.markDue(members)
	}
	return hideApplyWork(members, g.applyFinished), nil
}

func (g *guard) Probe(ctx context.Context, m rolling.Member) rolling.Reading {
	reading := g.Driver.Probe(ctx, m)
	g.mu.Lock()
	defer g.mu.Unlock()
	if ctx.Err() == nil {
		g.health[m.ID] = reading.Health
	}
	return reading
}

func (g *guard) Steps(a rolling.Action) []rolling.Step {
	updates := a.Verb == rolling.Update && !a.Undo
	deletes := a.Verb == rolling.Remove && !g.want.Fixed
	if a.Verb != rolling.Create && !updates && !deletes {
		return g.Driver.Steps(a)
	}
	check := rolling.Step{Name: "make sure that it is safe", Do: func(ctx context.Context) error {
		return cmp.Or(g.confirm(ctx, a), g.objection(a))
	}}
	return append([]rolling.Step{check}, g.Driver.Steps(a)...)
}

// objection returns an error if the action would disrupt a member on the word of probes that may be wrong (P9).
func (g *guard) objection(a rolling.Action) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, m := range g.members {
		g.members[i].Health = g.health[m.ID]
	}
	affected := a.From
	if a.Verb == rolling.Remove {
		affected = a.Member
	}
	for _, m := range g.members {
		// The engine replaces an unproven member by building and removing at once. If the removal
		// were refused and the build were not, the slot would have two members.
		if a.Verb == rolling.Create && m.Slot == a.Member.Slot && m.State == rolling.Unproven {
			affected = m
		}
	}
	switch {
	case affected.Claim != rolling.Running:
		// The platform's word is a second signal, and does not depend on the controller's network.
		return nil
	case affected.State == rolling.Ready && mostUnhealthy(g.members, g.want.Slots) && !hasSuccessor(g.members, affected):
		return errors.New(majorityNote)
	case affected.State == rolling.Unproven && !g.want.Fixed && !slices.ContainsFunc(g.members, passes):
		return errors.New("no member passes its check, which may be a fault on this side, so it stays")
	default:
		return nil
	}
}
