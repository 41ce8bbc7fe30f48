package controller

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// slotTime is how long the replacement of one member takes.
const slotTime = bootTime + drainTime

func (w *tier) rollout() store.Record[published.Rollout] {
	w.t.Helper()
	running, err := published.RunningRollouts(w.t.Context(), w.store)
	if err != nil || len(running) != 1 {
		w.t.Fatalf("the running applies are %v (%v)", running, err)
	}
	return running[0]
}

// steer demands an answer within a second.
func (w *tier) steer(command published.Command, answer string) {
	w.t.Helper()
	request, err := published.Ask(w.t.Context(), w.store, w.rollout(), command, time.Second)
	if err != nil || !strings.Contains(request.Answer, answer) {
		w.t.Fatalf("%s got the answer %q (%v), want %q", command, request.Answer, err, answer)
	}
}

func (w *tier) wantStage(stage published.Stage, done int) {
	w.t.Helper()
	if got := w.rollout().Value.Progress; got.Stage != stage || got.Done != done {
		w.t.Fatalf("the progress is %+v, want %s with %d done", got, stage, done)
	}
}

func (w *tier) wantNoRollout() {
	w.t.Helper()
	if records, err := published.Rollouts.List(w.t.Context(), w.store); len(records) > 0 || err != nil {
		w.t.Errorf("the store still has %v (%v)", records, err)
	}
}

func TestAPauseFinishesTheMemberInFlightAndStopsEveryClock(t *testing.T) {
	withTier(t, fixedSpec(v1, 3), func(w *tier) {
		const limit = 4 * slotTime
		spec := fixedSpec(v2, 3)
		spec.Policy.Timeout = limit / 2
		ctx, cancel := report.WithTimeLimit(w.t.Context(), limit)
		defer cancel()
		plan := w.plan(spec)
		wait := w.inBackground(func() error { return w.operate(ctx, plan, (*group.Operation).Update) })

		time.Sleep(bootTime / 2)
		w.steer(published.Resume, "not paused")
		w.steer(published.Pause, "It is paused")
		w.wantStage(published.Pausing, 0)
		time.Sleep(limit + slotTime)
		w.wantServers("v2 v1 v1")
		w.wantStage(published.Paused, 1)
		w.wantHistory("has run rollingctl pause")
		w.wantHistory("1 of 3 replaced")

		w.steer(published.Resume, "goes on")
		w.must(wait())
		w.wantServers("v2 v2 v2")
		w.wantNoRollout()

		time.Sleep(limit)
		if cause := context.Cause(ctx); !errors.Is(cause, report.ErrTimeout) {
			w.t.Errorf("after the pause, the limit has not come: %v", cause)
		}
	})
}

func TestATimeoutNamesTheWindowThatTheApplyAwaited(t *testing.T) {
	withTier(t, fixedSpec(v1, 1), func(w *tier) {
		// The fake clock starts on a Saturday.
		spec := fixedSpec(v2, 1)
		spec.Policy.Windows = rolling.Windows{{Days: []time.Weekday{time.Monday}, Length: time.Hour, Zone: time.UTC}}
		spec.Policy.WhenClosed = rolling.Wait
		ctx, cancel := report.WithTimeLimit(w.t.Context(), slotTime)
		defer cancel()
		op := &group.Operation{Change: w.plan(spec), Clients: group.Clients{Cloud: w.cloud}, Access: published.Access{Store: w.store}, ID: w.id}
		op.Events = func(rolling.Event) {}
		err := op.Update(ctx)
		for _, want := range []string{"waiting for a maintenance window", "Monday 2000-01-03 at 00:00 UTC", "raise the limit"} {
			if err == nil || !strings.Contains(err.Error(), want) {
				w.t.Errorf("the apply gave %v, want %q in it", err, want)
			}
		}
		w.wantServers("v1")
	})
}

func TestAnAbortLeavesNoSurplusServer(t *testing.T) {
	for name, c := range map[string]struct {
		after   time.Duration
		paused  bool
		command published.Command
		want    string
	}{
		"while a member starts":           {slotTime + bootTime/2, false, published.Abort, "v2 v1 v1"},
		"while a member leaves":           {bootTime + drainTime/2, false, published.Abort, "v2 v1 v1"},
		"during a pause":                  {bootTime / 2, true, published.Abort, "v2 v1 v1"},
		"with a rollback":                 {slotTime + bootTime/2, false, published.RollBack, "v1 v1 v1"},
		"with a rollback, at the last go": {3*slotTime - drainTime/2, false, published.RollBack, "v1 v1 v1"},
	} {
		t.Run(name, func(t *testing.T) {
			withTier(t, fixedSpec(v1, 3), func(w *tier) {
				w.stopLeader()
				spec := fixedSpec(v2, 3)
				// The command decides, whatever on_failure says.
				spec.Policy.Rollback = c.command == published.Abort
				wait := w.applyInBackground(spec)
				time.Sleep(c.after)
				if c.paused {
					w.steer(published.Pause, "It is paused")
					time.Sleep(slotTime)
				}
				w.steer(c.command, "and fails")
				if !c.paused {
					w.steer(published.Pause, "has aborted it already")
				}
				if err := wait(); err == nil || !strings.Contains(err.Error(), "aborted by "+store.Self("").Person()) {
					w.t.Errorf("the apply ended with %v", err)
				}
				w.wantServers(c.want)
				w.wantNoRollout()
			})
		})
	}
}

func TestAnAbortDoesNotWaitForABuild(t *testing.T) {
	withTier(t, fixedSpec(v1, 2), func(w *tier) {
		w.stopLeader()
		w.cloud.build, w.cloud.drain = 5*time.Minute, 0
		wait := w.applyInBackground(fixedSpec(v2, 2))
		time.Sleep(time.Second)
		w.wantServers("v1 (v2) v1")
		asked := time.Now()
		w.steer(published.Abort, "It halts")
		if err := wait(); err == nil || !strings.Contains(err.Error(), "aborted by") || time.Since(asked) > 5*time.Second {
			w.t.Errorf("after %s, the apply ended with %v", time.Since(asked), err)
		}
		w.wantServers("v1 v1")
	})
}

func TestARequestBindsNoLaterApply(t *testing.T) {
	withTier(t, fixedSpec(v1, 2), func(w *tier) {
		w.stopLeader()
		// This is what a killed apply leaves, if an abort comes before its lease has expired.
		left := &published.Rollout{
			Name: "web", Run: "killed", By: store.Self(published.RoleApply), Request: &published.Request{ID: "1", Command: published.Abort},
		}
		record := store.Record[published.Rollout]{Name: w.id}
		w.must(published.Rollouts.Swap(w.t.Context(), w.store, record, left))
		if running, err := published.RunningRollouts(w.t.Context(), w.store); len(running) > 0 || err != nil {
			w.t.Errorf("a killed apply counts as running: %v, %v", running, err)
		}

		wait := w.applyInBackground(fixedSpec(v2, 2))
		time.Sleep(time.Second)
		record.Value = left
		if _, err := published.Ask(w.t.Context(), w.store, record, published.Abort, time.Second); !errors.Is(err, published.ErrApplyEnded) {
			w.t.Errorf("a request for the killed apply got %v", err)
		}
		w.must(wait())
		w.wantServers("v2 v2")
		w.wantNoRollout()
	})
}
