package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Operation is one create or update of a release. When Apply has returned, with
// an error or without, Record and Preview describe the hosts.
type Operation struct {
	Change
	SSH host.Dialer
	// Kubernetes is asked only for a release with that gate.
	Kubernetes func() (gate.Cluster, error)
	ID         string
	// Planned holds the results that the plan knew, by workload. Of a result with no status, only the containers were known.
	Planned map[string]Result
	Preview Preview
	resource.Lifecycle

	fleet fleet
	gates *gate.Keeper
	// nextStep is the advice that goes with a failure.
	nextStep string
}

// Apply checks every precondition and pulls every image, and only then rolls the workloads in order.
func (o *Operation) Apply(ctx context.Context) error {
	events := o.Events
	o.Events = func(event rolling.Event) {
		event.Cause = o.Spec.Cause.String()
		events(event)
	}
	return o.Do(ctx, resource.Steps{
		LockAndRead: o.lock,
		Confirm:     o.confirm,
		OpenGates:   o.openGates,
		Run:         o.run,
		Conclude:    o.conclude,
		Unlock:      o.unlock,
	})
}

// lock takes the locks, and then reads the hosts, as another run may have changed them until then.
func (o *Operation) lock(ctx context.Context) error {
	o.fleet = connect(ctx, o.SSH, o.Spec, o.Record)
	sessions := o.fleet.sessions()
	var timeout time.Duration
	var names []string
	for _, w := range o.Spec.Workloads {
		timeout = max(timeout, w.Policy.Timeout)
		names = append(names, w.Name)
	}
	if err := host.LockAll(ctx, sessions, "a release of "+strings.Join(names, ", "), timeout, &o.Log); err != nil {
		return err
	}
	if err := parallel.Each(sessions, func(s *host.Session) error { return s.Reread(ctx) }); err != nil {
		return err
	}
	o.fleet.inspect(ctx)
	return context.Cause(ctx)
}

func (o *Operation) unlock(context.Context) {
	o.gates.Close()
	host.UnlockAll(o.fleet.sessions())
}

// confirm previews the release again, and refuses it if the results are not those of the plan.
func (o *Operation) confirm(context.Context) error {
	o.Record = o.fleet.record()
	preview := o.preview(o.fleet.readings())
	if preview.Refusal != nil && !preview.Concluded {
		return preview.Refusal
	}
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(o.Planned)) {
		planned, found := o.Planned[name], preview.Results[name]
		if planned.Status == "" && found.Status == Updated {
			planned.Status, planned.Reason = found.Status, found.Reason
		}
		if !reflect.DeepEqual(planned, found) {
			changed = append(changed, name)
		}
	}
	if err := Stale(changed); err != nil {
		return err
	}
	o.WarnAll(preview.Notices)
	o.Preview = preview
	return nil
}

func (o *Operation) run(ctx context.Context) (err error) {
	if !o.Preview.HostWork {
		return o.markFinished(ctx)
	}
	o.Begin(o.Preview.Summary)
	err = o.withRolloutHooks(ctx, func() error {
		nextStep, err := o.rollWorkloads(ctx)
		if err != nil {
			o.nextStep = nextStep
		}
		return err
	})
	o.nextStep = cmp.Or(o.nextStep, resource.NextStep(err))
	return err
}

func (o *Operation) conclude(_ context.Context, err error) error {
	o.Record = o.fleet.record()
	if !o.Preview.HostWork {
		return err
	}
	return o.Report(err, "release", o.census(), o.nextStep)
}

// rollWorkloads returns the operator's next step with its error.
func (o *Operation) rollWorkloads(ctx context.Context) (nextStep string, err error) {
	plans := o.Preview.plans
	for _, plan := range plans {
		if err := o.prepare(ctx, plan); err != nil {
			o.markFailed(plan.Name, "its images could not be prepared", plans)
			return "Nothing was stopped or changed on any host. " + resource.NextStep(err), err
		}
	}
	for i, plan := range plans {
		if len(plan.scope.Goals) == 0 {
			continue
		}
		o.watch(&plan)
		err := o.roll(ctx, plan, false)
		if err == nil {
			continue
		}
		if closed, ok := errors.AsType[*rolling.Closed](err); ok {
			return o.postpone(ctx, plans[i:], closed, err)
		}
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		o.markFailed(plan.Name, firstLine, plans[i:])
		return o.afterFailure(ctx, err)
	}
	if err := o.bake(ctx); err != nil {
		return o.afterFailure(ctx, err)
	}
	return "Every workload has been released. Apply again to record that.", o.markFinished(ctx)
}

