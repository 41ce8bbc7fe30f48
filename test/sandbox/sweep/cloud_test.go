package sweep

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// platform is how the sweep treats one cloud.
type platform struct {
	name      string
	start     func(t *testing.T, s scenario) cloud
	scenarios []scenario
	// cases returns those of the full sweep, given the writes of a clean run.
	cases func(writes []point) []sweepCase
	// sample is how many cases of each scenario run by default.
	sample int
	// casesPerCore is how many run at once. It is higher where the provider waits for a balancer's checks, and paces its polls.
	casesPerCore int
}

var platforms = []platform{
	{"openstack", startOpenStack, scenarios, everyCase, 2, 2},
	{"hetzner", startHetzner, basicScenarios, casesByKind, 1, 8},
	{"digitalocean", startDigitalOcean, basicScenarios, casesByKind, 1, 8},
}

// cloud is the sandbox of one trial. It reads the marks by their documented format, and shares no code with the provider.
type cloud interface {
	core.Simulator
	// hcl returns the provider's block, and the group's block for this cloud.
	hcl(g goal, retried bool) (provider, block string)
	look() view
	// beginsRun reports a request that each run sends before its first write.
	beginsRun(r core.Request) bool
	// isHeartbeat reports a write that only shows that a create is running. How many there are depends on the machine's speed.
	isHeartbeat(r core.Request) bool
}

// view is everything in the cloud at one moment.
type view struct {
	servers     []server
	possessions []possession
	// creating is whether a mark invites the next create to take objects over.
	creating bool
	// partsDiffer is differsFrom for all that the cloud has besides servers and volumes.
	partsDiffer func(g goal, state harness.Group) problems
	// parts describes those objects, one a line.
	parts []string
}

type server struct {
	id, name, image, status string
	owner, slot, state      string
	addresses               []string
	// inPool is whether the load balancer sends it new requests.
	serving, inPool bool
	// due is whether a replacement of the whole resource has yet to replace it.
	due bool
}

// possession is something that a stable slot keeps from one server to the next.
type possession struct{ kind, id, owner, slot, serverID string }

const volumeKind = "volume"

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// inPool returns the servers that serve, and that the pool sends new requests to.
func (v view) inPool() []server {
	return filter(v.servers, func(s server) bool { return s.serving && s.inPool })
}

// finished returns the servers that are in service and marked as proven.
func (v view) finished() []server {
	return filter(v.inPool(), func(s server) bool { return s.state == "ready" })
}

// ownerOf is the group's id, less the name of its cloud.
func ownerOf(state harness.Group) string { return state.ID[strings.LastIndex(state.ID, ":")+1:] }

func (g goal) wants(slot string) bool {
	n, err := strconv.Atoi(slot)
	return err == nil && n < g.size
}

// problems collects what is wrong, so that a failure shows all of it.
type problems []string

func (p *problems) require(ok bool, format string, args ...any) bool {
	if !ok {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
	return ok
}

// lostSince names what a run towards g took away from earlier and should have left.
func (v view) lostSince(earlier view, g goal, stable bool) (p problems) {
	for _, s := range earlier.finished() {
		if s.image == g.image && g.wants(s.slot) && !s.due {
			p.require(slices.ContainsFunc(v.servers, func(now server) bool { return now.id == s.id }), "%s was finished, and is gone", s.name)
		}
	}
	if !stable || g.isDestroy() {
		return p
	}
	for _, owned := range earlier.possessions {
		if g.wants(owned.slot) || owned.kind == volumeKind {
			kept := slices.ContainsFunc(v.possessions, func(now possession) bool { return now.id == owned.id && now.slot == owned.slot })
			p.require(kept, "slot %s lost its %s %s", owned.slot, owned.kind, owned.id)
		}
	}
	return p
}

func (v view) volumes() []possession {
	return filter(v.possessions, func(owned possession) bool { return owned.kind == volumeKind })
}

// differsFrom names every way in which the cloud is not exactly the group that
// g asks for and that the state records.
func (v view) differsFrom(g goal, stable bool, state harness.Group) (p problems) {
	p.require(len(v.servers) == g.size, "%d servers, want %d", len(v.servers), g.size)
	p.require(len(state.Members) == g.size, "%d members in the state, want %d", len(state.Members), g.size)
	// A slot that was scaled in keeps its volume, which a destroy must be able to find.
	slots := map[string]bool{}
	for _, volume := range v.volumes() {
		p.require(stable && !g.isDestroy() && volume.owner == ownerOf(state) && !slots[volume.slot], "volume %s has leaked", volume.id)
		slots[volume.slot] = true
	}
	for slot := range g.size {
		p = append(p, v.memberProblems(strconv.Itoa(slot), g, stable, state)...)
	}
	return append(p, v.partsDiffer(g, state)...)
}

func (v view) memberProblems(slot string, g goal, stable bool, state harness.Group) (p problems) {
	member := state.Members[slot]
	servers := filter(v.finished(), func(s server) bool { return s.id == member.ID })
	if !p.require(len(servers) == 1, "slot %s: the state's member %+v is not ready and in service", slot, member) {
		return p
	}
	s := servers[0]
	p.require(s.image == g.image, "%s runs %s, want %s", s.name, s.image, g.image)
	p.require(s.owner == ownerOf(state) && s.slot == slot, "%s is not marked as slot %s of %s", s.name, slot, state.ID)
	p.require(member.Status == "ready" && slices.Contains(s.addresses, member.Address), "%s is recorded as %+v", s.name, member)
	p.require(!stable || slices.ContainsFunc(v.volumes(), func(volume possession) bool {
		return volume.serverID == s.id && volume.slot == slot
	}), "%s lacks its slot's volume", s.name)
	return p
}

func (v view) String() string {
	var b strings.Builder
	for _, s := range v.servers {
		fmt.Fprintf(&b, "  server %+v\n", s)
	}
	for _, owned := range v.possessions {
		fmt.Fprintf(&b, "  %+v\n", owned)
	}
	for _, part := range v.parts {
		fmt.Fprintf(&b, "  %s\n", part)
	}
	return b.String()
}
