package provider

import (
	"archive/zip"
	"os"
	"strings"
	"sync/atomic"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
)

// Terraform plans each resource again just before it applies, and prints that plan's warnings after the apply.
// The protocol does not tell the second plan from a first plan with -refresh=false, but the CLI's command line does.
// Where that cannot be read, as on systems other than Linux, every plan counts as a first plan.

// hasRefreshed is set once this process has refreshed a resource. The CLI starts a new process for an apply, which refreshes none.
var hasRefreshed atomic.Bool

// repeatsPlan reports whether this is surely the second plan of a resource.
func (p *planRequest[_, _]) repeatsPlan() bool {
	if hasRefreshed.Load() {
		return false
	}
	subcommand, args := progress.CLICommand()
	if subcommand != "apply" {
		return false
	}
	if isSavedPlan(args[len(args)-1]) {
		return true
	}
	// This apply makes its own plan. The first plan follows a refresh, unless that is turned off or the resource is new.
	options := strings.Join(append(args, os.Getenv("TF_CLI_ARGS"), os.Getenv("TF_CLI_ARGS_apply")), " ")
	return !p.creating() && !strings.Contains(options, "-refresh=")
}

func isSavedPlan(path string) bool {
	archive, err := zip.OpenReader(path)
	return err == nil && archive.Close() == nil
}
