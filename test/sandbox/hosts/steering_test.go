package hosts

import (
	"os"
	"path/filepath"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// applyUntilFirstHook applies a change, and returns while the first host is in its after_healthy hook.
// That hook ends once there is a file named go-on. Any later hook ends at once.
func (f *fleet) applyUntilFirstHook(change set) (wait func() harness.Result) {
	f.t.Helper()
	// Building rollingctl later would count against the hook's timeout.
	ctl.Path(f.t)
	f.Setenv("ROLLING_STORE_URL=file://" + f.t.TempDir())
	f.edit(change, set{
		"hook.when": "after_healthy",
		"hook.run":  "[ -e reached ] && exit; touch reached; until [ -e go-on ]; do sleep 0.1; done",
	})
	apply := f.Start("apply", "-auto-approve")
	ctl.Eventually(f.t, "the first host is healthy", func() bool {
		select {
		case <-apply.Exited():
			f.t.Fatalf("the apply ended early: %s", f.Wait(apply))
		default:
		}
		_, err := os.Stat(filepath.Join(f.Dir, "reached"))
		return err == nil
	})
	return func() harness.Result { return f.Wait(apply) }
}

// abortAtFirstHost applies a change, and aborts it with a rollback. The abort must end the first host's hook.
func (f *fleet) abortAtFirstHost(name string, change set) {
	f.t.Helper()
	wait := f.applyUntilFirstHook(change)
	f.MustSucceed(ctl.Run(f.t, f.Environ(), "abort", "--rollback", name), "It rolls back")
	f.MustFail(wait(), "The rollout was aborted", "given up")
}

func TestAPauseHoldsTheNextHost(t *testing.T) {
	onFleet(t, "rolling_unit", func(t *testing.T, f *fleet) {
		f.apply(f.hostsAndHealth(""), set{"name": web, "content": service("VERSION=1")})
		wait := f.applyUntilFirstHook(set{"content": service("VERSION=2")})
		f.MustSucceed(ctl.Run(t, f.Environ(), "pause", web), "It is paused")
		f.WriteFile("go-on", "")
		ctl.Start(t, f.Environ(), "status", "--watch", "--json").Await(t, 1, `"stage":"paused"`)
		f.wantCounts("restart "+web, 2, 1)
		f.MustSucceed(ctl.Run(t, f.Environ(), "resume", web), "It goes on")
		f.MustSucceed(wait())
		f.wantRunning(web, "Environment=VERSION=2")
	})
}

func TestAnAbortRollsAUnitBack(t *testing.T) {
	onFleet(t, "rolling_unit", func(_ *testing.T, f *fleet) {
		f.apply(f.hostsAndHealth(""), set{"name": web, "content": service("VERSION=1")})
		f.abortAtFirstHost(web, set{"content": service("VERSION=2")})
		f.wantRunning(web, "Environment=VERSION=1")
		f.wantCounts("restart "+web, 3, 1)
	})
}

func TestAnAbortRollsAReleaseBack(t *testing.T) {
	onFleet(t, "rolling_release", func(_ *testing.T, f *fleet) {
		for _, host := range f.hosts {
			host.AddService(web, service("WEB_IMAGE=example.test/web:1"))
		}
		f.abortAtFirstHost("release", f.hostsAndHealth("workload.").And(set{
			"workload.name": web, "workload.container.name": "web",
			"workload.container.current": "example.test/web:1", "workload.container.target": "example.test/web:2",
		}))
		f.wantRunning(web, "Environment=WEB_IMAGE=example.test/web:1")
	})
}

func TestAnAbortHaltsAnUpgrade(t *testing.T) {
	onFleet(t, "rolling_host_upgrade", func(t *testing.T, f *fleet) {
		for _, host := range f.hosts {
			host.Sh("echo 1 >/etc/version")
		}
		wait := f.applyUntilFirstHook(f.hostsAndHealth("").And(set{
			"version": "2", "reboot": "always",
			"script.read_version": "cat /etc/version", "script.upgrade": `echo "$ROLLING_VERSION" >/etc/version`,
		}))
		f.MustSucceed(ctl.Run(t, f.Environ(), "abort", "--rollback", "upgrade"), "no way back")
		f.WriteFile("go-on", "")
		f.MustFail(wait(), "The rollout was aborted")
		f.wantCounts("reboot", 1, 0)
	})
}
