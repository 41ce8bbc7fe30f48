package resource_test

import (
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
)

func TestARevertDropsTheLaterRevisions(t *testing.T) {
	t.Parallel()
	for applies, want := range map[string]string{
		"a a":           "a",
		"a b c b":       "a b",
		"a b a c":       "a c",
		"a b c d e f g": "c d e f g",
	} {
		var concluded resource.Concluded
		for revision := range strings.FieldsSeq(applies) {
			concluded = concluded.With(revision)
		}
		if got := strings.Join(concluded, " "); got != want {
			t.Errorf("after %s: got %s, want %s", applies, got, want)
		}
	}
}
