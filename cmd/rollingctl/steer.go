package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// answerTime is how long a command waits for the apply, which reads the store twice a second.
const answerTime = 15 * time.Second

const pauseHelp = `Pause the rollout of a running apply. Members in flight finish, and no other starts.

The apply keeps running until "rollingctl resume" or "rollingctl abort". The time counts
against no timeout of the provider. The pause ends with the apply, and binds no later apply.`

const abortHelp = `Make a running apply fail. No further member starts, and what is unfinished is undone.

The finished members stay as they are, whatever on_failure says. With --rollback they
return to the last good revision. The command does not wait for the apply to end.`

const steerHelp = `

The apply must have the same store. A resource goes by its name or its id. A rolling_release is
named "release", and a rolling_host_upgrade "upgrade". "rollingctl status" lists the running applies.`

func newPauseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pause NAME|ID", Short: "Pause the rollout of a running apply", Long: pauseHelp}
	return sendToApply(cmd, func() published.Command { return published.Pause })
}

func newResumeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "resume NAME|ID", Short: "Let a paused rollout go on", Long: "Let a paused rollout go on."}
	return sendToApply(cmd, func() published.Command { return published.Resume })
}

func newAbortCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "abort NAME|ID", Short: "Make a running apply halt or roll back, and fail", Long: abortHelp}
	rollback := cmd.Flags().Bool("rollback", false, "also return the finished members to the last good revision")
	return sendToApply(cmd, func() published.Command {
		if *rollback {
			return published.RollBack
		}
		return published.Abort
	})
}

// sendToApply makes cmd give a command to the apply that its argument names.
func sendToApply(cmd *cobra.Command, command func() published.Command) *cobra.Command {
	cmd.Args = cobra.ExactArgs(1)
	cmd.Long += steerHelp
	onStore(cmd, func(ctx context.Context, s *store.Store, args []string) error {
		record, err := findRollout(ctx, s, args[0], cmd.Name())
		if err != nil {
			return err
		}
		subject := "the apply of " + rolloutLabel(record)
		request, err := published.Ask(ctx, s, record, command(), answerTime)
		switch {
		case errors.Is(err, published.ErrApplyEnded):
			return fmt.Errorf("%s ended before it answered; its log says how", subject)
		case errors.Is(err, published.ErrNoAnswer):
			return fmt.Errorf("%s has not answered within %s, so it may have been killed or cut off from the store; "+
				"the request stays for that apply alone, and `rollingctl status` shows whether it takes effect", subject, answerTime)
		case err != nil:
			return err
		case request.Refused:
			return fmt.Errorf("cannot %s %s: %s", cmd.Name(), subject, progress.Printable(request.Answer))
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Told %s to %s. %s\n", subject, cmd.Name(), progress.Printable(request.Answer))
		return nil
	})
	return cmd
}
