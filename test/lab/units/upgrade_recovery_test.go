//go:build lab

package units

import (
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
	"terraform.local/rolling/terraform-provider-rolling/test/support/lockserver"
)

// live is an upgrade that needs no reboot.
var live = set{"reboot": "never", upgradeScript: install + "systemctl restart " + name + "\n"}

// withScript is live, with more before and after it.
func withScript(before, after string) set {
	return live.And(set{upgradeScript: before + "\n" + live[upgradeScript].(string) + after})
}

func TestLabAnUnfinishedHostGoesByWindowAndBudget(t *testing.T) {
	e, lock := newEstate(oneLab(t, hostlab.Trixie, 2)), lockserver.Start(t, lockserver.Airlock, 2)
	e.edit(live, set{"fleet_lock.url": lock.URL, "script.read_version": "cat " + installed})
	// A shutdown that is only scheduled excuses no failure.
	e.fail(withScript("shutdown -r --no-wall +9", "exit 7"), "exit status 7")
	e.sh(0, "shutdown -c --no-wall")

	e.MustSucceed(e.apply(closedWindow(), set{"rollout.when_closed": "defer"}), "Work is deferred", "0 keeps its lock")
	e.wantStatus("failed", "ready")

	// With the other host down, that is the one to mend, and this one stays up.
	e.sh(1, "systemctl stop "+name)
	fewest := e.probe()
	e.apply(set{"window": nil})
	equal(t, "fewest serving", fewest(), 1)
	e.wantRuns("2 2", "2")
	equal(t, "holders", lock.Holders(), nil)
}

func TestLabAHostWhoseVersionCannotBeReadIsMended(t *testing.T) {
	e := newEstate(oneLab(t, hostlab.Bookworm, 1))
	e.edit(live, set{"script.read_version": "cat /run/t-web/index.html"})
	e.fail(set{"version": "bad", "health.timeout": "2s"}, "check the new version: read_version", "No such file")
	e.apply()
	e.wantRuns("bad 2")
}

func TestLabAnUpgradeThatCannotStartYet(t *testing.T) {
	e := newEstate(oneLab(t, hostlab.Bookworm, 2))
	e.apply(live, set{"version": "1"})
	e.edit(e.on(0), set{"version": "2", "rollout.when_closed": "wait"})

	// It is installed anew after the plan, with the same host key and version.
	plan := e.SavePlan()
	e.sh(0, "tr -d - </proc/sys/kernel/random/uuid >/run/t-web/machine-id; mount --bind /run/t-web/machine-id /etc/machine-id")
	result := e.Apply(plan.Path)
	e.sh(0, "umount /etc/machine-id")
	e.MustFail(result, "The plan is stale", "Host 0 has changed")

	// Should the test be killed, the next lease leaves this link with no target.
	e.sh(0, `cd /etc/t-os; printf '#!/bin/sh\necho no bus >&2; exit 1\n' >run; chmod 755 run; ln -sf /etc/t-os/run /usr/local/bin/systemd-run`)
	e.fail(nil, "0: start the upgrade to 2", "no bus")
	e.wantOutput(0, "rm /usr/local/bin/systemd-run; test -e /var/lib/rolling/upgrade/marker || echo unmarked", "unmarked")
	// The host that the failed apply was to drop is still as it was last seen.
	e.wantStatus("unproven", "ready")

	// The limit must outlast the login, the lock and the reading of the host.
	e.fail(closedWindow().And(set{"timeouts.update": "10s"}), "The rollout timed out")
	e.wantRuns("", "")
	e.waitsForWindow(func(window set) { e.apply(window) })
	e.wantRuns("2", "")
}

func TestLabTwoUpgradesTakeTurns(t *testing.T) {
	e, lock := newEstate(oneLab(t, hostlab.Bookworm, 2)), lockserver.Start(t, lockserver.Airlock, 1)
	e.edit(set{"fleet_lock.url": lock.URL})
	agent := e.config.With(set{"version": "7", "script.read_version": "cat /etc/t-os/agent 2>/dev/null || echo 0", upgradeScript: "echo $ROLLING_VERSION >/etc/t-os/agent"})
	unit := defaults.With(set{"hosts": e.config["hosts"], "name": "t-other.service", "content": service("sleep 1000")}, noProbe)
	e.extra = agent.Resource("rolling_host_upgrade", "agent") + unit.Resource("rolling_unit", "other")
	fewest := e.probe()
	e.apply()
	equal(t, "fewest serving", fewest(), 1)
	e.wantRuns("2", "2")
	equal(t, "agents", e.shAll("cat /etc/t-os/agent"), []string{"7", "7"})

	// One's failure is not the other's to settle, or to build on.
	e.edit(set{"version": "3"})
	e.fail(set{upgradeScript: "exit 7"}, "exit status 7")
	e.MustPlanNothing("-target=rolling_host_upgrade.agent")
	e.extra = agent.With(set{"version": "8"}).Resource("rolling_host_upgrade", "agent")
	e.edit()
	e.MustFail(e.Apply("-target=rolling_host_upgrade.agent"), "Another upgrade is unfinished", "host 0 to 3", "release its lock (rolling:upgrade:0:")
	equal(t, "slots held", len(lock.Holders()), 1)
}

