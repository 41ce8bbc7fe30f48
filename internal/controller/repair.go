package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// errLeaseWanted means that an apply or a tool has the lease, waits for it, or has changed the entry.
var errLeaseWanted = errors.New("another run wants the lease")

// repair is one attempt to repair a resource, under the resource's lease.
type repair struct {
	*resourceState
	// serial is that of the entry which was examined.
	serial  string
	session *published.Session
	// slots are those that the repair is for.
	slots []string
	// begun is set once there is work to do.
	begun bool
	// resizes is as in [repairPlan].
	resizes  bool
	activity activity
}

// runUnderLease takes the resource's lease and decides again, as an apply may have come and gone since
// the examination. An apply that asks for the lease gets it at once: the apply may be the fix, and any run can resume.
func (r *repair) runUnderLease(ctx context.Context) error {
	session, err := published.Begin(ctx, r.Store, r.id, published.RoleController, func(holder store.Holder) error {
		if holder.Role == published.RoleController {
			// The lease is a dead leader's, and about to expire.
			return nil
		}
		return errLeaseWanted
	})
	if err != nil {
		if !errors.Is(err, errLeaseWanted) && ctx.Err() == nil {
			r.metrics.storeErrors.Inc()
			r.log.Error("cannot take its lease, so nothing is repaired", "error", err)
		}
		return err
	}
	defer session.Release(ctx)
	bound, unbind := session.Bind(ctx)
	defer unbind()
	running, interrupt := context.WithCancelCause(bound)
	defer interrupt(nil)
	go func() {
		select {
		case <-session.Wanted():
			interrupt(errLeaseWanted)
		case <-running.Done():
		}
	}()

	r.session = session
	err = r.conclude(running, r.run(running))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if err := session.FlushHistory(ctx); err != nil {
		r.log.Warn("this repair is missing from the history", "error", err)
	}
	return err
}

func (r *repair) run(ctx context.Context) error {
	entry, err := r.session.Entry(ctx)
	if err != nil {
		return err
	}
	if entry == nil || entry.Serial != r.serial || entry.Phase == published.Destroying {
		// The next pass looks at what the apply has left.
		return errLeaseWanted
	}
	fleet, err := r.open(ctx, r.id, entry)
	if err != nil {
		return err
	}
	var decideErr error
	err = fleet.Repair(ctx, r.session, r.emit, func(found published.Finding) (work *published.Repair) {
		work, decideErr = r.decide(ctx, entry, found)
		return work
	})
	err = cmp.Or(err, decideErr)
	if err != nil || !r.begun {
		return err
	}
	return r.markRefilling(ctx, time.Time{})
}

// decide plans the repair from an examination under the lease. It returns nil if nothing is due.
func (r *repair) decide(ctx context.Context, entry *published.Entry, found published.Finding) (*published.Repair, error) {
	if err := found.SpareHostsInDowntime(ctx, r.Store); err != nil {
		return nil, err
	}
	r.mu.Lock()
	plan := r.plan(entry, found)
	r.mu.Unlock()
	// A slot's revision must outlive the member that shows it.
	if err := r.session.RecordProven(ctx, plan.unrecorded); err != nil || !plan.hasWork {
		return nil, err
	}
	if plan.risksAll() {
		if err := r.markRefilling(ctx, time.Now().UTC()); err != nil {
			return nil, err
		}
	}
	r.begun = true
	r.slots = plan.slots()
	r.resizes = plan.resizes
	r.emit(rolling.Event{Time: time.Now(), Type: rolling.RunStarted, Message: plan.summary()})
	run := func(ctx context.Context, driver rolling.Driver) error { return r.runEngine(ctx, entry, plan, driver) }
	return &published.Repair{Goals: plan.goals, Size: len(plan.Want.Slots), Run: run}, nil
}

// markRefilling lets any controller tell a resource that a repair has emptied from a resource that was destroyed.
func (r *repair) markRefilling(ctx context.Context, since time.Time) error {
	return r.session.Publish(ctx, func(entry *published.Entry) (*published.Entry, error) {
		if entry != nil {
			entry.Refilling = since
		}
		return entry, nil
	})
}

