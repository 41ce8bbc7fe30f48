package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh/sshconfig"
)

// maxDials bounds the handshakes in flight. It is generous because a host that
// is down counts against the limit for the whole time-out.
const maxDials = 64

var errClosed = errors.New("the SSH connection was closed on this side")

// Target is a host to log in to.
type Target struct {
	// Address may be an alias in OpenSSH's configuration.
	Address string
	Port    int    // defaults to the pool's, and then to that of OpenSSH's configuration
	User    string // likewise
	// Identity is a cloud server's id. Another server may have had the address before,
	// so with an Identity, AcceptNew ignores the plain keys that known_hosts has for the address.
	Identity string
	// HostKeys, in authorized_keys or known_hosts form, replace known_hosts.
	HostKeys []string
	// Applied, if set, is where the address led in the last apply. A login that would go elsewhere is refused.
	Applied *Redirect
}

// destination is where a login goes.
type destination struct {
	// alias is the name that was asked for, if a HostName has replaced that name.
	alias string
	// keyAlias is the HostKeyAlias, which replaces the address and the port in known_hosts.
	keyAlias string
	address  string
	port     int
	user     string
	identity string
}

func (e destination) hostPort() string { return net.JoinHostPort(e.address, strconv.Itoa(e.port)) }

func (e destination) String() string {
	where := e.hostPort()
	if e.port == defaultPort {
		where = e.address
	}
	if e.alias != "" {
		return e.alias + " (" + where + ")"
	}
	return where
}

// wrap names the host in an error, and returns nil for nil.
func (e destination) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", e, err)
}

// bareAddress takes the brackets off an IPv6 address.
func bareAddress(address string) string { return strings.Trim(address, "[] \t\r\n") }

// Pool holds one connection to each host. It is safe for concurrent use.
type Pool struct {
	config Config
	file   *sshconfig.File
	keys   keyCache
	dials  *semaphore.Weighted

	life  context.Context // ends with Close
	close context.CancelCauseFunc

	// Both maps are by [route.id].
	mu    sync.Mutex
	hosts map[string][]*Host // several where callers trust different host keys
	jumps map[string]*link
}

// NewPool connects to nothing. A bad key or file is reported on first use.
func NewPool(config Config) *Pool {
	config = config.withDefaults()
	p := &Pool{
		config: config,
		file:   config.openSSHFile(),
		dials:  semaphore.NewWeighted(maxDials),
		hosts:  map[string][]*Host{},
		jumps:  map[string]*link{},
	}
	p.life, p.close = context.WithCancelCause(context.Background())
	return p
}

// Mode is the configured source of trust.
func (p *Pool) Mode() HostKeyMode { return p.config.HostKeys }

// Close ends every connection and every script's stream, for good.
func (p *Pool) Close() { p.close(errClosed) }

// Host returns the target's Host, which connects when first used. If the target has no route, each use says why.
func (p *Pool) Host(target Target) *Host {
	r, err := p.routeTo(target)
	if err != nil {
		at := destination{address: bareAddress(target.Address), port: defaultPort}
		return p.newHost(&link{at: at, noRoute: err, verifier: &verifier{}, life: p.life})
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	id := r.id()
	l := p.newLink(r, slices.Clone(target.HostKeys))
	for _, h := range p.hosts[id] {
		// A caller that pins the key which a Host has already accepted shares that Host's connection.
		if v := h.link.verifier; v.hasSourcesOf(l.verifier) || v.acceptedOneOf(target.HostKeys) {
			return h
		}
	}
	h := p.newHost(l)
	p.hosts[id] = append(p.hosts[id], h)
	return h
}

func (p *Pool) newHost(l *link) *Host {
	return &Host{
		config:  &p.config,
		link:    l,
		runs:    semaphore.NewWeighted(maxRuns),
		streams: semaphore.NewWeighted(maxStreams),
		workers: map[bool]*worker{false: newWorker(), true: newWorker()},
	}
}

// newLink makes no connection. The caller holds the lock.
func (p *Pool) newLink(r *route, hostKeys []string) *link {
	files := r.settings.UserKnownHosts
	if len(files) == 0 {
		files = []string{p.file.Local.ExpandHome(cmp.Or(p.config.KnownHosts, defaultKnownHosts))}
	}
	return &link{
		at:    r.at,
		route: r,
		login: p.newLogin(r),
		verifier: &verifier{
			at:         r.at,
			role:       r.role,
			given:      hostKeys,
			files:      slices.Concat(files, r.settings.GlobalKnownHosts),
			acceptNew:  r.role == roleHost && p.Mode() == AcceptNew,
			widerTrust: r.settings.WiderTrust,
		},
		timeout:    p.config.ConnectTimeout,
		directHint: p.config.DirectHint,
		via:        p.jumpLink(r.via),
		dials:      p.dials,
		life:       p.life,
	}
}

// interrupted is the error of a wait that its context ended. A deadline gives
// ErrUnreachable; a cancellation does not.
func interrupted(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", ErrUnreachable, context.Cause(ctx))
	}
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return ctx.Err()
}

// withTimeout returns a context whose cause, after the time-out, is "<failure> within <timeout>".
func withTimeout(ctx context.Context, timeout time.Duration, failure string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, timeoutError(fmt.Sprintf("%s within %s", failure, timeout)))
}

// timeoutError says what took too long, and is a context.DeadlineExceeded.
type timeoutError string

func (e timeoutError) Error() string { return string(e) }
func (e timeoutError) Unwrap() error { return context.DeadlineExceeded }
