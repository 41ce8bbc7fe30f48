package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/semaphore"
)

// jumpLink returns the one link that all hosts behind a bastion or a jump host share.
// A nil route gives nil. The caller holds the lock.
func (p *Pool) jumpLink(r *route) *link {
	if r == nil {
		return nil
	}
	id := r.id()
	if p.jumps[id] == nil {
		var hostKeys []string
		if r.role == roleBastion && p.config.Bastion.HostKey != "" {
			hostKeys = []string{p.config.Bastion.HostKey}
		}
		l := p.newLink(r, hostKeys)
		// A jump host has its own limit, as hosts that wait for it may have used up the pool's.
		l.dials = semaphore.NewWeighted(1)
		p.jumps[id] = l
	}
	return p.jumps[id]
}

// HasBastion reports whether all hosts are reached through the provider's bastion.
func (p *Pool) HasBastion() bool { return p.config.Bastion != nil }

// MayJump reports whether any host can have a bastion or a jump host.
func (p *Pool) MayJump() bool { return p.HasBastion() || p.file.HasProxyJump() }

// DialBeside connects to address from the bastion or the last jump host of the target. The result honours deadlines.
func (p *Pool) DialBeside(ctx context.Context, target Target, network, address string) (net.Conn, error) {
	r, err := p.routeTo(target)
	if err != nil {
		return nil, err
	}
	if r.via == nil {
		return nil, fmt.Errorf("via_bastion needs a bastion block in the provider's ssh block, or a ProxyJump for %s", target.Address)
	}
	p.mu.Lock()
	via := p.jumpLink(r.via)
	p.mu.Unlock()
	return via.tunnel(ctx, network, address)
}

// tunnel connects to address from the link's host, which is a bastion or a jump host.
func (l *link) tunnel(ctx context.Context, network, address string) (net.Conn, error) {
	var tunnel net.Conn
	err := l.use(ctx, func(c *connection) error {
		ctx, cancel := withTimeout(ctx, l.timeout, "no connection to "+address)
		defer cancel()
		channel, err := c.client.DialContext(ctx, network, address)
		refusal, refused := errors.AsType[*ssh.OpenChannelError](err)
		switch {
		case err == nil:
			tunnel = withDeadlines(channel)
			return nil
		case ctx.Err() != nil:
			return interrupted(ctx)
		case refused && refusal.Reason == ssh.Prohibited:
			return fmt.Errorf("%w: it does not forward to %s; check AllowTcpForwarding and PermitOpen in its sshd_config",
				ErrUnreachable, address)
		case refused:
			return fmt.Errorf("%w: it cannot connect to %s: %s", ErrUnreachable, address, refusal.Message)
		default:
			c.abandon()
			return fmt.Errorf("%w: %w", errLost, err)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", l.route.role, l.at, err)
	}
	return tunnel, nil
}

// withDeadlines puts a pipe in front of an SSH channel. A channel has no deadlines,
// and its Close interrupts a Read only once the bastion has answered.
func withDeadlines(channel net.Conn) net.Conn {
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(channel, far)
		_ = channel.Close()
	}()
	go func() {
		_, _ = io.Copy(far, channel)
		_ = far.Close()
	}()
	return near
}
