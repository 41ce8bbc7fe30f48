package provider

import (
	"cmp"
	"os"
	"path/filepath"

	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// With create_before_destroy, the Create of a replacement comes first, and Terraform tells it
// nothing of the resource that it replaces. That Create would take the old group for one whose
// state was lost, and refuse to join its pools. So the plan leaves an empty file, named after
// the old group's id, in Terraform's data directory. Where the apply runs without that
// directory, or the file cannot be written, the Create refuses and nothing is made.

func replacementNote(id string) string {
	return filepath.Join(cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform"), "rolling", "replacing-"+filepath.Base(id))
}

func noteReplacement(id string) {
	if os.MkdirAll(filepath.Dir(replacementNote(id)), 0o750) == nil {
		_ = os.WriteFile(replacementNote(id), nil, 0o600)
	}
}

func forgetReplacement(id string) { _ = os.Remove(replacementNote(id)) }

func isBeingReplaced(id string) bool {
	_, err := os.Stat(replacementNote(id))
	return err == nil
}

// workspaceDigest tells one root module's directory from another's.
func workspaceDigest() string {
	directory, _ := os.Getwd()
	return revision.Digest("workspace/1", directory, 12)
}
