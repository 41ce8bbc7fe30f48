package e2e

import (
	"encoding/json"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

const whenClosed = "rollout.when_closed"

func TestValidateRefusesBadGates(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-hunter2"
	window := func(path string, value any, says string) mistake {
		return mistake{harness.ClosedWindow().And(set{"window[0]." + path: value}), "window[0]." + path, says}
	}
	lock := func(path string, value any, says string) mistake {
		return mistake{set{"fleet_lock.url": "http://127.0.0.1:1"}.And(set{"fleet_lock." + path: value}), "fleet_lock", says}
	}
	mistakes := []mistake{
		window("time_zone", "Europe/Berlim", "not a time zone"),
		window("time_zone", "local", "name the zone"),
		window("start", "25:00", "not a time of day"),
		window("start", "", "not a time of day"),
		window("days", []string{"sat", "mon-fri"}, "not a day"),
		window("days", []string{}, "never open"),
		window("days", []any{nil}, "not a day"),
		window("duration", "3", "not a duration"),
		window("duration", "", "not a duration"),
		window("duration", "0s", "too short"),
		window("duration", "169h", "longer than a week"),
		wrong(whenClosed, "skip", `"defer"`),
		lock("url", "ftp://ops:"+secret+"@127.0.0.1", "http"),
		lock("url", "http://ops:"+secret+"@127.0.0.1/v1/pre-reboot", "base URL"),
		lock("group", "a b", "a b"),
		lock("timeout", "soon", "not a duration"),
		lock("ca_cert", "ca.pem", "no PEM"),
		{set{"fleet_lock.group": "web"}, "fleet_lock", "url"},
		wrong("kubernetes.node_name", "{host}", "not a placeholder"),
		wrong("kubernetes.node_name", "web_{name}", "cannot name a node"),
		wrong("kubernetes.node_name", "web-{slot}", "Two servers"),
		wrong("kubernetes.pod_selector", "a b", "not a label selector"),
		wrong("kubernetes.grace_period", "-1s", "too short"),
		wrong("kubernetes.drain_timeout", "0s", "too short"),
	}
	f := newFleet(t, sandbox.Options{})
	f.writeMistakes(mistakes)
	typed := set{"window[0].days": []string{"Sat", "sunday"}, "window[0].start": "9:00", "window[0].duration": "3h", "window[0].time_zone": "europe/berlin"}
	f.Write(defaults.With(typed).Resource("rolling_group", "web"))
	var report struct{ Diagnostics []diagnostic }
	f.ok(json.Unmarshal([]byte(f.MustFail(f.Run("validate", "-json")).Stdout), &report))
	f.wantErrors(mistakes, report.Diagnostics)
	for _, d := range report.Diagnostics {
		if d.Range.Filename == "main.tf" || reveals(harness.Literal(d), 1, secret) {
			t.Errorf("an error is about good input, or echoes a secret: %+v", d)
		}
	}
}

func TestAClosedWindowFailsOrDefers(t *testing.T) {
	t.Parallel()
	f := running(t, set{"size": 3}, harness.ClosedWindow())
	before := f.ids()
	f.cloud.DeleteServer(before[1])
	f.edit(set{image: "app-v2", "size": 2})
	f.MustSucceed(f.Run("plan"), "fails the apply", "None is open until")
	f.MustFail(f.Apply(), "needs a maintenance window", "the next opens on", "when_closed")
	equal(t, "servers deleted", f.requests(deletesServer), nil)
	f.wantBuilt(1)

	f.edit(set{whenClosed: "defer"})
	f.MustSucceed(f.Apply(), "deferred to a maintenance window")
	f.wantUntouched()
	equal(t, "pending", f.State().Pending, 2)
	equal(t, "the member that waits", f.ids()[0], before[0])

	f.apply(harness.OpenWindow())
	f.wantBuilt(1)
	f.wantAll("app-v2")
	equal(t, "pending", f.State().Pending, 0)
}
