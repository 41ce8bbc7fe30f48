package controller

import (
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/cloudtest"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

func TestACanaryThatIsLeftAloneIsNotPromoted(t *testing.T) {
	withTier(t, tierSpec(v1, 1, 6), func(w *tier) {
		w.growTo(2)
		held := tierSpec(v2, 1, 6)
		held.Amounts.UpdateLimit = rolling.Amount{Value: 1}
		w.must(w.apply(w.plan(held)))
		w.stopLeader()

		lost := w.servers()[1]
		servers := w.cloud.Cloud.Open(&cloud.Group{Owner: w.id})
		w.must(servers.Listing().Reload(w.t.Context()))
		for _, m := range servers.Members() {
			if m.ServerID == lost.ID {
				w.must(servers.Delete(w.t.Context(), cloud.MemberSpec{ID: m.ID, Slot: m.Slot}))
			}
		}
		w.wantServers("v2")
		w.must(w.apply(w.plan(held)))
		w.wantServers("v2 v1")
	})
}

func TestOnlyAnApplyRemovesAKeptMemberBeyondTheSize(t *testing.T) {
	keeping := func(image string, least int) group.Spec {
		spec := tierSpec(image, least, 6)
		spec.Policy.KeepFailed = true
		return spec
	}
	withTier(t, keeping(v1, 2), func(w *tier) {
		if w.apply(w.plan(keeping(cloudtest.BrokenImage, 3))) == nil {
			w.t.Fatal("a broken image was rolled out")
		}
		kept := "(" + cloudtest.BrokenImage + ")"
		w.wantServers("v1 v1 " + kept)
		w.must(w.apply(w.plan(keeping(v1, 2))))
		w.wantServers("v1 v1")
	})
}

func TestARevertGrowsOnTheRevisionThatItReturnsTo(t *testing.T) {
	withTier(t, tierSpec(v1, 2, 6), func(w *tier) {
		w.must(w.apply(w.plan(tierSpec(v2, 2, 6))))
		wait := w.applyInBackground(tierSpec(v1, 2, 6))
		time.Sleep(time.Second)
		w.steer(published.Pause, "It is paused")
		w.growTo(3)
		w.wantServers("v1 v2 v1")
		w.steer(published.Resume, "It goes on")
		w.must(wait())
		w.wantServers("v1 v1 v1")
	})
}

func TestAnAbortRollsBackEveryRoundOfAGroupThatHasGrown(t *testing.T) {
	for name, c := range map[string]struct {
		abortAfter time.Duration
		servers    string
	}{
		"between the rounds":  {slotTime + 2*time.Second, "v2 (v1)"},
		"in the second round": {slotTime + bootTime + 2*time.Second, "v2 v1 (v2)"},
	} {
		t.Run(name, func(t *testing.T) {
			withTier(t, tierSpec(v1, 1, 6), func(w *tier) {
				wait := w.applyInBackground(tierSpec(v2, 1, 6))
				time.Sleep(bootTime)
				w.setLoad(2 * perMember)
				time.Sleep(c.abortAfter - bootTime)
				w.wantServers(c.servers)
				w.steer(published.RollBack, "It rolls back")
				if err := wait(); err == nil || !strings.Contains(err.Error(), "aborted by") {
					w.t.Errorf("the apply gave %v", err)
				}
				w.wantServers("v1 v1")
			})
		})
	}
}
