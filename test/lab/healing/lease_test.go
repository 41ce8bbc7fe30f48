//go:build lab

package healing

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// An apply is suspended once it has taken the ready mark off a member, which it would delete next.
// A controller gets the lease, and then the apply resumes.
func TestLabASuspendedApplyWritesNothingWithoutItsLease(t *testing.T) {
	each(t, map[string]func(*testing.T, *site){
		"the lease expires": func(t *testing.T, s *site) { suspendApply(t, s, s.url(), func([]string) {}) },
		"the lease is taken away": func(t *testing.T, s *site) {
			suspendApply(t, s, "file://"+t.TempDir(), func(env []string) {
				must(t, ctl.Run(t, env, "unlock", "web").Err())
				// Two heartbeats pass.
				time.Sleep(2 * time.Second)
			})
		},
	})
}

func suspendApply(t *testing.T, s *site, url string, meanwhile func(env []string)) {
	env := append(s.Env(), "ROLLING_STORE_URL="+url)
	tf := s.module(0, urlIs(url))
	tf.MustApply()
	old := s.member("0").ID
	tf.edit(set{"openstack.image_name": v2, "rollout.max_surge": 0, "rollout.max_unavailable": 1})
	started, stopped := make(chan *harness.Process, 1), make(chan error, 1)
	// A process stops some time after the signal. With a reply, it could pass its next check of the lease first.
	withholding, reply := context.WithCancel(t.Context())
	defer reply()
	stop := sync.OnceFunc(func() {
		stopped <- (<-started).SignalGroup(syscall.SIGSTOP)
		<-withholding.Done()
	})
	s.Intercept(func(sandbox.Request) sandbox.Fault {
		return sandbox.Fault{Then: func() {
			if slices.ContainsFunc(s.Servers(), func(server sandbox.Server) bool { return server.ID == old && !isReady(server) }) {
				stop()
			}
		}}
	})
	apply := tf.Start("apply", "-auto-approve")
	started <- apply
	must(t, <-stopped)
	s.Intercept(nil)
	meanwhile(env)

	c := ctl.Controller(t, env, "--interval", "100ms")
	c.AwaitPasses(t, 0)
	reply()
	c.Await(t, 1, `"msg":"repaired"`)
	s.awaitWhole(2)
	must(t, c.Stop(syscall.SIGTERM))
	s.ResetRequests()
	must(t, apply.SignalGroup(syscall.SIGCONT))
	tf.MustFail(tf.Wait(apply), "the lease in the store was lost")
	equal(t, "changes after the apply resumed", s.count(mutates), 0)
}
