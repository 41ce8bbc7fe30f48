//go:build lab

package units

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

// In these tests the host had the unit, or its files, before the resource did.

var seeds = flag.Int("seeds", 1, "how many random sets of hosts to take over")

// earlierCondition is a script that gives a host a random unit and random files.
func earlierCondition(random *rand.Rand) string {
	old := web("old") + "Alias=t-alias.service\n"
	script := []string{
		"",
		writeUnit("/usr/local/lib/systemd/system/"+name, old),
		writeUnit(etcUnits+name, old) + "chmod 600 " + etcUnits + name + "\n",
		writeUnit("/etc/t-linked/"+name, old) + "systemctl --quiet link /etc/t-linked/" + name + "\n",
	}[random.IntN(4)]
	if script != "" {
		script += []string{"", "systemctl --quiet enable t-web\n", "systemctl --quiet add-wants rescue.target t-web.service\n"}[random.IntN(3)]
		script += []string{"", "systemctl start t-web\n", "systemctl start t-web\n"}[random.IntN(3)]
		script += []string{"", writeUnit(etcUnits+name+".d/ours.conf", "[Service]\nNice=3")}[random.IntN(2)]
	}
	return script + []string{
		"",
		"mkdir -m 750 /etc/t-conf",
		"mkdir /etc/t-conf; echo old >/etc/t-conf/a; chown daemon:adm /etc/t-conf/a; chmod " + []string{"640", "400", "2755", "666"}[random.IntN(4)] + " /etc/t-conf/a",
		"mkdir /etc/t-conf; echo old >/etc/t-conf/real; ln -s real /etc/t-conf/a",
	}[random.IntN(4)]
}

// condition prints all that a takeover could change.
const condition = `places=$(ls -d /etc/systemd/system /usr/local/lib/systemd/system /etc/t-* 2>/dev/null)
find $places -path '*/t-*' -printf '%p %y %m %u %g %l\n' | sort
find $places -path '*/t-*' -type f -exec cksum {} + | sort
for unit in t-web t-new; do systemctl show -p ActiveState -p UnitFileState $unit; done
systemctl is-active --quiet t-web && timeout 20 sh -c 'until curl -s 127.0.0.1:8080; do sleep 0.1; done' || :`

func TestLabLettingGoLeavesAHostAsItWas(t *testing.T) {
	// The renamed unit has a port of its own, as the one that it gives back may run.
	renamed := set{"name": "t-new.service", "content": service("exec sleep 600") + atBoot, "file": nil, "health.http": nil}
	ways := []func(*fleet){
		func(f *fleet) { f.fail(crashing, "status 3") },
		func(f *fleet) {
			f.apply()
			f.fail(crashing, "status 3")
			f.apply(set{"content": web("v2")})
			f.MustDestroy()
		},
		func(f *fleet) {
			f.apply()
			f.apply(f.on())
		},
		func(f *fleet) {
			f.apply()
			f.fail(renamed.With(crashing, longHold), "status 3")
			f.wantServing("v1")
			f.apply(renamed)
			f.wantEverywhere("grep -ls v1 /etc/systemd/system/t-* || :", "")
			f.MustDestroy()
		},
	}
	eachLab(t, 4, func(t *testing.T, f *fleet) {
		for round := range *seeds * len(ways) {
			random := rand.New(rand.NewPCG(uint64(round), uint64(len(f.lab.Suite)))) //nolint:gosec // The cases must repeat.
			var scripts []string
			for i, host := range f.hosts {
				if err := f.lab.Scrub(host); err != nil {
					t.Fatal(err)
				}
				scripts = append(scripts, earlierCondition(random))
				f.sh(i, scripts[i])
			}
			before := f.shAll(condition)
			user := f.neighbour()
			user.config = user.config.With(set{
				"rollout.max_unavailable": "100%", "rollout.canary": 0,
				"file.path": "/etc/t-conf/a", "file.content": "new", "drop_ins": dict{"ours.conf": "[Service]\nNice=1\n"},
			})
			ways[round%len(ways)](user)
			for i, after := range f.shAll(condition) {
				if after != before[i] {
					t.Errorf("round %d, host %d, after\n%s\nit was\n%s\nand is\n%s", round, i, scripts[i], before[i], after)
				}
			}
		}
	})
}

