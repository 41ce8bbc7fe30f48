package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/retry"
)

// ErrNoConsoleKeys means that a server has not printed its host keys, or not yet.
var ErrNoConsoleKeys = errors.New("its console shows no SSH host keys, which cloud-init prints at the first boot")

// PauseAfterRefusal follows a refused login. OpenSSH 9.8 and later lock out a client that is refused more often than every 5 s.
const PauseAfterRefusal = 6 * time.Second

// Refused reports whether the host answered, but refused the login or sudo.
func Refused(err error) bool { return errors.Is(err, ssh.ErrAuth) || errors.Is(err, ssh.ErrSudo) }

// Console reads a server's boot log.
type Console func(context.Context) (string, error)

// Dial decides which keys to trust for a target that names none: the key that
// was pinned earlier, or else the keys on the server's console. A host that is
// no cloud server has a nil console.
func Dial(ctx context.Context, dialer Dialer, target ssh.Target, pinned string, console Console) (Conn, error) {
	mode := dialer.Mode()
	knownHostsOnly := mode == ssh.Strict || (mode == ssh.Console && console == nil)
	switch {
	case len(target.HostKeys) > 0 || knownHostsOnly:
		// The target stays as it is.
	case pinned != "":
		target.HostKeys = []string{pinned}
	case mode == ssh.Console:
		log, err := console(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading its host keys from the console: %w", err)
		}
		target.HostKeys = ssh.ConsoleHostKeys(log)
		if len(target.HostKeys) == 0 {
			return nil, ErrNoConsoleKeys
		}
	}
	return dialer.Dial(target), nil
}

// Login is what it takes to log in to one of a resource's hosts.
type Login struct {
	Dialer Dialer
	// Key is the host's key in the configuration's map of hosts.
	Key      string
	Endpoint Endpoint
	// Pinned and Console are as for [Dial].
	Pinned  string
	Console Console
	// User is [Session.User].
	User bool

	// hostName is the real name of an address that is an alias, or "".
	hostName string
}

// Target is the endpoint as the SSH package takes it.
func (e Endpoint) Target() ssh.Target {
	target := ssh.Target{Address: e.Address, Port: e.Port, User: e.User, Identity: e.ServerID}
	if e.HostKey != "" {
		target.HostKeys = []string{e.HostKey}
	}
	return target
}

// Open returns a session, which connects when it is first used.
func (l Login) Open(ctx context.Context) (*Session, error) {
	conn, err := Dial(ctx, l.Dialer, l.Endpoint.Target(), l.Pinned, l.Console)
	if err != nil {
		return nil, err
	}
	// A host with no route gives its error at each use of the connection.
	route, _ := l.Dialer.Route(l.Endpoint.Target())
	l.hostName = route.HostName
	return &Session{Conn: conn, User: l.User, login: l}, nil
}

// FirstLogin is the first login to a machine that may still be booting.
type FirstLogin struct {
	// Login makes one attempt.
	Login   func(context.Context) (*Session, error)
	Timeout time.Duration
	// Fresh says that the machine has just been made, so its users may not exist yet.
	Fresh bool
	// SkipBoot returns after the login, without waiting for the boot to finish.
	SkipBoot bool
	// Waiting, if set, is told why the first attempt failed, if another attempt follows.
	Waiting func(error)
}

// Await logs in, and then lets the boot finish, as a bootstrap script may still be installing what a unit needs.
func (f FirstLogin) Await(ctx context.Context) error {
	const maxRefusals = 10
	deadline := time.Now().Add(f.Timeout)
	refusals := 0
	return retry.Policy{Deadline: deadline}.Do(ctx, func() error {
		session, err := f.Login(ctx)
		pause := time.Second
		switch {
		case err == nil && f.SkipBoot:
			return nil
		case err == nil:
			return session.AwaitBoot(ctx, time.Until(deadline))
		case errors.Is(err, ssh.ErrUnreachable) || errors.Is(err, ErrNoConsoleKeys):
			// The machine is still booting.
			f.Fresh = true
		case f.Fresh && refusals < maxRefusals && Refused(err):
			refusals++
			pause = PauseAfterRefusal
		default:
			return err
		}
		if f.Waiting != nil && time.Until(deadline) > pause {
			f.Waiting(err)
			f.Waiting = nil
		}
		return retry.After(pause, err)
	})
}

// AwaitBoot waits for systemd to finish the boot. A boot that outlasts the timeout is no error: the health check judges the host.
func (s *Session) AwaitBoot(ctx context.Context, timeout time.Duration) error {
	timeout = max(timeout, time.Second)
	script := scripts.Call("await_boot", fmt.Sprintf("%.0f", timeout.Seconds()))
	_, err := s.Run(ctx, script, timeout+answerTimeout)
	return err
}

// CheckLogin proves that a change has locked nobody out (P12). It logs in on a new connection,
// with sudo except in the user scope. The session's own connection stays open.
func (s *Session) CheckLogin(ctx context.Context) error {
	deadline := time.Now().Add(10 * time.Second)
	attempts := 0
	return retry.Policy{}.Do(ctx, func() error {
		attempts++
		err := s.Conn.TryLogin(ctx, !s.User)
		if err == nil || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		pause := PauseAfterRefusal
		if errors.Is(err, ssh.ErrUnreachable) {
			pause = 500 * time.Millisecond
		}
		// There is a second attempt even if the first took all the time.
		if IsPermanent(err) || (attempts > 1 && time.Until(deadline) < pause) {
			// The cause is not wrapped, or the operator would be advised to check the provider's SSH settings.
			return fmt.Errorf("after this change, a new login fails: %s", err.Error())
		}
		return retry.After(pause, err)
	})
}
