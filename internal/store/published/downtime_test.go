package published_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

func TestDowntimeSparesTheHostsThatItMayBeAbout(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		record string
		spared []string
	}{
		"one host":       {`{"version": 1, "value": {"addresses": ["192.0.2.2"], "until": "2999-01-01T00:00:00Z"}}`, []string{"1"}},
		"a deleted host": {`{"version": 1, "value": {"addresses": ["192.0.2.3"], "until": "2999-01-01T00:00:00Z"}}`, nil},
		"expired":        {`{"version": 1, "value": {"addresses": ["192.0.2.2"], "until": "2001-01-01T00:00:00Z"}}`, nil},
		"damaged":        {`{"version": 1, "val`, []string{"0", "1"}},
		"a later format": {`{"version": 99}`, []string{"0", "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			s := must(store.Open(t.Context(), store.Config{URL: "file://" + filepath.ToSlash(dir)}))(t)
			must(0, os.MkdirAll(filepath.Join(dir, "downtime"), 0o700))(t)
			must(0, os.WriteFile(filepath.Join(dir, "downtime", "host.json"), []byte(c.record), 0o600))(t)
			found := published.Finding{
				Members: []rolling.Member{
					{ID: "a", Slot: "0", State: rolling.Ready},
					{ID: "b", Slot: "1", State: rolling.Ready},
					{ID: "c", Slot: "2", State: rolling.Remains},
				},
				Addresses: map[string]string{"a": "192.0.2.1", "b": "192.0.2.2", "c": "192.0.2.3"},
				Spared:    map[string]string{},
			}
			must(0, found.SpareHostsInDowntime(t.Context(), s))(t)
			equal(t, "the spared slots", slices.Sorted(maps.Keys(found.Spared)), c.spared)
		})
	}
}
