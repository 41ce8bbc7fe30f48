//go:build lab

package acceptance

import (
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/test/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/etcdlab"
)

func TestLabControllerRebuildsALostServer(t *testing.T) {
	p, tf := start(t)
	tf.Setenv("ROLLING_STORE_URL=" + etcdlab.Start(t).URL())
	state := p.converge(tf, group{size: 2, release: "v1", extra: "self_heal = true"})
	first := ctl.Controller(t, tf.Environ(), "--interval", "3s")
	first.Await(t, 1, `"msg":"leading"`)

	second := ctl.Controller(t, tf.Environ())
	second.Await(t, 1, "standing by")

	mustBeRebuilt := func(by *ctl.Process, lost string) {
		t.Helper()
		by.Await(t, 1, `"msg":"repaired"`)
		tf.MustPlanNothing()
		tf.MustApply("-refresh-only")
		if state = p.mustBe(tf, 2, "v1"); slices.Contains(ids(state), lost) {
			t.Errorf("the lost server %s is still a member", lost)
		}
		p.mustHold("after the repair", holdings{Servers: 2, Ports: 2})
	}
	lost := state.Members["0"].ID
	p.remove(nova + "/servers/" + lost)
	mustBeRebuilt(first, lost)

	// The leader dies before it hears that Nova has taken its request.
	killed := make(chan time.Time, 1)
	p.api.on(bootRequest, 1, func(*http.Response) {
		_ = first.Stop(syscall.SIGKILL)
		killed <- time.Now()
	})
	exchanges := p.api.during(func() {
		lost = state.Members["1"].ID
		p.remove(nova + "/servers/" + lost)
		ctl.Eventually(t, "the leader is killed", func() bool { return len(killed) > 0 })
		second.Await(t, 1, `"msg":"leading"`)
		took := time.Since(<-killed).Round(100 * time.Millisecond)
		if t.Logf("the second controller led %s after the kill", took); took > 30*time.Second {
			t.Errorf("the takeover took %s", took)
		}
		mustBeRebuilt(second, lost)
	})
	equal(t, "servers asked for", len(matching(exchanges, bootRequest)), 1)
	p.destroy(tf)
}
