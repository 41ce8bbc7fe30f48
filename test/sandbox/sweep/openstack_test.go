package sweep

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

type openStack struct {
	*sandbox.Sandbox
	scenario
}

func startOpenStack(t *testing.T, s scenario) cloud {
	return openStack{harness.OpenStack(t, sandbox.Options{}), s}
}

// hcl allows no retries unless the fault is one to retry, so that a 500 fails the run.
func (c openStack) hcl(g goal, retried bool) (provider, block string) {
	retries := 0
	if retried {
		retries = 3
	}
	return fmt.Sprintf("openstack { max_retries = %d }", retries), fmt.Sprintf(`openstack {
    image_name  = %q
    flavor_name = "small"
    network { name = "private" }
    floating_ip { pool = "public" }
    load_balancer {
      pool_id       = %q
      protocol_port = 8080
      drain_time    = "0s"
    }
    %s
  }`, g.image, sandbox.WebPoolID, c.volumeBlock())
}

func (openStack) beginsRun(r sandbox.Request) bool { return r.Service == sandbox.Identity }

var beat = regexp.MustCompile(` beat=\d+`)

func (c openStack) isHeartbeat(r sandbox.Request) bool {
	var body struct{ Port struct{ Description string } }
	if r.Method != http.MethodPut || json.Unmarshal([]byte(r.Body), &body) != nil || !beat.MatchString(body.Port.Description) {
		return false
	}
	return slices.ContainsFunc(c.Ports(), func(p sandbox.Port) bool {
		sameClaim := beat.ReplaceAllString(p.Description, "") == beat.ReplaceAllString(body.Port.Description, "")
		return strings.HasSuffix(r.Path, p.ID) && sameClaim && field(body.Port.Description, "beat") != "0"
	})
}

// field reads a mark from the description of a port or a floating IP.
func field(description, name string) string {
	for word := range strings.FieldsSeq(description) {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			return value
		}
	}
	return ""
}

func mark(metadata map[string]string, name string) string { return metadata["rolling:"+name] }

// network is what Neutron and Octavia hold at one moment.
type network struct {
	ports   []sandbox.Port
	ips     []sandbox.FloatingIP
	entries []sandbox.PoolMember
}

func (n network) entriesOf(addresses []string) []sandbox.PoolMember {
	return filter(n.entries, func(e sandbox.PoolMember) bool { return e.Weight > 0 && slices.Contains(addresses, e.Address) })
}

func (c openStack) look() view {
	n := network{c.Ports(), c.FloatingIPs(), c.PoolMembers("web")}
	v := view{partsDiffer: n.differsFrom}
	for _, s := range c.Servers() {
		v.servers = append(v.servers, server{
			id: s.ID, name: s.Name, image: s.Image, status: s.Status, addresses: s.Addresses,
			owner: mark(s.Metadata, "owner"), slot: mark(s.Metadata, "slot"), state: mark(s.Metadata, "state"),
			serving: s.Serving, inPool: len(n.entriesOf(s.Addresses)) > 0,
			due: slices.ContainsFunc(n.ports, func(p sandbox.Port) bool { return p.DeviceID == s.ID && field(p.Description, "due") != "" }),
		})
	}
	for _, p := range n.ports {
		v.creating = v.creating || field(p.Description, "creating") != ""
		v.possessions = append(v.possessions, possession{kind: "port", id: fmt.Sprint(p.ID, " ", p.Addresses), slot: field(p.Description, "slot")})
		v.parts = append(v.parts, fmt.Sprintf("port %s device=%s %q", p.ID, p.DeviceID, p.Description))
	}
	for _, ip := range n.ips {
		v.possessions = append(v.possessions, possession{kind: "floating IP", id: ip.ID + " " + ip.Address, slot: field(ip.Description, "slot")})
		v.parts = append(v.parts, fmt.Sprintf("floating IP %s port=%s %q", ip.ID, ip.PortID, ip.Description))
	}
	for _, volume := range c.Volumes() {
		v.possessions = append(v.possessions, possession{volumeKind, volume.ID, mark(volume.Metadata, "owner"), mark(volume.Metadata, "slot"), volume.ServerID})
	}
	for _, e := range n.entries {
		v.parts = append(v.parts, fmt.Sprintf("pool member %s weight=%d %v", e.Address, e.Weight, e.Tags))
	}
	return v
}

func (n network) differsFrom(g goal, state harness.Group) (p problems) {
	for kind, count := range map[string]int{"ports": len(n.ports), "floating IPs": len(n.ips), "pool members": len(n.entries)} {
		p.require(count == g.size, "%d %s, want %d", count, kind, g.size)
	}
	for _, e := range n.entries {
		p.require(slices.Contains(e.Tags, "rolling:owner="+state.ID), "the pool member %s is not the group's", e.Address)
	}
	for number := range g.size {
		slot := strconv.Itoa(number)
		member := state.Members[slot]
		ours := func(description string) bool {
			return field(description, "owner") == state.ID && field(description, "slot") == slot
		}
		ports := filter(n.ports, func(port sandbox.Port) bool { return port.DeviceID == member.ID && ours(port.Description) })
		if p.require(len(ports) == 1, "%s has %d of its slot's ports, want 1", member.Name, len(ports)) {
			p.require(slices.ContainsFunc(n.ips, func(ip sandbox.FloatingIP) bool {
				return ip.PortID == ports[0].ID && ip.Address == member.FloatingIP && ours(ip.Description)
			}), "%s lacks its slot's floating IP %s", member.Name, member.FloatingIP)
		}
	}
	return p
}
