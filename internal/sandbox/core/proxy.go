package core

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
)

// Backend is one destination of a load balancer's traffic. It is guarded by the lock.
type Backend struct {
	Address netip.AddrPort
	// credit is the backend's standing in the weighted round robin.
	credit int
	// inFlight cuts each request that the backend is serving.
	inFlight map[*context.CancelFunc]struct{}
}

// NewBackend returns a backend that has no requests yet.
func NewBackend(address netip.AddrPort) *Backend {
	return &Backend{Address: address, inFlight: map[*context.CancelFunc]struct{}{}}
}

// InFlight counts the requests that the backend is serving.
func (b *Backend) InFlight() int { return len(b.inFlight) }

// Cut ends the requests that the backend is serving.
func (b *Backend) Cut() {
	for cut := range b.inFlight {
		(*cut)()
	}
}

// Proxy starts a load balancer's listener, which lasts until it or the sandbox is closed. It needs the lock.
// Under the lock, pick chooses the backend of each request, or nil.
func (c *Core) Proxy(address netip.AddrPort, pick func() *Backend) (*Endpoint, error) {
	socket, err := listen(address.String())
	if err != nil {
		return nil, err
	}
	e := serve(socket, c.proxy(pick))
	c.proxies = append(c.proxies, e)
	return e, nil
}

// proxy forwards each request to one member and never retries it, so that
// every mistake of a rollout reaches a client. The handler runs without the lock.
func (c *Core) proxy(pick func() *Backend) http.HandlerFunc {
	// On a reused connection net/http would retry by itself.
	transport := &http.Transport{DisableKeepAlives: true}
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cut := context.WithCancel(r.Context())
		defer cut()
		m := c.beginRequest(pick, &cut)
		if m == nil {
			http.Error(w, "no member is available", http.StatusServiceUnavailable)
			return
		}
		defer c.endRequest(m, &cut)
		// A member can be given any address; only the sandbox's own are dialled.
		if !c.addresses.Contains(m.Address.Addr()) {
			http.Error(w, "member "+m.Address.String()+" is outside the sandbox", http.StatusBadGateway)
			return
		}
		forward := httputil.ReverseProxy{
			Transport: transport,
			ErrorLog:  quiet,
			Rewrite:   func(p *httputil.ProxyRequest) { p.SetURL(&url.URL{Scheme: "http", Host: m.Address.String()}) },
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				http.Error(w, "member "+m.Address.String()+" failed: "+err.Error(), http.StatusBadGateway)
			},
		}
		forward.ServeHTTP(w, r.WithContext(ctx))
	}
}

// beginRequest takes the lock, picks a member and registers the request with it.
func (c *Core) beginRequest(pick func() *Backend, cut *context.CancelFunc) *Backend {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	m := pick()
	if m != nil {
		m.inFlight[cut] = struct{}{}
	}
	return m
}

// endRequest takes the lock and undoes beginRequest.
func (c *Core) endRequest(m *Backend, cut *context.CancelFunc) {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	delete(m.inFlight, cut)
}

// Pick is smooth weighted round robin: each backend's credit grows by its weight.
// The backend with the most credit is picked, and loses the sum of all weights.
func Pick[T any](members []T, weigh func(T) (*Backend, int)) *Backend {
	var best *Backend
	total := 0
	for _, m := range members {
		b, weight := weigh(m)
		if weight == 0 {
			b.credit = 0
			continue
		}
		b.credit += weight
		total += weight
		if best == nil || b.credit > best.credit {
			best = b
		}
	}
	if best != nil {
		best.credit -= total
	}
	return best
}
