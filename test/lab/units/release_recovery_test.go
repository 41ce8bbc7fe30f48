//go:build lab

package units

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

var onlyUI = set{"workload[1]": nil, proxyImage: nil}

func TestLabReleaseKilledInItsUndo(t *testing.T) {
	s := newShop(oneLab(t, hostlab.Bookworm, 1))
	s.apply(onlyUI)
	good := s.config
	s.edit(moveUI("2", "bad"), set{"workload[0].health.timeout": "3s"})
	apply := s.startUntil(atStep("0", "wait until healthy"))
	// The undo's first script waits for this lock, and runs on after the kill. Its restart never comes.
	// The apply is suspended until the lock is taken, which can take longer than the health timeout.
	mustSucceed(t, apply.SignalGroup(syscall.SIGSTOP))
	s.sh(0, `systemd-run --quiet --unit=t-slow flock /var/lib/rolling/busy sh -c 'touch /run/t-locked; sleep 600'
until [ -e /run/t-locked ]; do sleep 0.1; done`)
	mustSucceed(t, apply.SignalGroup(syscall.SIGCONT))
	s.sh(0, "until pgrep -f '^flock -w 120' >/dev/null; do sleep 0.1; done")
	if err := apply.SignalGroup(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	<-apply.Gone()
	s.sh(0, "systemctl stop t-slow")

	s.config = good
	s.apply()
	s.wantServing("p1 2")
	s.MustPlanNothing()
}

func TestLabReleaseWhoseRollbackFails(t *testing.T) {
	s := newShop(oneLab(t, hostlab.Trixie, 2))
	// The second host of ui refuses the old image, so its new one is put back.
	s.edit(breakAuth("a"), set{
		"rollout.on_failure": "rollback", "rollout.max_failures": 1, "hook.when": "after_healthy", "hook.on": "member",
		"hook.run": `test "$ROLLING_UNIT $ROLLING_SLOT $(cat /run/t-ui/index.html)" != "` + ui + ` 1 p1 1"`,
	})
	fewest := s.probe()
	s.MustFail(s.Apply(), "While undoing: "+ui+" on 1", "The rollback stopped at "+ui)
	equal(t, "fewest serving", fewest(), 1)
	s.wantServing("p1 1", "p2 2")
}

func TestLabReleaseChecksAgainUnderItsLocks(t *testing.T) {
	s := newShop(oneLab(t, hostlab.Bookworm, 2))
	runs := s.runsOf(ui)
	s.sh(1, "mkdir -p /var/lib/rolling; echo a person >/var/lib/rolling/holder; systemd-run --quiet --unit=t-lock flock /var/lib/rolling/lock sleep 600")
	s.edit()
	apply := s.startUntil(func(e map[string]any) bool { return e["type"] == "blocked" })
	s.change(1, "hotfix")
	s.sh(1, "systemctl stop t-lock")
	s.MustFail(s.Wait(apply), "on 1: auth runs example.test/org/auth:hotfix")
	equal(t, "runs of the first workload", s.runsOf(ui), runs)

	s.change(1, "a")
	s.edit(set{"hook.when": "before_stop", "hook.run": "until [ -e go ]; do sleep 0.05; done"})
	apply = s.startUntil(atStep("0", "hook[0] (before_stop)"))
	s.change(1, "hotfix")
	s.WriteFile("go", "")
	s.MustFail(s.Wait(apply), auth+" on 1: check the precondition: auth has been changed to example.test/org/auth:hotfix")
	s.wantOutput(1, "cat /run/t-auth/index.html", "hotfix")
}

func TestLabReleaseThatIsStillOpen(t *testing.T) {
	s := newShop(oneLab(t, hostlab.Trixie, 1))
	s.apply(set{proxyImage: nil, "workload[1].container[0].target": "example.test/org/auth:a", "rollout.update_limit": 0})
	s.change(0, "hotfix")
	s.edit(set{"rollout.update_limit": nil})
	s.MustFail(s.Apply(), "auth runs example.test/org/auth:hotfix")
	s.change(0, "a")
	s.apply()

	// A revert also takes back a container that only the failed configuration named.
	good := s.config
	s.edit(move(proxyImage, "side-proxy", "proxy:p1", "proxy:p2"), breakAuth("a"))
	s.MustFail(s.Apply())
	s.wantRunning("p2 2", "a")
	s.config = good
	s.apply()
	s.wantRunning("p1 2", "a")
	s.MustPlanNothing()
}

func TestLabReleaseOfOtherKindsOfUnit(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 1)
	const image = "Environment=UI_IMAGE=example.test/org/ui:1"
	units := map[string]set{
		"t-copies.service": {"content": service("exec sleep 600", image), "slices": 2},
		"t-job.service":    {"content": service("echo ran >>/run/t-job", image, "Type=oneshot")},
		"t-idle.service":   {"content": service("exec sleep 600", image), "enabled": false, "on_change": "none"},
	}
	base, s := f.config.With(noProbe), configureShop(f)
	s.config = set{}
	for i, name := range []string{"t-copies.service", "t-job.service", "t-idle.service"} {
		block := fmt.Sprintf("workload[%d].", i)
		s.config = s.config.With(move(block+"container", "ui", "", "example.test/org/ui:2"), set{block + "name": name, block + "hosts": base["hosts"], block + "health.min_healthy_time": "0s"})
	}
	declare := func() {
		s.extra = ""
		for name, unit := range units {
			s.extra += base.With(unit, set{"name": name}).Resource("rolling_unit", strings.TrimSuffix(name, ".service"))
		}
	}
	declare()
	s.Write(s.provider + s.extra)
	s.MustApply()
	s.sh(0, "systemctl start t-idle")
	s.apply()
	s.wantOutput(0, `for unit in t-copies@1 t-copies@2 t-idle; do grep -aoP 'org/\Kui:.' /proc/$(systemctl show -P MainPID $unit)/environ; done | xargs`, "ui:2 ui:2 ui:2")
	s.wantOutput(0, "cat /run/t-job; systemctl show -P Environment t-job", "ran\nUI_IMAGE=example.test/org/ui:2")

	// Without slices the unit's file has another name, and so would lose the release's drop-in.
	units["t-copies.service"]["slices"] = nil
	declare()
	s.edit()
	s.MustFail(s.Plan(), "A rolling_release has set UI_IMAGE=example.test/org/ui:2")
}

func TestLabReleasePullsWithTheUnitsRuntime(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 1)
	f.apply(noProbe, set{"name": ui, "content": service("sleep 600; podman run --rm ${UI_IMAGE}", "Environment=UI_IMAGE=127.0.0.1:1/ui:1")})
	s := configureShop(f.neighbour())
	s.edit(onlyUI, move(uiImage, "ui", "", "127.0.0.1:1/ui:2"))
	s.MustFail(s.Apply(), "pulling 127.0.0.1:1/ui:2", "Nothing was stopped")
}

func TestLabAWriteOnlyDropInIsNotQuoted(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 1)
	dropIn := func(assignment string, version int) set {
		return crashing.And(set{
			"file.path": "/etc/systemd/system/t-web.service.d/secret.conf", "file.content_wo": "[Service]\nEnvironment=" + assignment + "\n", "file.content_wo_version": version,
		})
	}
	for _, result := range []harness.Result{
		f.fail(dropIn("PASS=correct hunter2", 1), "secret.conf:2"),
		f.fail(dropIn("PASS=hunter2", 2), "status=3"),
		f.Apply(),
	} {
		if result.Says("hunter2") {
			t.Errorf("the secret is shown: %s", result)
		}
	}
}