// afterFailure rolls back if the failure calls for that, and returns the operator's next step with the error.
func (o *Operation) afterFailure(ctx context.Context, err error) (string, error) {
	failure, ok := errors.AsType[*rolling.Failure](err)
	switch {
	case ctx.Err() == nil && ok && failure.RollbackDue:
		return o.rollBack(ctx, err)
	case ctx.Err() == nil && o.Spec.Rollback && !resource.StoppedByAlarm(err):
		return "No new image has failed, so nothing was rolled back. " + resource.NextStep(err), err
	default:
		return resource.NextStep(err), err
	}
}

// roll runs the engine on one workload: towards its targets, or with returning set, back to what ran before the release.
func (o *Operation) roll(ctx context.Context, plan workloadPlan, returning bool) error {
	// The engine undoes only the failed host. A rollback spans workloads, and is the job of rollBack.
	plan.Policy.CallerRollsBack = true
	progress.Workload(ctx, plan.Name, returning)
	run := o.Roll
	if returning {
		run = o.RollBack
	}
	err := run(ctx, o.newDriver(ctx, plan.Workload, returning), plan.want, plan.scope, plan.Policy)
	byKey := map[string]*hostWorkload{}
	for _, hw := range o.fleet.of(plan.Name) {
		hw.failing = o.Down[hw.key]
		byKey[hw.key] = hw
	}
	resource.MarkSuspects(ctx, err, func(ctx context.Context, key string) {
		if hw := byKey[key]; hw != nil {
			hw.unmark(ctx)
		}
	})
	return err
}

// unmark takes the ready mark off a host that this run has moved. If that fails, the private state lists the host as a suspect.
func (hw *hostWorkload) unmark(ctx context.Context) {
	record := hw.unit.Record()
	if !hw.moved || !record.Ready {
		return
	}
	record.Ready = false
	err := hw.unit.Save(ctx, record)
	hw.note(func(r *reading) {
		r.Record = hw.unit.Record()
		r.Suspect = err != nil
	})
}

// postpone leaves the remaining workloads for a maintenance window. Nothing has failed, so nothing is rolled back.
func (o *Operation) postpone(ctx context.Context, remaining []workloadPlan, closed *rolling.Closed, err error) (string, error) {
	for _, plan := range remaining {
		waiting := 0
		for _, hw := range o.fleet.of(plan.Name) {
			due := plan.scope.Goals[hw.key].Aim == rolling.Fill
			if (due && !hw.moved) || !hw.reading().Record.Ready {
				waiting++
			}
		}
		o.Preview.HeldBack += waiting
		if waiting > 0 {
			o.setResult(plan.Name, Skipped, fmt.Sprintf("%d of %d hosts wait, as %v", waiting, len(plan.Hosts), closed))
		}
	}
	if err := o.UnlessDeferred(remaining[0].Policy, err); err != nil {
		return resource.NextStep(err), err
	}
	return "Apply again in a window.", o.markFinished(ctx)
}

// markFailed records that the named workload has failed, and that the unreleased workloads were therefore skipped.
func (o *Operation) markFailed(name, reason string, unreleased []workloadPlan) {
	for _, plan := range unreleased {
		if len(plan.scope.Goals) > 0 {
			o.setResult(plan.Name, Skipped, name+" failed first")
		}
	}
	o.setResult(name, Failed, reason)
}

func (o *Operation) setResult(name, status, reason string) {
	o.Preview.Results[name] = Result{Status: status, Reason: reason, Containers: o.Preview.Results[name].Containers}
}

