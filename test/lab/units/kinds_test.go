//go:build lab

package units

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

const activeUnits = "systemctl list-units --plain --no-legend --state=active 't-*' | cut -d' ' -f1 | xargs"

// beside writes a further unit on the same hosts.
func (f *fleet) beside(label string, arguments set) string {
	return defaults.With(noProbe, set{"hosts": f.config["hosts"]}, arguments).Resource("rolling_unit", label)
}

func TestLabTimersSocketsAndOneshots(t *testing.T) {
	eachLab(t, 1, func(_ *testing.T, f *fleet) {
		installed := set{"on_change": "none", "enabled": false}
		units := func(version string) set {
			f.extra = f.beside("server", installed.And(set{
				"name": "t-web@.service", "content": "[Service]\nStandardInput=socket\nExecStart=/usr/bin/busybox httpd -i -h /etc/t-web\n",
				"file.path": "/etc/t-web/index.html", "file.content": version,
			})) + f.beside("job", installed.And(set{
				"name": "t-job.service", "content": "[Service]\nType=oneshot\nExecStart=/bin/touch /run/t-job-" + version + "\n",
			})) + f.beside("timer", set{
				"name": "t-job.timer", "depends_on": expr("[rolling_unit.job]"),
				"content": "# " + version + "\n[Timer]\nOnActiveSec=1ms\nAccuracySec=1ms\n[Install]\nWantedBy=timers.target\n",
			}) + f.beside("once", set{
				"name": "t-once.service", "content": "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo " + version + " >>/run/t-once'\n",
			})
			return set{
				"name": "t-web.socket", "depends_on": expr("[rolling_unit.server]"),
				"content": fmt.Sprintf("# %s\n[Socket]\nListenStream=%d\nAccept=yes\n[Install]\nWantedBy=sockets.target\n", version, port),
			}
		}
		for _, version := range []string{"v1", "v2"} {
			f.apply(units(version))
			f.wantServing(version)
			f.sh(0, "until [ -e /run/t-job-"+version+" ]; do sleep 0.1; done")
		}
		f.MustPlanNothing()
		f.wantOutput(0, "xargs </run/t-once; systemctl is-enabled t-web.socket t-job.timer | xargs", "v1 v2\nenabled enabled")
		f.MustDestroy()
		f.wantClean(0)
	})
}

func TestLabASocketRestartsUnderItsService(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 1)
	socket := func(backlog int) set {
		return set{"content": fmt.Sprintf("[Socket]\nListenStream=%d\nBacklog=%d\n", port, backlog)}
	}
	f.extra = f.beside("server", set{"content": service("exec sleep 600"), "on_change": "none", "enabled": false})
	f.apply(socket(10), noProbe, set{"name": "t-web.socket", "health.tcp.port": port, "depends_on": expr("[rolling_unit.server]")})
	f.wantOutput(0, activeUnits, "t-web.service t-web.socket")
	f.apply(socket(20))
	f.wantOutput(0, fmt.Sprintf("ss -Hltn sport = %d | awk '{print $3}'", port), "20")
}

func TestLabAFailedOneshotIsUndone(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 1)
	job := func(script string) set { return set{"content": service(script, "Type=oneshot")} }
	f.fail(job("echo no such table; exit 4").And(noProbe), "no such table", "not saved in the state")
	f.wantClean(0)
	f.apply(job("true"))
	f.fail(job("echo no such column; exit 4"), "no such column", "1 of 1 hosts ready")
	f.fail(job("exec sleep 600").And(set{"health.timeout": "1s"}), "did not restart within 10s", "1 of 1 hosts ready")
	f.fail(set{"health.timeout": "1m", "content": "[Service]\nExecStart=/no/such/program\n"}, "systemd-analyze verify refuses", "/no/such/program", "Nothing was stopped")
	f.sh(0, "mkdir /etc/systemd/system/t-web.service.d; printf '[Unit]\\nRequires=t-none.service' >/etc/systemd/system/t-web.service.d/theirs.conf")
	f.fail(set{"content": service("exec sleep 600")}, "systemd-analyze verify refuses", "t-none.service", "Nothing was stopped")
	f.sh(0, "rm -r /etc/systemd/system/t-web.service.d")
	f.fail(set{"content": "[Unit]\nConditionPathExists=/no/such/file\n" + service("exec sleep 600")}, "is inactive", "ConditionPathExists")
}

