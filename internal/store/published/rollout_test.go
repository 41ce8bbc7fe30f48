package published_test

import (
	"encoding/json"
	"os"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

func wantWholeInSteering[T any](t *testing.T, s *store.Store, table store.Table[T]) {
	t.Helper()
	var before struct{ Value any }
	var after any
	must(0, json.Unmarshal(must(os.ReadFile("testdata/steering/"+table.Dir+"/"+frozenGroup+".json"))(t), &before))(t)
	record := must(table.With(store.AcceptUnsealed).Get(t.Context(), s, frozenGroup))(t)
	must(0, json.Unmarshal(must(json.Marshal(record.Value))(t), &after))(t)
	equal(t, table.Dir, after, before.Value)
	equal(t, "an unsealed record, for a process with a key", must(table.Get(t.Context(), s, frozenGroup))(t).Value, nil)
}

// testdata/steering has what an apply left that was killed during a pause, and a request of rollingctl replace. It is never edited.
func TestTheRecordsOfRequestsOpenWhole(t *testing.T) {
	t.Parallel()
	s := openFrozen(t, "steering")
	wantWholeInSteering(t, s, published.Rollouts)
	wantWholeInSteering(t, s, published.Replacements)

	published.PruneRollouts(t.Context(), s)
	equal(t, "the records of killed applies", len(must(published.Rollouts.List(t.Context(), s))(t)), 0)
}
