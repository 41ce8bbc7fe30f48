//go:build lab

package units

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
	"terraform.local/rolling/terraform-provider-rolling/test/support/kubelab"
	"terraform.local/rolling/terraform-provider-rolling/test/support/lockserver"
)

func TestLabAScriptThatRebootsRunsOnceOnEachHost(t *testing.T) {
	eachLab(t, 5, func(t *testing.T, f *fleet) {
		e := newEstate(f)
		before := e.boots()
		fewest := e.probe()
		// The prepare fails unless the host still serves.
		e.apply(set{"script.prepare": "systemctl is-active " + name + "\necho \"$ROLLING_NAME $ROLLING_VERSION\" >/etc/t-os/prepared"})
		equal(t, "fewest serving", fewest(), 4)
		e.wantServing("2")
		e.wantRuns("2", "2", "2", "2", "2")
		e.wantRebooted(before, 0, 1, 2, 3, 4)
		e.wantOutput(3, "cat /etc/t-os/prepared", "3 2")
		e.wantStatus("ready", "ready", "ready", "ready", "ready")
		equal(t, "version in the state", e.State().Members["4"].Version, "2")
		e.MustPlanNothing()

		// A host that has fallen back is the only one that is touched, and a destroy touches none.
		e.sh(2, "echo 1 >"+installed+"; systemctl restart "+name)
		before = e.boots()
		e.MustSucceed(e.apply(), "1 -> 2: update 1 of 5")
		e.MustDestroy()
		e.wantRebooted(before, 2)
		e.wantServing("2")
	})
}

func TestLabAKillDuringARebootRepeatsNothing(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 3)
	e, lock := newEstate(f), lockserver.Start(t, lockserver.Airlock, 2)
	e.sh(0, slowBoot)
	e.sh(1, slowBoot)
	e.edit(set{"fleet_lock.url": lock.URL})
	fewest := e.probe()
	// First with no state, then with one.
	for _, version := range []string{"2", "3"} {
		e.edit(set{"version": version})
		host := map[string]string{"2": "1", "3": "0"}[version]
		apply := e.startUntil(func(event map[string]any) bool { return event["type"] == "rebooting" && event["slot"] == host })
		_ = apply.SignalGroup(syscall.SIGKILL)
		<-apply.Gone()
		equal(t, "slots held after the kill", len(lock.Holders()), 1)
		e.MustApply("-lock=false")
		e.wantServing(version)
	}
	equal(t, "fewest serving", fewest(), 2)
	e.wantRuns("2 3", "2 3", "2 3")
	equal(t, "most slots held", lock.MostHolders(), 1)
	equal(t, "slots held", lock.Holders(), nil)
	e.MustPlanNothing()
}

func TestLabAScriptOutlivesItsApply(t *testing.T) {
	e := newEstate(oneLab(t, hostlab.Trixie, 2))
	// It would die of printing if it were tied to the connection. Only we reboot after it.
	const patient = "until [ -e /run/t-go ]; do echo waiting; sleep 0.1; done\n"
	e.sh(1, "touch /run/t-go")
	e.fail(set{upgradeScript: "echo early >>/etc/t-os/runs\n" + patient + install, "script.timeout": "1s"}, "0: wait for the upgrade: the script is still running after 1s", "waiting")

	// Its marker keeps other rollouts off the host.
	other := e.neighbour()
	other.config = defaults.With(other.on(0), set{"name": "t-other.service", "content": service("sleep 1000"), "health.timeout": "2s"}, noProbe)
	other.fail(nil, "it is locked by an upgrade to 2")

	// A third version comes after the one that is under way.
	e.edit(set{"version": "3", upgradeScript: install})
	apply := e.startUntil(atStep("0", "wait for the upgrade"))
	e.sh(0, "touch /run/t-go")
	e.MustSucceed(e.Wait(apply))
	e.edit()
	e.wantRuns("early 2 3", "3")
	e.wantServing("3")
	other.apply(set{"health.timeout": "1m"})
}

