// Package hook turns users' lifecycle commands into steps that any driver can include.
package hook

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// When is a point in a member's life.
type When string

// The points at which hooks run.
const (
	BeforeCreate When = "before_create"
	AfterHealthy When = "after_healthy"
	BeforeStop   When = "before_stop"
	AfterDelete  When = "after_delete"
)

// Hook is one command. Its JSON form is stored.
type Hook struct {
	When     When          `json:"when"`
	Run      string        `json:"run"`
	OnMember bool          `json:"on_member,omitempty"`
	Timeout  time.Duration `json:"timeout"`
	// Continue turns a failure into a warning.
	Continue bool `json:"continue,omitempty"`
}

// Call is the occasion on which hooks run.
type Call struct {
	When When
	// Target is called just before each hook, as a new member has no address earlier.
	Target func() command.Target
	// Dead members skip the hooks that would run on them.
	Dead bool
	// Lenient turns every failure into a warning. It is for members that are
	// dead or never served, whose removal nothing should block (P8).
	Lenient bool
	// Sick, if set, reports whether the member was failing its check before any
	// hook ran. If so, failures only warn.
	Sick func() bool
	Warn func(message string)
}

// failure tells a hook's error from those of other steps.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// AfterDestroy tells the user what to do after a destroy has failed with err.
func AfterDestroy(err error) string {
	if _, ok := errors.AsType[failure](err); ok {
		return "A destroy runs the hooks that the state holds. Mend what the hook needs and destroy again. " +
			"To correct or remove the hook itself, apply that change first."
	}
	return "Destroy again to finish."
}

// Steps returns a step for each hook that the call concerns, in order.
func Steps(hooks []Hook, call Call) []rolling.Step {
	var steps []rolling.Step
	for i, h := range hooks {
		if h.When != call.When || (h.OnMember && call.Dead) {
			continue
		}
		name := fmt.Sprintf("hook[%d] (%s)", i, h.When)
		run := func(ctx context.Context) error {
			err := h.run(ctx, call.Target())
			if err == nil || ctx.Err() != nil {
				return err
			}
			if h.Continue || call.Lenient || (call.Sick != nil && call.Sick()) {
				call.Warn(fmt.Sprintf("%s: %v; carrying on", name, err))
				return nil
			}
			return failure{err}
		}
		step := rolling.Step{Name: name, Do: run}
		if h.When == AfterHealthy {
			// The hook's member is undone, as after the hook's timeout. The other hooks may be handing over data, and always finish.
			step.Do = func(ctx context.Context) error { return rolling.UntilGivenUp(ctx, run) }
		}
		steps = append(steps, step)
	}
	return steps
}

// run shows the hook's output among the progress lines.
func (h Hook) run(ctx context.Context, target command.Target) error {
	output := progress.StepOutput(ctx)
	defer output.End()
	return target.Run(command.WithLiveOutput(ctx, output), h.Run, h.OnMember, h.Timeout, "ROLLING_HOOK="+string(h.When))
}
