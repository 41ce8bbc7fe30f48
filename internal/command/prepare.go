package command

import (
	"context"
	"os/exec"
)

// Prepare returns a script for this machine's shell, for a caller that connects its input and output and then starts it.
// The end of ctx kills the script.
func Prepare(ctx context.Context, script string) *exec.Cmd { return shell(ctx, script) }
