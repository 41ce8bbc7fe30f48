package host

import (
	"context"
	"net"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
)

// Dialer reaches hosts. [OverSSH] gives the real one, and tests have their own.
type Dialer interface {
	// Dial makes no request: the Conn connects when it is first used.
	Dial(target ssh.Target) Conn
	// Mode says where trust in a host's key comes from, if its target names no key.
	Mode() ssh.HostKeyMode
	// Route says where a target's address leads, and makes no request.
	Route(target ssh.Target) (ssh.Route, error)
	// HasBastion reports whether all hosts are reached through one bastion.
	HasBastion() bool
	// MayJump reports whether any host can have a bastion or a jump host.
	MayJump() bool
	// Bastion opens TCP connections from the target's bastion, or from its last jump host.
	Bastion(target ssh.Target) func(ctx context.Context, network, address string) (net.Conn, error)
}

// Conn runs shell scripts on one host, and is safe for concurrent use. Its errors
// wrap [ssh.ErrUnreachable], [ssh.ErrHostKey], [ssh.ErrAuth], [ssh.ErrConfig] or [ssh.ErrSudo] where one applies.
type Conn interface {
	// Run runs a script at most once. An error means that the script's end was not seen.
	Run(ctx context.Context, script ssh.Script) (ssh.Result, error)
	// Start starts a script that keeps its stdin. The context bounds only the start.
	Start(ctx context.Context, script ssh.Script) (Stream, error)
	// TryLogin logs in on a new connection, through sudo if root is set.
	TryLogin(ctx context.Context, root bool) error
	// KeepShell keeps a shell open, through which a change that breaks logins can be undone.
	KeepShell(root, kept bool)
	// HostKey is the key that the host showed, or "" before the first connection.
	HostKey() string
	// Close disconnects. A later use connects again.
	Close()
}

// Stream is a running script that reads and prints lines.
type Stream interface {
	ReadLine(ctx context.Context) (string, error)
	WriteLine(line string) error
	// Done is closed once the script has ended, or its connection is lost.
	Done() <-chan struct{}
	// Close closes the script's stdin, and waits for the script to end.
	Close()
}

// OverSSH reaches hosts through the pool's connections.
func OverSSH(pool *ssh.Pool) Dialer { return sshDialer{pool} }

type sshDialer struct{ *ssh.Pool }

func (d sshDialer) Dial(target ssh.Target) Conn { return sshConn{d.Host(target)} }

func (d sshDialer) Bastion(target ssh.Target) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return d.DialBeside(ctx, target, network, address)
	}
}

type sshConn struct{ *ssh.Host }

func (c sshConn) Start(ctx context.Context, script ssh.Script) (Stream, error) {
	return c.Host.Start(ctx, script)
}
