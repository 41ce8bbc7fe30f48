package controller

import (
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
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
