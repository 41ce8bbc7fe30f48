package command

import (
	"context"
	"os/exec"
	"syscall"
)

func shell(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "cmd")
	// cmd does not follow the quoting rules that exec would apply to an argument.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /S /C "` + script + `"`}
	return cmd
}
