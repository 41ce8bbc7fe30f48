//go:build unix

package store

import (
	"os"
	"strings"
	"testing"
)

func TestADirectoryServesOnlyItsOwner(t *testing.T) {
	shared, foreign := t.TempDir(), t.TempDir()
	if err := os.Chmod(shared, 0o777); err != nil { //nolint:gosec // It is the mistake under test.
		t.Fatal(err)
	}
	refusals := map[string]string{shared: "every user can write"}
	if os.Chown(foreign, os.Geteuid()+1, -1) == nil {
		refusals[foreign] = "run as that user"
	}
	for dir, says := range refusals {
		if _, err := Open(t.Context(), Config{URL: "file://" + dir}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
		if written, _ := os.ReadDir(dir); len(written) > 0 {
			t.Errorf("the refused directory has %v", written)
		}
	}
}
