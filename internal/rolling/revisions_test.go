package rolling

import (
	"maps"
	"testing"
)

func TestASlotThatARevisionSkipsIsNeitherHeldBackNorRolledBack(t *testing.T) {
	want := Desired{
		Slots: []string{"0", "1", "2"}, Revision: "new", LastGood: "old",
		Wanted:  Revisions{Whole: "new", Shared: "a", Own: map[string]string{"1": "b2", "2": "c2"}},
		Earlier: Revisions{Whole: "old", Shared: "a", Own: map[string]string{"1": "b1", "2": "c1"}},
	}
	var members []Member
	for _, slot := range want.Slots {
		members = append(members, Member{ID: slot, Slot: slot, Revision: want.LastGoodOf(slot), State: Ready})
	}
	scope := Survey(want, members, Policy{UpdateLimit: 1, Rollback: true})
	if goals := map[string]Goal{"1": {Aim: Fill, Revision: "b2"}}; !maps.Equal(scope.Goals, goals) || scope.HeldBack != 1 {
		t.Errorf("the scope is %+v, want the goals %v and 1 slot held back", scope, goals)
	}
	if summary := Summarize(want, scope, members, Policy{}); len(summary.From) != 1 || summary.From[0] != "old" {
		t.Errorf("the summary goes from %q, want the group's revision", summary.From)
	}
}
