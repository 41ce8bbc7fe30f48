package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/roster"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

var errYield = errors.New("another run wants the lease")

// repair takes the resource's lease, and decides again from what it reads under
// it: an apply may have come and gone since the examination. An apply that asks
// for the lease gets it at once, as it may be the cure, and any run can resume.
func (p *patient) repair(ctx context.Context) error {
	session, err := roster.Begin(ctx, p.Store, p.id, roster.RoleController, func(holder store.Holder) error {
		if holder.Role == roster.RoleController {
			// It is a dead leader's, and about to expire.
			return nil
		}
		return errYield
	})
	if err != nil {
		if !errors.Is(err, errYield) && ctx.Err() == nil {
			p.metrics.errors.WithLabelValues("store").Inc()
			p.log.Error("cannot take its lease, so nothing is repaired", "error", err)
		}
		return err
	}
	defer session.Release(ctx)
	bound, unbind := session.Bind(ctx)
	defer unbind()
	yielding, yield := context.WithCancelCause(bound)
	defer yield(nil)
	go func() {
		select {
		case <-session.Wanted():
			yield(errYield)
		case <-yielding.Done():
		}
	}()

	r := &repair{patient: p, session: session}
	err = r.conclude(yielding, r.run(yielding))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if err := session.Chronicle(ctx); err != nil {
		p.log.Warn("this repair is missing from the history", "error", err)
	}
	return err
}

// repair is one spell under a resource's lease.
type repair struct {
	*patient
	session *roster.Session
	// begun is set once there is work to do.
	begun bool
}

func (r *repair) run(ctx context.Context) error {
	entry, err := r.session.Entry(ctx)
	if err != nil {
		return err
	}
	if entry == nil || entry.Serial != r.serial || entry.Phase == roster.Destroying {
		// The next pass looks at what the apply has left.
		return errYield
	}
	fleet, err := r.open(ctx, entry)
	if err != nil {
		return err
	}
	var unsaved error
	err = fleet.Repair(ctx, r.session, r.emit, func(found roster.Finding) *roster.Treatment {
		c := r.triage(entry, found)
		// A slot's revision must outlive the member that shows it.
		if unsaved = r.session.Prove(ctx, c.learnt); unsaved != nil || !c.due {
			return nil
		}
		r.begun = true
		r.emit(rolling.Event{Time: time.Now(), Type: rolling.RunStarted, Message: c.summary()})
		return &roster.Treatment{Goals: c.goals, Run: func(ctx context.Context, driver rolling.Driver) error { return r.treat(ctx, entry, c, driver) }}
	})
	return cmp.Or(err, unsaved)
}

func (r *repair) treat(ctx context.Context, entry *roster.Entry, c course, driver rolling.Driver) error {
	// A history that cannot be written is reported at the end.
	_ = r.session.Chronicle(ctx)
	runner := rolling.Runner{
		Driver: newGuard(driver, c.Finding, entry.Phase == roster.Settled, r.session.Confirm),
		Want:   c.Want, Scope: rolling.Scope{Goals: c.goals}, Policy: c.policy, Events: r.emit,
	}
	return runner.Run(ctx)
}

// conclude counts against the resource only what its members or its cloud are to blame for.
func (r *repair) conclude(ctx context.Context, err error) error {
	result, kind, message := "succeeded", rolling.RunFinished, "repaired"
	closed, waits := errors.AsType[*rolling.Closed](err)
	busy, givesWay := errors.AsType[*roster.Busy](err)
	r.obstacle = ""
	switch {
	case givesWay:
		// A member that fails meanwhile may only be in that run's hands, so its time starts anew.
		r.obstacle, r.failing, err = "a repair is "+busy.Error(), nil, nil
	case err == nil && !r.begun:
	case err == nil:
		r.failures, r.retryAt = 0, time.Time{}
	case waits:
		result, message, err = "deferred", "the rest waits, as "+closed.Error(), nil
	case ctx.Err() != nil || errors.Is(err, errYield):
		result, kind, message = "interrupted", rolling.RunFailed, "interrupted: "+firstLine(cmp.Or(context.Cause(ctx), err))
	default:
		result, kind, message, r.begun = "failed", rolling.RunFailed, "failed: "+firstLine(err), true
		r.backOff(err)
		err = nil
	}
	if r.begun {
		r.metrics.repairs.WithLabelValues(result).Inc()
		r.emit(rolling.Event{Time: time.Now(), Type: kind, Message: message})
	}
	return err
}

func (r *repair) emit(event rolling.Event) {
	r.session.Witness(event)
	log := r.log.Info
	switch event.Type {
	case rolling.StepStarted:
		log = r.log.Debug
	case rolling.ActionFailed, rolling.RunFailed, rolling.Warning:
		log = r.log.Warn
	default:
	}
	attributes := []any{"event", event.Type}
	if event.Member != "" {
		attributes = append(attributes, "slot", event.Slot, "member", event.Member, "revision", event.Revision)
	}
	log(event.Message, attributes...)
}

func (c course) summary() string {
	const mostNamed = 10
	slots := slices.Sorted(maps.Keys(c.goals))
	switch {
	case len(slots) == 0:
		return "letting go of what an interrupted run held"
	case len(slots) > mostNamed:
		return fmt.Sprintf("repairing %d slots", len(slots))
	default:
		return "repairing slot " + strings.Join(slots, ", slot ")
	}
}