func TestLabAScriptsOwnProcesses(t *testing.T) {
	e := newEstate(oneLab(t, hostlab.Trixie, 1))
	// needrestart would restart the unit that runs apt, and a script may leave a daemon behind.
	e.apply(withScript(`! systemctl restart --no-block "$(basename "$(cut -d: -f3 /proc/self/cgroup | tail -n 1)")"; sleep 1`, "setsid sleep 100 &"))

	e.edit(set{"version": "3"})
	e.fail(withScript("echo $$ >/etc/t-os/pid; sleep 1000", "").And(set{"script.timeout": "1s"}), "still running after 1s, as rolling-upgrade-", "systemctl kill")
	e.sh(0, "systemctl kill 'rolling-upgrade-*'")
	e.fail(nil, "the script was killed")
	e.wantOutput(0, "test -d /proc/$(cat /etc/t-os/pid) || echo gone", "gone")

	// A reboot that someone has scheduled for the night is not the one that is due.
	before := e.boots()
	e.sh(0, "shutdown -r --no-wall +600")
	e.apply(live, set{"reboot": "always"})
	e.wantRebooted(before, 0)
	e.wantRuns("2 3")
}

func TestLabALostReplyToALaunch(t *testing.T) {
	e := newEstate(oneLab(t, hostlab.Bookworm, 1))
	door, change := e.behindDoor(0)
	e.apply(change, live)
	// The launch has to wait, so the earlier script's status is all that there is to find.
	e.edit(set{"version": "3", "hook.when": "before_stop", "hook.on": "member", "hook.run": `
systemd-run --quiet --collect --unit=t-busy flock /var/lib/rolling/busy sleep 1000
while flock -n /var/lib/rolling/busy true; do sleep 0.1; done`})
	apply := e.startUntil(atStep("0", "start the upgrade to 3"))
	e.sh(0, "until pgrep -f '^flock -w 120' >/dev/null; do sleep 0.1; done")
	from := len(e.Events())
	door.cut()
	e.await(apply, from, atStep("0", "wait for the upgrade"))
	e.sh(0, "sleep 1; systemctl stop t-busy")
	e.MustSucceed(e.Wait(apply))
	e.wantRuns("2 3")
}

func TestLabAMachineThatIsGoneLosesItsLock(t *testing.T) {
	e, lock := newEstate(oneLab(t, hostlab.Trixie, 2)), lockserver.Start(t, lockserver.Airlock, 1)
	door, change := e.behindDoor(0)
	hosts := change["hosts"].(map[string]any)
	delete(hosts, "1")
	e.apply(change, live, set{"version": "1", "fleet_lock.url": lock.URL, "fleet_lock.timeout": "5s"})

	// It is installed anew at its address.
	e.edit(set{"version": "2"})
	e.fail(set{upgradeScript: "exit 7"}, "0 keeps its lock")
	door.lead(e.hosts[1].Address)
	hosts["0"].(map[string]any)["host_key"] = e.hosts[1].HostKey
	e.apply()
	equal(t, "holders after the reinstall", lock.Holders(), nil)

	// It vanishes in a killed apply, so that its hold is on no record, and is removed.
	e.edit(set{"version": "3", upgradeScript: "sleep 1000"})
	apply := e.startUntil(atStep("0", "wait for the upgrade"))
	_ = apply.SignalGroup(syscall.SIGKILL)
	<-apply.Gone()
	door.lead("")
	equal(t, "slots held after the kill", len(lock.Holders()), 1)
	e.edit(set{"hosts": dict{}})
	e.MustApply("-lock=false")
	equal(t, "holders after the removal", lock.Holders(), nil)
	e.MustPlanNothing()
}

func TestLabAHostThatIsUpgradedWhileItWaitsIsLeftAlone(t *testing.T) {
	e, lock := newEstate(oneLab(t, hostlab.Bookworm, 1)), lockserver.Start(t, lockserver.Poseidon, 1)
	lock.Hold("another")
	e.edit(set{"fleet_lock.url": lock.URL})
	apply := e.startUntil(ofType("blocked"))
	e.sh(0, "echo 2 >"+installed+"; systemctl restart "+name)
	lock.Release("another")
	e.MustSucceed(e.Wait(apply))
	e.wantRuns("")
	equal(t, "holders", lock.Holders(), nil)
}
