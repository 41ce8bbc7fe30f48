package controller

import (
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// throttle starts a leader whose examinations outlast half the delay, and waits until its second examination has begun.
func (w *tier) throttle() {
	w.examinationTime = 7*tierInterval - time.Second/2
	w.changeLeader()
	time.Sleep(7 * tierInterval)
}

func (w *tier) wantSize(want int) {
	w.t.Helper()
	if scale := w.scale().Value; scale.Size != want {
		w.t.Fatalf("the stored size is %+v, want %d", scale, want)
	}
}

func TestTheLoadIsFollowedDuringSlowExaminations(t *testing.T) {
	withTier(t, tierSpec(v1, 1, 6), func(w *tier) {
		w.throttle()
		// The peak is over before the examination ends.
		w.setLoad(3 * perMember)
		time.Sleep(tierInterval + usualFindTime)
		w.wantSize(3)
		w.setLoad(0)
		time.Sleep(tierDelay)
		w.wantServers("v1 v1 v1")
		time.Sleep(3*w.examinationTime + drainTime)
		w.wantServers("v1")
	})
}

func TestASlowExaminationRemovesNoCanaryThatItMissed(t *testing.T) {
	withTier(t, tierSpec(v1, 1, 6), func(w *tier) {
		w.growTo(2)
		w.setLoad(0)
		// The delay ends during the second examination, and so does the apply.
		w.throttle()
		held := tierSpec(v2, 1, 6)
		held.Amounts.UpdateLimit = rolling.Amount{Value: 1}
		w.must(w.apply(w.plan(held)))
		time.Sleep(2 * w.examinationTime)
		w.wantSize(2)
		w.wantServers("v2 v1")
	})
}
