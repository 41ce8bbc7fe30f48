package core

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"time"
)

// Health is a load balancer's verdict on a target.
type Health string

// A new target is Unknown until enough checks agree.
const (
	Unknown   Health = "unknown"
	Healthy   Health = "healthy"
	Unhealthy Health = "unhealthy"
)

// Check is a load balancer's health check.
type Check struct {
	// Interval is the time between two checks. Default: a second.
	Interval time.Duration
	// Rise and Fall are how many checks in a row make a target Healthy and Unhealthy. Default: 1.
	Rise, Fall int
	// Port is where the check goes. Default: the port of the traffic.
	Port int
	// TCP passes a target that listens, whatever it answers.
	TCP bool
}

// Pool is one listening port of a load balancer that has no weights and no drain.
// Only Healthy targets get traffic. Its methods need the lock.
type Pool struct {
	core       *Core
	address    netip.AddrPort
	targetPort int
	check      Check
	endpoint   *Endpoint
	targets    []*target
}

type target struct {
	*Backend
	key    string
	health Health
	// passes and failures are the present run of like results. One of them is 0.
	passes, failures int
}

// NewPool listens at an address, and forwards to one port of its targets. It needs the lock.
func (c *Core) NewPool(address netip.AddrPort, targetPort int, check Check) (*Pool, error) {
	check.Interval = cmp.Or(check.Interval, time.Second)
	check.Rise = cmp.Or(check.Rise, 1)
	check.Fall = cmp.Or(check.Fall, 1)
	check.Port = cmp.Or(check.Port, targetPort)
	p := &Pool{core: c, address: address, targetPort: targetPort, check: check}
	var err error
	if p.endpoint, err = c.Proxy(address, p.pick); err != nil {
		return nil, err
	}
	return p, nil
}

// URL returns the address of the pool, with no final slash.
func (p *Pool) URL() string { return "http://" + p.address.String() }

// Add adds a target, unless the pool has one with that key.
func (p *Pool) Add(key string, address netip.Addr) {
	if p.find(key) != nil {
		return
	}
	t := &target{Backend: NewBackend(AddressPort(address, p.targetPort)), key: key, health: Unknown}
	p.targets = append(p.targets, t)
	p.watch(t)
}

// Release takes a target out, if it is there, and lets its open requests finish.
func (p *Pool) Release(key string) {
	p.targets = slices.DeleteFunc(p.targets, func(t *target) bool { return t.key == key })
}

// Health returns the verdict on a target. It is Unknown for one that the pool lacks.
func (p *Pool) Health(key string) Health {
	if t := p.find(key); t != nil {
		return t.health
	}
	return Unknown
}

// Close stops the pool's traffic and its checks.
func (p *Pool) Close() {
	p.endpoint.Close()
	p.targets = nil
}

func (p *Pool) find(key string) *target {
	for _, t := range p.targets {
		if t.key == key {
			return t
		}
	}
	return nil
}

func (p *Pool) pick() *Backend {
	return Pick(p.targets, func(t *target) (*Backend, int) {
		if t.health != Healthy {
			return t.Backend, 0
		}
		return t.Backend, 1
	})
}

// watch checks a target once in every interval, until it leaves the pool.
func (p *Pool) watch(t *target) {
	p.core.After(p.check.Interval, func() {
		if p.find(t.key) != t {
			return
		}
		status := p.core.StatusAt(AddressPort(t.Address.Addr(), p.check.Port))
		if status == http.StatusOK || (p.check.TCP && status != 0) {
			t.passes++
			t.failures = 0
		} else {
			t.failures++
			t.passes = 0
		}
		switch {
		case t.passes >= p.check.Rise:
			t.health = Healthy
		case t.failures >= p.check.Fall:
			t.health = Unhealthy
		}
		p.watch(t)
	})
}
