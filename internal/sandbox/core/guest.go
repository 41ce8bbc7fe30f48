package core

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// Guest is what runs inside a server. Its methods need the lock.
type Guest struct {
	Console []string
	// Frozen is set while the guest is paused or suspended. Call Sync after changing it.
	Frozen bool
	// Mounted is set from a boot until the cloud clears it after a clean shutdown.
	Mounted bool

	core      *Core
	name      func() string
	addresses func() []netip.Addr
	// boot counts power changes, so that a timer can tell that it is stale.
	boot      int
	listening bool
	serving   bool
	dead      bool
	// The behaviour and sick are atomic so that app traffic does not contend for the lock.
	behaviour atomic.Pointer[Behaviour]
	sick      atomic.Bool
	endpoints map[netip.AddrPort]*Endpoint
}

// NewGuest returns a guest with no image. The two functions give its server's
// present name, and the addresses at which traffic reaches that server.
func (c *Core) NewGuest(name func() string, addresses func() []netip.Addr) *Guest {
	g := &Guest{core: c, name: name, addresses: addresses, endpoints: map[netip.AddrPort]*Endpoint{}}
	g.behaviour.Store(&Behaviour{})
	return g
}

// Install powers the guest off, and gives it a fresh disk from an image.
func (g *Guest) Install(b Behaviour) {
	g.PowerOff()
	g.behaviour.Store(&b)
	g.sick.Store(false)
	g.Console = nil
	g.Frozen = false
	g.Mounted = false
	g.dead = false
}

// SetSick makes the app answer 503, or recover.
func (g *Guest) SetSick(sick bool) {
	g.sick.Store(sick)
	g.Sync()
}

// SetDead keeps the guest from answering, across boots too, or ends that.
func (g *Guest) SetDead(dead bool) {
	g.dead = dead
	g.Sync()
}

// Serving reports whether the guest can be reached and answers 200.
func (g *Guest) Serving() bool { return g.serving }

// StatusAt returns the HTTP status of the guest that listens at an address, or 0 if none does.
// It needs the lock. It gives the same answer as a probe, and keeps a pool of thousands cheap.
func (c *Core) StatusAt(address netip.AddrPort) int {
	if g := c.guests[address]; g != nil {
		return g.status()
	}
	return 0
}

func (g *Guest) status() int {
	if g.sick.Load() {
		return http.StatusServiceUnavailable
	}
	return g.behaviour.Load().status
}

// PowerOn boots the guest. Its app listens after Options.StartTime.
func (g *Guest) PowerOn(hostname string) {
	c := g.core
	g.boot++
	boot := g.boot
	g.Frozen = false
	g.Mounted = true
	g.Console = append(g.Console,
		"[    0.000000] Linux version 6.12.0-sandbox",
		"[    0.812044] systemd[1]: Hostname set to <"+hostname+">.",
		"[    1.530112] systemd[1]: Starting app.service...")
	c.After(c.Opts.StartTime, func() {
		if g.boot != boot {
			return
		}
		g.listening = g.behaviour.Load().status != 0
		g.Console = append(g.Console, g.behaviour.Load().says...)
		g.Sync()
		if !g.behaviour.Load().dies {
			return
		}
		c.After(c.Opts.FlakyTime, func() {
			if g.boot == boot {
				g.Console = append(g.Console, "app: fatal: out of memory")
				g.PowerOff()
			}
		})
	})
}

// PowerOff ends the app and drops its connections.
func (g *Guest) PowerOff() {
	g.boot++
	g.listening = false
	g.Sync()
}

// Sync makes the guest's sockets match its state. Everything that can
// change whether a server serves ends here, which makes Extremes exact.
func (g *Guest) Sync() {
	c := g.core
	if c.closed {
		return
	}
	wanted := g.reachableAt()
	for address, e := range g.endpoints {
		if !slices.Contains(wanted, address) {
			e.Close()
			delete(g.endpoints, address)
			delete(c.guests, address)
		}
	}
	for _, address := range wanted {
		if g.endpoints[address] != nil {
			continue
		}
		socket, err := relisten(address)
		if err != nil {
			g.Console = append(g.Console, "app: fatal: "+err.Error())
			continue
		}
		g.endpoints[address] = serve(socket, g.app(g.name()))
		c.guests[address] = g
	}

	serving := len(g.endpoints) > 0 && g.status() == http.StatusOK
	switch {
	case serving && !g.serving:
		c.serving++
	case !serving && g.serving:
		c.serving--
		c.fewestServing = min(c.fewestServing, c.serving)
	}
	g.serving = serving
}

func (g *Guest) reachableAt() []netip.AddrPort {
	if !g.listening || g.Frozen || g.dead {
		return nil
	}
	number := cmp.Or(g.behaviour.Load().port, g.core.Opts.AppPort)
	var addresses []netip.AddrPort
	for _, address := range g.addresses() {
		addresses = append(addresses, AddressPort(address, number))
	}
	return addresses
}

// app answers every path alike, but for /slow?ms=N. It runs without the lock.
func (g *Guest) app(hostname string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			ms, err := strconv.ParseUint(r.URL.Query().Get("ms"), 10, 31)
			if err != nil {
				http.Error(w, "usage: /slow?ms=N", http.StatusBadRequest)
				return
			}
			select {
			case <-time.After(time.Duration(ms) * time.Millisecond):
			case <-r.Context().Done():
				return
			}
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(g.status())
		_, _ = fmt.Fprintln(w, g.behaviour.Load().version, hostname)
	}
}
