package sandbox

import (
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	pendingCreate = "PENDING_CREATE"
	pendingUpdate = "PENDING_UPDATE"
	pendingDelete = "PENDING_DELETE"

	online    = "ONLINE"
	offline   = "OFFLINE"
	noMonitor = "NO_MONITOR"
	draining  = "DRAINING"
)

// The providers of a load balancer. OVN ignores the weights of members.
const (
	Amphora = "amphora"
	OVN     = "ovn"
)

type balancer struct {
	object
	provisioning string
	provider     string
	// failed holds the load balancer in ERROR. Its traffic goes on.
	failed bool
	vip    fixedIP
}

func (lb *balancer) provisioningStatus() string {
	if lb.failed {
		return statusError
	}
	return lb.provisioning
}

type listener struct {
	object
	balancer     *balancer
	provisioning string
	protocol     string
	port         int
	pool         *pool
	endpoint     *core.Endpoint
}

type pool struct {
	object
	balancer     *balancer
	provisioning string
	protocol     string
	listener     *listener
	monitor      *monitor
	members      map[string]*member
	// rotation holds the members that the proxy knows of, oldest first.
	rotation []*member
}

type monitor struct {
	object
	pool         *pool
	provisioning string
	monitorInput
}

type member struct {
	object
	*core.Backend
	pool         *pool
	provisioning string
	subnetID     string
	tags         []string
	// wanted is what the API shows; live is what the proxy has been given.
	wanted, live memberConfig
	// down is the monitor's verdict, and streak the run of checks against it.
	down   bool
	streak int
}

type memberConfig struct {
	weight, monitorPort int
	adminUp             bool
}

// reconfigure keeps the load balancer immutable for a while, and only then
// lets a change reach the traffic: a client that does not wait loses requests.
func (s *Sandbox) reconfigure(lb *balancer, apply func()) {
	if lb.provisioning == statusActive {
		lb.provisioning = pendingUpdate
	}
	s.After(s.opts.LoadBalancerBusy, func() {
		lb.provisioning = statusActive
		lb.touch()
		apply()
	})
}

func (s *Sandbox) openListener(l *listener) error {
	endpoint, err := s.Proxy(core.AddressPort(l.balancer.vip.address, l.port), l.pick)
	if err != nil {
		l.provisioning = statusError
		return err
	}
	l.provisioning = statusActive
	l.endpoint = endpoint
	return nil
}

func (l *listener) pick() *core.Backend {
	if l.pool == nil {
		return nil
	}
	return core.Pick(l.pool.rotation, func(m *member) (*core.Backend, int) {
		if m.down || !m.live.adminUp {
			return m.Backend, 0
		}
		return m.Backend, m.effectiveWeight()
	})
}

// join starts a member as up, before any check, as haproxy does.
func (s *Sandbox) join(m *member) {
	m.provisioning = statusActive
	m.live = m.wanted
	m.pool.rotation = append(m.pool.rotation, m)
	s.watch(m)
}

func (m *member) leave() {
	delete(m.pool.members, m.id)
	m.pool.rotation = core.Without(m.pool.rotation, m)
	m.Cut()
}

// watch checks a member once in every delay of its pool's monitor.
func (s *Sandbox) watch(m *member) {
	mon := m.pool.monitor
	if mon == nil {
		return
	}
	s.After(time.Duration(mon.Delay)*time.Second, func() {
		if m.pool.members[m.id] == nil || m.pool.monitor != mon {
			return
		}
		needed := mon.MaxRetriesDown
		if m.down {
			needed = mon.MaxRetries
		}
		if m.streak++; s.passes(m) != m.down {
			m.streak = 0
		} else if m.streak >= needed {
			m.down = !m.down
			m.streak = 0
		}
		s.watch(m)
	})
}

func (s *Sandbox) passes(m *member) bool {
	address := m.Address
	if m.live.monitorPort != 0 {
		address = core.AddressPort(address.Addr(), m.live.monitorPort)
	}
	status := s.StatusAt(address)
	return status != 0 && m.pool.monitor.accepts(status)
}

// effectiveWeight is the member's share of the traffic, as its provider sees it.
func (m *member) effectiveWeight() int {
	if m.pool.balancer.provider == OVN {
		return 1
	}
	return m.live.weight
}

func (m *member) operatingStatus() string {
	monitored := m.pool.monitor != nil && m.pool.monitor.provisioning == statusActive
	switch {
	case m.provisioning == pendingCreate && !monitored:
		return noMonitor
	case m.provisioning == pendingCreate || !m.live.adminUp:
		return offline
	case !monitored:
		return noMonitor
	case m.down:
		return statusError
	case m.effectiveWeight() == 0:
		return draining
	}
	return online
}
