package resource

import (
	"context"
	"slices"
	"strconv"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
)

const (
	// growthInterval is how often a [Growth] asks for the wanted size.
	growthInterval = time.Second
	// growthBackOff is how long a slot waits after a failure. While the wanted size stays, the members are listed no more often.
	growthBackOff = time.Minute
)

// AddsInOrder reports a cluster that is told of each new member. A member that is announced and does not run yet
// counts against the quorum, so only one may be at a time.
func AddsInOrder(hooks []hook.Hook, policy rolling.Policy) bool {
	return policy.StableSlots && len(hook.At(hooks, hook.BeforeCreate)) > 0
}

// Growth gives a group further members while a run of the engine, whose scope is fixed, holds the group's lease.
//
// The further slots get runs of their own, which the main run does not see. So they wait for no canary, pause or
// rollback, and their failure is not the failure of a release. Each run keeps to its own slots, so the main run's
// floor and ceiling hold too.
type Growth struct {
	Driver rolling.Driver
	// Size and Scope are the main run's. The slots beyond Size that have no goal in Scope are the growth's.
	Size  int
	Scope rolling.Scope
	// Spared holds the slots that the growth must leave alone.
	Spared map[string]string
	// Policy has the timings of health checks.
	Policy rolling.Policy
	// Hooks are the group's. If the group [AddsInOrder], no member joins beside the main run, which may have a member down.
	Hooks []hook.Hook
	// RevisionOf gives what a further slot's member is built from.
	RevisionOf func(slot string) string
	// Wanted gives the size that the group should have by now.
	Wanted func(context.Context) (int, error)
	Events func(rolling.Event)
}

// batch is one run of a growth.
type batch struct {
	want  rolling.Desired
	goals map[string]rolling.Goal
	err   error
}

// growing is the state of one call to [Growth.Around]. Only that call's goroutine uses it.
type growing struct {
	Growth
	// busy holds the slots of the running batches, and failedAt when a slot's batch last failed.
	busy     map[string]bool
	failedAt map[string]time.Time
	// mainEnded is nil once the main run has ended.
	mainEnded chan error
	// idleAt is when the members last needed nothing, and idleSize the size that was wanted then.
	idleAt   time.Time
	idleSize int
}

// Around calls main with a driver that hides the growth's slots. It returns the error of main,
// once the members that were begun have been finished.
func (g Growth) Around(ctx context.Context, main func(rolling.Driver) error) (err error) {
	mainEnded := make(chan error)
	mainDriver := partOf{Driver: g.Driver, has: func(slot string) bool { return !g.owns(slot) }}
	go func() { mainEnded <- main(mainDriver) }()

	state := growing{Growth: g, busy: map[string]bool{}, failedAt: map[string]time.Time{}, mainEnded: mainEnded}
	ended := make(chan batch)
	ticker := time.NewTicker(growthInterval)
	defer ticker.Stop()
	for state.mainEnded != nil || len(state.busy) > 0 {
		select {
		case err = <-state.mainEnded:
			state.mainEnded = nil
		case b := <-ended:
			state.finish(b)
		case <-ticker.C:
			if b := state.next(ctx); len(b.goals) > 0 {
				go func() { ended <- g.run(ctx, b) }()
			}
		}
	}
	return err
}

// next claims the slots of a further batch. It claims none while the store or the cloud does not answer.
func (g *growing) next(ctx context.Context) batch {
	if AddsInOrder(g.Hooks, g.Policy) {
		return batch{}
	}
	wanted, err := g.Wanted(ctx)
	if err != nil || (wanted == g.idleSize && time.Since(g.idleAt) < growthBackOff) {
		return batch{}
	}
	members, err := g.Driver.Observe(ctx)
	if err != nil {
		return batch{}
	}
	b := g.plan(wanted, rolling.BySlot(members))
	for slot := range b.goals {
		g.busy[slot] = true
	}
	if len(b.goals) == 0 {
		g.idleAt = time.Now()
		g.idleSize = wanted
	}
	return b
}

func (g *growing) finish(b batch) {
	g.idleAt = time.Time{}
	for slot := range b.goals {
		delete(g.busy, slot)
		if b.err != nil {
			g.failedAt[slot] = time.Now()
		}
	}
}

// mayTry leaves a slot that has failed to the controller's next pass, once the main run has ended.
func (g *growing) mayTry(slot string) bool {
	at, failed := g.failedAt[slot]
	mainIsRunning := g.mainEnded != nil
	mayRetry := mainIsRunning && time.Since(at) >= growthBackOff
	return g.owns(slot) && !g.busy[slot] && (!failed || mayRetry)
}

func (g Growth) owns(slot string) bool {
	_, spared := g.Spared[slot]
	return !spared && scaling.SizeWith(slot) > g.Size && g.Scope.Goals[slot].Aim == rolling.NoWork
}

// plan fills the wanted slots that have no ready member, or else finishes the interrupted removals in the other slots.
func (g *growing) plan(wanted int, bySlot map[string][]rolling.Member) batch {
	b := batch{want: rolling.Desired{New: map[string]bool{}}, goals: map[string]rolling.Goal{}}
	available := func(slot string) bool {
		return g.mayTry(slot) && !slices.ContainsFunc(bySlot[slot], func(m rolling.Member) bool { return m.State == rolling.Ready })
	}
	for index := g.Size; index < wanted; index++ {
		if slot := strconv.Itoa(index); available(slot) {
			b.want.Slots = append(b.want.Slots, slot)
			b.want.New[slot] = true
			b.goals[slot] = rolling.Goal{Aim: rolling.Fill, Revision: g.RevisionOf(slot)}
		}
	}
	if len(b.goals) > 0 {
		// Removals get a batch of their own, so that a slow removal does not keep a wanted slot busy.
		return b
	}
	for slot := range bySlot {
		if scaling.SizeWith(slot) > wanted && available(slot) {
			b.goals[slot] = rolling.Goal{Aim: rolling.Vacate}
		}
	}
	return b
}

func (g Growth) run(ctx context.Context, b batch) batch {
	runner := rolling.Runner{
		Driver: partOf{g.Driver, func(slot string) bool { return b.goals[slot].Aim != rolling.NoWork }},
		Want:   b.want,
		Scope:  rolling.Scope{Goals: b.goals},
		Policy: rolling.Policy{
			StableSlots: g.Policy.StableSlots, Interval: g.Policy.Interval, WatchInterval: g.Policy.WatchInterval,
			MinHealthy: g.Policy.MinHealthy, Timeout: g.Policy.Timeout,
		},
		Events: func(event rolling.Event) {
			// An event that concerns no member would be taken for an event of the main run.
			if event.Slot != "" {
				g.Events(event)
			}
		},
	}
	// The progress that is shown is that of the main run.
	b.err = runner.Run(rolling.WithObserver(ctx, nil))
	return b
}

// partOf is a driver that lists only the members of some slots.
type partOf struct {
	rolling.Driver
	has func(slot string) bool
}

func (p partOf) Observe(ctx context.Context) ([]rolling.Member, error) {
	members, err := p.Driver.Observe(ctx)
	return slices.DeleteFunc(members, func(m rolling.Member) bool { return !p.has(m.Slot) }), err
}
