//go:build unix

package hook_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
)

func TestStepsAreThoseOfTheOccasion(t *testing.T) {
	const script = `test "$ROLLING_HOOK $ROLLING_NAME" = "before_stop web-0"`
	hooks := []hook.Hook{
		{When: hook.BeforeStop, Run: script, Timeout: time.Minute},
		{When: hook.AfterDelete, Run: "false", Timeout: time.Minute},
		{When: hook.BeforeStop, Run: script, Timeout: time.Minute},
	}
	var facts command.Facts
	steps := hook.Steps(hooks, hook.Call{When: hook.BeforeStop, Target: func() command.Target { return command.Target{Facts: facts} }})
	// A new member has no facts yet when its steps are listed.
	facts.Name = "web-0"
	var names []string
	for _, step := range steps {
		names = append(names, step.Name)
		if err := step.Do(t.Context()); err != nil {
			t.Errorf("%s: %v", step.Name, err)
		}
	}
	if want := []string{"hook[0] (before_stop)", "hook[2] (before_stop)"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
}

func TestAFailure(t *testing.T) {
	const warning = "hook[0] (before_stop): the command failed: exit status 1; carrying on"
	for name, c := range map[string]struct {
		carryOn, lenient, sick, interrupted bool
		fails                               bool
		warning                             string
	}{
		"stops the action":         {fails: true},
		"warns with continue":      {carryOn: true, warning: warning},
		"warns for a dead member":  {lenient: true, warning: warning},
		"warns for a sick one":     {sick: true, warning: warning},
		"never hides an interrupt": {carryOn: true, lenient: true, interrupted: true, fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if c.interrupted {
				cancel()
			}
			var warned string
			steps := hook.Steps(
				[]hook.Hook{{When: hook.BeforeStop, Run: "echo a secret; false", Timeout: time.Minute, Continue: c.carryOn}},
				hook.Call{
					When: hook.BeforeStop, Lenient: c.lenient, Sick: func() bool { return c.sick },
					Target: func() command.Target { return command.Target{} }, Warn: func(m string) { warned = m },
				},
			)
			err := steps[0].Do(ctx)
			if (err != nil) != c.fails || errors.Is(err, context.Canceled) != c.interrupted || warned != c.warning {
				t.Errorf("got the error %v and the warning %q", err, warned)
			}
		})
	}
}
