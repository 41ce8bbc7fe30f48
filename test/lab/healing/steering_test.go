//go:build lab

package healing

import (
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/etcdlab"
)

// The apply and rollingctl share only a sealed store in etcd. The test logs how long each command takes to have its effect.
func TestLabAnApplyIsSteeredThroughEtcd(t *testing.T) {
	t.Parallel()
	s := newSite(t, etcdlab.Start(t))
	tf := s.module(-1, urlIs(s.url()))
	tf.Setenv("ROLLING_STORE_SECRET=" + secret)
	tf.edit(set{"size": 3})
	tf.MustApply()

	awaitEvent := func(kind string, since time.Time) (at time.Time) {
		t.Helper()
		ctl.Eventually(t, "the apply reports "+kind, func() bool {
			for _, event := range tf.Events() {
				if at, _ = time.Parse(time.RFC3339Nano, event["time"].(string)); event["type"] == kind && at.After(since) {
					return true
				}
			}
			return false
		})
		return at
	}
	steer := func(effect string, args ...string) {
		t.Helper()
		began := time.Now()
		must(t, ctl.Run(t, s.env(), args...).Err())
		returned := time.Since(began)
		t.Logf("%s returned after %s, and had its effect after %s", args[0], returned, awaitEvent(effect, began).Sub(began))
	}
	// No new server is asked for until the test lets the request through.
	asked, admit := make(chan struct{}, 8), make(chan struct{})
	s.Intercept(func(r sandbox.Request) sandbox.Fault {
		if createsServer(r) {
			asked <- struct{}{}
			select {
			case <-admit:
			case <-t.Context().Done():
			}
		}
		return sandbox.Fault{}
	})
	// The first run also builds rollingctl.
	tf.MustFail(ctl.Run(t, s.env(), "resume", "web"), "nothing to resume")
	old := s.member("0").ID
	tf.edit(set{"openstack.image_name": v2})
	apply := tf.Start("apply", "-auto-approve")

	<-asked
	steer("held", "pause", "web")
	admit <- struct{}{}
	s.awaitWhole(3, old)
	tf.MustFail(ctl.Run(t, append(s.Env(), "ROLLING_STORE_URL="+s.url()), "resume", "web"), "is sealed")
	equal(t, "servers asked for during the pause", len(asked), 0)

	steer("resumed", "resume", "web")
	<-asked
	steer("aborted", "abort", "web")
	close(admit)
	tf.MustFail(tf.Wait(apply), "The rollout was aborted")
	s.awaitWhole(3)
	equal(t, "the images", []string{s.member("0").Image, s.member("1").Image, s.member("2").Image}, []string{v2, v1, v1})
	tf.MustSucceed(ctl.Run(t, s.env(), "history", "web"), "has run rollingctl pause", "1 of 3 replaced", "aborted by")

	// The abort has ended with its apply.
	tf.MustApply()
	tf.MustPlanNothing()
}
