package hosts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/hosttest"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

func TestTheControllerGivesAWipedHostItsOwnFiles(t *testing.T) {
	onFleet(t, "rolling_unit", func(t *testing.T, f *fleet) {
		key := filepath.Join(t.TempDir(), "key")
		if err := os.WriteFile(key, []byte(hosttest.PrivateKey()), 0o600); err != nil {
			t.Fatal(err)
		}
		f.Setenv("ROLLING_STORE_URL=file://"+t.TempDir(), store.EnvSecret+"="+strings.Repeat("A", 43)+"=")
		f.apply(f.hostsAndHealth(""), set{
			"name": web, "content": service("VERSION=1"), "self_heal": true,
			"file[0].path": "/etc/web.conf", "file[0].content_by_host": harness.Expr(`{ 0 = "a ", 1 = "b " }`),
			"file[1].path": "/etc/web.key", "file[1].content_wo_by_host": harness.Expr(`{ 0 = "key-a", 1 = "key-b" }`),
			"file[1].content_wo_version": 1,
		})

		f.hosts[1].Sh("systemctl stop " + web + "; rm -r /etc/web.* /etc/systemd/system/" + web + " /var/lib/rolling")
		controller := ctl.Controller(t, f.Environ(),
			"--interval", "1s", "--ssh-user", hosttest.User, "--ssh-key", key, "--ssh-known-hosts", os.DevNull)
		controller.Await(t, 1, `"msg":"repaired"`)
		for i, want := range []string{"a key-a", "b key-b"} {
			if got := f.hosts[i].Sh("cat /etc/web.conf /etc/web.key"); got != want {
				t.Errorf("host %d has %q, want %q", i, got, want)
			}
		}
		f.wantCounts("restart "+web, 1, 2)
		f.MustPlanNothing()
	})
}
