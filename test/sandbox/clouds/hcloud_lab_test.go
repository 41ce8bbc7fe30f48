//go:build lab

package clouds

import (
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// Hetzner's own CLI, from Debian's package hcloud-cli, was written against the real cloud.
func TestLabHetznersCLIWorksAgainstTheSandbox(t *testing.T) {
	t.Parallel()
	sim := harness.Sandbox(t, "hetzner", slow)
	before := sim.Objects()
	env := append(sim.Env(), "HOME="+t.TempDir())
	run := func(command string, succeeds bool, says ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "hcloud", strings.Fields("--poll-interval 100ms "+command)...)
		cmd.Env = env
		output, err := cmd.CombinedOutput()
		if (err == nil) != succeeds || slices.ContainsFunc(says, func(text string) bool { return !bytes.Contains(output, []byte(text)) }) {
			t.Fatalf("hcloud %s ended with %v, and should say %q:\n%s", command, err, says, output)
		}
	}
	must := func(command string, says ...string) { t.Helper(); run(command, true, says...) }

	for kind, name := range map[string]string{
		"location": "fsn1", "server-type": "cx23", "image": "app-v1", "ssh-key": "demo",
		"network": "private", "firewall": "admin", "placement-group": "spread", "load-balancer": "web-next",
	} {
		must(kind+" list", name)
	}
	must("volume create --name data --size 10 --location fsn1")
	must("floating-ip create --name front --type ipv4 --home-location fsn1")
	const create = "server create --name one --type cx23 --image app-v1 --location fsn1"
	must(create+" --network private --firewall web --placement-group spread --volume data --label role=web", hetznersim.RootPassword)
	run(create, false, "uniqueness_error")
	run("volume delete data", false, "still attached")

	must("server add-label one team=a")
	must("server list --selector role=web,team=a", "one", "running")
	must("server describe one", "cx23", "private", "data", "spread")
	must("primary-ip list", "Server one")
	must("floating-ip assign front one")
	must("firewall apply-to-resource admin --type server --server one")
	must("server attach-to-network one --network backend")
	must("load-balancer add-target web --server one --use-private-ip")
	must("load-balancer describe web", "one")
	if s := sim.Servers()[0]; !s.Serving || len(s.Addresses) != 4 || len(s.Volumes) != 1 || len(sim.PoolServers("web")) != 1 {
		t.Errorf("the sandbox has %+v, and behind its load balancer %v", s, sim.PoolServers("web"))
	}

	must("load-balancer remove-target web --server one")
	must("server poweroff one")
	must("server list", "off")
	must("server delete one")
	// Old versions of the CLI do not wait for the delete's action.
	ctl.Eventually(t, "the primary IPs to go", func() bool { return len(sim.Objects()) == len(before)+2 })
	must("volume delete data")
	must("floating-ip delete front")
	if after := sim.Objects(); !slices.Equal(after, before) {
		t.Errorf("the sandbox has %q, want %q", after, before)
	}
}
