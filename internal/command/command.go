// Package command runs users' own commands, for health checks and hooks.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// Facts describe a member to a command. They travel as ROLLING_* variables, so
// no value is ever parsed by a shell.
type Facts struct {
	Group, Unit, Slot, ID, Name, Address, FloatingIP, Zone, Revision string
	// Version is what an upgrade takes the host to.
	Version string
}

// Target is a member, with the ways to reach it.
type Target struct {
	Facts
	// Env holds further variables, as NAME=value.
	Env []string
	// Shell runs a script on the member, as [Run] does on this machine. It is nil without SSH.
	Shell func(ctx context.Context, script string, env []string, timeout time.Duration) error
	// Bastion opens connections through the SSH bastion. It is nil if there is no bastion.
	Bastion func(ctx context.Context, network, address string) (net.Conn, error)
}

// Run runs a script with the member's facts, on the member or on this machine.
func (t Target) Run(ctx context.Context, script string, onMember bool, timeout time.Duration, env ...string) error {
	env = slices.Concat(t.Environment(), t.Env, env)
	if !onMember {
		return Run(ctx, script, env, timeout)
	}
	if t.Shell == nil {
		return errors.New("there is no SSH connection to run the command on")
	}
	return t.Shell(ctx, Unix(script), env, timeout)
}

// Unix undoes what saving on Windows does to a script: a heredoc would
// otherwise end each line's last word with a carriage return.
func Unix(script string) string {
	return strings.ReplaceAll(textfile.Decode(script), "\r\n", "\n")
}

// Environment lists the facts as NAME=value.
func (f Facts) Environment() []string {
	return []string{
		"ROLLING_GROUP=" + f.Group,
		"ROLLING_UNIT=" + f.Unit,
		"ROLLING_SLOT=" + f.Slot,
		"ROLLING_ID=" + f.ID,
		"ROLLING_NAME=" + f.Name,
		"ROLLING_ADDRESS=" + f.Address,
		"ROLLING_FLOATING_IP=" + f.FloatingIP,
		"ROLLING_ZONE=" + f.Zone,
		"ROLLING_REVISION=" + f.Revision,
		"ROLLING_VERSION=" + f.Version,
	}
}

// Run runs script in this machine's shell, and ends it with its children after
// timeout. A failure is a [*rolling.OutputError] with the end of what it printed.
func Run(ctx context.Context, script string, env []string, timeout time.Duration) error {
	return run(ctx, script, env, timeout, nil)
}

// Output is [Run] for a command whose answer is short. It returns the end of the standard output.
func Output(ctx context.Context, script string, env []string, timeout time.Duration) (string, error) {
	var answer tail
	err := run(ctx, script, env, timeout, &answer)
	return string(answer), err
}

// run keeps the standard output apart from the rest if answer is not nil.
func run(ctx context.Context, script string, env []string, timeout time.Duration, answer *tail) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var output tail
	cmd := shell(limited, script)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout = io.MultiWriter(&output, LiveOutput(ctx))
	cmd.Stderr = cmd.Stdout
	if answer != nil {
		cmd.Stdout = answer
	}
	// A background child may hold the output open long after the command is done.
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case limited.Err() != nil:
		err = fmt.Errorf("the command did not finish within %s", timeout)
	default:
		err = fmt.Errorf("the command failed: %w", err)
	}
	return &rolling.OutputError{Err: err, Output: strings.TrimSpace(string(output))}
}

type liveOutputKey struct{}

// WithLiveOutput returns a context whose commands copy their output to w as they print it, here or on a member.
func WithLiveOutput(ctx context.Context, w io.Writer) context.Context {
	return context.WithValue(ctx, liveOutputKey{}, w)
}

// LiveOutput is the writer of [WithLiveOutput], or else [io.Discard].
func LiveOutput(ctx context.Context) io.Writer {
	if w, found := ctx.Value(liveOutputKey{}).(io.Writer); found {
		return w
	}
	return io.Discard
}

// tail keeps the last bytes written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 2000
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-kept):]
	return len(p), nil
}