// prepare verifies the drop-in and pulls the images on each host that is due.
func (o *Operation) prepare(ctx context.Context, plan workloadPlan) error {
	return parallel.Each(o.fleet.of(plan.Name), func(hw *hostWorkload) error {
		if plan.scope.Goals[hw.key].Aim != rolling.Fill {
			return nil
		}
		r := hw.reading()
		member := r.member(plan.Workload, hw.key, o.Owner)
		canPull := plan.Pull != "" || r.Runtime != ""
		err := hw.unit.Verify(ctx, plan.targets())
		for _, c := range plan.Containers {
			if err == nil && canPull && !r.runs(systemd.Images{c.variable(): c.Target}) {
				o.Events(rolling.MemberEvent(member, rolling.StepStarted, "pull "+c.Target))
				err = hw.unit.Pull(ctx, c.Target, plan.Pull, r.Runtime)
			}
		}
		if err != nil {
			return host.StagingFailure(member, err)
		}
		return nil
	})
}

// rollBack returns every host that this release has moved, in this run or an earlier run, last workload first.
// It stops at a workload that fails to go back, as that workload may depend on the new images of the workloads before it.
func (o *Operation) rollBack(ctx context.Context, cause error) (string, error) {
	o.Emit(rolling.Stopping, "rolling back the release")
	for _, plan := range slices.Backward(o.Preview.plans) {
		goals := map[string]rolling.Goal{}
		for _, hw := range o.moved(plan.Name) {
			goals[hw.key] = rolling.Goal{Aim: rolling.Fill, Revision: origin}
		}
		if len(goals) == 0 {
			continue
		}
		plan.want.Revision = origin
		plan.scope = rolling.Scope{Goals: goals}
		// A rollback keeps to the budget, but waits for no canary, pause or window, and ends at its first failure.
		plan.Policy.Canary = 0
		plan.Policy.Pause = 0
		plan.Policy.Lockstep = false
		plan.Policy.Windows = nil
		plan.Policy.MaxFailures = 0
		if err := o.roll(ctx, plan, true); err != nil {
			o.setResult(plan.Name, Failed, "it could not be rolled back")
			return "The rollback stopped at " + plan.Name + ". " + resource.NextStep(err), withRollbackFailure(cause, err)
		}
		if o.Preview.Results[plan.Name].Status != Failed {
			o.setResult(plan.Name, Failed, "it was rolled back with the release")
		}
	}
	return "Every workload is back at what it ran before the release. Fix the cause and apply again, or revert the configuration.", cause
}

// withRollbackFailure adds the failures of a rollback to the failure that caused the rollback.
func withRollbackFailure(cause, err error) error {
	first, ok := errors.AsType[*rolling.Failure](cause)
	second, also := errors.AsType[*rolling.Failure](err)
	if !ok || !also {
		return errors.Join(cause, err)
	}
	for _, outcome := range second.Outcomes {
		outcome.Undo = true
		first.Outcomes = append(first.Outcomes, outcome)
	}
	first.Interrupted = second.Interrupted
	return first
}

// markFinished marks the release as finished in the hosts' records, which drops their way back, unless some hosts are held back.
// Either way the records get the resource's id.
func (o *Operation) markFinished(ctx context.Context) error {
	for _, plan := range o.Preview.plans {
		err := parallel.Each(o.fleet.of(plan.Name), func(hw *hostWorkload) error {
			record := hw.reading().Record
			unchanged := o.Preview.HeldBack > 0 && record.Owner == o.ID
			if unchanged || !hw.reading().unfinished(o.Owner) {
				return nil
			}
			record.Owner = o.ID
			if o.Preview.HeldBack == 0 {
				record = concluded(record)
			}
			return hw.unit.Save(ctx, record)
		})
		if err != nil {
			return fmt.Errorf("concluding the release of %s: %w", plan.Name, err)
		}
	}
	return nil
}

func (o *Operation) census() string {
	var parts []string
	for _, w := range o.Spec.Workloads {
		moved, unproven, unhealthy := 0, 0, 0
		for _, hw := range o.fleet.of(w.Name) {
			r := hw.reading()
			if !r.Record.Ready {
				unproven++
				continue
			}
			if r.runs(w.targets()) {
				moved++
			}
			if hw.failing != "" || r.Down != "" {
				unhealthy++
			}
		}
		part := fmt.Sprintf("%s at its targets on %d of %d hosts", w.Name, moved, len(w.Hosts))
		if unproven > 0 {
			part += fmt.Sprintf(" (%d more in mid-update)", unproven)
		}
		if unhealthy > 0 {
			part += fmt.Sprintf(" and unhealthy on %d", unhealthy)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}