func (r *repair) runEngine(ctx context.Context, entry *published.Entry, plan repairPlan, driver rolling.Driver) error {
	// A history that cannot be written is reported at the end.
	_ = r.session.FlushHistory(ctx)
	confirm := func(ctx context.Context, a rolling.Action) error {
		if err := r.session.Confirm(ctx); err != nil {
			return err
		}
		return r.giveWayToUpgrade(ctx, plan.Finding, a.Member.Slot)
	}
	guarded := newGuard(driver, plan.Finding, entry.Phase == published.Settled, confirm)
	guarded.markDue = plan.markDueAsPlanned
	scope := rolling.Scope{Goals: plan.goals}
	run := func(driver rolling.Driver) error {
		runner := rolling.Runner{Driver: driver, Want: plan.Want, Scope: scope, Policy: plan.policy, Events: r.emit}
		return runner.Run(ctx)
	}
	r.activity.start(plan.goals, len(plan.Want.Slots))
	if entry.Scaling == nil {
		return run(guarded)
	}
	// Starting the repair again for each new size would keep the members that are starting from ever being proven.
	growth := resource.Growth{
		Driver: guarded, Size: len(plan.Want.Slots), Scope: scope, Spared: plan.Spared, Policy: plan.policy, Hooks: entry.Rules.Hooks,
		RevisionOf: entry.Scaling.RevisionOf, Wanted: r.wantedSize, Events: r.emit,
	}
	return growth.Around(ctx, run)
}

// giveWayToUpgrade returns an error if a host upgrade has begun on the slot's member since the repair began.
func (r *repair) giveWayToUpgrade(ctx context.Context, found published.Finding, slot string) error {
	found.Spared = map[string]string{}
	if err := found.SpareHostsInDowntime(ctx, r.Store); err != nil {
		return err
	}
	if why, spared := found.Spared[slot]; spared {
		return errors.New(why)
	}
	return nil
}

// conclude reports how the repair has ended, and backs off the slots that failed.
// It returns an error only for a repair that was interrupted.
func (r *repair) conclude(ctx context.Context, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.obstacle = ""
	failed := failedSlots(err)
	for slot, cause := range failed {
		r.recordFailure(slot, cause, false)
	}
	closed, windowClosed := errors.AsType[*rolling.Closed](err)
	busy, hostBusy := errors.AsType[*published.Busy](err)
	switch {
	case hostBusy:
		r.obstacle = "a repair is " + busy.Error()
		// A member may be down only because of the other run, so its streak starts again.
		r.failing = nil
	case err == nil && !r.begun:
	case err == nil:
		for _, slot := range r.slots {
			delete(r.backOffs, slot)
		}
		message := "repaired"
		if r.resizes {
			message = "scaled"
		}
		r.reportEnd("succeeded", rolling.RunFinished, message)
	case windowClosed:
		r.reportEnd("deferred", rolling.RunFinished, "the rest waits, as "+closed.Error())
	case ctx.Err() != nil || errors.Is(err, errLeaseWanted):
		r.reportEnd("interrupted", rolling.RunFailed, "interrupted: "+firstLine(cmp.Or(context.Cause(ctx), err)))
		return err
	default:
		if len(failed) == 0 {
			for _, slot := range r.slots {
				r.recordFailure(slot, err, len(r.slots) > 1)
			}
		}
		// A failure is reported even if it came before any work.
		r.begun = true
		r.reportEnd("failed", rolling.RunFailed, "failed: "+firstLine(err))
	}
	return nil
}

// reportEnd counts the result and emits the last event, if the repair has begun.
func (r *repair) reportEnd(result string, kind rolling.EventType, message string) {
	if r.begun {
		r.metrics.repairs.WithLabelValues(result).Inc()
		r.emit(rolling.Event{Time: time.Now(), Type: kind, Message: message})
	}
}

// failedSlots holds the first error of each slot in which an action failed.
// As an exception, a later error replaces [rolling.ErrStuck], which alone would not delay the next build.
func failedSlots(err error) map[string]error {
	failed := map[string]error{}
	if failure, ok := errors.AsType[*rolling.Failure](err); ok {
		for _, o := range failure.Outcomes {
			earlier := failed[o.Member.Slot]
			if o.Verb != "" && (earlier == nil || errors.Is(earlier, rolling.ErrStuck)) {
				failed[o.Member.Slot] = fmt.Errorf("%s: %w", o.Member.Name, o.Err)
			}
		}
	}
	return failed
}

func (r *repair) recordFailure(slot string, cause error, shared bool) {
	wait := r.backOffs.add(slot, cause, shared, r.Interval)
	r.log.Error("the repair failed", "slot", slot, "error", cause, "failures", r.backOffs[slot].failures, "retry_in", wait.String())
}

func (r *repair) emit(event rolling.Event) {
	r.session.AddEvent(event)
	r.activity.note(event)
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
