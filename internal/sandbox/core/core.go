// Package core is what the simulators of all clouds share: a loopback listener
// with faults and a request log, timers, guests that really answer HTTP, and a
// proxy for load balancers. A simulator embeds a Core and adds its cloud's API.
//
// It never executes user data and never dials outside its own address range.
//
// Core.Mu guards the whole cloud. The methods for a simulator's handlers say
// that they need the lock. The others, which tests call, take it themselves.
package core

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"sync"
	"time"
)

// Dialect is how one cloud's requests and errors look.
type Dialect struct {
	// Services, Statuses and Accidents are the values that a rule may name.
	Services, Statuses []string
	Accidents          []Accident
	// Listing matches the paths of collections, and ServerRead those whose replies hold the status of servers.
	Listing, ServerRead *regexp.Regexp
	// MaxBody is the size of the largest request, in bytes.
	MaxBody int
	// Describe fills in a Request.
	Describe func(r *http.Request, body []byte) (service string, mutating bool)
	// Refuse writes an error in the cloud's format.
	Refuse func(w http.ResponseWriter, r *http.Request, status int, message string)
	// ServerKeys are the keys under which a reply has one server, and a list of servers.
	ServerKeys [2]string
	// SetStatus, if set, changes what a reply shows of a server besides its "status".
	SetStatus func(view map[string]any, status string)
	// EmptyMeta is the "meta" of an empty listing, on a cloud whose listings have that key.
	EmptyMeta any
}

func (d *Dialect) lists(r Request) bool {
	return r.Method == http.MethodGet && d.Listing.MatchString(r.Path)
}

// Hooks are the core's calls into one simulator. All but API run under the lock.
type Hooks struct {
	// API answers the cloud's requests. Their bodies and replies are buffered, so it never waits on a client.
	API http.Handler
	// Accident carries out a fault's accident, and UndoAccidents undoes them all.
	Accident      func(Fault)
	UndoAccidents func()
	// AfterChange, if set, follows each timer and each of those two.
	AfterChange func()
}

// Core is the running part of a sandbox that no cloud's API shapes.
type Core struct {
	Mu sync.Mutex
	// Opts has its defaults filled in. It is guarded by Mu.
	Opts Options

	dialect   *Dialect
	hooks     Hooks
	url       string
	caCert    []byte
	addresses netip.Prefix
	claim     net.Listener
	api       *Endpoint
	done      chan struct{}

	closed    bool
	timers    map[*time.Timer]struct{}
	intercept func(Request) Fault
	rules     []*Rule
	requests  []Request
	guests    map[netip.AddrPort]*Guest
	proxies   []*Endpoint

	servers, serving, fewestServing, mostServers int
}

// New checks the options and claims an address range. The caller seeds its cloud, calls Serve, and must Close.
func New(opts Options, dialect *Dialect, hooks Hooks) (*Core, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	c := &Core{
		Opts: opts.withDefaults(), dialect: dialect, hooks: hooks, done: make(chan struct{}),
		timers: map[*time.Timer]struct{}{}, guests: map[netip.AddrPort]*Guest{},
	}
	var err error
	if c.addresses, c.claim, err = claimRange(opts.Range); err != nil {
		return nil, err
	}
	if err := checkAppPort(c.addresses, c.Opts.AppPort); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Serve starts the API.
func (c *Core) Serve() error {
	socket, err := listen(c.Opts.Listen)
	if err != nil {
		return fmt.Errorf("starting the API: %w", err)
	}
	c.url = "http://" + socket.Addr().String()
	if c.Opts.TLS {
		config, caCert, err := privateTLS(socket.Addr())
		if err != nil {
			_ = socket.Close()
			return fmt.Errorf("making a certificate: %w", err)
		}
		c.url = "https://" + socket.Addr().String()
		c.caCert = caCert
		socket = tls.NewListener(socket, config)
	}
	c.api = serve(socket, http.HandlerFunc(c.serveAPI))
	return nil
}

// Close stops the API, every server and every load balancer, and frees the
// address range. Snapshots and the request log stay readable.
func (c *Core) Close() {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	close(c.done)
	for timer := range c.timers {
		timer.Stop()
	}
	c.api.Close()
	for _, e := range c.proxies {
		e.Close()
	}
	for address, g := range c.guests {
		g.endpoints[address].Close()
	}
	// Last, so that the next owner of the range finds every address free.
	_ = c.claim.Close()
}

// Closed reports whether Close has been called. It needs the lock.
func (c *Core) Closed() bool { return c.closed }

// URL returns the scheme, address and port of the API.
func (c *Core) URL() string { return c.url }

// CACert returns the PEM certificate of the private CA, or nil without TLS.
func (c *Core) CACert() []byte { return append([]byte(nil), c.caCert...) }

// After runs step under the lock once d has passed. It needs the lock. With no delay it
// runs step before returning, so that a sandbox without latencies is deterministic.
func (c *Core) After(d time.Duration, step func()) {
	if d <= 0 {
		step()
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(d, func() {
		c.change(func() {
			delete(c.timers, timer)
			step()
		})
	})
	c.timers[timer] = struct{}{}
}

// change takes the lock and runs step, unless the sandbox is closed.
func (c *Core) change(step func()) {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	if c.closed || step == nil {
		return
	}
	step()
	if c.hooks.AfterChange != nil {
		c.hooks.AfterChange()
	}
}
