package published_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// testdata/format4 is an unsealed store with this group, which the controller has scaled out.
const frozenScaledGroup = "c970cb3f9c5bc01444a8"

func readWhole[T any](t *testing.T, s *store.Store, table store.Table[T]) *T {
	t.Helper()
	value := must(table.With(store.AcceptUnsealed).Get(t.Context(), s, frozenScaledGroup))(t).Value
	var before struct{ Value any }
	var after any
	must(0, json.Unmarshal(must(os.ReadFile("testdata/format4/"+table.Dir+"/"+frozenScaledGroup+".json"))(t), &before))(t)
	must(0, json.Unmarshal(must(json.Marshal(value))(t), &after))(t)
	equal(t, table.Dir, after, before.Value)
	return value
}

func TestFormat4OpensWhole(t *testing.T) {
	t.Parallel()
	s := openFrozen(t, "format4")
	equal(t, "the size", readWhole(t, s, published.Scales).Size, 3)
	entry := readWhole(t, s, published.Entries)
	equal(t, "a surge of 25% at two sizes", []int{entry.Policy(2).MaxSurge, entry.Policy(6).MaxSurge}, []int{1, 2})

	entries := published.Entries.With(store.AcceptUnsealed)
	must(0, entries.Rewrite(t.Context(), s, frozenScaledGroup, nil))(t)
	entries.Format = 3
	_, err := entries.Get(t.Context(), s, frozenScaledGroup)
	equal(t, "refused by an earlier release", errors.Is(err, store.ErrUnreadable), true)
}

func TestTheLoginOfAMetricIsSealed(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-word"
	s := openFrozen(t, "format4")
	given := &published.Scaling{Policy: scaling.Policy{Max: 2, Metrics: []scaling.Metric{
		{Source: metric.Source{URL: "http://me:" + secret + "@prometheus.test", Query: "a"}, PerMember: 1},
		{Source: metric.Source{URL: "http://prometheus.test", Query: "b", Headers: map[string]string{"Authorization": secret}}, PerMember: 2},
	}}}
	var entry published.Entry
	must(0, entry.SetScaling(s, "id", given))(t)
	equal(t, "the secret is in the entry", strings.Contains(string(must(json.Marshal(entry))(t)), secret), false)
	equal(t, "the policy", must(entry.ScalingPolicy(s, "id"))(t), given.Policy)
}