func TestLabAHostThatNeverReturnsHaltsAndKeepsItsLock(t *testing.T) {
	e, lock := newEstate(oneLab(t, hostlab.Bookworm, 3)), lockserver.Start(t, lockserver.Poseidon, 1)
	e.apply(set{"version": "1", "fleet_lock.url": lock.URL, "rollout.max_unavailable": 2, "rollout.canary": 0})
	equal(t, "requests with every host at the version", lock.Requests(), nil)

	// Two hosts begin, and one gets the lock. The other must not go on when that fails.
	e.edit(set{"version": "2", upgradeScript: install + "systemctl poweroff"})
	// The timeout must outlast the shutdown, as a host that still answers gives another error.
	e.fail(set{"reboot_timeout": "15s"}, "it has not come back within 15s", "keeps its lock", "Look at the host's console", "2 of 3 hosts ready (2 on 1), 1 unreachable")
	holders := lock.Holders()
	if len(holders) != 1 {
		t.Fatalf("holders: %v", holders)
	}
	lost := int(strings.Split(holders[0], ":")[2][0] - '0')
	e.fail(set{"reboot_timeout": "1s"}, "Cannot read every host", "Nothing was changed")
	equal(t, "holders after a rerun", lock.Holders(), holders)

	e.lab.Start(t, e.hosts[lost])
	e.apply(set{upgradeScript: install})
	e.wantRuns("2", "2", "2")
	e.wantServing("2")
	equal(t, "holders", lock.Holders(), nil)

	// Giving a lost host up frees its lock.
	e.edit(set{"version": "3", "rollout.max_unavailable": 1})
	e.fail(set{upgradeScript: "systemctl poweroff", "reboot_timeout": "1s"}, "0 keeps its lock")
	// The host may still be shutting down.
	e.lab.Stop(t, e.hosts[0])
	e.apply(e.on(1, 2), set{"version": "2"})
	equal(t, "holders once the host is removed", lock.Holders(), nil)
	e.MustPlanNothing()
}

func TestLabAFailedUpgradeStopsAtOneHost(t *testing.T) {
	e, lock := newEstate(oneLab(t, hostlab.Trixie, 2)), lockserver.Start(t, lockserver.Airlock, 1)
	e.apply(set{"version": "1", "fleet_lock.url": lock.URL})
	e.edit(set{"version": "2"})
	before := e.boots()

	e.fail(set{"script.prepare": "echo no space left >&2; false; echo not reached"}, "0: prepare: the script failed: exit status 1", "no space left")
	equal(t, "holders after a failed prepare", lock.Holders(), nil)
	e.wantStatus("ready", "ready")

	e.fail(set{upgradeScript: "echo half >>/etc/t-os/runs; echo dpkg is unhappy; exit 7"}, "exit status 7", "dpkg is unhappy", "0 keeps its lock")
	e.wantRebooted(before)

	e.fail(set{upgradeScript: "echo old >>/etc/t-os/runs; systemctl reboot"}, "0: check the new version: it is still on 1, not 2", "0 keeps its lock", "cannot be undone")
	e.wantRebooted(before, 0)
	e.wantStatus("failed", "ready")
	e.wantRuns("half old", "")
	equal(t, "slots held", len(lock.Holders()), 1)

	// Going back runs nothing, and lets go.
	e.apply(set{"version": "1"})
	e.wantRuns("half old", "")
	equal(t, "holders", lock.Holders(), nil)

	// A version that does not serve is proven again by a rerun, not installed again.
	e.edit(set{"version": "bad"})
	for range 2 {
		e.fail(set{"health.timeout": "4s"}, "0: wait until healthy: not healthy within 4s")
	}
	e.wantStatus("unproven", "ready")
	e.wantServing("", "1")
	e.apply(set{"version": "2"})
	e.wantRuns("half old bad 2", "2")
	equal(t, "holders at the end", lock.Holders(), nil)
}

