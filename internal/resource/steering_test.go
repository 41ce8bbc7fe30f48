package resource_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// The apply waits 10s for its locks, and then works for 10s without the engine.
func TestAnApplyWithNoRolloutHeedsItsOperator(t *testing.T) {
	type commands = []published.Command
	const (
		locking, working = 3100 * time.Millisecond, 13100 * time.Millisecond
		// betweenCommands is long enough for the apply's work to end.
		betweenCommands = 20 * time.Second
	)
	for name, c := range map[string]struct {
		at       time.Duration
		commands commands
		// endsAfter is a lower bound, which the end may exceed by two seconds.
		endsAfter time.Duration
		err       string
	}{
		"an abort ends the wait":          {locking, commands{published.Abort}, locking, "before any member was changed"},
		"a rollback needs the locks":      {locking, commands{published.RollBack}, 20 * time.Second, "aborted by"},
		"an abort during the work":        {working, commands{published.Abort}, 20 * time.Second, "aborted by"},
		"a pause keeps the apply running": {locking, commands{published.Pause, published.Resume}, locking + betweenCommands, "<nil>"},
		"a pause can end with an abort":   {working, commands{published.Pause, published.Abort}, working + betweenCommands, "aborted by"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, err := store.Open(t.Context(), store.Config{URL: "file://" + t.TempDir()})
				if err != nil {
					t.Fatal(err)
				}
				l := resource.Lifecycle{Subject: published.Subject{Store: s, ID: "web"}}
				l.Events = func(rolling.Event) {}
				work := func(ctx context.Context) error { return rolling.Sleep(ctx, 10*time.Second) }
				started := time.Now()
				ended := make(chan error, 1)
				go func() { ended <- l.Do(t.Context(), resource.Steps{LockAndRead: work, Run: work}) }()

				for i, command := range c.commands {
					time.Sleep(time.Until(started.Add(c.at + time.Duration(i)*betweenCommands + time.Millisecond)))
					running, err := published.RunningRollouts(t.Context(), s)
					if len(running) != 1 {
						t.Fatalf("no apply is left for %s: %v", command, err)
					}
					if request, err := published.Ask(t.Context(), s, running[0], command, time.Second); err != nil || request.Refused {
						t.Errorf("%s got %q and %v", command, request.Answer, err)
					}
				}
				err = <-ended
				if took := time.Since(started); took < c.endsAfter || took > c.endsAfter+2*time.Second || !strings.Contains(fmt.Sprint(err), c.err) {
					t.Errorf("the apply ended after %s with %v, want %s and %q", took, err, c.endsAfter, c.err)
				}
			})
		})
	}
}
