package core

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"
)

// A sandbox owns a range by listening on this port of the range's first
// address. The kernel makes that a lock across processes that dies with its
// holder.
const claimPort = 18079

// claimRange takes the wanted /16, or any free one if wanted is empty.
func claimRange(wanted string) (netip.Prefix, net.Listener, error) {
	candidates, err := candidateRanges(wanted)
	if err != nil {
		return netip.Prefix{}, nil, err
	}
	for _, prefix := range candidates {
		var claim net.Listener
		if claim, err = listen(AddressPort(prefix.Addr().Next(), claimPort).String()); err == nil {
			return prefix, claim, nil
		}
	}
	return netip.Prefix{}, nil, fmt.Errorf(
		"claiming an address range (another sandbox holds it, or this system needs loopback aliases): %w", err)
}

func candidateRanges(wanted string) ([]netip.Prefix, error) {
	if wanted != "" {
		prefix, err := netip.ParsePrefix(wanted)
		if err != nil || !prefix.Addr().Is4() || !prefix.Addr().IsLoopback() || prefix.Bits() != 16 ||
			prefix != prefix.Masked() || prefix.Addr().As4()[1] == 0 {
			return nil, fmt.Errorf("address range %q must be 127.N.0.0/16, with N from 1 to 255", wanted)
		}
		return []netip.Prefix{prefix}, nil
	}
	// The lowest ranges are where people put aliases of their own.
	var all []netip.Prefix
	for second := byte(16); second < 255; second++ {
		all = append(all, netip.PrefixFrom(netip.AddrFrom4([4]byte{127, second, 0, 0}), 16))
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all, nil
}

// checkAppPort fails early where no server could ever listen, as when another
// program holds the port on every address.
func checkAppPort(addresses netip.Prefix, appPort int) error {
	trial, err := listen(AddressPort(addresses.Addr().Next(), appPort).String())
	if err != nil {
		return fmt.Errorf("servers cannot listen on port %d; choose another app port: %w", appPort, err)
	}
	return trial.Close()
}

// AddressPort joins an address and a port number.
func AddressPort(address netip.Addr, number int) netip.AddrPort {
	return netip.AddrPortFrom(address, uint16(number)) //nolint:gosec // Ports are range-checked where they come in.
}

func listen(address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", address)
}

// relisten is listen for an address that may just have been closed. While a test
// starts a program, the child process holds every open socket until its exec.
func relisten(address netip.AddrPort) (net.Listener, error) {
	const attempts, pause = 50, 10 * time.Millisecond
	for attempt := 1; ; attempt++ {
		socket, err := listen(address.String())
		if !errors.Is(err, syscall.EADDRINUSE) || attempt == attempts {
			return socket, err
		}
		time.Sleep(pause)
	}
}

// Endpoint is one HTTP listener that can be closed together with its connections.
type Endpoint struct {
	socket net.Listener
	server *http.Server
}

func serve(socket net.Listener, handler http.Handler) *Endpoint {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: time.Minute,
		// Clients that hang up or distrust the CA are expected in tests.
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	go func() { _ = server.Serve(socket) }()
	return &Endpoint{socket: socket, server: server}
}

// Close frees the address and drops every connection, without waiting for
// handlers, so it is safe under the sandbox's lock.
func (e *Endpoint) Close() {
	if e == nil {
		return
	}
	_ = e.server.Close()
	// Serve may not have adopted the socket yet.
	_ = e.socket.Close()
}

var errSubnetFull = errors.New("no free address")

// AddressPool hands out the addresses of one subnet.
type AddressPool struct {
	Prefix netip.Prefix
	Used   map[netip.Addr]bool
	last   netip.Addr
}

// Subnet returns a new pool of the addresses in one /20 of the sandbox's range. The index is from 0 to 15.
func (c *Core) Subnet(index int) *AddressPool {
	first := c.addresses.Addr().As4()
	first[2] = byte(16 * index) //nolint:gosec // The index is below 16.
	prefix := netip.PrefixFrom(netip.AddrFrom4(first), 20)
	gateway := prefix.Addr().Next()
	return &AddressPool{Prefix: prefix, Used: map[netip.Addr]bool{gateway: true}, last: gateway}
}

// Usable reports whether a host of the subnet can have the address.
func (p *AddressPool) Usable(address netip.Addr) bool {
	return address != p.Prefix.Addr() && p.Prefix.Contains(address) && p.Prefix.Contains(address.Next())
}

// Next moves on to a free address. Freed addresses come round last, so that a
// client cannot get by on a replacement inheriting its predecessor'c.
func (p *AddressPool) Next() (netip.Addr, error) {
	for range 1 << (32 - p.Prefix.Bits()) {
		p.last = p.last.Next()
		if !p.Prefix.Contains(p.last) {
			p.last = p.Prefix.Addr()
		}
		if p.Usable(p.last) && !p.Used[p.last] {
			return p.last, nil
		}
	}
	return netip.Addr{}, errSubnetFull
}

// Take returns a free address, and marks it as used.
func (p *AddressPool) Take() (netip.Addr, error) {
	address, err := p.Next()
	if err == nil {
		p.Used[address] = true
	}
	return address, err
}
