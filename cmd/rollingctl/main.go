// Command rollingctl runs the controller, shows and edits the store that the
// controller shares with the provider, and runs a simulated cloud.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// version is set by the linker in a release.
var version = "dev"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "rollingctl:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "rollingctl",
		Short:         "Companion tools for the rolling Terraform provider",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nRun '%s --help' for usage", err, cmd.CommandPath())
	})
	root.AddCommand(
		newControllerCommand(),
		newStatusCommand(),
		newHistoryCommand(),
		newPauseCommand(),
		newResumeCommand(),
		newAbortCommand(),
		newScaleCommand(),
		newReplaceCommand(),
		newUnlockCommand(),
		newForgetCommand(),
		newSealCommand(),
		newSandboxCommand(),
	)
	return root
}
