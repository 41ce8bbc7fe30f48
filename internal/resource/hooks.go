package resource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file runs the before_rollout and after_rollout hooks. Only an apply does that: a repair has no [Lifecycle].

// HookMarks keeps hook marks on the members, where they outlive a killed apply.
type HookMarks interface {
	// Read returns the marks of all members that have one.
	Read(ctx context.Context) ([]string, error)
	Write(ctx context.Context, mark string) error
	// Finish is called once the revision needs no further hook.
	Finish(ctx context.Context) error
}

// HookSite is what the rollout hooks need of one kind of resource.
type HookSite struct {
	Marks HookMarks
	// Moves is the result of [MovesMembers].
	Moves bool
	// Begun is set if the members show by themselves that the revision's rollout has begun.
	Begun bool
	// Memberless is set if the rollout began with no member, as a group's first create does.
	// A before_rollout hook that needs a member then runs after the rollout.
	Memberless bool
	// Complete reports, after a rollout that has succeeded, whether there are members and all have the revision.
	Complete func() bool
	// Facts are for a local hook.
	Facts command.Facts
	// Member picks the member for a hook, by [Lifecycle.Down]. It reports false if no member can run a command.
	Member func() (command.Target, bool)
}

// MovesMembers reports whether a run over the scope gives the wanted revision to a slot that lacks it.
func MovesMembers(want rolling.Desired, scope rolling.Scope, members []rolling.Member) bool {
	bySlot := rolling.BySlot(members)
	for slot, goal := range scope.Goals {
		hasRevision := func(m rolling.Member) bool { return m.Revision == goal.Revision }
		if goal.Aim == rolling.Fill && goal.Revision == want.RevisionOf(slot) && !slices.ContainsFunc(bySlot[slot], hasRevision) {
			return true
		}
	}
	return false
}

// hookFailure reports a rollout hook's error as the failure of the rollout, with the hook's output.
func (r *hookRun) hookFailure(name string, err error) error {
	consequence := "no member is begun"
	if r.rolled {
		consequence = "the members keep the new revision"
	}
	err = fmt.Errorf("%s: %w; %s, and the next apply runs this hook again", name, err, consequence)
	return &rolling.Failure{Outcomes: []rolling.Outcome{{At: time.Now(), Err: err, Evidence: rolling.OutputOf(err)}}}
}

// hookRun is the state of one call to [Lifecycle.WithRolloutHooks].
type hookRun struct {
	RolloutHooks
	HookSite
	log *report.Log
	// finished counts the hooks that need not run again, in the order of [RolloutHooks.inOrder].
	finished int
	// rolled is set once every member has the revision.
	rolled bool
}

// WithRolloutHooks calls roll, which rolls the members through [Lifecycle.Roll]. The before_rollout hooks run just before
// the engine's first action, and so wait for windows and alarms. The after_rollout hooks run once every member has the revision.
func (l *Lifecycle) WithRolloutHooks(ctx context.Context, hooks RolloutHooks, site HookSite, roll func() error) error {
	if !hooks.Due() {
		return roll()
	}
	r := &hookRun{RolloutHooks: hooks, HookSite: site, log: &l.Log}
	if err := r.resume(ctx); err != nil {
		return err
	}
	var beforeErr error
	if site.Moves {
		l.beforeFirstAction = func(ctx context.Context, members []rolling.Member) error {
			l.beforeFirstAction = nil
			l.noteDown(members)
			beforeErr = r.runBefore(ctx)
			return beforeErr
		}
		defer func() { l.beforeFirstAction = nil }()
	}
	if err := roll(); err != nil {
		return cmp.Or(beforeErr, err)
	}
	if l.Deferred || !site.Complete() {
		r.Record.setOpen(r.Revision, r.mark(r.finished))
		return nil
	}
	progress.Phase(ctx, "finishing the rollout's hooks")
	return r.runAfter(ctx)
}

// resume finds out how far earlier applies have come.
func (r *hookRun) resume(ctx context.Context) error {
	marks, err := r.Marks.Read(ctx)
	if err != nil {
		return fmt.Errorf("cannot tell which hooks have run: %w", err)
	}
	r.finished = r.countFinished(slices.Concat(r.Record.Open, marks))
	if r.Begun {
		r.skipBefore()
	}
	// The record is open from the first apply on, and the members get a mark only once one of them is about to change.
	r.Begun = r.Begun || r.finished > 0 || r.hasMark(marks)
	r.notePrior()
	return nil
}

