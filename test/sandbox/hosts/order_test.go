package hosts

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/hosttest"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// ordered has hooks that log to a file, and a leader that is asked on the hosts.
// The after_rollout hook hangs while the module's directory has the file "hang".
var ordered = set{
	"hook[0].when": "before_rollout", "hook[0].run": `echo "$ROLLING_REVISION" >>/etc/migrations`, "hook[0].on": "member",
	"hook[1].when": "after_healthy", "hook[1].run": `echo "$ROLLING_ZONE" >>log`,
	"hook[2].when": "after_rollout", "hook[2].run": "echo after >>log; test ! -e hang || { while echo hanging; do sleep 0.2; done; }",
	"rollout.last": "test -e /etc/leader", "rollout.last_on": "member", "rollout.one_zone_at_a_time": true,
}

// rollInOrder kills an apply in its after_rollout hook, and applies again. Host 0 leads, and so goes after host 1.
func (f *fleet) rollInOrder(prefix string, change set) {
	f.t.Helper()
	f.hosts[0].Sh("touch /etc/leader")
	zoned := strings.NewReplacer(`"0" = {`, `"0" = { zone = "a",`, `"1" = {`, `"1" = { zone = "b",`)
	f.edit(f.hostsAndHealth(prefix), set{prefix + "hosts": harness.Expr(zoned.Replace(hosttest.HostsArgument(f.hosts...)))}, ordered, change)

	f.WriteFile("hang", "")
	apply := f.Start("apply", "-auto-approve")
	f.AwaitProgress(apply, "hanging")
	if err := apply.SignalGroup(syscall.SIGKILL); err != nil {
		f.t.Fatal(err)
	}
	<-apply.Gone()
	if err := os.Remove(filepath.Join(f.Dir, "hang")); err != nil {
		f.t.Fatal(err)
	}
	f.MustApply()
	f.MustPlanNothing()

	log, err := os.ReadFile(filepath.Join(f.Dir, "log"))
	if want := "b\na\nafter\nafter\n"; string(log) != want {
		f.t.Errorf("the hooks have logged %q (%v), want %q", log, err, want)
	}
	if got := f.hosts[0].Sh("wc -l </etc/migrations") + f.hosts[1].Sh("cat /etc/migrations 2>/dev/null || :"); got != "1" {
		f.t.Errorf("the migrations are %q, want one, on host 0", got)
	}
	f.wantOutput("ls /var/lib/rolling/hooks 2>/dev/null || :", "")
}

func TestAUnitRollsInOrderBetweenItsHooks(t *testing.T) {
	onFleet(t, "rolling_unit", func(_ *testing.T, f *fleet) {
		f.apply(f.hostsAndHealth(""), set{"name": web, "content": service("VERSION=1")})
		f.edit(set{"rollout.one_zone_at_a_time": true})
		f.MustFail(f.Apply(), "These hosts have no zone: 0, 1")
		f.rollInOrder("", set{"content": service("VERSION=2")})
		f.wantCounts("restart "+web, 2, 2)
	})
}

func TestAReleaseRollsInOrderBetweenItsHooks(t *testing.T) {
	onFleet(t, "rolling_release", func(_ *testing.T, f *fleet) {
		for _, host := range f.hosts {
			host.AddService(web, service("WEB_IMAGE=example.test/web:1"))
		}
		f.rollInOrder("workload.", set{"workload.name": web, "workload.container.name": "web", "workload.container.target": "example.test/web:2"})
		f.wantCounts("restart "+web, 1, 1)
	})
}

func TestAnUpgradeRollsInOrderBetweenItsHooks(t *testing.T) {
	onFleet(t, "rolling_host_upgrade", func(_ *testing.T, f *fleet) {
		for _, host := range f.hosts {
			host.Sh("echo 1 >/etc/version")
		}
		f.rollInOrder("", set{
			"version": "2", "reboot": "never", "script.read_version": "cat /etc/version",
			"script.upgrade": `echo "$ROLLING_VERSION" | tee -a /etc/upgrades >/etc/version`,
		})
		f.wantOutput("cat /etc/upgrades", "2")
	})
}
