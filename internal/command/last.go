package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// lastTimeout bounds the command of rollout.last.
const lastTimeout = 30 * time.Second

// ExitError is a command that ran to its end on a member, and failed.
type ExitError struct{ Status int }

func (e *ExitError) Error() string { return fmt.Sprintf("exit status %d", e.Status) }

// ExitCode matches the method of [os/exec.ExitError].
func (e *ExitError) ExitCode() int { return e.Status }

type exited interface {
	error
	ExitCode() int
}

// GoesLast runs the command of rollout.last. The statuses from 124 on are no answer:
// timeout(1), the shell and ssh use them for a command that did not run to its end.
func (t Target) GoesLast(ctx context.Context, last rolling.LastCommand) (bool, error) {
	const firstReserved, notExecutable, notFound = 124, 126, 127
	err := t.Run(ctx, last.Run, last.OnMember, lastTimeout)
	exit, ran := errors.AsType[exited](err)
	if !ran {
		return err == nil, err
	}
	switch status := exit.ExitCode(); {
	case status > 0 && status < firstReserved:
		return false, nil
	case status == notExecutable || status == notFound:
		return false, fmt.Errorf("a program was not found, or is not executable (%w)", exit)
	default:
		return false, err
	}
}
