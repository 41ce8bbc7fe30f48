package rolling

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestRenewalsGoOldestFirstAndNeverAllTogether(t *testing.T) {
	t.Parallel()
	now := time.Now()
	// Each member is older than the member before it. The budget alone would let all six go together.
	in := Input{Want: Desired{Revision: "v1", LastGood: "v1"}, Policy: Policy{MaxUnavailable: 6, UpdateLimit: 6}, Now: now}
	for i := range 6 {
		slot := strconv.Itoa(i)
		m := Member{ID: slot, Slot: slot, Revision: "v1", State: Ready, Health: Up, ReadyAt: now, CreatedAt: now.Add(-time.Duration(i) * time.Hour)}
		in.Want.Slots = append(in.Want.Slots, slot)
		in.Members = append(in.Members, m.Expire())
	}
	in.Scope = Survey(in.Want, in.Members, in.Policy)
	want := func(when, actions string) []Action {
		t.Helper()
		chosen := Plan(in).Actions
		var got []string
		for _, a := range chosen {
			got = append(got, string(a.Verb)+" "+a.Member.Slot)
		}
		if strings.Join(got, ", ") != actions {
			t.Fatalf("%s: got %q, want %q", when, got, actions)
		}
		return chosen
	}
	if summary := Summarize(in.Want, in.Scope, in.Members, in.Policy).String(); !strings.Contains(summary, "1 first, then 3 at a time") {
		t.Errorf("the summary is %q", summary)
	}

	in.InFlight = want("at first", "remove 5")
	want("while the first leaves", "")
	in.InFlight = nil
	in.Members = in.Members[:5]
	create := want("once the first has gone", "create 5")[0]
	create.Member.ID = "new"
	in.InFlight = []Action{create}
	want("while its successor starts", "")

	in.InFlight = nil
	in.Outcomes = []Outcome{{Action: create, At: now}}
	in.Members = append(in.Members, Member{ID: "new", Slot: "5", Revision: "v1", State: Ready, Health: Up, ReadyAt: now})
	in.InFlight = want("once its successor is proven", "remove 4, remove 3, remove 2")
	want("while half are under way", "")
}
