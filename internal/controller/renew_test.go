package controller

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// fixedSpec is a group of a fixed size, with the default budget.
func fixedSpec(image string, size int) group.Spec {
	spec := tierSpec(image, size, size)
	spec.Scaling, spec.Size = nil, size
	spec.Policy.MaxSurge, spec.Policy.Canary, spec.Policy.UpdateLimit = 1, 1, size
	return spec
}

func (w *tier) serverIDs() (ids []string) {
	for _, s := range w.servers() {
		ids = append(ids, s.ID)
	}
	return ids
}

func TestWhichMembersARepairRenews(t *testing.T) {
	t.Parallel()
	now := time.Now()
	for name, c := range map[string]struct {
		// Each member is an hour older than the member before it, and all are past the limit.
		fleet string
		phase published.Phase
		want  string
	}{
		"the oldest go, a few in each run":     {"v1, v1, v1, v1", published.Settled, "2 3"},
		"a held canary is renewed as it is":    {"v1, v2", published.Settled, "0 1"},
		"an empty slot goes first":             {"v1, , v1", published.Settled, "1"},
		"one failed probe is no reason to go":  {"v1, v1, v1:down", published.Settled, "0 1"},
		"a suspended member is left alone":     {"v1, v1, v1:suspended", published.Settled, "0 1"},
		"none goes while most look sick":       {"v1, v1:down, v1:down", published.Settled, ""},
		"none goes after an unfinished apply":  {"v1, v1", published.Unfinished, ""},
		"an interrupted renewal gets finished": {"v1 v1:unproven, v1, v1, v1", published.Settled, "0 2 3"},
	} {
		found := fleetOf(c.fleet)
		for i := range found.Members {
			found.Members[i].CreatedAt = now.Add(-time.Duration(2+i) * time.Hour)
		}
		entry := &published.Entry{Phase: c.phase, Slots: found.Revisions, Rules: published.Rules{MaxSurge: 1, MaxAge: time.Hour}}
		plan := (&resourceState{backOffs: backOffs{}}).plan(entry, found)
		if got := strings.Join(slices.Sorted(maps.Keys(plan.goals)), " "); got != c.want {
			t.Errorf("%s: the slots %q have goals, want %q", name, got, c.want)
		}
		for _, m := range found.Members {
			if goal, due := plan.goals[m.Slot]; due && goal.Revision != m.Revision {
				t.Errorf("%s: slot %s would move from %s to %s", name, m.Slot, m.Revision, goal.Revision)
			}
		}
	}
}

func TestTheControllerReplacesWhatIsAskedForAndWhatIsOld(t *testing.T) {
	const limit = 4 * time.Minute
	spec := fixedSpec(v1, 3)
	spec.Policy.MaxAge = limit
	withTier(t, spec, func(w *tier) {
		first := w.servers()
		ask := func([]published.Replacement) []published.Replacement {
			return []published.Replacement{{Slot: "0", MemberID: first[0].Marks.Member}}
		}
		_, err := published.ChangeReplacements(w.t.Context(), w.store, w.id, ask)
		w.must(err)
		time.Sleep(2 * time.Minute)
		second := w.serverIDs()
		if len(second) != 3 || second[0] == first[0].ID || second[1] != first[1].ID || second[2] != first[2].ID {
			w.t.Fatalf("after a request for slot 0, the servers are %q", second)
		}
		if left, err := published.Replacements.List(w.t.Context(), w.store); len(left) > 0 || err != nil {
			w.t.Errorf("the request has outlived its member: %v, %v", left, err)
		}
		w.wantEmptyPlan()

		// Slots 1 and 2 come of age together, and slot 0 half a minute later.
		for time.Since(first[0].CreatedAt) < limit+2*time.Minute {
			servers := w.servers()
			ready := slices.DeleteFunc(slices.Clone(servers), func(s cloud.Server) bool { return s.Marks.State != cloud.Ready })
			if len(ready) < 3 || len(servers) > 4 {
				w.t.Fatalf("%d of %d servers are ready", len(ready), len(servers))
			}
			time.Sleep(time.Second)
		}
		w.wantServers("v1 v1 v1")
		last := w.servers()
		if slices.ContainsFunc(last, func(s cloud.Server) bool { return slices.Contains(second, s.ID) }) {
			w.t.Errorf("of the old servers %q, one is left", second)
		}
		if !last[0].CreatedAt.After(last[1].CreatedAt) || !last[0].CreatedAt.After(last[2].CreatedAt) {
			w.t.Errorf("the youngest member did not go last: %+v", last)
		}
		w.wantHistory("replacing members older than max_member_age")
		w.wantEmptyPlan()
	})
}

func TestASavedPlanGoesByTheAgesThatItSaw(t *testing.T) {
	withTier(t, fixedSpec(v1, 2), func(w *tier) {
		w.stopLeader()
		before := w.serverIDs()
		spec := fixedSpec(v1, 2)
		spec.Policy.MaxAge = 10 * time.Minute
		spec.Settings.Tags = []string{"blue"}
		saved := w.plan(spec)
		time.Sleep(time.Hour)
		w.must(w.apply(saved))
		if after := w.serverIDs(); !slices.Equal(after, before) {
			w.t.Errorf("the plan showed no replacement, and %q became %q", before, after)
		}

		closed := spec
		closed.Policy.Windows = rolling.Windows{{Days: []time.Weekday{time.Now().Weekday() + 2}, Length: time.Hour, Zone: time.UTC}}
		closed.Policy.Windows[0].Days[0] %= 7
		if p := w.plan(closed).Preview(); p.CloudWork {
			w.t.Errorf("outside the window, the plan is to %s", p.Summary)
		}

		w.must(w.apply(w.plan(spec)))
		if after := w.serverIDs(); len(after) != 2 || after[0] == before[0] || after[1] == before[1] {
			w.t.Errorf("the next plan made %q of %q", after, before)
		}
		w.wantEmptyPlan()
	})
}