// skipBefore counts as finished the before_rollout hooks that must have run before the first member was begun.
func (r *hookRun) skipBefore() {
	for i, h := range hook.At(r.Hooks, hook.BeforeRollout) {
		if h.OnMember && r.Memberless {
			return
		}
		r.finished = max(r.finished, i+1)
	}
}

func (r *hookRun) runBefore(ctx context.Context) error {
	r.Begun = true
	r.save(ctx)
	return r.run(ctx, hook.BeforeRollout, 0)
}

func (r *hookRun) runAfter(ctx context.Context) error {
	if r.Begun {
		r.skipBefore()
		// The members that had the mark may have been replaced since.
		r.save(ctx)
		r.rolled = true
		if err := r.run(ctx, hook.BeforeRollout, 0); err != nil {
			return err
		}
		beforeCount := len(hook.At(r.Hooks, hook.BeforeRollout))
		if err := r.run(ctx, hook.AfterRollout, beforeCount); err != nil {
			return err
		}
		if err := r.Marks.Finish(ctx); err != nil {
			r.log.Warn("Not every member could record the end of the rollout's hooks", err.Error())
		}
	}
	r.SetFinished()
	return nil
}

// run runs the unfinished hooks of one point. Earlier counts the hooks of the points before it.
func (r *hookRun) run(ctx context.Context, when hook.When, earlier int) error {
	var target command.Target
	steps := hook.Steps(r.Hooks, hook.Call{
		When:   when,
		Target: func() command.Target { return target },
		Warn:   func(message string) { r.warn("A hook failed", message) },
	})
	for i, h := range hook.At(r.Hooks, when) {
		if earlier+i < r.finished {
			continue
		}
		var found bool
		target, found = r.targetOf(h)
		switch {
		case !found && r.rolled:
			return r.hookFailure(steps[i].Name, errors.New(`it has on = "member", and no member runs`))
		case !found:
			// The later hooks wait too, as they may depend on this hook.
			r.Memberless = true
			progress.Note(ctx, steps[i].Name+" needs a member, and runs after the rollout")
			return nil
		}
		if err := r.runStep(ctx, steps[i], target); err != nil {
			return r.hookFailure(steps[i].Name, err)
		}
		r.finished++
		r.save(ctx)
	}
	return nil
}

func (r *hookRun) targetOf(h hook.Hook) (target command.Target, found bool) {
	target = command.Target{Facts: r.Facts}
	found = true
	if h.OnMember {
		target, found = r.Member()
	}
	target.Revision = r.Revision
	return target, found
}

func (r *hookRun) runStep(ctx context.Context, step rolling.Step, target command.Target) error {
	if err := rolling.CheckLease(ctx); err != nil {
		return err
	}
	member := rolling.Member{Slot: target.Slot, Name: target.Name, Revision: r.Revision}
	r.log.Events(rolling.MemberEvent(member, rolling.StepStarted, step.Name))
	progress.Note(ctx, step.Name)
	return step.Do(progress.WithLabel(ctx, step.Name))
}

// save records the progress. A member that takes no mark must not block the rollout (P8).
func (r *hookRun) save(ctx context.Context) {
	mark := r.mark(r.finished)
	r.Record.setOpen(r.Revision, mark)
	ctx, cancel := report.CleanUp(ctx)
	defer cancel()
	if err := r.Marks.Write(ctx, mark); err != nil {
		r.log.Warn("Not every member could record the rollout's hooks",
			"If this apply is killed, the next apply may run a finished hook again. The cause: "+err.Error())
	}
}

func (r *hookRun) warn(summary, message string) {
	r.log.Emit(rolling.Warning, message)
	r.log.Warn(summary, message)
}

// PreferHealthy picks the member for a hook: the first healthy member, or else the first member, as the rollout may be what repairs the members (P8).
func PreferHealthy[Member any](members []Member, healthy func(Member) bool) (picked Member, found bool) {
	if len(members) == 0 {
		return picked, false
	}
	return members[max(0, slices.IndexFunc(members, healthy))], true
}