func TestLabRebootsOnlyWhenDue(t *testing.T) {
	e := newEstate(oneLab(t, hostlab.Bookworm, 2))
	// The script is saved as on Windows, names its own interpreter, and has a version that a shell would choke on.
	const odd = `2 'é' $(false) ${HOME}`
	live := strings.ReplaceAll("\ufeff#!/usr/bin/env bash\n[[ $(umask) == 0022 && $HOME == /root ]] || exit\n"+install+"systemctl restart "+name+"\n", "\n", "\r\n")
	before := e.boots()
	e.sh(1, "touch /run/reboot-required")
	e.apply(set{"version": odd + "\r\n", "reboot": "never", upgradeScript: live})
	e.wantServing(odd)
	e.wantRebooted(before)
	e.MustPlanNothing()

	e.apply(set{"version": "3", "reboot": "if_required"})
	e.wantRebooted(before, 1)

	before = e.boots()
	e.apply(set{
		"version": "4", "script.reboot_required": `[ "$ROLLING_NAME" = 0 ]`,
		"hook[0].when": "before_stop", "hook[0].run": `echo "stop $ROLLING_NAME $ROLLING_REVISION $ROLLING_VERSION" >>log`,
		"hook[1].when": "after_healthy", "hook[1].run": `echo "well $ROLLING_NAME $ROLLING_REVISION" >>log`,
	})
	e.wantRebooted(before, 0)
	equal(t, "hooks", e.local("log"), "stop 0 3 4\nwell 0 4\nstop 1 3 4\nwell 1 4\n")

	// The old boot is no success, although it has the version and serves.
	before = e.boots()
	e.sh(0, "ln -s /dev/null /run/systemd/system/reboot.target; systemctl daemon-reload")
	e.edit(set{"version": "5", "reboot": "always", "script.reboot_required": nil, "rollout.update_limit": 1})
	e.fail(set{"reboot_timeout": "3s"}, "0: wait for the upgrade", "reboot")
	e.wantRebooted(before)
	e.sh(0, "rm /run/systemd/system/reboot.target; systemctl daemon-reload")
	e.apply()
	e.wantRebooted(before, 0)
	e.wantServing("5", "4")
	equal(t, "pending", e.State().Pending, 1)
	e.MustPlanNothing()
}

func TestLabAChangedHostKeyFailsAtOnce(t *testing.T) {
	e := newEstate(oneLab(t, hostlab.Bookworm, 2))
	// The address leads to another machine once the script runs, and waiting would take an hour.
	door, change := e.behindDoor(0)
	hosts := change["hosts"].(map[string]any)
	delete(hosts, "1")
	e.edit(change, set{upgradeScript: "sleep 1000", "reboot_timeout": "1h"})
	apply := e.startUntil(atStep("0", "wait for the upgrade"))
	door.lead(e.hosts[1].Address)
	door.cut()
	e.MustFail(e.Wait(apply), "0: wait for the upgrade", "untrusted host key", "trust the new one")
}

func TestLabAPlanIsHeldAgainstTheHosts(t *testing.T) {
	e := newEstate(oneLab(t, hostlab.Trixie, 2))
	e.fail(set{"script.read_version": "cat /etc/os-release"}, "0: read_version must print the running version and nothing else, but it has several lines", "Nothing was changed")
	e.apply(set{"version": "1"})
	e.edit(set{"version": "2"})
	plan := e.SavePlan()
	e.sh(1, "echo 7 >"+installed+"; systemctl restart "+name)
	e.MustFail(e.Apply(plan.Path), "The plan is stale", "Host 1 has changed")
	e.wantRuns("", "")

	e.fail(closedWindow(), "needs a maintenance window", "the next opens on")
	e.MustSucceed(e.apply(closedWindow(), set{"rollout.when_closed": "defer"}), "Work is deferred")
	equal(t, "pending", e.State().Pending, 2)
	e.wantWork()
	e.wantRuns("", "")
}

