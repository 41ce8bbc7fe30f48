package hosts

import (
	"os"
	"path/filepath"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
)

// abortAtFirstHost applies a change, and aborts it with a rollback while the first host is in flight.
func (f *fleet) abortAtFirstHost(name, answer string, change set) {
	f.t.Helper()
	f.Setenv("ROLLING_STORE_URL=file://" + f.t.TempDir())
	f.edit(change, set{
		"hook.when": "after_healthy",
		"hook.run":  "touch reached; until [ -e go-on ]; do sleep 0.1; done",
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
	f.MustSucceed(ctl.Run(f.t, f.Environ(), "abort", "--rollback", name), answer)
	f.WriteFile("go-on", "")
	f.MustFail(f.Wait(apply), "The rollout was aborted")
}

func TestAnAbortRollsAUnitBack(t *testing.T) {
	onFleet(t, "rolling_unit", func(_ *testing.T, f *fleet) {
		f.apply(f.hostsAndHealth(""), set{"name": web, "content": service("VERSION=1")})
		f.abortAtFirstHost(web, "It rolls back", set{"content": service("VERSION=2")})
		f.wantRunning(web, "Environment=VERSION=1")
		f.wantCounts("restart "+web, 3, 1)
	})
}

func TestAnAbortRollsAReleaseBack(t *testing.T) {
	onFleet(t, "rolling_release", func(_ *testing.T, f *fleet) {
		for _, host := range f.hosts {
			host.AddService(web, service("WEB_IMAGE=example.test/web:1"))
		}
		f.abortAtFirstHost("release", "It rolls back", f.hostsAndHealth("workload.").And(set{
			"workload.name": web, "workload.container.name": "web",
			"workload.container.current": "example.test/web:1", "workload.container.target": "example.test/web:2",
		}))
		f.wantRunning(web, "Environment=WEB_IMAGE=example.test/web:1")
	})
}

func TestAnAbortHaltsAnUpgrade(t *testing.T) {
	onFleet(t, "rolling_host_upgrade", func(_ *testing.T, f *fleet) {
		for _, host := range f.hosts {
			host.Sh("echo 1 >/etc/version")
		}
		f.abortAtFirstHost("upgrade", "no way back", f.hostsAndHealth("").And(set{
			"version": "2", "reboot": "always",
			"script.read_version": "cat /etc/version", "script.upgrade": `echo "$ROLLING_VERSION" >/etc/version`,
		}))
		f.wantCounts("reboot", 1, 0)
	})
}
