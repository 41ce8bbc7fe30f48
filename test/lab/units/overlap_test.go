//go:build lab

package units

import (
	"fmt"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

// backends answers with its port on 9001 and 9002, and takes its time over /slow.
const backends = `
cat >/run/t-backends.py <<'END'
import http.server, socketserver, threading, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/slow"):
            time.sleep(0.5)
        self.send_response(200)
        self.send_header("Content-Length", "4")
        self.end_headers()
        self.wfile.write(b"%d" % self.server.server_address[1])
    def log_message(self, *_):
        pass
class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address, request_queue_size = True, 256
for port in 9001, 9002:
    threading.Thread(target=Server(("127.0.0.1", port), Handler).serve_forever).start()
END
systemd-run --quiet --unit=t-backends python3 /run/t-backends.py
until curl -so /dev/null 127.0.0.1:9002; do sleep 0.1; done`

func TestLabOverlapLosesNoRequestToHAProxy(t *testing.T) {
	eachLab(t, 1, func(t *testing.T, f *fleet) {
		t.Cleanup(func() { f.sh(0, "echo 0 >/proc/sys/net/ipv4/tcp_migrate_req") })
		f.sh(0, backends)
		f.Copy("examples/units/haproxy", ".")
		f.WriteFile("provider.tf", f.provider)
		f.Setenv("TF_VAR_name=t-edge", fmt.Sprint("TF_VAR_port=", port), "TF_VAR_min_healthy_time=300ms", fmt.Sprintf("TF_VAR_hosts={a=%q}", f.hosts[0].Address))
		backend := func(at string) string { return fmt.Sprintf("-var=backends=[%q]", at) }
		f.MustApply(backend("127.0.0.1:9001"))

		stop := harness.Traffic{
			URL: fmt.Sprintf("http://%s:%d/", f.hosts[0].Address, port), Interval: 5 * time.Millisecond, SlowEvery: 20, Timeout: 30 * time.Second,
		}.Start(t.Context())
		defer stop()
		for _, at := range []string{"127.0.0.1:9002", "127.0.0.1:9001", "127.0.0.1:9002"} {
			f.MustApply(backend(at))
		}
		f.MustFail(f.Apply(backend("127.0.0.1:9001 no-such-option")), "unknown keyword 'no-such-option'", "Nothing was stopped or changed")
		traffic := stop()
		t.Logf("%d requests, %d of them slow, over 3 hand-overs: %d failed", traffic.Total, traffic.Slow, traffic.Failed)
		if traffic.Failed > 0 || traffic.Bodies["9001"] == 0 || traffic.Bodies["9002"] == 0 {
			t.Errorf("want no failure, and answers from both backends: %+v", traffic)
		}
		f.wantServing("9002")
		f.wantOutput(0, "systemctl list-units --plain --no-legend 't-edge*' | cut -d' ' -f1; ls /etc/systemd/system/multi-user.target.wants | grep t-edge",
			"t-edge@2.service\nt-edge@2.service")
		f.MustPlanNothing(backend("127.0.0.1:9002"))
		f.MustDestroy(backend("127.0.0.1:9002"))
		f.sh(0, "systemctl stop t-backends")
		f.wantClean(0)
	})
}

// sharing is a service whose slices share the port.
func sharing(version string) set {
	return set{
		"on_change": "overlap",
		"content":   "[Service]\nType=notify\nExecStart=/usr/sbin/haproxy -Ws -f /etc/t-web.cfg\nKillSignal=SIGUSR1\nKillMode=mixed\n",
		"file.path": "/etc/t-web.cfg",
		"file.content": fmt.Sprintf("global\n maxconn 100\nfrontend web\n mode http\n timeout client 5s\n bind :%d\n"+
			" http-request return content-type text/plain string %s\n", port, version),
	}
}

// kubernetes/kubernetes#106417: with overlap, a port clash fails and leaves the old slice up.
func TestLabOverlapKeepsTheOldSliceAfterAPortClash(t *testing.T) {
	eachLab(t, 1, func(t *testing.T, f *fleet) {
		exclusive := func(version string) set {
			return set{"content": fmt.Sprintf("[Service]\nRuntimeDirectory=t-web-%%i\nExecStartPre=/bin/sh -c 'echo %s >/run/t-web-%%i/index.html'\n"+
				"ExecStart=/usr/bin/busybox httpd -f -p %d -h /run/t-web-%%i\n", version, port)}
		}
		const slices = "systemctl list-units --plain --no-legend 't-*' | cut -d' ' -f1; systemctl show --property=InvocationID t-web@1"
		f.apply(exclusive("v1"), set{"on_change": "overlap"})
		before, fewest := f.sh(0, slices), f.probe()
		f.fail(exclusive("v2").And(longHold), "Address already in use", "1 of 1 hosts ready")
		equal(t, "fewest serving", fewest(), 1)
		f.wantOutput(0, slices, before)
		f.wantServing("v1")
		f.edit(exclusive("v1"))
		f.MustPlanNothing()

		// This slice stays up and never listens, which shows only once the old one has stopped.
		f.fail(set{"content": service("exec sleep 600")}, "check the new slices alone", "connection refused", "1 of 1 hosts ready")
		f.wantServing("v1")
	})
}

func TestLabOverlapRollsBackWhileItServes(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 2)
	release := func(version string) set {
		return sharing(version).And(set{"file.content": nil, "file.content_wo": sharing(version)["file.content"], "file.content_wo_version": version})
	}
	bad := set{"drop_ins": dict{"bad.conf": "[Service]\nExecStartPre=/usr/bin/test ! -e /run/t-bad\n"}}
	f.sh(1, "touch /run/t-bad")
	rollBack := func(version, unit string) {
		f.fail(release("bad").And(bad), "2 of 2 hosts ready (2 on "+f.State().Revision)
		f.wantServing(version)
		equal(t, "units", f.shAll(activeUnits+"; find /etc/systemd -name bad.conf"), []string{unit, unit})
	}
	f.apply(release("v1"), set{"on_change": nil, "rollout.on_failure": "rollback"})
	fewest := f.probe()
	rollBack("v1", name)
	f.apply(release("v2"), set{"drop_ins": nil})
	rollBack("v2", "t-web@1.service")
	equal(t, "fewest serving", fewest(), 2)
}