// An update that keeps [Unit] and [Install] does less on a host, and must miss nothing for that.
func TestLabLinksAndDependencies(t *testing.T) {
	eachLab(t, 1, func(_ *testing.T, f *fleet) {
		const links = "cd /etc/systemd/system; echo */t-web.service"
		unit := func(run int, target string, settings ...string) set {
			return set{"content": service(fmt.Sprint("exec sleep 60", run), settings...) + "[Install]\nWantedBy=" + target + ".target\n"}
		}
		f.apply(noProbe, unit(1, "multi-user"))
		f.apply(unit(2, "graphical"))
		f.wantOutput(0, links, "graphical.target.wants/t-web.service")
		const relink = "systemctl disable t-web; systemctl add-wants rescue.target t-web.service"
		f.apply(unit(3, "graphical"), set{"hook.when": "before_stop", "hook.on": "member", "hook.run": relink})
		f.wantOutput(0, links, "graphical.target.wants/t-web.service")

		before := f.runs()
		f.fail(unit(4, "graphical", "[Unit]", "Before=sysinit.target"), "systemd-analyze verify refuses", "cyclic", "Nothing was stopped")
		f.fail(unit(4, "graphical", "ExecStart=/bin/true"), "systemd-analyze verify refuses", "more than one ExecStart=")
		f.sh(0, "cd /etc/systemd/system; mkdir t-web.service.requires; ln -s ../t-none.service t-web.service.requires")
		f.fail(unit(4, "graphical"), "systemd-analyze verify refuses", "t-none.service", "Nothing was stopped")
		f.sh(0, "rm -r /etc/systemd/system/t-web.service.requires")
		f.wantRestarted(before)

		// What breaks the unit only after it was verified must not stop the old process.
		const dropIn = "/etc/systemd/system/t-web.service.d"
		f.fail(set{"hook.run": "mkdir -p " + dropIn + "; printf '[Service]\\nExecStart=/bin/true' >" + dropIn + "/theirs.conf"}, "cannot load t-web.service: it is bad-setting")
		f.wantRestarted(before)
		f.sh(0, "rm -r "+dropIn)
	})
}

func TestLabSlicesStandOrFallTogether(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 1)
	const install = "[Install]\nWantedBy=multi-user.target\nAlso=t-side.service\n"
	f.sh(0, `cd /etc/systemd/system; printf '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target' >t-side.service
mkdir t-web@2.service.d; printf '[Service]\nRestart=always' >t-web@2.service.d/theirs.conf`)
	f.apply(noProbe, set{"content": service("exec sleep 600") + install, "slices": 2})
	f.fail(set{"content": service("touch /run/t-ran", "Type=oneshot") + install}, "cannot load t-web@2.service")
	f.wantOutput(0, "[ -e /run/t-ran ] || echo no slice ran it", "no slice ran it")
	f.apply(set{"content": service("exec sleep 600") + install, "slices": 1})
	f.wantOutput(0, "cd /etc/systemd/system/multi-user.target.wants; echo t-*", "t-side.service t-web@1.service")
}

func TestLabAHostThatDiesDuringStagingGoesFirst(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 2)
	f.apply(noProbe, set{
		"content": service("exec sleep 600"), "health.watch_interval": "30s", "file.path": "/etc/t-conf", "file.content": "1",
		"file.validate": "cat %s; if rm /run/t-die; then systemctl stop t-web; sleep 0.3; fi",
	})
	f.sh(1, "touch /run/t-die")
	from := len(f.Events())
	f.apply(set{"file.content": "2"})
	events := f.Events()[from:]
	first := slices.IndexFunc(events, func(event map[string]any) bool { return event["type"] == "action_started" })
	equal(t, "the first host", events[first]["slot"], any("1"))
}

func TestLabSlicesAndNames(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 1)
	content := service("exec sleep 600") + "[Install]\nWantedBy=multi-user.target\n"
	for _, c := range []struct {
		change      set
		file, units string
	}{
		{noProbe.And(set{"content": content, "slices": 3}), "t-web@.service", "t-web@1.service t-web@2.service t-web@3.service"},
		{set{"slices": 2}, "t-web@.service", "t-web@1.service t-web@2.service"},
		{set{"on_change": "overlap", "triggers": dict{"a": "1"}}, "t-web@.service", "t-web@3.service t-web@4.service"},
		{set{"name": "t-new.service", "slices": nil}, "t-new@.service", "t-new@1.service"},
		{set{"name": "t-new@blue.service", "on_change": nil}, "t-new@blue.service", "t-new@blue.service"},
		{set{"name": name}, name, name},
	} {
		f.apply(c.change)
		f.wantOutput(0, activeUnits+"; cd /etc/systemd/system; echo t-*; cd multi-user.target.wants; echo t-*", c.units+"\n"+c.file+"\n"+c.units)
	}
	f.fail(crashing.With(longHold, set{"name": "t-bad.service"}), "1 of 1 hosts ready")
	f.wantOutput(0, activeUnits+"; cd /etc/systemd/system; echo t-*; systemctl is-enabled t-web", name+"\n"+name+"\nenabled")
}

// hashicorp/nomad#3638: an image that can't be pulled stops nothing.
func TestLabAnImageThatCannotBePulledStopsNothing(t *testing.T) {
	eachLab(t, 1, func(_ *testing.T, f *fleet) {
		f.apply()
		before := f.runs()
		why := map[string]string{hostlab.Bookworm: "a Quadlet needs Podman", hostlab.Trixie: "pulling 127.0.0.1:1/x"}[f.lab.Suite]
		f.fail(set{"name": "t-web.container", "content": "[Container]\nImage=127.0.0.1:1/x\n"}, why, "Nothing was stopped")
		f.wantRestarted(before)
		f.wantServing("v1")
		f.wantOutput(0, "ls /var/lib/rolling/units/* | grep -c files-", "1")
	})
}

