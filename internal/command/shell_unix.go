//go:build unix

package command

import (
	"context"
	"os/exec"
	"strings"
	"syscall"
)

func shell(ctx context.Context, script string) *exec.Cmd {
	// A heredoc saved on Windows would otherwise end each word with a carriage return.
	script = strings.ReplaceAll(strings.TrimPrefix(script, "\ufeff"), "\r\n", "\n")
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", script) //nolint:gosec // Running the user's command is the point.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
