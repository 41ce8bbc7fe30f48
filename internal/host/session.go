// Package host is what units, releases and upgrades have in common: the way to a
// machine, logging in and identifying it, its lock, its record files, and the
// parts of a [rolling.Driver] that are the same for every kind of change.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// StateDirectory holds the records and the lock of the system scope.
const StateDirectory = "/var/lib/rolling"

// answerTimeout bounds a script that should answer at once.
const answerTimeout = 3 * time.Minute

// Session is one scope of one machine, for the length of an operation. The scope is the system's or the login user's.
// Each scope has its own state directory, and so its own lock.
type Session struct {
	Conn Conn
	// User selects the login user's scope. Scripts then run without sudo.
	User bool
	// Upgrading lets the lock ignore the marker of an upgrade whose run has died, so as to finish that upgrade.
	Upgrading bool
	// Reread is called after a lost lock has been taken again, as another run may have changed the host meanwhile.
	Reread func(context.Context) error

	// login is zero for a group's member, which takes no lock.
	login Login

	// lock is nil while the session holds no lock.
	lock atomic.Pointer[heldLock]

	mu        sync.Mutex
	machineID string
	home      string
}

// ErrOtherMachine means that the address now leads to another machine.
var ErrOtherMachine = errors.New("its machine-id has changed")

// IsPermanent reports an error that will not go away by waiting for the host.
func IsPermanent(err error) bool {
	return errors.Is(err, ssh.ErrHostKey) || errors.Is(err, ssh.ErrConfig) || errors.Is(err, ErrOtherMachine)
}

var machineIDPattern = regexp.MustCompile(`^[0-9a-f]{32}$`)

// Identify stores the machine id and the home directory that the host has reported.
// It returns [ErrOtherMachine] if the host reported another machine id earlier.
func (s *Session) Identify(machineID, home string) error {
	if !machineIDPattern.MatchString(machineID) {
		return errors.New("it has no valid /etc/machine-id; run systemd-machine-id-setup there")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.machineID != "" && s.machineID != machineID {
		return ErrOtherMachine
	}
	s.machineID = machineID
	s.home = home
	return nil
}

// MachineID is "" until the host has been identified.
func (s *Session) MachineID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machineID
}

// Home is the home directory of the user that the session's scripts run as.
func (s *Session) Home() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.home
}

// ScopeID is equal for two sessions that share a state directory, whatever their addresses.
func (s *Session) ScopeID() string {
	if s.User {
		return s.MachineID() + s.Home()
	}
	return s.MachineID()
}

// CheckDistinct refuses two hosts that have the same machine id.
func CheckDistinct(sessions []*Session) error {
	keys := map[string]string{}
	for _, s := range sessions {
		key := s.login.Key
		if other, taken := keys[s.MachineID()]; taken {
			return report.At("hosts").Errorf("The hosts %s and %s have the same /etc/machine-id. "+
				"If they are one machine, remove one. If one is a clone, give it an id of its own with systemd-machine-id-setup.",
				min(key, other), max(key, other))
		}
		keys[s.MachineID()] = key
	}
	return nil
}

// InScope makes a script run in the session's scope. In the system scope, even a script
// that only reads runs as root: no other user can reach systemd on a host without D-Bus.
func (s *Session) InScope(script *scripts.Script) ssh.Script {
	scope := scripts.Call("use_system_scope", StateDirectory)
	if s.User {
		scope = scripts.Call("use_user_scope")
	}
	return ssh.Script{Text: scope.Append(script).String(), Root: !s.User}
}

// Run runs one of the provider's own scripts, and returns its standard output, also with an error.
func (s *Session) Run(ctx context.Context, script *scripts.Script, timeout time.Duration) (string, error) {
	request := s.InScope(script)
	request.Timeout = timeout
	request.Tidy = true
	return s.RunRequest(ctx, request)
}

// RunRequest is [Session.Run] for a request from [Session.InScope] that takes long or moves much data.
func (s *Session) RunRequest(ctx context.Context, request ssh.Script) (string, error) {
	result, err := s.Conn.Run(ctx, request)
	if err != nil {
		return result.Stdout, lostReply{err}
	}
	if result.Truncated {
		return result.Stdout, ssh.ErrTruncated
	}
	if result.Status == 0 {
		return result.Stdout, nil
	}
	// These scripts print names and systemd's messages, never a file's content.
	lines := strings.Split(strings.TrimSpace(result.Stderr), "\n")
	if message := strings.Join(lines[max(0, len(lines)-3):], " "); message != "" {
		return result.Stdout, errors.New(message)
	}
	return result.Stdout, fmt.Errorf("a command on the host exited with %d", result.Status)
}

// Call is [Session.Run] for one function of package scripts that waits for no unit.
func (s *Session) Call(ctx context.Context, function string, args ...any) (string, error) {
	return s.Run(ctx, scripts.Call(function, args...), answerTimeout)
}

type lostReply struct{ error }

func (e lostReply) Unwrap() error { return e.error }

// ReplyLost reports whether [Session.Run] failed without seeing the script's end. The script may have run.
func ReplyLost(err error) bool {
	_, lost := errors.AsType[lostReply](err)
	return lost
}

// StatusTimedOut is the exit status of a command that timeout(1) has ended.
const StatusTimedOut = 124

// Shell runs a user's command on the host: as root, except in the user scope.
func (s *Session) Shell(ctx context.Context, text string, env []string, timeout time.Duration) error {
	script := new(scripts.Script)
	if s.User {
		script.Call("export_runtime_dir")
	}
	script.Call("export_variables", env)
	script.Call("run_command", fmt.Sprintf("%.3f", timeout.Seconds()), text)
	result, err := s.Conn.Run(ctx, ssh.Script{
		Text: script.String(), Root: !s.User, Timeout: timeout + 15*time.Second, LiveOutput: command.LiveOutput(ctx),
	})
	switch {
	case err != nil || result.Status == 0:
		return err
	case result.Status == StatusTimedOut:
		err = fmt.Errorf("the command did not finish within %s", timeout)
	default:
		err = fmt.Errorf("the command failed: %w", &command.ExitError{Status: result.Status})
	}
	return &rolling.OutputError{Err: err, Output: Tail(result.Stdout)}
}

// Target is where hooks and health checks run. The session must come from [Login.Open].
func (s *Session) Target(facts command.Facts) command.Target {
	// Only SSH knows an alias.
	facts.Address = cmp.Or(s.login.hostName, facts.Address)
	return command.Target{Facts: facts, Shell: s.Shell, Bastion: s.login.Dialer.Bastion(s.login.Endpoint.Target())}
}

// Tail is as much of the end of a command's output as an error may quote.
func Tail(output string) string {
	const kept = 2000
	return strings.TrimSpace(output[max(0, len(output)-kept):])
}

// KeepShell holds a shell open for as long as a change may have to be undone.
func (s *Session) KeepShell(kept bool) { s.Conn.KeepShell(!s.User, kept) }
