package hosts

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// watched has an alarm that fires while the module's directory has the file "errors", and a bake that outlasts the test.
var watched = set{"alarm.run": "test ! -e errors", "alarm.interval": "100ms", "rollout.bake_time": "5m"}

const fires = "alarm[0] fires"

func (f *fleet) raiseErrors() { f.WriteFile("errors", "") }

func (f *fleet) endErrors() {
	f.t.Helper()
	if err := os.Remove(filepath.Join(f.Dir, "errors")); err != nil {
		f.t.Fatal(err)
	}
}

// startBake edits, and returns an apply that has begun its bake.
func (f *fleet) startBake(changes ...set) *harness.Process {
	f.t.Helper()
	f.edit(changes...)
	apply := f.Start("apply", "-auto-approve")
	f.AwaitProgress(apply, "baking for")
	return apply
}

func (f *fleet) killInBake(changes ...set) {
	f.t.Helper()
	apply := f.startBake(changes...)
	if err := apply.SignalGroup(syscall.SIGKILL); err != nil {
		f.t.Fatal(err)
	}
	<-apply.Gone()
}

func TestAUnitIsRolledBackFromItsBake(t *testing.T) {
	onFleet(t, "rolling_unit", func(_ *testing.T, f *fleet) {
		f.hosts = f.hosts[:1]
		version := func(v string) set { return set{"content": service("VERSION=" + v)} }
		f.raiseErrors()
		f.apply(f.hostsAndHealth(""), watched, set{"name": web, "rollout.on_failure": "rollback"}, version("1"))
		f.endErrors()

		f.killInBake(version("2"))
		apply := f.startBake()
		f.raiseErrors()
		f.MustFail(f.Wait(apply), fires)
		f.wantRunning(web, "Environment=VERSION=1")
		f.wantCounts("restart "+web, 3)

		f.endErrors()
		f.apply(set{"rollout.bake_time": "100ms"})
		f.raiseErrors()
		f.apply(version("1"))
		f.wantRunning(web, "Environment=VERSION=1")
	})
}

func TestAReleaseHasOneBakeForAllWorkloads(t *testing.T) {
	onFleet(t, "rolling_release", func(_ *testing.T, f *fleet) {
		f.hosts = f.hosts[:1]
		f.hosts[0].AddService(web, service("WEB_IMAGE=example.test/web:1"))
		f.hosts[0].AddService(api, service("API_IMAGE=example.test/api:1"))
		release := func(tag string) set {
			config := set{}
			for workload, name := range map[string]string{"workload[0].": "web", "workload[1].": "api"} {
				config = config.With(f.hostsAndHealth(workload), set{
					workload + "name": name + ".service", workload + "container.name": name,
					workload + "container.target": "example.test/" + name + ":" + tag,
				})
			}
			return config
		}
		wantRelease := func(tag string) {
			f.t.Helper()
			f.wantRunning(web, "Environment=WEB_IMAGE=example.test/web:"+tag)
			f.wantRunning(api, "Environment=API_IMAGE=example.test/api:"+tag)
		}
		f.killInBake(release("2"), watched, set{"rollout.on_failure": "rollback"})
		wantRelease("2")
		f.raiseErrors()
		f.wantProgress(f.MustFail(f.Apply(), fires, "Every workload is back"), "rolling back the release")
		wantRelease("1")

		f.endErrors()
		f.wantProgress(f.apply(set{"rollout.bake_time": "100ms"}), "api.service: 1 of 1 updated", "baking for 100ms", "the bake has passed")
		f.raiseErrors()
		f.apply(release("1"))
		wantRelease("1")
		f.edit(release("2"))
		f.MustFail(f.Apply(), fires, "No member was given the release")
		f.wantCounts("restart "+web, 4)
	})
}

func TestAnAlarmHaltsAnUpgrade(t *testing.T) {
	onFleet(t, "rolling_host_upgrade", func(_ *testing.T, f *fleet) {
		for _, host := range f.hosts {
			host.Sh("echo 1 >/etc/version")
		}
		f.edit(f.hostsAndHealth(""), watched, set{
			"version": "2", "reboot": "never",
			"script.read_version": "cat /etc/version",
			"script.upgrade":      `echo "$ROLLING_VERSION" | tee -a /etc/upgrades >/etc/version`,
			"hook.when":           "after_healthy", "hook.run": "touch errors",
		})
		f.MustFail(f.Apply(), fires, "an upgrade cannot be undone", "1 on 1, 1 on 2")

		f.endErrors()
		f.killInBake(set{"hook": nil})
		f.wantProgress(f.apply(set{"rollout.bake_time": "100ms"}), "baking for 100ms", "the bake has passed")
		f.wantOutput("cat /etc/upgrades", "2")
		f.MustPlanNothing()
	})
}
