package hosts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/hosttest"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
)

const web, api = "web.service", "api.service"

func TestAUnitIsCreatedRolledUndoneAndDestroyed(t *testing.T) {
	onFleet(t, "rolling_unit", func(_ *testing.T, f *fleet) {
		version := func(v string) set {
			return set{"content": service("VERSION=" + v), "file.path": "/etc/web/web.conf", "file.content": v}
		}
		f.apply(f.hostsAndHealth(""), set{"name": web}, version("1"))
		f.wantRunning(web, "Environment=VERSION=1")
		f.wantOutput("systemctl show --property=UnitFileState --value "+web, "enabled")

		hook := set{"hook.when": "after_healthy", "hook.on": "member", "hook.run": "echo runs $(cat /etc/web/web.conf) >&2"}
		f.wantProgress(f.apply(version("2"), hook),
			"web.service: 0 of 2 updated, 2 serving", "hook[0] (after_healthy) | runs 2\n", "web.service: 2 of 2 updated, 2 serving\n")
		f.wantRunning(web, "Environment=VERSION=2")
		f.wantCounts("restart "+web, 2, 2)

		for _, host := range f.hosts {
			host.FailStarts("VERSION=bad")
		}
		f.edit(version("bad"))
		f.MustFail(f.Apply(), "Failed with result 'exit-code'")
		f.wantRunning(web, "Environment=VERSION=2")
		f.wantOutput("cat /etc/web/web.conf", "2")
		// The canary was restarted for the change and for the undo, and the other host for neither.
		f.wantCounts("restart "+web, 4, 2)

		f.edit(version("2"))
		f.MustPlanNothing()

		f.wantProgress(f.MustDestroy(), "web.service: 0 of 2 removed\n", "web.service: 2 of 2 removed\n")
		f.wantOutput("systemctl show --property=ActiveState --value "+web, "inactive")
		f.wantOutput("find /etc -name 'web*'; ls /var/lib/rolling/units", "")
	})
}

func TestAReleaseIsAppliedAndRolledBack(t *testing.T) {
	onFleet(t, "rolling_release", func(_ *testing.T, f *fleet) {
		for _, host := range f.hosts {
			host.AddService(web, service("WEB_IMAGE=example.test/web:1"))
			host.AddService(api, service("API_IMAGE=example.test/api:1"))
			host.FailStarts("api:bad")
		}
		move := func(workload, name, current, target string) set {
			return f.hostsAndHealth(workload).And(set{
				workload + "name":              name + ".service",
				workload + "container.name":    name,
				workload + "container.current": "example.test/" + name + ":" + current,
				workload + "container.target":  "example.test/" + name + ":" + target,
			})
		}
		wantSecondRelease := func() {
			f.t.Helper()
			f.wantRunning(web, "Environment=WEB_IMAGE=example.test/web:2")
			f.wantRunning(api, "Environment=API_IMAGE=example.test/api:2")
		}
		f.edit(move("workload[0].", "web", "1", "2"), move("workload[1].", "api", "1", "2"))
		f.applyAsPlanned("update=api.service/0,api.service/1,web.service/0,web.service/1 because=workload",
			"Release of api.service and web.service: this plan updates 4 of 4 units", "1 of 2 for web.service")
		wantSecondRelease()
		f.MustPlanNothing()

		f.edit(move("workload[0].", "web", "2", "3"), move("workload[1].", "api", "2", "bad"), set{"rollout.on_failure": "rollback"})
		result := f.MustFail(f.Apply(), "Failed with result 'exit-code'",
			"Why: workload[0].container[0].target and workload[1].container[0].target changed.", "rolls every unit back")
		f.wantProgress(result,
			"release: web.service: 2 of 2 updated, 2 serving\n", "release: api.service: halting",
			"release: web.service: 2 of 2 rolled back, 2 serving\n")
		wantSecondRelease()
		// The first workload went forward and back on both hosts, and the second only on its canary.
		f.wantCounts("restart "+web, 3, 3)
		f.wantCounts("restart "+api, 3, 1)

		f.edit(move("workload[0].", "web", "7", "8"))
		f.MustFail(f.Apply(), "The hosts do not run what the release expects")
		f.MustDestroy()
		wantSecondRelease()
	})
}

func TestAnUpgradeRebootsEachHostOnce(t *testing.T) {
	onFleet(t, "rolling_host_upgrade", func(_ *testing.T, f *fleet) {
		for _, host := range f.hosts {
			host.AddService(web, service("VERSION=1"))
			host.Sh("echo 1 >/etc/version")
		}
		// The old version shows until a reboot empties /run.
		const readVersion = "cat /run/old-version 2>/dev/null || cat /etc/version"
		f.edit(f.hostsAndHealth(""), set{
			"version":             "2",
			"reboot":              "always",
			"script.read_version": readVersion,
			"script.upgrade":      `cp /etc/version /run/old-version; echo "$ROLLING_VERSION" | tee -a /etc/upgrades >/etc/version`,
		})
		result := f.applyAsPlanned("update=0,1 because=version",
			"Upgrade to 2 on 0 and 1: this plan may update up to 2 of 2 hosts", "An upgrade cannot be undone")
		f.wantProgress(result, "upgrade: 0 of 2 updated, 2 serving\n", "upgrade: 2 of 2 updated, 2 serving\n")
		f.wantOutput(readVersion, "2")
		f.wantOutput("cat /etc/upgrades", "2")
		f.wantCounts("reboot", 1, 1)
		f.wantRunning(web, "Environment=VERSION=1")
		f.MustPlanNothing()
	})
}

func TestTheControllerRepairsAKilledUnit(t *testing.T) {
	onFleet(t, "rolling_unit", func(t *testing.T, f *fleet) {
		key := filepath.Join(t.TempDir(), "key")
		if err := os.WriteFile(key, []byte(hosttest.PrivateKey()), 0o600); err != nil {
			t.Fatal(err)
		}
		f.Setenv("ROLLING_STORE_URL=file://" + t.TempDir())
		f.WriteFile("server", strings.Repeat("1\n", 1<<20))
		f.apply(f.hostsAndHealth(""), set{
			"name": web, "content": service("VERSION=1"), "self_heal": true, "file.path": "/opt/server", "file.source": "server",
		})

		// The store does not hold the program, so the controller must take it from the other host.
		f.hosts[1].Sh("find /opt /var/lib/rolling -size +1M -delete")
		f.hosts[1].Kill(web)
		controller := ctl.Controller(t, f.Environ(),
			"--interval", "1s", "--ssh-user", hosttest.User, "--ssh-key", key, "--ssh-known-hosts", os.DevNull)
		controller.Await(t, 1, `"msg":"repaired"`)
		f.wantRunning(web, "Environment=VERSION=1")
		f.wantOutput("grep -c 1 /opt/server", "1048576")
		f.wantCounts("restart "+web, 1, 2)
		f.MustPlanNothing()
	})
}
