//go:build lab

package units

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

// The create reaches one host through a ProxyCommand with the real ssh. The roll reaches and probes both through a ProxyJump.
func TestLabHostsBehindTwoJumpHostsShareOneBudget(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 4)
	east, west := f.hosts[2].Address, f.hosts[3].Address
	f.hosts = f.hosts[:2]
	path := filepath.Join(t.TempDir(), "config")
	configure := func(westProxy string) {
		text := fmt.Sprintf(`
Host east-web
  HostName %s
  ProxyJump east-gate
Host west-web
  HostName %s
  %s
Host east-gate
  HostName %s
Host west-gate
  HostName %s
Host *
  User %s
  IdentityFile %s
  IdentityAgent none
  UserKnownHostsFile %s
  GlobalKnownHostsFile none
`, f.hosts[0].Address, f.hosts[1].Address, westProxy, east, west, f.lab.User, f.lab.KeyPath, f.lab.KnownHostsPath)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	f.provider = fmt.Sprintf("provider \"rolling\" {\nssh {\nconfig_file = %q\n}\n}\n", path)
	// While the hook runs, the provider is logged in, so the jump host is among the host's clients.
	const noteClient = "ss -Htn state established sport = 22 >/run/t-clients"

	configure("ProxyCommand ssh -F " + path + " -W %h:%p west-gate")
	f.apply(set{
		"hosts":     map[string]any{"0": dict{"address": "east-web"}, "1": dict{"address": "west-web"}},
		"hook.when": "before_stop", "hook.on": "member", "hook.run": noteClient,
	})
	f.wantServing("v1")

	configure("ProxyJump west-gate")
	fewest := f.probe()
	f.MustSucceed(f.apply(set{"content": web("v2"), "health.http.via_bastion": true}), "at least 1 serving")
	// Fewer than 2 proves that the prober can see a restart.
	equal(t, "fewest serving", fewest(), 1)
	f.wantServing("v2")
	for i, gate := range []string{east, west} {
		f.sh(i, "grep -qF ' "+gate+":' /run/t-clients && rm /run/t-clients")
	}
}