func TestLabAnAliasIsRefused(t *testing.T) {
	eachLab(t, 1, func(t *testing.T, f *fleet) {
		f.mayLockOut()
		const links = "find /etc/systemd/system -name 'ssh*' -printf '%p %l\n'; systemctl show -P InvocationID ssh"
		before := f.sh(0, links)
		f.edit(noProbe, set{"name": "sshd.service"})
		f.MustFail(f.Plan(), "sshd.service is only an alias of ssh.service")

		// This plan cannot log in, so the apply is the first to see it.
		f.extra = fmt.Sprintf(`resource "terraform_data" "address" { input = %q }`, f.hosts[0].Address)
		f.fail(set{"hosts": expr(`{ a = { address = terraform_data.address.output } }`)}, "use the name ssh.service")
		equal(t, "sshd and its links", f.sh(0, links), before)
	})
}

// packaged is a unit as Debian ships it.
func (f *fleet) packaged(unit string) set {
	return set{"name": unit, "content": f.sh(0, "cat /lib/systemd/system/"+unit) + "\n"}
}

// Whether systemd loses the process depends on the order of a hash table, so there are many aliases.
func TestLabANewAliasLosesNoProcess(t *testing.T) {
	eachLab(t, 1, func(_ *testing.T, f *fleet) {
		var aliases string
		for i := range 20 {
			aliases += fmt.Sprintf(" t-alias%d.service", i)
		}
		withAliases := func(version string) string { return web(version) + "[Install]\nAlias=" + aliases + "\n" }
		f.start(writeUnit(etcUnits+"t-other.target", "[Unit]\nAfter="+aliases+"\n") + "\nsystemctl daemon-reload; systemctl start t-other.target")
		f.apply(set{"content": withAliases("v1"), "enabled": false})
		f.sh(0, "systemctl start "+name)
		before := f.runs()
		f.fail(set{"enabled": true}, "must be restarted to take its alias")
		f.sh(0, "systemctl daemon-reload")
		f.wantRestarted(before)

		f.apply(set{"content": withAliases("v2")})
		f.wantServing("v2")
		f.wantOutput(0, "systemctl is-active t-alias7.service", "active")
		f.MustDestroy()
		f.wantServing("")
	})
}

func TestLabSSHDIsTakenOverBrokenAndGivenBack(t *testing.T) {
	eachLab(t, 2, func(t *testing.T, f *fleet) {
		f.mayLockOut()
		const state = "find /etc/systemd/system /etc/ssh/sshd_config.d -path '*ssh*' -printf '%p %l\n' | sort; systemctl is-active ssh; systemctl is-enabled ssh"
		before := f.shAll(state)
		f.edit(f.packaged("ssh.service"), noProbe, set{
			"file.path": "/etc/ssh/sshd_config.d/t-users.conf", "file.content": "AllowUsers " + f.lab.User + "\n", "file.validate": "sshd -t -f %s -h /etc/ssh/ssh_host_ed25519_key",
			"health.command.run": "systemctl is-active ssh", "health.command.on": "member",
		})
		f.MustSucceed(f.Plan(), "ssh.service takes over what the hosts have", "on 0, 1: ssh.service")
		f.apply()

		runs := f.shAll("systemctl show -P InvocationID ssh")
		f.fail(set{"file.content": "AllowUsers opps\n"}, "a new login fails", "2 of 2 hosts ready")
		f.wantLogins()
		equal(t, "the second host's sshd", f.sh(1, "systemctl show -P InvocationID ssh"), runs[1])

		f.apply(set{"file.content": "MaxAuthTries 5\n", "on_change": "reload"})
		f.MustDestroy()
		f.wantLogins()
		equal(t, "sshd after the destroy", f.shAll(state), before)
	})
}

func TestLabNginxIsTakenOverBrokenAndGivenBack(t *testing.T) {
	eachLab(t, 3, func(t *testing.T, f *fleet) {
		const path = "/etc/nginx/conf.d/t-site.conf"
		site := func(version string) string {
			return fmt.Sprintf("server { listen %d; return 200 %s; }\n", port, version)
		}
		t.Cleanup(func() {
			f.shAll("rm -f " + etcUnits + "nginx.service " + path + "; systemctl daemon-reload; systemctl --quiet disable --now nginx")
		})
		f.start("echo "+word(site("old"))+" >"+path+"; chmod 640 "+path+"; chgrp www-data "+path+"; systemctl --quiet enable --now nginx", port)
		fewest := f.probe()
		f.MustSucceed(f.apply(f.packaged("nginx.service"), set{"file.path": path, "file.content": site("v1")}), "on 0, 1, 2: nginx.service, "+path)
		f.wantServing("v1")
		f.fail(set{"file.content": "no such directive;"}, "unknown directive", "3 of 3 hosts ready")
		f.apply(set{"file.content": site("v2"), "on_change": "reload"})
		// After a reload, nginx's old workers answer for a moment, and they pass the probe too.
		f.awaitServing("v2")

		// The hosts' own configuration has gone bad meanwhile.
		original := "/var/lib/rolling/units/" + f.State().ID + "/originals" + path
		f.shAll("cp -p " + original + " /run/t-original; echo broken >" + original)
		f.MustFail(f.Destroy(), "the removal was undone")
		f.start("cp -p /run/t-original "+original, port)
		f.wantServing("v2")

		f.MustDestroy()
		f.awaitServing("old")
		equal(t, "at least 2 served", fewest() >= 2, true)
		f.wantEverywhere("stat -c '%a %G' "+path+"; systemctl is-enabled nginx; ls "+etcUnits+" | grep nginx || :", "640 www-data\nenabled")
	})
}