func TestLabQuadlet(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 1)
	// A lab host cannot nest containers, so the generated service runs a plain server.
	quadlet := func(version string) set {
		return set{
			"content":      "[Container]\nRootfs=/\nEnvironment=VERSION=" + version + "\n[Install]\nWantedBy=multi-user.target\n",
			"file.path":    "/etc/systemd/system/t-web.service.d/plain.conf",
			"file.content": "[Service]\nType=simple\nExecStart=\nExecStop=\nExecStopPost=\n" + strings.TrimSuffix(web(version), "[Install]\nWantedBy=multi-user.target\n"),
		}
	}
	f.apply(quadlet("v1"), set{"name": "t-web.container", "drop_ins": dict{"label.conf": "[Container]\nLabel=tier=web\n"}})
	f.apply(quadlet("v2"))
	f.wantServing("v2")
	f.wantOutput(0, "systemctl cat t-web | grep '^ExecStart=.*podman' | grep -o -e VERSION=v. -e tier=web | sort | xargs; cd /run/systemd/generator; echo *.wants/t-*",
		"VERSION=v2 tier=web\nmulti-user.target.wants/t-web.service")
	f.MustPlanNothing()
	f.fail(set{"content": "[Container]\nRootfs=/\nPublishPrt=80\n"}, "Podman's generator refuses t-web.container", "PublishPrt", "Nothing was stopped")
	f.MustDestroy()
	f.wantClean(0)
}

func TestLabReloadNoneAndEnabled(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 1)
	const publish = "/bin/cp /etc/t-web.conf /run/t-web/index.html"
	f.apply(set{"file.path": "/etc/t-web.conf", "file.content": "one", "on_change": "reload", "rollout.max_unavailable": 0})
	before := f.runs()
	f.fail(set{"file.content": "two"}, "give it an ExecReload=", "1 of 1 hosts ready")
	f.apply(set{"drop_ins": dict{"publish.conf": "[Service]\nExecReload=" + publish + "\n"}})
	f.wantServing("two")
	f.fail(set{"file.content": "bad", "health.http.body": "two", "health.timeout": "1s"}, "not healthy", "1 of 1 hosts ready")
	f.wantServing("two")

	f.apply(set{"file.content": "three", "on_change": "none", "health.timeout": "1m"})
	f.wantServing("two")
	f.wantFile("/etc/t-web.conf", "three")

	f.apply(set{"on_change": "reload", "enabled": false})
	f.wantOutput(0, "systemctl is-enabled t-web || :", "disabled")
	f.apply(set{"enabled": nil})
	f.wantOutput(0, "systemctl is-enabled t-web; systemctl --quiet disable t-web", "enabled")
	f.apply()
	f.wantOutput(0, "systemctl is-enabled t-web", "enabled")
	f.wantRestarted(before)
	f.MustPlanNothing()
	f.fail(set{"name": "t-new.service"}, "Under another name it is another process")
}

func TestLabAUsersUnit(t *testing.T) {
	eachLab(t, 1, func(_ *testing.T, f *fleet) {
		f.sh(0, "useradd --password '*' --create-home t-user; install -D -o t-user /etc/ssh/authorized_keys."+f.lab.User+" /home/t-user/.ssh/authorized_keys")
		serve := func(version string) set {
			return set{"content": service(fmt.Sprintf("cd %%t; echo %s >index.html; exec busybox httpd -f -p %d", version, port)) + "[Install]\nWantedBy=default.target\n"}
		}
		asUser := set{"hosts": map[string]dict{"0": {"address": f.hosts[0].Address, "user": "t-user"}}}
		f.fail(asUser, "sudo")
		f.provider = strings.Replace(f.provider, "ssh {", "ssh {\nsudo = false", 1)
		f.fail(asUser, "cannot write in /var/lib/rolling: Permission denied", "remove sudo = false")
		f.provider = f.lab.ProviderBlock()
		f.fail(serve("v1").And(set{"scope": "user"}), "loginctl enable-linger t-user")
		f.sh(0, "loginctl enable-linger t-user; systemctl start user@$(id -u t-user)")
		f.apply(set{"health.command.run": `[ "$(id -un)" = t-user ] && systemctl --user is-active t-web`, "health.command.on": "member"})
		f.apply(serve("v2"))
		f.fail(set{"content": service("echo unwell; exit 3")}, "status 3", "1 of 1 hosts ready")
		f.wantServing("v2")
		f.fail(serve("v2").And(set{"scope": "system"}), "cannot move between the system and a user")

		heir := f.neighbour()
		heir.edit(set{"scope": "user"})
		heir.MustSucceed(heir.Import(address, name+"/t-user@"+f.hosts[0].Address))
		f.wantOutput(0, "cd /home/t-user/.config/systemd/user; echo t-* */t-*", name+" default.target.wants/"+name)
		heir.MustApply()
		heir.MustDestroy()
		f.wantServing("")
		f.wantOutput(0, "find /home/t-user -mindepth 1 -name 't-*' -o -name record", "")
	})
}
