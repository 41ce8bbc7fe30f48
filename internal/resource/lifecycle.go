// Package resource is the lifecycle that groups, units, releases and upgrades share: the order of
// an apply and of a repair, the record in Terraform's private state, the entry in the store, and the
// report to the operator. Each package below this one holds what is particular to one kind of resource.
package resource

import (
	"cmp"
	"context"
	"errors"

	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// Lifecycle is the state that every kind of resource keeps during one apply. Each kind's Operation embeds a Lifecycle.
type Lifecycle struct {
	report.Log
	// Summary says in one line what the apply did, or set out to do.
	Summary string
	// Started is set once the apply has passed its checks, and so may have changed members.
	Started bool
	// Deferred is set when work is left for a maintenance window.
	Deferred bool
	// Down holds why ready members failed their last probe in the latest rollout, by member id. It is nil before a rollout.
	Down map[string]string
	// Steering holds or stops each rollout of this apply.
	Steering rolling.Steering
	// Subject says where and under which name operators find this apply. [Lifecycle.WithLease] sets it.
	// A kind that takes no lease sets it before [Lifecycle.Do].
	Subject published.Subject
	// control is nil for a runner that has no store.
	control *control
	// beforeFirstAction is set by [Lifecycle.WithRolloutHooks], until it has been called.
	beforeFirstAction func(context.Context, []rolling.Member) error

	// publication and store are set by [Lifecycle.WithLease]. Releases and upgrades have neither.
	publication Publication
	store       *published.Apply
}

// Verb decides what an apply tells the store.
type Verb int

const (
	// Update marks the entry as unfinished before the first change, and publishes the outcome, whatever that is.
	// The create of a replacement is an Update too.
	Update Verb = iota
	// Create publishes only after a success, as until then a later create may take the members over.
	Create
	// Destroy marks the entry as being destroyed before the first change, and deletes it after a success.
	Destroy
)

// Steps are the parts of an apply that differ between the kinds, in the order in which they run.
// Only Run is required. An error before Run ends the apply with no member changed.
type Steps struct {
	Verb Verb
	// LockAndRead takes the members' locks, where they have any, and reads the members.
	LockAndRead func(context.Context) error
	// Confirm refuses an apply whose plan no longer fits the members (P6).
	Confirm func(context.Context) error
	// OpenGates connects to the fleet lock and the cluster. A kind that reports trouble there as a failed rollout does that in Run.
	OpenGates func(context.Context) error
	// Run changes the members, through [Lifecycle.Roll].
	Run func(context.Context) error
	// Conclude gets the error of Run. It brings the record up to date, and returns the error for the operator.
	Conclude func(context.Context, error) error
	// Unlock always runs last, even if LockAndRead failed halfway.
	Unlock func(context.Context)
}

// Do is the apply of every resource.
func (l *Lifecycle) Do(ctx context.Context, steps Steps) error {
	if steps.Unlock != nil {
		defer steps.Unlock(ctx)
	}
	preparing, stopFollowing := l.follow(ctx, steps.Verb)
	defer stopFollowing()
	announce := func(ctx context.Context) error { return l.announce(ctx, steps.Verb) }
	for _, step := range []struct {
		phase string
		do    func(context.Context) error
	}{
		{"reading the members", steps.LockAndRead},
		{"comparing the members with the plan", steps.Confirm},
		{"writing to the store", announce},
		{"connecting to the fleet lock or the cluster", steps.OpenGates},
	} {
		if step.do == nil {
			continue
		}
		progress.Phase(ctx, step.phase)
		if err := step.do(preparing); err != nil {
			return cmp.Or(l.endPreparation(preparing), err)
		}
	}
	if err := l.endPreparation(preparing); err != nil {
		return err
	}
	l.Started = true
	progress.Phase(ctx, "preparing the rollout")
	runErr := steps.Run(ctx)
	if runErr == nil {
		runErr = l.heedWithoutRollout(ctx)
	}
	progress.Phase(ctx, "recording the result")
	stopFollowing()
	defer l.publish(ctx, steps.Verb, runErr)
	if steps.Conclude == nil {
		return runErr
	}
	return steps.Conclude(ctx, runErr)
}

// Begin emits the first event of a run.
func (l *Lifecycle) Begin(summary string) {
	l.Summary = summary
	l.Emit(rolling.RunStarted, summary)
}

// Roll runs the engine once, and sets Down. Where the resource is published, each proven member is recorded in the store.
func (l *Lifecycle) Roll(
	ctx context.Context, driver rolling.Driver, want rolling.Desired, scope rolling.Scope, policy rolling.Policy,
) error {
	return l.roll(ctx, driver, want, scope, policy, true)
}

// RollBack is [Lifecycle.Roll] for a run that undoes earlier runs of this apply. Such a run is neither held nor stopped.
func (l *Lifecycle) RollBack(
	ctx context.Context, driver rolling.Driver, want rolling.Desired, scope rolling.Scope, policy rolling.Policy,
) error {
	policy.UndoesEarlierRuns = true
	return l.roll(ctx, driver, want, scope, policy, false)
}

func (l *Lifecycle) roll(
	ctx context.Context, driver rolling.Driver, want rolling.Desired, scope rolling.Scope, policy rolling.Policy, steered bool,
) error {
	runner := rolling.Runner{
		Driver:   l.store.Track(ctx, driver),
		Want:     want,
		Scope:    scope,
		Policy:   policy,
		Events:   l.Events,
		LastSeen: l.noteDown,

		BeforeFirstAction: l.beforeFirstAction,
	}
	progress.Phase(ctx, "probing the members")
	defer progress.Phase(ctx, "finishing the rollout")
	if l.control != nil {
		runner.Status = l.control.setStatus
	}
	if !steered {
		return runner.Run(ctx)
	}
	return l.RunSteered(ctx, runner)
}

// HasRolled reports whether a rollout has run far enough to fill in Down.
func (l *Lifecycle) HasRolled() bool { return l.Down != nil }

func (l *Lifecycle) noteDown(members []rolling.Member) {
	l.Down = map[string]string{}
	for _, m := range members {
		if m.State == rolling.Ready && m.Health == rolling.Down {
			l.Down[m.ID] = cmp.Or(m.Detail, "not healthy")
		}
	}
}

// UnlessDeferred returns a rollout's error, unless a closed window ended the rollout and the policy
// says to defer the rest. Then it warns, sets Deferred and returns nil.
func (l *Lifecycle) UnlessDeferred(policy rolling.Policy, err error) error {
	closed, deferred := policy.Deferred(err)
	if !deferred {
		return err
	}
	l.Deferred = true
	l.Emit(rolling.Warning, "deferring the rest: "+closed.Error())
	l.Warn("Work is deferred to a maintenance window",
		"Some members are left as they are, as "+closed.Error()+". They stay pending; apply again then.")
	return nil
}

// WarnAll adds the notices to the apply's warnings.
func (l *Lifecycle) WarnAll(notices []report.Notice) {
	for _, notice := range notices {
		l.Warn(notice.Summary, notice.Detail)
	}
}

// SuspectDetail is the health detail of a suspect for which no probe has given a reason.
const SuspectDetail = "unhealthy after a failed apply"

// MarkSuspects calls mark, concurrently, with the id of each suspect: a member that a failed rollout
// touched and left unhealthy, although it is marked ready. The next plan must show such members as work (P3).
// The context that mark gets outlasts an interrupt.
func MarkSuspects(ctx context.Context, err error, mark func(ctx context.Context, id string)) {
	failure, failed := errors.AsType[*rolling.Failure](err)
	if !failed {
		return
	}
	ctx, cancel := report.CleanUp(ctx)
	defer cancel()
	_ = parallel.Each(failure.Suspects, func(id string) error {
		mark(ctx, id)
		return nil
	})
}
