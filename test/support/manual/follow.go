package manual

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// Follow runs a page's commands, with cli under the name terraform, and compares their output with the page's.
// A block must fail if its quoted output has "Error:", and must succeed otherwise.
func Follow(t *testing.T, cli harness.CLI, page string) {
	t.Helper()
	sh := startShell(t, freshClone(t, cli))
	for _, step := range parse(t, page) {
		output, failed := sh.run(t, step.script)
		t.Logf("$ %s%s", step.script, output)
		if wantFailure := strings.Contains(step.quoted, "Error:"); failed != wantFailure {
			t.Fatalf("failed is %t, want %t, for:\n%s", failed, wantFailure, step.script)
		}
		if line := firstMissing(step.quoted, output); line != "" {
			t.Errorf("the page quotes %q, which is not in the output of:\n%s", line, step.script)
		}
	}
}

// goStandIn lets the real makefile put the programs in their places, without linking them again.
const goStandIn = `#!/bin/sh
for argument; do
	[ "$previous" != -o ] || output=$argument
	previous=$argument
done
case "$*" in
"env GOOS") echo %s ;;
"env GOARCH") echo %s ;;
"env GOFLAGS") echo ;;
"build "*" .") mkdir -p "$(dirname "$output")" && ln -sf %q "$output" ;;
"build "*" -o bin/ ./cmd/...") mkdir -p bin && ln -sf %q bin/rollingctl ;;
*) echo "the stand-in for go does not know: $*" >&2; exit 1 ;;
esac
`

// freshClone has the makefile and the tutorials' examples, and a HOME with no provider in it.
func freshClone(t *testing.T, cli harness.CLI) *harness.Fixture {
	t.Helper()
	tf := harness.New(t, cli)
	tf.Copy("examples/tutorial", "examples/tutorial")
	tf.WriteFile("GNUmakefile", Read(t, "GNUmakefile"))

	provider, err := harness.ProviderPath(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	tools := t.TempDir()
	standIn := fmt.Sprintf(goStandIn, runtime.GOOS, runtime.GOARCH, provider, ctl.Path(t))
	err = errors.Join(
		os.WriteFile(filepath.Join(tools, "go"), []byte(standIn), 0o700),
		os.Symlink(cli.Path, filepath.Join(tools, "terraform")),
	)
	if err != nil {
		t.Fatal(err)
	}
	tf.Setenv(
		"PATH="+tools+string(os.PathListSeparator)+os.Getenv("PATH"),
		// A reader has neither setting.
		"TF_CLI_CONFIG_FILE=",
		"ROLLING_PROGRESS=",
		// A reader types "yes".
		"TF_CLI_ARGS_apply=-auto-approve",
		"TF_CLI_ARGS_destroy=-auto-approve",
	)
	return tf
}

// shell is a running bash, whose standard output and error share one pipe.
type shell struct {
	input  io.Writer
	output *bufio.Reader
}

func startShell(t *testing.T, tf *harness.Fixture) *shell {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash")
	cmd.Dir = tf.Dir
	cmd.Env = tf.Environ()
	// The process group includes a sandbox that the page has started in the background.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	if err := errors.Join(inputErr, outputErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return &shell{input: input, output: bufio.NewReader(output)}
}

// run reports whether any command of the script failed.
func (s *shell) run(t *testing.T, script string) (output string, failed bool) {
	t.Helper()
	// The shell prints a NUL after the output, and then y or n.
	const frame = "set -o pipefail; failed=n; trap failed=y ERR\n{\n%s} </dev/null\nprintf '\\0%%s' $failed\n"
	_, writeErr := fmt.Fprintf(s.input, frame, script)
	output, readErr := s.output.ReadString(0)
	answer, answerErr := s.output.ReadByte()
	if err := errors.Join(writeErr, readErr, answerErr); err != nil {
		t.Fatalf("the shell ended during:\n%s%s\n%v", script, output, err)
	}
	return strings.TrimSuffix(output, "\x00"), answer == 'y'
}