func TestLabAnUpgradeDrainsAndWaitsForTheKubelet(t *testing.T) {
	e, cluster := newEstate(oneLab(t, hostlab.Trixie, 1)), kubelab.Open(t)
	lock, node, boot := lockserver.Start(t, lockserver.Airlock, 1), cluster.Name("node"), e.boots()[0]
	e.provider = strings.Replace(e.provider, "  ssh {", cluster.Block()+"\n  ssh {", 1)
	e.edit(set{"kubernetes.drain_timeout": "2m", "kubernetes.node_name": cluster.Name("node"), "fleet_lock.url": lock.URL})
	e.fail(nil, "no Kubernetes node is named "+node, "Nothing was changed")

	cluster.AddNode(kubelab.Node{Name: node, MachineID: e.sh(0, "cat /etc/machine-id"), BootID: boot})
	cluster.AddPod(kubelab.Pod{Name: "db", Node: node, App: "db"})
	cluster.AddBudget("db", "db", 1)
	cluster.RunKubelet()
	e.fail(set{"kubernetes.drain_timeout": "2s"}, "0: drain the node", "timed out after 2s")
	equal(t, "cordoned after a drain that timed out", cluster.Cordoned(node), false)
	equal(t, "holders", lock.Holders(), nil)
	e.wantRuns("")

	// The node is Ready throughout, as after a quick reboot, but has not reported from the new boot.
	cluster.SetBudget("db", 0)
	e.fail(set{"health.timeout": "4s"}, "has not reported since the machine started", "0 keeps its lock and stays cordoned")
	equal(t, "pods", cluster.Pods(node), nil)
	equal(t, "cordoned", cluster.Cordoned(node), true)

	cluster.SetBootID(node, e.boots()[0])
	e.apply()
	equal(t, "cordoned at the end", cluster.Cordoned(node), false)
	equal(t, "holders at the end", lock.Holders(), nil)
	e.wantRuns("2")
}

// repository has version 2 of a package whose version 1 is installed, and which asks for a reboot.
const repository = `mkdir -p /etc/t-repo && cd /etc/t-repo
for version in 1 2; do
	mkdir -p $version/DEBIAN
	printf 'Package: t-probe\nVersion: %s\nArchitecture: all\nMaintainer: none\nDescription: none\n' $version >$version/DEBIAN/control
done
printf '#!/bin/sh\ntouch /run/reboot-required\n' >2/DEBIAN/postinst; chmod 755 2/DEBIAN/postinst
dpkg-deb --build 1 1.deb && dpkg-deb --build 2 2.deb && dpkg --install 1.deb
{ cat 2/DEBIAN/control; echo "Filename: ./2.deb"; echo "Size: $(stat -c %s 2.deb)"; echo "SHA256: $(sha256sum <2.deb | cut -c1-64)"; } >Packages
echo 'deb [trusted=yes] file:/etc/t-repo ./' >/etc/apt/sources.list`

func TestLabTheAptExample(t *testing.T) {
	e := newEstate(oneLab(t, hostlab.Bookworm, 1))
	t.Cleanup(func() { e.sh(0, ": >/etc/apt/sources.list; dpkg --purge t-probe; rm -f /etc/patch-level") })
	e.sh(0, repository)
	e.Copy("examples/upgrades/debian", ".")
	e.WriteFile("provider.tf", e.provider)
	e.Setenv(fmt.Sprint("TF_VAR_port=", port), fmt.Sprintf("TF_VAR_hosts={a=%q}", e.hosts[0].Address))
	before := e.boots()
	e.lab.HangUp(e.hosts[0])
	e.MustApply("-var=patch_level=2026-12")
	e.wantOutput(0, "dpkg-query --show t-probe", "t-probe\t2")
	e.wantRebooted(before, 0)
	e.MustPlanNothing("-var=patch_level=2026-12")

	before = e.boots()
	e.MustApply("-var=patch_level=2027-01")
	e.wantRebooted(before)
}
