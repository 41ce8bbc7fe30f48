package rolling_test

import (
	"slices"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func TestWhichHostsGoNext(t *testing.T) {
	for name, c := range map[string]struct {
		wanted, impaired, updated []string
		budget                    int
		want                      []string
	}{
		"an impaired host goes first":         {[]string{"a", "b", "c"}, []string{"b"}, nil, 1, []string{"b"}},
		"and then uses up the budget":         {[]string{"a", "b", "c"}, []string{"b"}, []string{"b"}, 1, nil},
		"but no more than its own place":      {[]string{"a", "b", "c"}, []string{"b"}, []string{"b"}, 2, []string{"a"}},
		"hosts that are all impaired go on":   {[]string{"a", "b", "c"}, []string{"a", "b", "c"}, []string{"a"}, 1, []string{"b"}},
		"hosts leave one at a time":           {nil, nil, nil, 1, []string{"c"}},
		"or as many as the budget allows for": {nil, nil, nil, 2, []string{"c", "b"}},
	} {
		in := rolling.Input{
			Want:   rolling.Desired{Slots: c.wanted, Revision: "v2", Fixed: true, InPlace: func(rolling.Member, string) rolling.Method { return rolling.Disrupt }},
			Policy: rolling.Policy{MaxUnavailable: c.budget, UpdateLimit: 3},
		}
		for _, key := range []string{"a", "b", "c"} {
			m := rolling.Member{ID: key, Slot: key, Revision: "v1", State: rolling.Ready, Health: rolling.Up, Impaired: slices.Contains(c.impaired, key)}
			if slices.Contains(c.updated, key) {
				m.Revision = "v2"
			}
			in.Members = append(in.Members, m)
		}
		in.Scope = rolling.Survey(in.Want, in.Members, in.Policy)
		var got []string
		for _, action := range rolling.Plan(in).Actions {
			got = append(got, action.Member.ID)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
