package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// fileAlarm fires while the module's directory has the file "errors".
var fileAlarm = set{"alarm.name": "errors", "alarm.run": "! cat errors", "alarm.interval": "100ms"}

func (f *fleet) raiseErrors() { f.WriteFile("errors", "7% of checkouts fail") }
func (f *fleet) endErrors()   { f.ok(os.Remove(filepath.Join(f.Dir, "errors"))) }

// startBake edits, and returns an apply that has begun its bake.
func (f *fleet) startBake(changes ...set) *harness.Process {
	f.t.Helper()
	f.edit(changes...)
	apply := f.Start("apply", "-auto-approve")
	f.AwaitProgress(apply, "baking for")
	return apply
}

func TestAnAlarmStopsAReleaseAndNothingElse(t *testing.T) {
	t.Parallel()
	f := newFleet(t, sandbox.Options{})
	f.raiseErrors()
	f.apply(fileAlarm, set{"rollout.on_failure": "rollback"})
	before := f.ids()

	f.edit(set{image: "app-v2"})
	result := f.MustFail(f.Apply(), "An alarm stopped the rollout", `alarm "errors" fires`, "7% of checkouts fail", "No member was given the release")
	f.wantUntouched()
	if strings.Contains(result.Progress, "checkouts") {
		t.Errorf("the command's output is in the progress lines:\n%s", result.Progress)
	}

	// The canary raises the errors as it becomes healthy, and is gone before its predecessor is touched.
	f.endErrors()
	f.edit(set{"hook.when": "after_healthy", "hook.run": "touch errors"})
	f.MustFail(f.Apply(), `alarm "errors" fires`)
	f.wantAll("app-v1")
	f.wantReplaced(before)
	f.wantWithin(2, 3)

	// The errors may also begin after a release has succeeded. Its revert, with a repair and a scale-out, goes through.
	f.endErrors()
	f.apply(set{"hook": nil})
	f.raiseErrors()
	f.apply(set{image: "app-v1", "size": 3})
	f.wantAll("app-v1")
	f.apply(set{"member_triggers": dict{"0": "again"}, "alarm.interval": "200ms"})

	// The release that was reverted is a new release again.
	f.edit(set{image: "app-v2"})
	f.MustFail(f.Apply(), "No member was given the release")
	f.destroy()
	f.wantNothingLeft(0, 0)
}

func TestAReleaseIsNotGoodBeforeItsBakeEnds(t *testing.T) {
	t.Parallel()
	f := running(t)
	// The state has neither the alarm nor the bake when the apply is killed.
	apply := f.startBake(fileAlarm, set{image: "app-v2", "rollout.bake_time": "5m", "rollout.on_failure": "rollback"})
	f.ok(apply.SignalGroup(syscall.SIGKILL))
	<-apply.Gone()

	apply = f.startBake()
	f.wantUntouched()
	f.raiseErrors()
	f.MustFail(f.Wait(apply), `alarm "errors" fires`)
	f.wantAll("app-v1")
	f.wantWithin(2, 3)

	// After a halt in the bake, the next apply replaces nothing and bakes again.
	f.endErrors()
	apply = f.startBake(set{"rollout.on_failure": "halt"})
	f.raiseErrors()
	f.MustFail(f.Wait(apply), `alarm "errors" fires`)
	f.wantAll("app-v2")
	f.endErrors()
	result := f.apply(set{"rollout.bake_time": "300ms"})
	f.wantUntouched()
	if !result.Says("no member changes; bake for 300ms") || !strings.Contains(result.Progress, "the bake has passed") {
		t.Errorf("the apply has not baked:\n%s\n%s", result, result.Progress)
	}
	f.MustPlanNothing()
}

// internal/metric compares such answers with those of a real Prometheus.
func TestAQueryIsTriedAtPlanTime(t *testing.T) {
	t.Parallel()
	const token = "t0ken-for-metrics"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		series := ""
		switch query := r.URL.Query().Get("query"); {
		case r.Header.Get("Authorization") != "Bearer "+token:
			w.WriteHeader(http.StatusUnauthorized)
		case query == "sum(":
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"status":"error","error":"unclosed left parenthesis"}`)
			return
		case query == "errors":
			series = `{"value":[1,"0"]},{"value":[1,"0"]}`
		}
		_, _ = io.WriteString(w, `{"status":"success","data":{"resultType":"vector","result":[`+series+`]}}`)
	}))
	defer server.Close()
	f := running(t)
	alarm := set{
		"alarm.prometheus_url": server.URL, "alarm.headers": dict{"Authorization": "Bearer " + token},
		"alarm.query": "sum(errors)", "alarm.above": 0.05, "alarm.unreadable_timeout": "300ms",
	}
	f.refuse(alarm.And(set{
		"alarm.query":             "sum(",
		"alarm[1].prometheus_url": server.URL, "alarm[1].headers": alarm["alarm.headers"], "alarm[1].query": "errors", "alarm[1].below": 1,
	}), "Invalid alarm[0].query", "unclosed left parenthesis", "Invalid alarm[1].query", "gives 2 series")
	f.refuse(set{
		"alarm[0].prometheus_url": server.URL + "/api/v1/query", "alarm[0].query": "up",
		"alarm[1].run": "true", "alarm[1].query": "up", "alarm[1].above": 1, "alarm[1].below": 2,
		"rollout.bake_time": "10m", "timeouts.update": "10m",
	}, "give the server's base URL", "Set above or below", "It goes with prometheus_url", "would always fire", "could end its bake")

	// No data only warns at plan time, and is no pass at apply time.
	f.edit(alarm, set{image: "app-v2"})
	result := f.MustFail(f.Apply(), "alarm[0] could not be read for 300ms: the query gives no data")
	f.wantUntouched()
	if !result.Says("Cannot read alarm[0]") || strings.Contains(result.Output+result.Progress, token) {
		t.Errorf("want a warning and no token:\n%s\n%s", result, result.Progress)
	}
}
