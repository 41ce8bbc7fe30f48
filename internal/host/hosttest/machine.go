package hosttest

import (
	"context"
	"embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"
)

//go:embed bin
var fakes embed.FS

// tools are the real programs that a script may run. None of them reaches a service or the network.
var tools = strings.Fields(`awk base64 basename cat chgrp chmod chown cmp cp cut date dirname env false find flock grep head id ln ls
	mkdir mktemp mv readlink rm rmdir sed sh sha256sum sleep sort stat tail tee timeout touch tr true truncate uniq wc xargs`)

const nobody = 65534

// plainPath needs no quoting in the shell or in sed.
var plainPath = regexp.MustCompile(`^/[\w./-]+$`)

// machine is a host's files and processes.
type machine struct {
	root string
	// user is nil unless the test is root.
	user *syscall.Credential

	// mu is held throughout a reboot.
	mu sync.Mutex
	// leader leads the process group of this boot, and is nil while the machine is off.
	// Until the leader is waited for, no other group can get its id.
	leader      *exec.Cmd
	connections []io.Closer
}

// install makes the files, and boots.
func (m *machine) install() (err error) {
	if m.root, err = os.MkdirTemp("", "hosttest-"); err != nil {
		return err
	}
	if !plainPath.MatchString(m.root) {
		return fmt.Errorf("%q has special characters; set TMPDIR to a plain path", m.root)
	}
	if err := m.installPrograms(); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		m.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := chownAll(m.root, nobody); err != nil {
			return err
		}
	}
	return m.boot()
}

func (m *machine) installPrograms() error {
	if err := os.CopyFS(m.root, fakes); err != nil {
		return err
	}
	paths, _ := filepath.Glob(m.root + "/bin/*") // The pattern is valid.
	for _, path := range paths {
		if err := os.Chmod(path, 0o700); err != nil { //nolint:gosec // They are programs.
			return err
		}
	}
	if err := os.Mkdir(m.root+"/tools", 0o700); err != nil {
		return err
	}
	for _, tool := range tools {
		path, err := exec.LookPath("/usr/bin/" + tool)
		if err != nil {
			path = "/bin/" + tool
		}
		if err := os.Symlink(path, m.root+"/tools/"+tool); err != nil {
			return err
		}
	}
	return nil
}

func chownAll(root string, id int) error {
	return filepath.WalkDir(root, func(path string, _ os.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, id, id) //nolint:gosec // Nothing runs in the directory yet.
	})
}

// command prepares a shell in the process group of this boot, or in a new group if the machine is off.
func (m *machine) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), "/bin/sh", "-c", script) //nolint:gosec // To run scripts is the purpose.
	cmd.Dir = m.root
	cmd.Env = []string{
		"FAKE_ROOT=" + m.root,
		"PATH=" + m.root + "/bin:" + m.root + "/tools",
		"HOME=" + m.root + "/home",
		"TMPDIR=" + m.root + "/tmp",
		// Even a real systemctl, called by its full path, finds no bus.
		"DBUS_SYSTEM_BUS_ADDRESS=unix:path=" + m.root + "/no-bus",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: m.user, Setpgid: true}
	if m.leader != nil {
		cmd.SysProcAttr.Pgid = m.leader.Process.Pid
	}
	return cmd
}

// start starts a shell. The function that it returns waits for the shell and its output.
func (m *machine) start(script string, stdin io.Reader, stdout, stderr io.Writer) (wait func() error, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leader == nil {
		return nil, fmt.Errorf("the machine in %s is off", m.root)
	}
	out := &rootStripper{to: stdout, root: m.root}
	errOut := &rootStripper{to: stderr, root: m.root}
	cmd := m.command(script)
	cmd.Stdout = out
	cmd.Stderr = errOut
	// With cmd.Stdin, Wait would also wait for the client to close its side.
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_, _ = io.Copy(pipe, stdin)
		_ = pipe.Close()
	}()
	return func() error {
		defer out.flush()
		defer errOut.flush()
		return cmd.Wait()
	}, nil
}

// run runs a test's own script, which bin/head treats like any other.
func (m *machine) run(script string) (string, error) {
	var stdout, stderr strings.Builder
	wait, err := m.start(fmt.Sprintf(`set -e; eval "$(head -c %d)"`, len(script)), strings.NewReader(script), &stdout, &stderr)
	if err == nil {
		err = wait()
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", script, err, &stderr)
	}
	return stdout.String(), nil
}

func (m *machine) boot() error {
	// The leader ends with the test's process, which holds its input open.
	leader := m.command("exec cat")
	if _, err := leader.StdinPipe(); err != nil {
		return err
	}
	if err := leader.Start(); err != nil {
		return fmt.Errorf("starting a shell in %s, which every user must be able to reach: %w", m.root, err)
	}
	m.leader = leader
	if output, err := m.command("fake-boot").CombinedOutput(); err != nil {
		return fmt.Errorf("booting: %w: %s", err, output)
	}
	return nil
}

// powerOff ends the connections and the processes of this boot.
func (m *machine) powerOff() {
	for _, connection := range m.connections {
		_ = connection.Close()
	}
	m.connections = nil
	if m.leader != nil {
		_ = syscall.Kill(-m.leader.Process.Pid, syscall.SIGKILL)
		_ = m.leader.Wait()
		m.leader = nil
	}
}

// attach has a connection closed at the next reboot.
func (m *machine) attach(connection io.Closer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.connections = append(m.connections, connection)
}

// rebootOnRequest watches for the file that `systemctl reboot` leaves, until ctx ends.
func (m *machine) rebootOnRequest(ctx context.Context) error {
	for ticks := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-ticks {
		if _, err := os.Stat(m.root + "/run/fake/stopping"); err != nil {
			continue
		}
		m.mu.Lock()
		m.powerOff()
		err := m.boot() //nolint:contextcheck // The processes outlive ctx, for the test's clean-ups.
		m.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) remove() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.powerOff()
	_ = os.RemoveAll(m.root)
}

// rootStripper takes the machine's root out of the paths in some output.
type rootStripper struct {
	to   io.Writer
	root string
	// held is the end of the output so far, if that may be the start of the root.
	held string
}

// Write drops what a client that has gone cannot take, so that the script goes on.
func (s *rootStripper) Write(data []byte) (int, error) {
	text := strings.ReplaceAll(s.held+string(data), s.root, "")
	cut := max(0, len(text)-len(s.root))
	for !strings.HasPrefix(s.root, text[cut:]) {
		cut++
	}
	s.held = text[cut:]
	_, _ = io.WriteString(s.to, text[:cut])
	return len(data), nil
}

func (s *rootStripper) flush() { _, _ = io.WriteString(s.to, s.held) }