func TestLabHostsLeaveWithinTheBudget(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 4)
	f.apply(set{"hook.when": "before_stop", "hook.run": "mkdir leaving && sleep 0.3 && rmdir leaving"})
	f.sh(0, "rm /run/t-web/index.html")
	// With one host down, the fleet can lose two others, but not the last that serves.
	f.fail(f.on(0).And(set{"health.timeout": "2s"}), "the rollout was blocked")
	equal(t, "hosts that still run the unit", f.shAll("systemctl is-active t-web || :"), []string{"active", "active", "inactive", "inactive"})
	f.sh(0, "systemctl restart t-web")
	f.apply(f.on(0), set{"health.timeout": "1m"})
	f.wantServing("v1", "", "", "")
}

func TestLabThePlanNamesTheFilesThatDrifted(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 1)
	f.apply(set{"file[0].path": "/etc/t-a", "file[0].content": "a", "file[1].path": "/etc/t-b", "file[1].content": "b"})
	f.sh(0, "echo mine >/etc/t-a; chmod 666 /etc/t-b")
	f.MustSucceed(f.Plan(), "were changed by hand", "on 0: /etc/t-a, /etc/t-b")
}

// The host has a socket of its own for the service, which does not run.
func TestLabACompanionThatTheHostHasIsGivenBack(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 1)
	f.sh(0, writeUnit("/usr/local/lib/systemd/system/t-web.socket", listener(port+1)))
	f.apply()
	withSocket := set{"companions": dict{"t-web.socket": listener(port + 2)}}
	f.fail(withSocket.With(crashing), "status 3", "1 of 1 hosts ready")
	f.wantServing("v1")
	f.apply(set{"content": web("v2")})
	f.apply(set{"companions": nil})
	f.wantServing("v2")
	f.wantOutput(0, activeUnits+"; systemctl is-enabled t-web.socket || :", "t-web.service\ndisabled")
}

func TestLabAFailedOverlapLeavesTheHostsOwnUnitRunning(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 1)
	f.start(writeUnit(etcUnits+name, web("old"))+"systemctl --quiet enable --now t-web", port)
	before := f.runs()
	f.fail(crashing.And(set{"on_change": "overlap", "rollout.max_unavailable": 0}).And(longHold), "status 3")
	f.wantRestarted(before)

	// A takeover that was killed before it changed anything leaves the unit to the host.
	f.edit(set{"on_change": nil, "rollout": nil, "hook.when": "before_stop", "hook.run": "sleep 600"})
	apply := f.startUntil(atStep("0", "hook[0] (before_stop)"))
	if err := apply.SignalGroup(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	<-apply.Gone()
	f.apply(set{"hook": nil, "content": web("v1")})
	f.MustDestroy()
	f.awaitServing("old")
}

// asFormat1 takes from the first host's record all that the first release did not write.
const asFormat1 = `python3 - /var/lib/rolling/units/*/record <<'END'
import json, sys
record = json.load(open(sys.argv[1]))
for install in record["current"], record.get("previous", {}):
    for field in "main", "launch", "claims", "on_change":
        install.pop(field, None)
for field in "originals", "dirs":
    record.pop(field, None)
json.dump(record | {"version": 1}, open(sys.argv[1], "w"))
END`

func TestLabARecordOfFormat1LetsGoOfAPackagesUnit(t *testing.T) {
	eachLab(t, 1, func(_ *testing.T, f *fleet) {
		f.start(writeUnit("/usr/local/lib/systemd/system/"+name, web("old"))+"systemctl --quiet enable --now t-web", port)
		f.apply()
		f.apply(set{"content": web("v2")})
		f.sh(0, asFormat1)
		f.MustPlanNothing()
		f.fail(crashing, "1 of 1 hosts ready")
		f.MustDestroy()
		f.awaitServing("old")
		f.wantOutput(0, "systemctl is-enabled t-web", "enabled")
	})
}
