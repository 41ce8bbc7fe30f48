package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/semaphore"
)

var errLost = fmt.Errorf("%w: the connection was lost", ErrUnreachable)

// link keeps one connection to a host for all callers, and reconnects when the connection is lost.
type link struct {
	at destination
	// route is nil if noRoute says why there is none.
	route      *route
	noRoute    error
	directHint string
	login      *login
	verifier   *verifier
	timeout    time.Duration
	via        *link               // the bastion or the last jump host, or nil
	dials      *semaphore.Weighted // limits the dials in flight; the hosts share one, and each jump host has its own
	life       context.Context     // ends when the pool is closed

	mu     sync.Mutex
	latest *attempt
	// untilDrop is the parent of every attempt since the last drop. It is nil before the first such attempt.
	untilDrop context.Context
	cancelAll context.CancelCauseFunc
}

// attempt is one dial, and then its connection. It belongs to no caller, so
// that a caller that gives up does not fail the other callers.
type attempt struct {
	cancel context.CancelCauseFunc
	done   chan struct{} // closed once conn or err is set
	conn   *connection
	err    error
}

// begin dials in the background, and keeps the connection alive until the attempt is cancelled. The caller holds the lock.
func (l *link) begin() *attempt {
	if l.untilDrop == nil {
		l.untilDrop, l.cancelAll = context.WithCancelCause(l.life)
	}
	ctx, cancel := context.WithCancelCause(l.untilDrop)
	a := &attempt{cancel: cancel, done: make(chan struct{})}
	go func() {
		a.conn, a.err = l.dial(ctx)
		close(a.done)
		if a.err == nil {
			a.conn.keepAlive(ctx, l.timeout)
		}
		cancel(errClosed)
	}()
	return a
}

func (a *attempt) wait(ctx context.Context) (*connection, error) {
	select {
	case <-a.done:
		return a.conn, a.err
	case <-ctx.Done():
		return nil, interrupted(ctx)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// shared returns the attempt to wait for, and whether its connection was already open.
func (l *link) shared() (a *attempt, wasOpen bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a = l.latest; a != nil {
		if !isClosed(a.done) {
			return a, false
		}
		if a.err == nil && !a.conn.lost.Load() && l.life.Err() == nil {
			return a, true
		}
	}
	l.latest = l.begin()
	return l.latest, false
}

// use calls open, which must be safe to repeat, with the shared connection. An idle
// connection may have died unnoticed, as in a reboot. If so, use reconnects and calls open again.
func (l *link) use(ctx context.Context, open func(*connection) error) error {
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	// The first try may meet a dead connection without marking it as lost. The second marks it, and the third dials anew.
	const tries = 3
	for try := 1; ; try++ {
		a, wasOpen := l.shared() //nolint:contextcheck // a dial belongs to no one caller
		c, err := a.wait(ctx)
		if err != nil {
			return err
		}
		err = open(c)
		diedIdle := wasOpen && errors.Is(err, errLost)
		if !diedIdle || try == tries {
			return err
		}
	}
}

// spare begins a connection that is not shared.
func (l *link) spare() *attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.begin()
}

// drop closes the shared connection and the spare connections, or ends the dials for them.
func (l *link) drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.untilDrop != nil {
		l.cancelAll(errClosed)
		l.untilDrop = nil
		l.latest = nil
	}
}

func (l *link) dial(ctx context.Context) (*connection, error) {
	if ctx.Err() != nil {
		return nil, interrupted(ctx)
	}
	if l.noRoute != nil {
		return nil, l.noRoute
	}
	if l.at.address == "" {
		// Go would take an empty address for this machine.
		return nil, fmt.Errorf("%w: the address is empty", ErrUnreachable)
	}
	if l.at.user == "" {
		return nil, fmt.Errorf("%w: the current user has no name; set user in the provider's ssh block", ErrAuth)
	}
	if l.dials.Acquire(ctx, 1) != nil {
		return nil, interrupted(ctx)
	}
	defer l.dials.Release(1)
	trusted, err := l.verifier.trust()
	if err != nil {
		return nil, err
	}
	offer, err := l.login.prepare(ctx, l.timeout)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAuth, err)
	}
	defer offer.close()
	socket, err := l.connect(ctx)
	if err != nil {
		return nil, err
	}
	c, err := l.handshake(ctx, socket, trusted, offer)
	if proxy, isProxy := socket.(*proxyConn); isProxy && err != nil {
		err = proxy.explain(err, l.route.settings.Proxy)
	}
	return c, err
}

func (l *link) connect(ctx context.Context) (net.Conn, error) {
	if l.via != nil {
		return l.via.tunnel(ctx, "tcp", l.at.hostPort())
	}
	settings := l.route.settings
	if settings.Command != "" {
		proxy, err := startProxy(ctx, settings.Command)
		if err != nil {
			return nil, fmt.Errorf("%w: starting %s: %w", ErrUnreachable, settings.Proxy, err)
		}
		return proxy, nil
	}
	network := settings.Network
	if net.ParseIP(l.at.address) != nil {
		// AddressFamily only chooses among the addresses of a name.
		network = "tcp"
	}
	socket, err := (&net.Dialer{Timeout: l.timeout}).DialContext(ctx, network, l.at.hostPort())
	if err != nil {
		return nil, fmt.Errorf("%w: %w%s", ErrUnreachable, err, l.directHint)
	}
	return socket, nil
}

// keyExchanges are the library's defaults, but with P-256 next after the post-quantum
// exchange. P-256 is as strong as Curve25519, and saves sshd a quarter of its work for a login.
func keyExchanges() []string {
	var defaults ssh.Config
	defaults.SetDefaults()
	rank := map[string]int{ssh.KeyExchangeMLKEM768X25519: -2, ssh.KeyExchangeECDHP256: -1}
	return slices.SortedStableFunc(slices.Values(defaults.KeyExchanges), func(a, b string) int { return rank[a] - rank[b] })
}

func (l *link) handshake(ctx context.Context, socket net.Conn, trusted *trust, offer *offer) (*connection, error) {
	ctx, cancel := withTimeout(ctx, l.timeout, "it accepted a connection, but no login")
	defer cancel()
	// The library has no time-out for a handshake, and can block on the agent as well as on the socket.
	disarm := context.AfterFunc(ctx, func() {
		_ = socket.Close()
		offer.close()
	})
	verified := make(chan struct{})
	markVerified := sync.OnceFunc(func() { close(verified) })
	c := &connection{Conn: socket}
	conn, channels, requests, err := ssh.NewClientConn(c, l.at.hostPort(), &ssh.ClientConfig{
		Config:            ssh.Config{KeyExchanges: keyExchanges()},
		User:              l.at.user,
		Auth:              offer.methods,
		AuthCallback:      offer.next,
		BannerCallback:    offer.recordMessage,
		HostKeyAlgorithms: trusted.algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			err := l.verifier.verify(trusted, key)
			if err == nil {
				markVerified()
			}
			return err
		},
	})
	if !disarm() {
		return nil, interrupted(ctx)
	}
	switch {
	case err == nil:
		c.client = ssh.NewClient(conn, channels, requests)
		return c, nil
	case errors.Is(err, ErrHostKey):
		return nil, errors.Unwrap(err)
	case isClosed(verified):
		return nil, offer.failure(l.at.user, errors.Unwrap(err))
	case brokenSocket(err):
		// OpenSSH 9.8 and later hang up without a reason on an address that has had failed logins.
		return nil, fmt.Errorf("%w: %w (if sshd has shut this machine out after failed logins, wait and try again)",
			ErrUnreachable, err)
	default:
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
}
