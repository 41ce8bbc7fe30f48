//go:build lab

// Package tutorial_test runs the unit tutorial and the reboot recipe on real hosts.
package tutorial_test

import (
	"fmt"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
	"terraform.local/rolling/terraform-provider-rolling/test/support/manual"
)

func TestMain(m *testing.M) { harness.Main(m) }

// removeHello is needed because the tutorial's names lack the prefix that a lease wipes.
const removeHello = `
systemctl disable --now hello.service
rm -f /etc/systemd/system/hello.service /etc/hello.pl
systemctl daemon-reload
`

func TestLabTheUnitTutorial(t *testing.T) {
	t.Parallel()
	lab := hostlab.Get(t, hostlab.Bookworm)
	hosts := lab.Lease(t, 2)
	lab.ShAll(t, hosts, removeHello)
	t.Cleanup(func() { lab.ShAll(t, hosts, removeHello) })

	// The last section starts and stops the lab, which other tests are using.
	page, _, found := strings.Cut(manual.Read(t, "docs/guides/tutorial-unit.md"), "\n## Get hosts from the lab\n")
	if !found {
		t.Fatal("the page has no section about the lab")
	}
	for placeholder, value := range map[string]string{
		"192.0.2.11":        hosts[0].Address,
		"192.0.2.12":        hosts[1].Address,
		`"debian"`:          `"` + lab.User + `"`,
		"~/.ssh/id_ed25519": lab.KeyPath,
	} {
		if !strings.Contains(page, placeholder) {
			t.Fatalf("the page lacks %s, so the test cannot point it at the lab", placeholder)
		}
		page = strings.ReplaceAll(page, placeholder, value)
	}
	manual.Follow(t, harness.CLIs(t)[0], page)

	for i, left := range lab.ShAll(t, hosts, "find /etc -name 'hello.*'; ss -Hltn 'sport = :8765'") {
		if left != "" {
			t.Errorf("the destroy left this on %s: %s", hosts[i].Name, left)
		}
	}
}

func TestLabTheRebootRecipe(t *testing.T) {
	t.Parallel()
	lab := hostlab.Get(t, hostlab.Bookworm)
	hosts := lab.Lease(t, 2)
	tf := harness.New(t, harness.CLIs(t)[0], fmt.Sprintf("TF_VAR_hosts={a=%q, b=%q}", hosts[0].Address, hosts[1].Address))
	tf.Copy("examples/recipes/reboot-if-required", ".")
	tf.WriteFile("provider.tf", lab.ProviderBlock())

	// A reboot empties /run. Host b is due twice, as the version is the same each time.
	const marker = "/run/" + hostlab.Prefix + "same-boot"
	for _, why := range []string{"the resource is new", "hosts do not report the wanted version"} {
		lab.ShAll(t, hosts, "touch "+marker)
		lab.Sh(t, hosts[1], "touch /run/reboot-required")
		lab.HangUp(hosts[1])
		tf.MustSucceed(tf.Apply(), why)
		boots := lab.ShAll(t, hosts, "if [ -e "+marker+" ]; then echo same; else echo new; fi")
		if boots[0] != "same" || boots[1] != "new" {
			t.Errorf("the boots of a and b are %q, want only b rebooted", boots)
		}
		tf.MustPlanNothing()
	}
}
