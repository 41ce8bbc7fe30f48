package main

import (
	"fmt"
	"os"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

func TestAReplacementIsAskedForAndWithdrawn(t *testing.T) {
	const group = "7abe183c00d7f332880a"
	frozenStore(t)
	s, err := store.OpenExisting(t.Context(), store.Config{URL: os.Getenv(store.EnvURL)})
	if err != nil {
		t.Fatal(err)
	}
	wantAnswer(t, "replace db 0", "upgrade the controller")
	err = published.Statuses.Rewrite(t.Context(), s, group, func(status *published.Status) error {
		for i := range status.Members {
			status.Members[i].ID = fmt.Sprint("member", i)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	wantAnswer(t, "replace t-web.service 0", "it is a unit")
	wantAnswer(t, "replace db 0", "will replace db-0")
	wantAnswer(t, "replace db 1", "will replace db-1")

	wantAnswer(t, "replace --cancel db 0", "Withdrew the request for slot 0")
	wantAnswer(t, "replace --cancel db 0", "no replacement is asked for in slot 0")
	wantAnswer(t, "status db", "To be replaced: slot 1 (")
	wantAnswer(t, "replace --cancel db 1", "Withdrew the request for slot 1")
	if left, err := published.Replacements.List(t.Context(), s); len(left) > 0 || err != nil {
		t.Errorf("the store still has %v (%v)", left, err)
	}
}
