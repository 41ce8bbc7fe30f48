//go:build lab

package units

import (
	"fmt"
	"slices"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

// In these tests a change breaks something on the host that the resource does not watch.

// writeUnit is a script that installs a unit by hand.
func writeUnit(path, content string) string {
	return fmt.Sprintf("mkdir -p \"$(dirname %[1]s)\"; printf '%%s\\n' %[2]s >%[1]s; systemctl daemon-reload\n", path, word(content))
}

const (
	etcUnits = "/etc/systemd/system/"
	atBoot   = "[Install]\nWantedBy=multi-user.target\n"
)

// enableByHand starts a service that no resource manages.
func (f *fleet) enableByHand(unit, content string) {
	f.t.Helper()
	f.shAll(writeUnit(etcUnits+unit, content+atBoot) + "systemctl --quiet enable --now " + unit)
}

func (f *fleet) wantEverywhere(script, want string) {
	f.t.Helper()
	equal(f.t, script, f.shAll(script), slices.Repeat([]string{want}, len(f.hosts)))
}

// needsWeb is a service that is restarted with the unit, and that fails once the unit answers "bad".
var needsWeb = "[Unit]\nRequires=t-web.service\nAfter=t-web.service\n" + service("! grep -q bad /run/t-web/index.html && exec sleep 600")

func TestLabAServiceThatAChangeBreaksStopsItAtTheCanary(t *testing.T) {
	eachLab(t, 2, func(_ *testing.T, f *fleet) {
		f.apply()
		f.enableByHand("t-other.service", needsWeb)
		// These were broken before, and one keeps restarting by design.
		f.enableByHand("t-dead.service", service("exit 1"))
		f.enableByHand("t-worker.service", "[Unit]\nStartLimitIntervalSec=0\n"+service("sleep 0.3", "Restart=always", "RestartSec=1"))
		f.shAll("until [ $(systemctl show -P NRestarts t-worker) -gt 0 ]; do sleep 0.1; done")
		before := f.runs()
		f.fail(longHold.And(set{"content": web("bad")}), "t-other.service is failed", "it ran before this change", "health.ignore_units", "2 of 2 hosts ready")
		f.wantRestarted(before, 0)
		f.wantServing("v1")
		f.wantEverywhere("systemctl is-active t-other", "active")

		f.apply(set{"health.ignore_units": []string{"t-oth*"}, "health.min_healthy_time": "1s"})
		f.wantServing("bad")
	})
}

func TestLabAReleaseAndAGroupCheckTheOtherServices(t *testing.T) {
	t.Parallel()
	t.Run("release", func(t *testing.T) {
		s := newShop(oneLab(t, hostlab.Bookworm, 2))
		s.enableByHand("t-other.service", "[Unit]\nRequires=t-ui.service\nAfter=t-ui.service\n"+service("grep -q p1 /run/t-ui/index.html && exec sleep 600"))
		s.edit(set{"workload[1]": nil, "workload[0].health.min_healthy_time": longHold["health.min_healthy_time"]})
		s.MustFail(s.Apply(), "t-other.service is failed", "t-ui.service at its targets on 0 of 2 hosts")
		s.wantRunning("p1 1", "a")
		s.wantEverywhere("systemctl is-active t-other", "active")
	})
	t.Run("group", func(t *testing.T) {
		g := newGroup(oneLab(t, hostlab.Trixie, 2), "console")
		g.apply(set{"rollout.max_unavailable": 1})
		g.enableByHand("t-other.service", needsWeb)
		g.edit(set{content: web("bad")}, longHold)
		g.MustFail(g.Apply(), "t-other.service is failed", "2 of 2 members ready")
		g.wantAll("v1")
		g.wantEverywhere("systemctl is-active t-other", "active")
	})
}

func TestLabAnUpgradeThatBreaksAServiceStopsAtTheCanary(t *testing.T) {
	eachLab(t, 2, func(_ *testing.T, f *fleet) {
		// This unit is managed, runs, and does not start at boot.
		other := f.neighbour()
		other.apply(noProbe, set{"name": "t-manual.service", "content": service("exec sleep 600"), "enabled": false})
		e := newEstate(f)
		e.enableByHand("t-old.service", service("grep -qx 1 "+installed+" && exec sleep 600"))
		boots := e.boots()
		e.fail(set{"health.http": nil}, "t-old.service is failed", "health.ignore_units", "1 unproven")
		e.wantRebooted(boots, 0)
		// The next apply still knows what ran before the reboot.
		e.fail(set{"health.http": nil}, "t-old.service is failed")

		e.apply(set{"health.http": nil, "health.ignore_units": []string{"t-old.service"}})
		e.wantRuns("2", "2")
		other.MustPlanNothing()
	})
}

func TestLabAHostWhoseOtherUnitIsDownUsesUpTheBudget(t *testing.T) {
	eachLab(t, 3, func(t *testing.T, f *fleet) {
		etcd, app := f.neighbour(), f.neighbour()
		etcd.apply(noProbe, set{"name": "t-etcd.service", "content": service("exec sleep 600")})
		app.apply(noProbe, set{"name": "t-app.service", "content": service("exec sleep 600")})
		f.sh(1, "systemctl stop t-etcd")

		e := newEstate(f)
		e.config = e.config.With(set{upgradeScript: install, "reboot": "never", "script.read_version": "cat " + installed})
		e.fail(set{"health.timeout": "3s"}, "the rollout was blocked", "t-etcd.service is inactive")
		e.wantRuns("", "2", "")
		e.apply(set{"rollout.max_unavailable": 2})
		e.wantRuns("2", "2", "2")

		const run = "systemctl show -P InvocationID t-app"
		before := f.shAll(run)
		app.fail(set{"triggers": dict{"again": "1"}, "health.timeout": "3s"}, "the rollout was blocked", "t-etcd.service is inactive")
		after := f.shAll(run)
		equal(t, "untouched hosts", []string{after[0], after[2]}, []string{before[0], before[2]})
	})
}

// wantLogins checks from outside, on new connections, that every host lets the user in and gives sudo.
func (f *fleet) wantLogins() {
	f.t.Helper()
	for _, host := range f.hosts {
		f.lab.HangUp(host)
	}
	f.wantEverywhere("id -un", "root")
}

// mayLockOut mends the hosts after a test that has failed.
func (f *fleet) mayLockOut() {
	f.t.Cleanup(func() {
		for _, host := range f.hosts {
			f.lab.Enter(f.t, host, `rm -rf /etc/sudoers.d/t-* /etc/sudoers.d/zz-t /etc/ssh/sshd_config.d/t-* /etc/systemd/system/ssh.service /etc/systemd/system/ssh.service.d
systemctl daemon-reload; systemctl reset-failed; systemctl --quiet enable ssh; systemctl restart ssh`)
		}
	})
}

func TestLabLosingSudoIsUndone(t *testing.T) {
	eachLab(t, 2, func(_ *testing.T, f *fleet) {
		f.mayLockOut()
		f.apply(set{"file.path": "/etc/sudoers.d/zz-t", "file.content": "# nothing\n", "file.mode": "0440", "health.min_healthy_time": "1s"})
		f.fail(set{"file.content": f.lab.User + " ALL=(ALL) !ALL\n"}, "a new login fails", "sudo", "2 of 2 hosts ready")
		f.wantLogins()
	})
}

func TestLabAnUpgradeWaitsForAnInhibitorAndRebootsInFull(t *testing.T) {
	eachLab(t, 1, func(_ *testing.T, f *fleet) {
		e := newEstate(f)
		e.sh(0, `systemd-run --quiet --unit t-backup systemd-inhibit --what=shutdown --mode=block --who=backup --why=copying sleep 600
until systemd-inhibit --list | grep -q copying; do sleep 0.1; done`)
		boots := e.boots()
		e.config = e.config.With(set{upgradeScript: install})
		e.fail(set{"reboot_timeout": "2s"}, `is still held by "backup"`, "copying")
		e.wantRebooted(boots)
		e.wantRuns("")

		// With this mount, systemd 257 takes a reboot to mean a soft one, which keeps the boot id.
		e.sh(0, "mkdir -p /run/nextroot; mount --rbind --make-rprivate / /run/nextroot")
		apply := e.startUntil(ofType("blocked"))
		e.sh(0, "systemctl stop t-backup")
		e.lab.HangUp(e.hosts[0])
		e.MustSucceed(e.Wait(apply))
		e.wantRebooted(boots, 0)
	})
}
