// Package ctl runs the real rollingctl for tests.
package ctl

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// patience bounds the waits for what should happen, even on a busy machine.
const patience = 3 * time.Minute

// binary has a lasting place for each test package, so that Go links it only after a change.
// ROLLING_TEST_CTL names a rollingctl to run in its place.
var binary = sync.OnceValues(func() (string, error) {
	if built := os.Getenv("ROLLING_TEST_CTL"); built != "" {
		return built, nil
	}
	root, err := harness.Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", filepath.Base(os.Args[0]), "rollingctl")
	build := exec.CommandContext(context.Background(), "go", "build", "-ldflags=-s -w", "-o", path, "./cmd/rollingctl")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building rollingctl: %w\n%s", err, output)
	}
	return path, nil
})

// Path returns the executable, which it builds on first use.
func Path(t testing.TB) string {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// command gets env and nothing of the machine's own settings.
func command(t testing.TB, env, args []string) *exec.Cmd {
	t.Helper()
	home := t.TempDir()
	clouds := filepath.Join(home, "clouds.yaml")
	if err := os.WriteFile(clouds, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), Path(t), args...)
	cmd.Dir = home
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"OS_CLIENT_CONFIG_FILE=" + clouds,
		"INCUS_SOCKET=" + filepath.Join(home, "incus.socket"),
		"INCUS_CONF=" + filepath.Join(home, "incus"),
	}, env...)
	return cmd
}

// Run runs a command to its end.
func Run(t testing.TB, env []string, args ...string) harness.Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := command(t, env, args)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return harness.Result{
		Command: "rollingctl " + strings.Join(args, " "), ExitCode: cmd.ProcessState.ExitCode(),
		Output: stdout.String() + stderr.String(), Stdout: stdout.String(),
	}
}

// Output collects text from several goroutines.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Count is how often the text has come so far.
func (o *Output) Count(text string) int { return strings.Count(o.String(), text) }

// Await waits until the text has come n times in all.
func (o *Output) Await(t testing.TB, n int, text string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%q comes %d times", text, n), func() bool { return o.Count(text) >= n })
}

// AwaitPasses waits until a controller that logs at the debug level has made n whole passes from now.
func (o *Output) AwaitPasses(t testing.TB, n int) {
	t.Helper()
	const finished = "finished a pass"
	o.Await(t, o.Count(finished)+n+1, finished)
}

// ShowOnFailure logs the last lines if the test fails.
func (o *Output) ShowOnFailure(t testing.TB) {
	t.Cleanup(func() {
		if t.Failed() {
			lines := slices.DeleteFunc(strings.Split(o.String(), "\n"), func(line string) bool { return strings.Contains(line, "DEBUG") })
			t.Logf("the last lines:\n%s", strings.Join(lines[max(0, len(lines)-40):], "\n"))
		}
	})
}

// Eventually waits until something holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for started := time.Now(); !holds(); time.Sleep(min(5*time.Millisecond+time.Since(started)/20, 250*time.Millisecond)) {
		if time.Since(started) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Process is a running command, which is killed when the test ends.
type Process struct {
	Output
	cmd  *exec.Cmd
	wait func() error
}

// Start starts a command.
func Start(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{cmd: command(t, env, args)}
	p.cmd.Stdout, p.cmd.Stderr, p.wait = &p.Output, &p.Output, sync.OnceValue(p.cmd.Wait)
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p.ShowOnFailure(t)
	t.Cleanup(func() { _ = p.wait() })
	return p
}

// Controller starts one that logs all that it does.
func Controller(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return Start(t, env, append([]string{"controller", "--log-level", "debug"}, args...)...)
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stop sends a signal, and returns how the process ends.
func (p *Process) Stop(signal syscall.Signal) error {
	if err := p.cmd.Process.Signal(signal); err != nil {
		return err
	}
	return p.wait()
}

// URL is where a controller that was given --listen answers.
func (p *Process) URL(t testing.TB) string {
	t.Helper()
	p.Await(t, 1, `"msg":"started"`)
	for line := range strings.Lines(p.String()) {
		var entry struct{ Msg, Address string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "listening" {
			return "http://" + entry.Address
		}
	}
	t.Fatal("the controller does not listen")
	return ""
}
