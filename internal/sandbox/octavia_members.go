package sandbox

import (
	"cmp"
	"maps"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const maxWeight = 256

// memberSettings are the fields that both create and update take.
type memberSettings struct {
	Name         *string
	Weight       *int
	Tags         *[]string
	AdminStateUp *bool `json:"admin_state_up"`
	MonitorPort  *int  `json:"monitor_port"`
}

type memberInput struct {
	memberSettings
	Address  string
	Port     int    `json:"protocol_port"`
	SubnetID string `json:"subnet_id"`
}

func (in memberSettings) check() *reply {
	if in.Weight != nil && (*in.Weight < 0 || *in.Weight > maxWeight) {
		return badRequest("Invalid input for field/attribute weight. Value: '%d'. Value should be between 0 and %d", *in.Weight, maxWeight)
	}
	refusal := cmp.Or(checkLength("name", in.Name), checkPort("monitor_port", in.MonitorPort))
	if in.Tags != nil {
		for _, tag := range *in.Tags {
			refusal = cmp.Or(refusal, checkLength("tags", &tag))
		}
	}
	return refusal
}

func (m *member) configure(in memberSettings) {
	assign(&m.name, in.Name)
	assign(&m.tags, in.Tags)
	assign(&m.wanted.weight, in.Weight)
	assign(&m.wanted.adminUp, in.AdminStateUp)
	assign(&m.wanted.monitorPort, in.MonitorPort)
	m.touch()
}

// newMember checks the input and builds a member that is not yet in the pool.
func (s *Sandbox) newMember(p *pool, in memberInput) (*member, *reply) {
	address, err := netip.ParseAddr(in.Address)
	if err != nil {
		return nil, badRequest("Invalid input for field/attribute address. Value: '%s'. Value should be IPv4 or IPv6 format", in.Address)
	}
	if refusal := cmp.Or(checkPort("protocol_port", &in.Port), in.check()); refusal != nil {
		return nil, refusal
	}
	if _, ok := find(s.subnets, p.project, in.SubnetID); in.SubnetID != "" && !ok {
		return nil, badRequest("Subnet %s not found.", in.SubnetID)
	}
	m := &member{
		object: s.newObject(p.project, ""), pool: p, provisioning: pendingCreate,
		Backend: core.NewBackend(core.AddressPort(address, in.Port)), subnetID: in.SubnetID,
		wanted: memberConfig{weight: 1, adminUp: true},
	}
	m.configure(in.memberSettings)
	return m, nil
}

func (s *Sandbox) createMember(c *call, p *pool) *reply {
	var in struct{ Member memberInput }
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	m, refusal := s.newMember(p, in.Member)
	if refusal = cmp.Or(refusal, p.refuseIfBusy()); refusal != nil {
		return refusal
	}
	for _, other := range p.members {
		if other.Address == m.Address {
			return duplicateMember(m.Address)
		}
	}
	p.members[m.id] = m
	answer := respond(http.StatusCreated, doc{"member": m.view()})
	s.reconfigurePool(p, func() { s.join(m) })
	return answer
}

func duplicateMember(address netip.AddrPort) *reply {
	return conflict("Another member on this pool is already using ip %s on protocol_port %d", address.Addr(), address.Port())
}

// replaceMembers is the batch update. It resets what a listed member omits, and
// deletes unlisted members unless additive_only is set.
func (s *Sandbox) replaceMembers(c *call, p *pool) *reply {
	var in struct{ Members []memberInput }
	if refusal := cmp.Or(c.decode(&in), p.refuseIfBusy()); refusal != nil {
		return refusal
	}
	given := map[netip.AddrPort]*member{}
	for _, wanted := range in.Members {
		m, refusal := s.newMember(p, wanted)
		if refusal != nil {
			return refusal
		}
		if given[m.Address] != nil {
			return duplicateMember(m.Address)
		}
		given[m.Address] = m
	}
	for _, m := range p.members {
		if update := given[m.Address]; update != nil {
			m.provisioning = pendingUpdate
			m.name = update.name
			m.tags = update.tags
			m.wanted = update.wanted
			delete(given, m.Address)
		} else if !strings.EqualFold(c.query.Get("additive_only"), "true") {
			m.provisioning = pendingDelete
		}
	}
	for _, m := range given {
		p.members[m.id] = m
	}
	s.reconfigurePool(p, func() {
		for _, m := range sorted(p.members, oldestFirst) {
			s.settle(m)
		}
	})
	return respond(http.StatusAccepted, nil)
}

// settle hands a member's pending change to the proxy.
func (s *Sandbox) settle(m *member) {
	switch m.provisioning {
	case pendingCreate:
		s.join(m)
	case pendingUpdate:
		m.provisioning = statusActive
		m.live = m.wanted
	case pendingDelete:
		m.leave()
	}
}

// members returns the members of every pool.
func (s *Sandbox) members() map[string]*member {
	all := map[string]*member{}
	for _, p := range s.pools {
		maps.Copy(all, p.members)
	}
	return all
}

// own returns those of the members that belong to the pool.
func (p *pool) own(members map[string]*member) map[string]*member {
	own := maps.Clone(members)
	maps.DeleteFunc(own, func(_ string, m *member) bool { return m.pool != p })
	return own
}

func (s *Sandbox) listMembers(c *call, p *pool) *reply {
	return octaviaKind[*member]{
		key: "member", items: p.own(listed(s, "members", s.members())), view: (*member).view,
		filters: filters[*member]{
			"address":       equals(func(m *member) string { return m.Address.Addr().String() }),
			"protocol_port": equals(func(m *member) string { return strconv.Itoa(int(m.Address.Port())) }),
			"weight":        equals(func(m *member) string { return strconv.Itoa(m.wanted.weight) }),
		}.withTags(func(m *member) []string { return m.tags }),
	}.list(s)(c)
}

func (s *Sandbox) withMember(h func(*call, *member) *reply) func(*call, *pool) *reply {
	return func(c *call, p *pool) *reply {
		m, refusal := findOwn(p.own(readable(s, c, "members", s.members())), c.project, "Member", c.PathValue("member"))
		if refusal != nil {
			return refusal
		}
		return h(c, m)
	}
}

func showMember(c *call, m *member) *reply {
	return respond(http.StatusOK, doc{"member": selectFields(c, m.view())})
}

func (s *Sandbox) updateMember(c *call, m *member) *reply {
	var in struct{ Member memberSettings }
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if refusal := cmp.Or(in.Member.check(), m.pool.refuseIfBusy()); refusal != nil {
		return refusal
	}
	m.configure(in.Member)
	m.provisioning = pendingUpdate
	answer := showMember(c, m)
	s.reconfigurePool(m.pool, func() { s.settle(m) })
	return answer
}

func (s *Sandbox) deleteMember(_ *call, m *member) *reply {
	if refusal := m.pool.refuseIfBusy(); refusal != nil {
		return refusal
	}
	m.provisioning = pendingDelete
	s.reconfigurePool(m.pool, func() { s.settle(m) })
	return respond(http.StatusNoContent, nil)
}

func (m *member) view() doc {
	return m.octaviaView(m.provisioning, doc{
		"address": m.Address.Addr().String(), "protocol_port": m.Address.Port(), "subnet_id": orNull(m.subnetID),
		"weight": m.wanted.weight, "admin_state_up": m.wanted.adminUp, "backup": false, "tags": orEmpty(m.tags),
		"monitor_port": orNull(m.wanted.monitorPort), "monitor_address": nil, "operating_status": m.operatingStatus(),
	})
}
