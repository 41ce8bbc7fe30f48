package hosts

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/hosttest"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
)

func TestAnAliasMeansTheSameHostToTheController(t *testing.T) {
	onFleet(t, "rolling_unit", func(t *testing.T, f *fleet) {
		write := func(name, text string) {
			dir := filepath.Join(f.Home, ".ssh")
			if err := cmp.Or(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		leadTo := func(h *hosttest.Host, more string) {
			write("config", fmt.Sprintf("Host web\nHostName %s\nPort %d\nUser %s\nIdentityFile ~/.ssh/work\n%s", h.Address, h.Port, hosttest.User, more))
			write("known_hosts", fmt.Sprintf("[%s]:%d %s", h.Address, h.Port, h.HostKey))
		}
		write("work", hosttest.PrivateKey())
		f.Setenv("ROLLING_STORE_URL=file://" + t.TempDir())
		// There is no provider block. The check passes only if it is given the HostName.
		f.Write(f.hostsAndHealth("").With(set{
			"name": web, "content": service("VERSION=1"), "self_heal": true, "hosts": map[string]any{"0": map[string]string{"address": "web"}},
			"health.command.run": `test "$ROLLING_ADDRESS" = 127.0.0.1`,
		}).Resource(f.kind, "test"))
		leadTo(f.hosts[0], "RevokedHostKeys /etc/revoked")
		f.MustFail(f.Run("plan"), "RevokedHostKeys", "line 6", "is not supported")
		leadTo(f.hosts[0], "")
		f.MustApply()

		f.hosts[0].Kill(web)
		leadTo(f.hosts[1], "")
		controller := ctl.Controller(t, f.Environ(), "--interval", "200ms")
		controller.Await(t, 1, fmt.Sprintf("the last apply reached this host at 127.0.0.1:%d", f.hosts[0].Port))
		leadTo(f.hosts[0], "")
		controller.Await(t, 1, `"msg":"repaired"`)
		f.wantCounts("restart "+web, 2, 0)
		if err := controller.Stop(syscall.SIGTERM); err != nil {
			t.Error(err)
		}

		// The same machine under another name needs no restart, but the controller must learn of the name.
		write("config", fmt.Sprintf("Host web\nHostName localhost\nAddressFamily inet\nHostKeyAlias old\nPort %d\nUser %s\nIdentityFile ~/.ssh/work",
			f.hosts[0].Port, hosttest.User))
		write("known_hosts", "old "+f.hosts[0].HostKey)
		f.MustSucceed(f.Run("plan"), "1 to change")
	})
}
