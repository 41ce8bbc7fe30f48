//go:build unix

package command_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const ample = time.Minute

func TestRun(t *testing.T) {
	const awkward = "a b; $(echo no) `echo no` \"'* é\nnext"
	facts := command.Facts{Group: "g", Slot: "0", ID: "i", Name: awkward, Address: "a", FloatingIP: "f", Zone: "z", Revision: "r"}
	t.Setenv("INHERITED", "yes")
	t.Setenv("ROLLING_SLOT", "stale")

	for name, c := range map[string]struct{ script, failure, output string }{
		"success":               {script: "echo fine"},
		"both streams":          {"echo out; echo err >&2; exit 3", "exit status 3", "out\nerr"},
		"facts arrive as typed": {`printf %s "$ROLLING_NAME"; false`, "exit status 1", awkward},
		"every fact": {
			`echo $ROLLING_GROUP $ROLLING_SLOT $ROLLING_ID $ROLLING_ADDRESS $ROLLING_FLOATING_IP $ROLLING_ZONE $ROLLING_REVISION; false`,
			"exit status 1", "g 0 i a f z r",
		},
		"the environment is inherited": {script: `test "$INHERITED" = yes`},
		"CRLF and a BOM":               {script: "\ufeffword=a\r\ntest \"$word\" = a\r\n"},
		"there is no input":            {script: "cat"},
		"only the end is kept":         {"printf %5000s | tr ' ' x; printf end; false", "exit status 1", strings.Repeat("x", 1997) + "end"},
	} {
		t.Run(name, func(t *testing.T) {
			err := command.Run(t.Context(), c.script, facts.Environment(), ample)
			if c.failure == "" {
				if err != nil {
					t.Fatal(err)
				}
				return
			}
			failure, ok := errors.AsType[*rolling.OutputError](err)
			if !ok || err.Error() != "the command failed: "+c.failure {
				t.Fatalf("got %v, want %s and nothing of the output", err, c.failure)
			}
			if failure.Output != c.output {
				t.Errorf("got the output %q, want %q", failure.Output, c.output)
			}
		})
	}
}

// lifeline returns a pipe's path, and a function that reports whether a writer
// held it and has since gone. It waits for as long as one lives.
func lifeline(t *testing.T) (path string, heldAndReleased func() bool) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = reader.Close() })
	return path, func() bool {
		_ = reader.SetReadDeadline(time.Now().Add(ample))
		data, err := io.ReadAll(reader)
		if err != nil {
			t.Fatalf("the child outlived its command: %v", err)
		}
		return len(data) > 0
	}
}

func TestATimeoutKillsTheChildren(t *testing.T) {
	// On a busy machine, a short timeout can come before the child has started.
	for timeout := 50 * time.Millisecond; timeout < ample; timeout *= 2 {
		pipe, heldAndReleased := lifeline(t)
		err := command.Run(t.Context(), `(echo up; exec sleep 120) >"$PIPE" & wait`, []string{"PIPE=" + pipe}, timeout)
		if err == nil || !strings.Contains(err.Error(), "did not finish within "+timeout.String()) {
			t.Fatalf("got %v, want a timeout", err)
		}
		if heldAndReleased() {
			return
		}
	}
	t.Fatal("the child never started")
}

func TestAnInterruptIsNotTheCommandsFailure(t *testing.T) {
	cause := errors.New("interrupted")
	ctx, cancel := context.WithTimeoutCause(t.Context(), 20*time.Millisecond, cause)
	defer cancel()
	if err := command.Run(ctx, "sleep 120", nil, ample); !errors.Is(err, cause) {
		t.Errorf("got %v, want the context's cause", err)
	}
}
