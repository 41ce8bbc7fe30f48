package resource

import (
	"context"
	"slices"
	"strconv"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
)

const (
	// growthInterval is how often a [Growth] asks for the wanted size.
	growthInterval = time.Second
	// growthBackOff is how long a slot waits after a failure.
	growthBackOff = time.Minute
)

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
	// Policy has the timings of health checks.
	Policy rolling.Policy
	// Revision is what the further members are built from.
	Revision string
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

// Around calls main with a driver that hides the growth's slots. It returns the error of main,
// once the members that were begun have been finished.
func (g Growth) Around(ctx context.Context, main func(rolling.Driver) error) error {
	mainEnded := make(chan error, 1)
	go func() { mainEnded <- main(partOf{g.Driver, func(slot string) bool { return !g.owns(slot) }}) }()

	var err error
	ended := make(chan batch)
	// busy holds the slots of the running batches, and retryAt those of the batches that have failed.
	busy, retryAt := map[string]bool{}, map[string]time.Time{}
	ticker := time.NewTicker(growthInterval)
	defer ticker.Stop()
	for mainEnded != nil || len(busy) > 0 {
		select {
		case err = <-mainEnded:
			mainEnded = nil
		case b := <-ended:
			for slot := range b.goals {
				delete(busy, slot)
				if b.err != nil {
					retryAt[slot] = time.Now().Add(growthBackOff)
				}
			}
		case <-ticker.C:
			// Once the main run has ended, a slot that has failed is left to the controller's next pass.
			free := func(slot string) bool {
				at, failed := retryAt[slot]
				return !busy[slot] && (!failed || (mainEnded != nil && time.Now().After(at)))
			}
			b := g.nextBatch(ctx, free)
			if len(b.goals) == 0 {
				continue
			}
			for slot := range b.goals {
				busy[slot] = true
			}
			go func() { ended <- g.run(ctx, b) }()
		}
	}
	return err
}

func (g Growth) owns(slot string) bool {
	return scaling.SizeWith(slot) > g.Size && g.Scope.Goals[slot].Aim == rolling.NoWork
}

// nextBatch fills the wanted slots that have no ready member, and finishes the removals that were interrupted
// in the other slots. It has no goals while the store or the cloud does not answer.
func (g Growth) nextBatch(ctx context.Context, free func(slot string) bool) batch {
	b := batch{want: rolling.Desired{New: map[string]bool{}}, goals: map[string]rolling.Goal{}}
	wanted, err := g.Wanted(ctx)
	if err != nil {
		return b
	}
	members, err := g.Driver.Observe(ctx)
	if err != nil {
		return b
	}
	bySlot := rolling.BySlot(members)
	available := func(slot string) bool {
		hasReady := slices.ContainsFunc(bySlot[slot], func(m rolling.Member) bool { return m.State == rolling.Ready })
		return g.owns(slot) && free(slot) && !hasReady
	}
	for index := g.Size; index < wanted; index++ {
		if slot := strconv.Itoa(index); available(slot) {
			b.want.Slots = append(b.want.Slots, slot)
			b.want.New[slot] = true
			b.goals[slot] = rolling.Goal{Aim: rolling.Fill, Revision: g.Revision}
		}
	}
	if len(b.goals) > 0 {
		// Removals get a batch of their own, so that a slow removal keeps no slot that is wanted busy.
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
