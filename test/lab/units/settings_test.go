//go:build lab

package units

import (
	"fmt"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

// In these tests a green apply must mean that the running process has the new settings.

// socketServer answers with its version on the socket that systemd passes.
func socketServer(version string) string {
	return `[Unit]
Requires=t-web.socket
[Service]
ExecStart=/usr/bin/python3 -c 'import socket; s = socket.socket(fileno=3); [(c.recv(999), c.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n` + version + `"), c.close()) for c, _ in iter(s.accept, 0)]'
`
}

func listener(port int) string {
	return fmt.Sprintf("[Socket]\nListenStream=%d\n[Install]\nWantedBy=sockets.target\n", port)
}

func TestLabAServiceAndItsSocketChangeAsOne(t *testing.T) {
	eachLab(t, 1, func(t *testing.T, f *fleet) {
		const socketRun = "systemctl show -P InvocationID t-web.socket"
		f.apply(set{"content": socketServer("v1"), "companions": dict{"t-web.socket": listener(port)}})
		socket, fewest := f.sh(0, socketRun), f.probe()
		f.apply(set{"content": socketServer("v2")})
		f.wantServing("v2")
		equal(t, "fewest serving", fewest(), 1)
		f.wantOutput(0, socketRun, socket)

		// Both are undone together.
		ends := set{"content": service("exit 0"), "companions": dict{"t-web.socket": listener(port + 1)}}
		f.fail(ends.And(noProbe).And(longHold), "t-web.service is inactive", "1 of 1 hosts ready")
		f.wantServing("v2")
		f.apply(set{"content": socketServer("v2"), "health.http.port": port + 1})
		f.wantServing("")

		// A service that has ended is started by the next connection.
		f.sh(0, "systemctl stop t-web.service 2>/dev/null")
		f.MustPlanNothing()
		f.sh(0, "systemctl stop t-web.socket")
		f.apply()
		f.wantOutput(0, activeUnits+"; systemctl is-enabled t-web.socket", "t-web.service t-web.socket\nenabled")
		f.MustDestroy()
		f.wantClean(0)
	})
}

func TestLabATimerRunsItsCompanionAndTheApplyDoesNot(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 1)
	job := func(version, delay string) set {
		return set{
			"content":    service("echo "+version+" >>/run/t-job", "Type=oneshot"),
			"companions": dict{"t-web.timer": "[Timer]\nOnActiveSec=" + delay + "\nAccuracySec=1ms\n[Install]\nWantedBy=timers.target\n"},
		}
	}
	f.apply(noProbe, job("v1", "1h"))
	f.apply(job("v2", "1ms"))
	f.wantOutput(0, "until [ -e /run/t-job ]; do sleep 0.1; done; sort -u /run/t-job", "v2")
	f.MustPlanNothing()
	f.apply(set{"companions": nil, "content": service("exec sleep 600")})
	f.wantOutput(0, activeUnits+"; find /etc/systemd/system -name '*t-web.timer'", "t-web.service")
}

func TestLabAServiceThatAnotherResourcesSocketStartsIsRestarted(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 1)
	server := func(content string) set {
		return set{"content": strings.Replace(content, "Requires=t-web.socket", "", 1)}
	}
	f.extra = f.beside("socket", set{"name": "t-web.socket", "content": listener(port), "depends_on": expr("[rolling_unit.web]")})
	f.apply(noProbe, server(socketServer("v1")), set{"on_change": "none", "enabled": false})
	f.wantServing("v1")
	f.apply(server(socketServer("v2")))
	f.wantServing("v2")
	f.fail(server(service("exit 0")).And(longHold), "t-web.service is inactive", "1 of 1 hosts ready")
	f.wantServing("v2")
}

func TestLabWhatAReloadCannotDeliverRestarts(t *testing.T) {
	eachLab(t, 1, func(_ *testing.T, f *fleet) {
		const process = "/proc/$(systemctl show -P MainPID t-web)"
		unit := func(limit int) set {
			return set{"content": service("exec sleep 600", "ExecReload=/bin/true", "EnvironmentFile=/etc/t-env", "BindReadOnlyPaths=/etc/t-bound:/run/t-inside", fmt.Sprint("LimitNOFILE=", limit))}
		}
		f.apply(noProbe, unit(1000), set{
			"on_change": "reload", "file[0].path": "/etc/t-env", "file[0].content": "A=1\n",
			"file[1].path": "/etc/t-bound", "file[1].content": "1", "file[2].path": "/etc/t-conf", "file[2].content": "1",
		})
		before := f.runs()
		f.apply(set{"file[2].content": "2"})
		f.wantRestarted(before)

		f.fail(unit(1001).And(set{"rollout.max_unavailable": 0}), "A reload cannot deliver the change of LimitNOFILE=", "Set max_unavailable = 1")
		f.MustSucceed(f.apply(set{"rollout.max_unavailable": nil}), "restart it, as a reload cannot deliver the change of LimitNOFILE=")
		f.wantOutput(0, "awk '/open files/ { print $4 }' "+process+"/limits", "1001")
		f.apply(set{"file[0].content": "A=2\n"})
		f.wantOutput(0, "grep -aoE 'A=[0-9]' "+process+"/environ", "A=2")
		f.apply(set{"file[1].content": "2"})
		f.wantOutput(0, "cat "+process+"/root/run/t-inside", "2")

		f.sh(0, "echo A=9 >/etc/t-env; systemctl restart t-web")
		f.apply()
		f.wantOutput(0, "grep -aoE 'A=[0-9]' "+process+"/environ", "A=2")
	})
}

func TestLabASettingThatSystemdIgnoresFailsAtStaging(t *testing.T) {
	eachLab(t, 1, func(t *testing.T, f *fleet) {
		const secret = "hunter2"
		f.apply()
		before := f.runs()
		with := func(setting string) set {
			return set{"content": expr("sensitive(" + harness.Literal(web("v2")+"[Service]\n"+setting+"\n") + ")")}
		}
		f.fail(with("Usr=nobody"), "t-web.service:9: Usr= is not a setting of its section", "Nothing was stopped")
		f.fail(with(`Restart="on-failure"`), "Restart= has a value that systemd cannot use")
		if result := f.fail(with("Environment=PASSWORD= "+secret), "t-web.service:9: Environment="); result.Says(secret) {
			t.Errorf("the error quotes the value: %s", result)
		}
		f.wantRestarted(before)
	})
}

func TestLabAOneshotRunsOnlyWhenItIsAskedFor(t *testing.T) {
	eachLab(t, 1, func(t *testing.T, f *fleet) {
		migrate := func(script string) set { return set{"content": service(script, "Type=oneshot", "RemainAfterExit=yes")} }
		f.apply(noProbe, migrate("echo 1 >>/etc/t-runs"))
		f.fail(migrate("echo 2 >>/etc/t-runs; exit 1"), "1 of 1 hosts ready")
		f.edit(migrate("echo 1 >>/etc/t-runs"))
		f.MustPlanNothing()
		f.lab.Stop(t, f.hosts[0])
		f.lab.Start(t, f.hosts[0])
		f.MustPlanNothing()
		f.wantOutput(0, "xargs </etc/t-runs", "1 2")

		// With an ExecStop= it stands for something that runs, so an undo starts it again.
		stack := func(script string) set {
			return set{"content": service(script, "Type=oneshot", "RemainAfterExit=yes", "ExecStop=/bin/rm /run/t-up")}
		}
		f.apply(stack("touch /run/t-up"))
		f.fail(stack("exit 1"), "1 of 1 hosts ready")
		f.wantOutput(0, "ls /run/t-up", "/run/t-up")
	})
}
