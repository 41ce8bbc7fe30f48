package resource

import (
	"context"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// noMarks stands for members that hold no hook mark.
type noMarks struct{}

func (noMarks) Read(context.Context) ([]string, error) { return nil, nil }
func (noMarks) Write(context.Context, string) error    { return nil }
func (noMarks) Finish(context.Context) error           { return nil }

func TestAHookThatNeedsAMemberIsNeverSkipped(t *testing.T) {
	for name, c := range map[string]struct {
		site                      HookSite
		memberBefore, memberAfter bool
		want                      string
	}{
		"an update":           {HookSite{Moves: true}, true, true, "migrate roll notify"},
		"a first create":      {HookSite{Moves: true, Memberless: true}, false, true, "roll migrate notify"},
		"a resumed create":    {HookSite{Begun: true, Memberless: true}, true, true, "roll migrate notify"},
		"a resumed update":    {HookSite{Begun: true}, true, true, "roll notify"},
		"all members lost":    {HookSite{Moves: true}, false, true, "roll migrate notify"},
		"no member ever runs": {HookSite{Moves: true}, false, false, "roll failed"},
	} {
		var ran []string
		hasMember := c.memberBefore
		c.site.Marks = noMarks{}
		c.site.Complete = func() bool { return true }
		c.site.Member = func() (command.Target, bool) {
			return command.Target{Shell: func(_ context.Context, script string, _ []string, _ time.Duration) error {
				ran = append(ran, script)
				return nil
			}}, hasMember
		}
		hooks := RolloutHooks{Revision: "new", Record: &HookRecord{}, Hooks: []hook.Hook{
			{When: hook.BeforeRollout, Run: "migrate", OnMember: true},
			{When: hook.AfterRollout, Run: "notify", OnMember: true},
		}}
		l := &Lifecycle{}
		l.Events = func(rolling.Event) {}
		err := l.WithRolloutHooks(t.Context(), hooks, c.site, func() (err error) {
			if c.site.Moves {
				err = l.beforeFirstAction(t.Context(), nil)
			}
			ran, hasMember = append(ran, "roll"), c.memberAfter
			return err
		})
		if err != nil {
			ran = append(ran, "failed")
		}
		if got := strings.Join(ran, " "); got != c.want || hooks.Due() != (err != nil) {
			t.Errorf("%s: got %q (%v), want %q; the hooks are due: %t", name, got, err, c.want, hooks.Due())
		}
	}
}
