package controller

import (
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

func TestTheControllerBuildsEachSlotFromItsOwnValues(t *testing.T) {
	withRoles := func(second, third string) group.Spec {
		spec := tierSpec(v1, 2, 4)
		spec.Members = map[string]group.MemberBlock{
			"1": {Metadata: map[string]string{"role": second}},
			"2": {Metadata: map[string]string{"role": third}},
		}
		return spec
	}
	withTier(t, withRoles("b", "c"), func(w *tier) {
		wantRoles := func(want string) {
			t.Helper()
			var roles []string
			for _, s := range w.servers() {
				roles = append(roles, s.Metadata["role"])
			}
			if got := strings.Join(roles, ","); got != want {
				w.t.Fatalf("the members have the roles %q, want %q", got, want)
			}
			w.wantEmptyPlan()
		}
		w.must(w.apply(w.plan(withRoles("b", "x"))))
		w.growTo(4)
		wantRoles(",b,x,")

		w.lose(w.servers()[1])
		time.Sleep(bootTime + 4*tierInterval)
		wantRoles(",b,x,")

		// Members that differ by their blocks are no unfinished rollout, which would hold a scale-in back.
		w.setLoad(0)
		time.Sleep(5 * tierDelay)
		wantRoles(",b")
	})
}

func TestTheControllerAddsAnnouncedMembersOneAtATime(t *testing.T) {
	announced := func(image string) group.Spec {
		spec := tierSpec(image, 1, 5)
		spec.Policy.StableSlots = true
		spec.Amounts.MaxSurge, spec.Amounts.MaxUnavailable = spec.Amounts.MaxUnavailable, spec.Amounts.MaxSurge
		spec.Hooks = []hook.Hook{{When: hook.BeforeCreate, Run: "true", Timeout: time.Minute}}
		return spec
	}
	withTier(t, announced(v1), func(w *tier) {
		watch := func(duration time.Duration) {
			t.Helper()
			for range duration / time.Second {
				time.Sleep(time.Second)
				starting := slices.DeleteFunc(w.servers(), func(s cloud.Server) bool { return s.Marks.State == cloud.Ready })
				if len(starting) > 1 {
					w.t.Fatalf("%d members are not ready at once", len(starting))
				}
			}
		}
		const turn = bootTime + drainTime + 2*tierInterval
		w.setLoad(3 * perMember)
		watch(2 * tierInterval)
		w.setLoad(4 * perMember)
		watch(3 * turn)
		w.wantServers("v1 v1 v1 v1")

		// No member joins beside a rollout either.
		wait := w.applyInBackground(announced(v2))
		watch(tierInterval)
		w.setLoad(5 * perMember)
		watch(5 * turn)
		w.must(wait())
		watch(turn)
		w.wantServers("v2 v2 v2 v2 v2")
		w.wantEmptyPlan()
	})
}

func TestTheControllerRenewsByZoneWithTheLeaderLast(t *testing.T) {
	spec := fixedSpec(v1, 4)
	spec.Shape.Zones = []string{"a", "b"}
	spec.Policy.MaxSurge, spec.Policy.OneZoneAtATime = 4, true
	spec.Policy.Last = rolling.LastCommand{Run: `test "$ROLLING_SLOT" = 0`}
	withTier(t, spec, func(w *tier) {
		var requests []published.Replacement
		for _, s := range w.servers() {
			requests = append(requests, published.Replacement{Slot: s.Marks.Slot, MemberID: s.Marks.Member})
		}
		ask := func([]published.Replacement) []published.Replacement { return requests }
		_, err := published.ChangeReplacements(w.t.Context(), w.store, w.id, ask)
		w.must(err)
		time.Sleep(4 * time.Minute)
		w.wantServers("v1 v1 v1 v1")
		servers := w.servers()
		// Zone a has the slots 0 and 2.
		for _, pair := range [][2]int{{2, 1}, {2, 3}, {1, 0}, {3, 0}} {
			if gap := servers[pair[1]].CreatedAt.Sub(servers[pair[0]].CreatedAt); gap < bootTime {
				w.t.Errorf("slot %d began %s after slot %d, and so before that was ready", pair[1], gap, pair[0])
			}
		}
	})
}
