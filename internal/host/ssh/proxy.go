package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
)

// proxyConn is a connection through the standard input and output of a ProxyCommand.
type proxyConn struct {
	net.Conn
	kill   context.CancelFunc
	stderr *tailBuffer
	// exited is closed once the command has ended. status is then its failure, unless this side ended it.
	exited chan struct{}
	status error
}

// startProxy runs the command until the connection is closed or ctx ends.
func startProxy(ctx context.Context, script string) (*proxyConn, error) {
	ctx, kill := context.WithCancel(ctx)
	near, far := net.Pipe()
	c := &proxyConn{Conn: near, kill: kill, stderr: newTailBuffer(maxNoise), exited: make(chan struct{})}
	cmd := command.Prepare(ctx, script)
	cmd.Stdout = far
	cmd.Stderr = c.stderr
	// A background child, such as ssh's ControlPersist, may hold the standard error open.
	cmd.WaitDelay = time.Second
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, err
	}
	go func() {
		_, _ = io.Copy(stdin, far)
		_ = stdin.Close()
		// A command that has stopped reading must not block the writer.
		_, _ = io.Copy(io.Discard, far)
	}()
	go func() {
		if err := cmd.Wait(); ctx.Err() == nil {
			c.status = err
		}
		close(c.exited)
		_ = far.Close()
	}()
	return c, nil
}

// Close ends the command and its children.
func (c *proxyConn) Close() error {
	c.kill()
	return c.Conn.Close()
}

// explain ends the command after a failed login. If the host gave no answer, explain adds what the command has said.
func (c *proxyConn) explain(err error, directive fmt.Stringer) error {
	_ = c.Close()
	<-c.exited
	switch {
	case !errors.Is(err, ErrUnreachable):
		return err
	case c.status != nil:
		return fmt.Errorf("%w: %s failed: %w%s", ErrUnreachable, directive, c.status, quoteOutput(c.stderr.String()))
	default:
		return fmt.Errorf("%w, through %s%s", err, directive, quoteOutput(c.stderr.String()))
	}
}
