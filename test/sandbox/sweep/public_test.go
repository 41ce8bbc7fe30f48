package sweep

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// public is what the trials on Hetzner and DigitalOcean share.
type public struct {
	core.Cloud
	scenario
	pool string
	// floatingIPs are the user's own, one for each stable slot.
	floatingIPs []string
	// theirs are the objects that were there before the group.
	theirs []string
}

func newPublic(sim core.Cloud, s scenario, pool string) public {
	c := public{Cloud: sim, scenario: s, pool: pool}
	if s.stable {
		c.floatingIPs = []string{sim.AddFloatingIP(), sim.AddFloatingIP()}
	}
	c.theirs = sim.Objects()
	return c
}

// block writes the group's block for a cloud, around the arguments that only that cloud has.
func (c public) block(cloud string, g goal, arguments string) string {
	var userData, floating string
	if c.stable {
		// A guest on Hetzner answers at a floating IP only if its user data names that address.
		userData = fmt.Sprintf("user_data = %q", "#!/bin/sh\n# "+strings.Join(c.floatingIPs, " "))
		floating = fmt.Sprintf("floating_ip { addresses = %s }", harness.Literal(c.floatingIPs))
	}
	return fmt.Sprintf(`%s
  %s {
    image = %q
    %s
    load_balancer {
      id         = %q
      drain_time = "0s"
    }
    %s
    %s
  }`, userData, cloud, g.image, arguments, c.PoolID(c.pool), floating, c.volumeBlock())
}

func (public) beginsRun(r core.Request) bool { return !r.Mutating }

// isHeartbeat takes a heartbeat for a write like any other. Only a slow run has one, so the later writes of a kind are optional.
func (public) isHeartbeat(core.Request) bool { return false }

// view has no possessions yet. PerMember says how many objects of a kind a finished group has for each member.
func (c public) view(healthy []string, marksOf func(core.Server) map[string]string, perMember map[string]int) view {
	var v view
	for _, s := range c.Servers() {
		marks := marksOf(s)
		v.creating = v.creating || marks["creating"] != ""
		v.servers = append(v.servers, server{
			id: s.ID, name: s.Name, image: s.Image, status: s.Status, addresses: s.Addresses,
			owner: marks["owner"], slot: marks["slot"], state: marks["state"], due: marks["due"] != "",
			serving: s.Serving, inPool: slices.Contains(healthy, s.ID),
		})
	}
	objects := c.Objects()
	v.parts = filter(objects, func(object string) bool { return !slices.Contains(c.theirs, object) })
	v.partsDiffer = func(g goal, state harness.Group) (p problems) {
		for _, object := range c.theirs {
			p.require(slices.Contains(objects, object), "the user's %s is gone", object)
		}
		p.require(!g.isDestroy() || len(v.parts) == 0, "the destroy left %q", v.parts)
		for kind, each := range perMember {
			count := len(filter(v.parts, func(object string) bool { return strings.HasPrefix(object, kind+" ") }))
			p.require(count == each*g.size, "%d objects of the kind %s, want %d", count, kind, each*g.size)
		}
		for slot, ip := range c.floatingIPs[:min(g.size, len(c.floatingIPs))] {
			member := state.Members[strconv.Itoa(slot)]
			assigned := slices.ContainsFunc(v.servers, func(s server) bool { return s.id == member.ID && slices.Contains(s.addresses, ip) })
			p.require(assigned && member.FloatingIP == ip, "%s lacks its slot's floating IP %s", member.Name, ip)
		}
		return p
	}
	return v
}
