package sweep

import (
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

type hetzner struct {
	public
	sim *hetznersim.Sandbox
}

func startHetzner(t *testing.T, s scenario) cloud {
	sim := harness.Sandbox(t, "hetzner", core.Options{NoRateLimit: true}).(*hetznersim.Sandbox)
	return hetzner{newPublic(sim, s, "web"), sim}
}

func (c hetzner) hcl(g goal, _ bool) (provider, block string) {
	arguments := `server_type = "cx23"
    locations = ["fsn1"]
    firewall_ids = [1]
`
	if !c.stable {
		// The network 1 has the sandbox's subnet 1. With a subnet, a server is created off, attached and then powered on.
		arguments += `network { subnet_id = "1-` + c.sim.Subnet(1).Prefix.String() + `" }`
	}
	return "", c.block("hetzner", g, arguments)
}

func marksInLabels(labels map[string]string) map[string]string {
	marks := map[string]string{}
	for key, value := range labels {
		if name, isMark := strings.CutPrefix(key, "rolling/"); isMark {
			marks[name] = value
		}
	}
	return marks
}

func (c hetzner) look() view {
	// Each member has an IPv4 and an IPv6 address.
	perMember := map[string]int{"target": 1, "primary_ip": 2}
	v := c.view(c.sim.HealthyServers(c.pool), func(s core.Server) map[string]string { return marksInLabels(s.Labels) }, perMember)
	for _, part := range c.sim.Parts() {
		marks := marksInLabels(part.Labels)
		v.creating = v.creating || marks["creating"] != ""
		v.possessions = append(v.possessions, possession{part.Kind, part.ID, marks["owner"], marks["slot"], part.ServerID})
	}
	return v
}
