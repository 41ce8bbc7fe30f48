package sandbox

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const roundRobin = "ROUND_ROBIN"

func (s *Sandbox) createPool(c *call) *reply {
	var body struct {
		Pool struct {
			Name, Protocol string
			Algorithm      string `json:"lb_algorithm"`
			BalancerID     string `json:"loadbalancer_id"`
			ListenerID     string `json:"listener_id"`
		}
	}
	if refusal := c.decode(&body); refusal != nil {
		return refusal
	}
	in := body.Pool
	if (in.Protocol != protocolHTTP && in.Protocol != protocolTCP) || in.Algorithm != roundRobin {
		return badRequest("The sandbox has only HTTP and TCP pools with ROUND_ROBIN.")
	}
	p := &pool{object: s.newObject(c.project, in.Name), provisioning: pendingCreate, protocol: in.Protocol, members: map[string]*member{}}
	var refusal *reply
	if in.ListenerID != "" {
		if p.listener, refusal = findOwn(s.listeners, c.project, "Listener", in.ListenerID); refusal != nil {
			return refusal
		}
		if p.listener.pool != nil {
			return conflict("This listener already has a default pool")
		}
		if p.listener.protocol == protocolHTTP && in.Protocol != protocolHTTP {
			return badRequest("Validation failure: The pool protocol '%s' is invalid while the listener protocol is 'HTTP'.", in.Protocol)
		}
		in.BalancerID = p.listener.balancer.id
	}
	if p.balancer, refusal = findOwn(s.balancers, c.project, "Load Balancer", in.BalancerID); refusal != nil {
		return refusal
	}
	if refusal := p.balancer.refuseIfBusy("Load Balancer", p.balancer.id); refusal != nil {
		return refusal
	}
	if p.listener != nil {
		p.listener.pool = p
	}
	s.pools[p.id] = p
	return s.accepted(p.balancer, "pool", p.view(), func() { p.provisioning = statusActive })
}

func (p *pool) refuseIfBusy() *reply { return p.balancer.refuseIfBusy("Pool", p.id) }

func (s *Sandbox) deletePool(_ *call, p *pool) *reply {
	if refusal := p.refuseIfBusy(); refusal != nil {
		return refusal
	}
	p.provisioning = pendingDelete
	s.reconfigure(p.balancer, func() { s.removePool(p) })
	return respond(http.StatusNoContent, nil)
}

func (s *Sandbox) removePool(p *pool) {
	for _, m := range p.members {
		m.leave()
	}
	if p.monitor != nil {
		delete(s.monitors, p.monitor.id)
	}
	if p.listener != nil {
		p.listener.pool = nil
	}
	delete(s.pools, p.id)
}

// reconfigurePool is reconfigure for a change within a pool.
func (s *Sandbox) reconfigurePool(p *pool, apply func()) {
	p.provisioning = pendingUpdate
	s.reconfigure(p.balancer, func() {
		p.provisioning = statusActive
		apply()
	})
}

func (p *pool) view() doc {
	view := doc{
		"protocol": p.protocol, "lb_algorithm": roundRobin, "loadbalancers": []doc{link(p.balancer)},
		"members": core.Each(sorted(p.members, oldestFirst), link), "listeners": []doc{}, "healthmonitor_id": nil,
	}
	if p.listener != nil {
		view["listeners"] = []doc{link(p.listener)}
	}
	if p.monitor != nil {
		view["healthmonitor_id"] = p.monitor.id
	}
	return p.octaviaView(p.provisioning, view)
}

type monitorInput struct {
	Name, Type     string
	PoolID         string `json:"pool_id"`
	Delay, Timeout int
	MaxRetries     int    `json:"max_retries"`
	MaxRetriesDown int    `json:"max_retries_down"`
	URLPath        string `json:"url_path"`
	ExpectedCodes  string `json:"expected_codes"`
}

// accepts reports whether an app that answers with status passes the check.
func (in monitorInput) accepts(status int) bool {
	if in.Type != protocolHTTP {
		return true
	}
	code := strconv.Itoa(status)
	if low, high, isRange := strings.Cut(in.ExpectedCodes, "-"); isRange {
		return low <= code && code <= high
	}
	return strings.Contains(in.ExpectedCodes, code)
}

var expectedCodes = regexp.MustCompile(`^\d{3}(-\d{3}|(\s*,\s*\d{3})*)$`)

func (s *Sandbox) createMonitor(c *call) *reply {
	const maxRetries = 10
	body := struct{ HealthMonitor monitorInput }{monitorInput{MaxRetriesDown: 3, URLPath: "/", ExpectedCodes: "200"}}
	if refusal := c.decode(&body); refusal != nil {
		return refusal
	}
	in := body.HealthMonitor
	p, refusal := findOwn(s.pools, c.project, "Pool", in.PoolID)
	switch {
	case refusal != nil:
		return refusal
	case in.Type != protocolHTTP && in.Type != protocolTCP:
		return badRequest("The sandbox has only HTTP and TCP health monitors.")
	case in.Delay < 1 || min(in.MaxRetries, in.MaxRetriesDown) < 1 || max(in.MaxRetries, in.MaxRetriesDown) > maxRetries:
		return badRequest("Invalid input: delay must be at least 1, and max_retries and max_retries_down between 1 and %d.", maxRetries)
	case !expectedCodes.MatchString(in.ExpectedCodes):
		return badRequest("Invalid input for field/attribute expected_codes. Value: '%s'.", in.ExpectedCodes)
	case p.monitor != nil:
		return cmp.Or(p.refuseIfBusy(), conflict("This pool already has a health monitor"))
	}
	if refusal := p.refuseIfBusy(); refusal != nil {
		return refusal
	}
	mon := &monitor{object: s.newObject(c.project, in.Name), pool: p, provisioning: pendingCreate, monitorInput: in}
	s.monitors[mon.id] = mon
	p.monitor = mon
	return s.accepted(p.balancer, "healthmonitor", mon.view(), func() {
		mon.provisioning = statusActive
		for _, m := range p.rotation {
			s.watch(m)
		}
	})
}

func (s *Sandbox) deleteMonitor(_ *call, mon *monitor) *reply {
	p := mon.pool
	if refusal := p.refuseIfBusy(); refusal != nil {
		return refusal
	}
	mon.provisioning = pendingDelete
	s.reconfigure(p.balancer, func() {
		p.monitor = nil
		delete(s.monitors, mon.id)
		for _, m := range p.members {
			m.down = false
			m.streak = 0
		}
	})
	return respond(http.StatusNoContent, nil)
}

func (mon *monitor) view() doc {
	return mon.octaviaView(mon.provisioning, doc{
		"type": mon.Type, "delay": mon.Delay, "timeout": mon.Timeout, "pools": []doc{link(mon.pool)},
		"max_retries": mon.MaxRetries, "max_retries_down": mon.MaxRetriesDown,
		"url_path": mon.URLPath, "expected_codes": mon.ExpectedCodes,
	})
}
