package report_test

import (
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

func TestCensus(t *testing.T) {
	type counts = map[string]int
	for name, c := range map[string]struct {
		size          int
		ready, others counts
		want          string
	}{
		"empty":      {3, nil, nil, "no members"},
		"none ready": {1, nil, counts{"broken": 1}, "0 of 1 members ready, 1 broken"},
		"whole":      {3, counts{"a": 2, "b": 1}, nil, "3 of 3 members ready (2 on a, 1 on b)"},
		"in a surge": {3, counts{"a": 3, "b": 1}, counts{"broken": 1}, "4 members ready (3 on a, 1 on b), 1 more than wanted, 1 broken"},
		"shrinking":  {0, counts{"a": 1}, nil, "1 member ready (1 on a), 1 more than wanted"},
	} {
		if got := report.Census("members", c.size, c.ready, c.others); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
