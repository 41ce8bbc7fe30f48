package controller

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/cloudtest"
	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// afterDelay is long enough for a scale-in to follow a fall of the load.
const afterDelay = tierDelay + 2*tierInterval + drainTime

func TestAGroupFollowsItsLoadWithEmptyPlans(t *testing.T) {
	withTier(t, tierSpec(v1, 2, 6), func(w *tier) {
		w.setLoad(350)
		time.Sleep(tierInterval)
		w.wantServers("v1 v1 (v1) (v1)")
		w.wantEmptyPlan()
		w.wantHistory("size 2 to 4: load gives 350, which at 100 a member needs 4")

		// A further rise does not set back the members that are starting.
		w.setLoad(5000)
		time.Sleep(bootTime)
		w.wantServers("v1 v1 v1 v1 (v1) (v1)")
		w.wantEmptyPlan()
		w.wantHistory("needs 50; max is 6")

		w.setMetric(func() (float64, error) { return 0, metric.ErrNoData })
		time.Sleep(afterDelay)
		w.wantServers("v1 v1 v1 v1 v1 v1")
		w.wantHistory("load cannot be read: no data; it does not scale in")
		w.wantHistory("scaled")

		w.setLoad(250)
		time.Sleep(tierDelay)
		w.wantServers("v1 v1 v1 v1 v1 v1")
		time.Sleep(tierInterval)
		w.wantServers("v1 v1 v1 (v1) (v1) (v1)")
		w.wantEmptyPlan()
		time.Sleep(drainTime)
		w.wantServers("v1 v1 v1")
		w.wantEmptyPlan()
	})
}

func TestAGroupFollowsACommandAndASchedule(t *testing.T) {
	// The command finds its file by the group's name.
	dir := t.TempDir()
	spec := tierSpec(v1, 1, 6)
	spec.Scaling.Metrics[0].Source = metric.Source{Run: `read load <'` + dir + `'/"$ROLLING_GROUP" && echo "$load"`}
	// The fake clock starts at midnight on a Saturday.
	opening := rolling.Window{Days: []time.Weekday{time.Saturday}, Start: time.Minute, Length: time.Minute, Zone: time.UTC}
	spec.Scaling.Schedules = []scaling.Schedule{{StoredWindow: opening.Stored(), Min: 3}}
	withTier(t, spec, func(w *tier) {
		w.wantHistory("the command cannot be read: the command failed")
		w.must(os.WriteFile(filepath.Join(dir, "web"), []byte("150\n"), 0o600))
		time.Sleep(bootTime + tierInterval)
		w.wantServers("v1 v1")
		w.wantHistory("size 1 to 2: the command gives 150")
		time.Sleep(2*bootTime + tierInterval)
		w.wantServers("v1 v1 v1")
		w.wantHistory("a schedule needs 3")
	})
}

func TestASavedPlanRollsTheMembersThatExist(t *testing.T) {
	withTier(t, tierSpec(v1, 2, 6), func(w *tier) {
		saved := w.plan(tierSpec(v2, 2, 6))
		w.growTo(4)
		w.must(w.apply(saved))
		w.wantServers("v2 v2 v2 v2")

		saved = w.plan(tierSpec(v1, 2, 6))
		w.setLoad(300)
		time.Sleep(afterDelay)
		w.must(w.apply(saved))
		w.wantServers("v1 v1 v1")
		w.wantEmptyPlan()

		// The members of a killed apply are no controller's work.
		saved = w.plan(tierSpec(v2, 2, 6))
		ctx, kill := killedAfter(w.t.Context(), bootTime/2)
		defer kill()
		_ = w.operate(ctx, saved, (*group.Operation).Update)
		if err := w.apply(saved); err == nil || !strings.Contains(err.Error(), "The plan is stale") {
			w.t.Errorf("the saved plan gave %v after a killed apply", err)
		}
	})
}

func TestLoadThatRisesDuringARolloutGetsItsMembers(t *testing.T) {
	const pause = 2 * time.Minute
	withTier(t, tierSpec(v1, 2, 6), func(w *tier) {
		release := tierSpec(v2, 2, 6)
		release.Policy.Pause = pause
		wait := w.applyInBackground(release)
		time.Sleep(2 * bootTime)
		w.growTo(4)
		w.wantServers("v2 v1 v1 v1")

		// The apply keeps its members, however low the load falls.
		w.setLoad(0)
		w.must(wait())
		w.wantServers("v2 v2 v2 v2")
		w.wantEmptyPlan()
		time.Sleep(2*tierInterval + drainTime)
		w.wantServers("v2 v2")
	})
}

func TestAGroupScalesOnItsLastGoodRevisionAfterAFailedRollout(t *testing.T) {
	withTier(t, tierSpec(v1, 2, 6), func(w *tier) {
		if w.apply(w.plan(tierSpec(cloudtest.BrokenImage, 2, 6))) == nil {
			w.t.Fatal("a broken image was rolled out")
		}
		w.growTo(4)
		w.wantServers("v1 v1 v1 v1")
		w.setLoad(0)
		time.Sleep(afterDelay)
		w.wantServers("v1 v1")
	})
}

