package ssh

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Together these stay under sshd's default MaxSessions of 10. The limits are separate,
	// so that the streams that hold locks can never keep scripts from running.
	maxRuns    = 5
	maxStreams = 4

	defaultScriptTimeout = 10 * time.Minute
)

// Script is a POSIX shell script. It runs with LC_ALL=C and the sbin directories in PATH.
type Script struct {
	// Text may be large and hold secrets. It never appears in arguments or errors.
	Text string
	// Root runs the script through sudo, as configured.
	Root bool
	// Timeout starts once the host is ready for the script, and defaults to 10
	// minutes. For Start, Timeout bounds only the sending.
	Timeout time.Duration
	// Tidy promises that the script prints little and leaves nothing running.
	// Run may then reuse a shell, which is faster than opening a session.
	Tidy bool
	// LiveOutput, if set, gets a copy of standard output as it arrives, possibly even after Run has given up.
	// It is only for Run, and for scripts that are not tidy.
	LiveOutput io.Writer
	// Input, if set, is streamed to the script's stdin. Output, if set, gets standard output in place of the Result.
	// A script has at most one of the two, and is not tidy. Its Timeout then bounds the time in which no data moves.
	Input  io.Reader
	Output io.Writer
}

// Result is how a script ended.
type Result struct {
	// Status is 128 plus the signal's number if the script was killed.
	Status int
	// Stdout is the first 32 MiB, and Stderr the last 64 KiB.
	Stdout, Stderr string
	// Truncated means that Stdout is incomplete. A caller that uses Stdout as data then fails with [ErrTruncated].
	Truncated bool
}

// ErrTruncated refuses output that is too long for a [Result].
var ErrTruncated = errors.New("the host sent more than 32 MiB, which is the most that the provider reads")

// Quote makes s one word of a POSIX shell.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// Host runs scripts on one host. It is safe for concurrent use.
type Host struct {
	config  *Config
	link    *link
	runs    *semaphore.Weighted
	streams *semaphore.Weighted
	// workers holds root's worker under true, and the user's under false.
	workers map[bool]*worker
}

// HostKey is the key that the host showed, in authorized_keys form, or "" before the first connection.
func (h *Host) HostKey() string {
	if key := h.link.verifier.acceptedKey(); key != nil {
		return formatKey(key)
	}
	return ""
}

// Close disconnects, for every caller that shares the Host. A later use
// connects again, and expects the same key.
func (h *Host) Close() { h.link.drop() }

// KeepShell says whether tidy scripts must all use one shell, which then stays open.
// A change that breaks logins or sudo can be undone through that shell.
func (h *Host) KeepShell(root, kept bool) { h.workers[root].keep(kept) }

// TryLogin logs in on a new connection, and gets a shell: through sudo if root is set.
func (h *Host) TryLogin(ctx context.Context, root bool) error {
	sh, err := h.openSpare(ctx, shellSpec{script: Script{Text: ":", Root: root}, stdout: io.Discard})
	if err != nil {
		return h.link.at.wrap(err)
	}
	sh.send()
	sh.close()
	return nil
}

// Run runs a script at most once. An error means that the
// script's end was not seen; the Result then has Status -1 and the output so far.
// When Run gives up, the script is not killed, and may run on.
func (h *Host) Run(ctx context.Context, script Script) (Result, error) {
	result, err := h.run(ctx, script)
	if err != nil {
		result.Status = -1
	}
	return result, h.link.at.wrap(err)
}

func (h *Host) run(ctx context.Context, script Script) (Result, error) {
	if strings.ContainsRune(script.Text, 0) {
		return Result{}, errNUL
	}
	if script.Input != nil || script.Output != nil {
		return h.transfer(ctx, script)
	}
	if script.Tidy && ctx.Err() == nil {
		if result, err := h.workers[script.Root].run(ctx, h, script); !errors.Is(err, errNoWorker) {
			return result, err
		}
	}
	if h.runs.Acquire(ctx, 1) != nil {
		return Result{}, interrupted(ctx)
	}
	defer h.runs.Release(1)
	stdout := &headBuffer{}
	sh, err := h.open(ctx, shellSpec{script: script, stdout: io.MultiWriter(stdout, cmp.Or(script.LiveOutput, io.Discard))}, true)
	if err != nil {
		return Result{}, err
	}
	defer sh.close()

	ctx, cancel := script.deadline(ctx)
	defer cancel()
	go sh.send()
	var result Result
	select {
	case <-sh.ended:
		result.Status, err = sh.status()
	case <-ctx.Done():
		err = interrupted(ctx)
	}
	result.Stdout, result.Truncated = stdout.contents()
	result.Stderr = sh.stderr.String()
	return result, err
}

func (s Script) deadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return withTimeout(ctx, cmp.Or(s.Timeout, defaultScriptTimeout), "the command did not finish")
}

var errNUL = errors.New("a shell script cannot hold a NUL byte")

// shellSpec is a script, and how its shell is wired.
type shellSpec struct {
	script    Script
	stdout    io.Writer
	keepStdin bool // otherwise the script reads from /dev/null
}

// open gets a shell that is ready for the script. No part of the script has been sent,
// so trying again is safe. With share, open tries the shared connection first.
func (h *Host) open(ctx context.Context, l shellSpec, share bool) (sh *shell, err error) {
	if strings.ContainsRune(l.script.Text, 0) {
		return nil, errNUL
	}
	if share {
		err = h.link.use(ctx, func(c *connection) error {
			sh, err = openShell(ctx, c, h.config, l)
			return err
		})
		if !errors.Is(err, errNoSession) {
			return sh, err
		}
	}
	return h.openSpare(ctx, l)
}

// openSpare gives a shell a connection of its own, for when the shared connection is full.
// Waiting for a free session could deadlock, as the caller's own locks may be using them all.
func (h *Host) openSpare(ctx context.Context, l shellSpec) (*shell, error) {
	spare := h.link.spare() //nolint:contextcheck // a stream outlives the context of its start
	release := func() { spare.cancel(errClosed) }
	var sh *shell
	c, err := spare.wait(ctx)
	if err == nil {
		sh, err = openShell(ctx, c, h.config, l)
	}
	if err != nil {
		release()
		return nil, err
	}
	sh.afterEnd(release)
	return sh, nil
}