func TestScalingLeavesAHeldCanaryAlone(t *testing.T) {
	withTier(t, tierSpec(v1, 1, 8), func(w *tier) {
		w.growTo(4)
		held := tierSpec(v2, 1, 8)
		held.Amounts.UpdateLimit = rolling.Amount{Value: 25, Percent: true}
		w.must(w.apply(w.plan(held)))
		canary := w.servers()[0].ID

		w.growTo(7)
		w.wantServers("v2 v1 v1 v1 v1 v1 v1")
		w.wantEmptyPlan()
		w.setLoad(0)
		time.Sleep(afterDelay)
		w.wantServers("v2 v1")
		w.wantEmptyPlan()
		w.wantHistory("it keeps 2, as a rollout is held")
		if got := w.servers()[0].ID; got != canary {
			w.t.Errorf("the canary %s was replaced by %s", canary, got)
		}

		w.must(w.apply(w.plan(tierSpec(v2, 1, 8))))
		time.Sleep(2*tierInterval + drainTime)
		w.wantServers("v2")
	})
}

func TestAGroupNeverShrinksEarly(t *testing.T) {
	for name, mishap := range map[string]func(w *tier, backup *published.Scale){
		"a change of leader": func(w *tier, _ *published.Scale) { w.changeLeader() },
		"a lost size":        func(w *tier, _ *published.Scale) { w.must(published.Scales.Delete(w.t.Context(), w.store, w.id)) },
		"a restored store": func(w *tier, backup *published.Scale) {
			w.must(published.Scales.Swap(w.t.Context(), w.store, w.scale(), backup))
		},
		"a restored store and a new leader": func(w *tier, backup *published.Scale) {
			w.stopLeader()
			w.must(published.Scales.Swap(w.t.Context(), w.store, w.scale(), backup))
			w.changeLeader()
		},
		"a lost entry": func(w *tier, _ *published.Scale) {
			w.must(published.Scales.Delete(w.t.Context(), w.store, w.id))
			w.must(published.Entries.Delete(w.t.Context(), w.store, w.id))
			w.must(w.apply(w.plan(w.spec)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withTier(t, tierSpec(v1, 2, 6), func(w *tier) {
				backup := w.scale().Value
				w.growTo(4)
				w.setLoad(0)
				time.Sleep(tierInterval)
				mishap(w, backup)
				time.Sleep(tierDelay)
				w.wantServers("v1 v1 v1 v1")
				time.Sleep(2*tierInterval + drainTime)
				w.wantServers("v1 v1")
			})
		})
	}
}

func TestLoadThatRisesDuringAScaleInGetsItsMembersBack(t *testing.T) {
	withTier(t, tierSpec(v1, 2, 6), func(w *tier) {
		w.growTo(4)
		w.setLoad(0)
		time.Sleep(tierDelay + tierInterval)
		w.wantServers("v1 v1 (v1) (v1)")
		leaving := w.servers()[2].ID
		w.growTo(3)
		time.Sleep(drainTime)
		w.wantServers("v1 v1 v1")
		if got := w.servers()[2].ID; got != leaving {
			w.t.Errorf("%s was built in place of %s, which could have been put back", got, leaving)
		}
		w.wantEmptyPlan()
	})
}

func TestASizeThatIsSetDuringAScaleInGetsItsMembersBack(t *testing.T) {
	withTier(t, tierSpec(v1, 2, 6), func(w *tier) {
		w.growTo(4)
		setSize := func(size int) {
			scale := published.Scale{Size: size, Manual: size, Since: time.Now().UTC()}
			w.must(published.Scales.Swap(w.t.Context(), w.store, w.scale(), &scale))
		}
		w.stopLeader()
		w.setLoad(0)
		setSize(2)
		// As with the default settings, the drain ends before the next pass.
		w.interval = 2 * drainTime
		w.changeLeader()
		time.Sleep(drainTime / 2)
		w.wantServers("v1 v1 (v1) (v1)")
		leaving := w.servers()[2].ID
		setSize(3)
		time.Sleep(bootTime + 2*w.interval)
		w.wantServers("v1 v1 v1")
		if got := w.servers()[2].ID; got != leaving {
			w.t.Errorf("%s was built in place of %s, which could have been put back", got, leaving)
		}
		w.wantEmptyPlan()
	})
}

func TestAGroupGrowsFromNoMember(t *testing.T) {
	withTier(t, tierSpec(v1, 0, 6), func(w *tier) {
		w.growTo(2)
		w.wantServers("v1 v1")
		w.wantEmptyPlan()
		w.setLoad(0)
		time.Sleep(afterDelay)
		w.wantServers("")
		w.wantEmptyPlan()

		w.must(w.apply(w.plan(tierSpec(v2, 0, 6))))
		saved := w.plan(tierSpec(v1, 0, 6))
		w.growTo(2)
		w.wantServers("v2 v2")
		w.must(w.apply(saved))
		w.wantServers("v1 v1")
	})
}
