package provider

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// connectionWith reads this OpenSSH configuration. With "", the file does not exist.
func connectionWith(t *testing.T, config string) *connection {
	path := filepath.Join(t.TempDir(), "config")
	if config != "" {
		noError(t, os.WriteFile(path, []byte(config), 0o600))
	}
	return &connection{known: true, ssh: host.OverSSH(ssh.NewPool(ssh.Config{ConfigFile: path, Environment: &ssh.Environment{}}))}
}

func wantDiagnostic(t *testing.T, diags diag.Diagnostics, says string) {
	t.Helper()
	if diags.HasError() != (says != "") || !strings.Contains(fmt.Sprint(diags), says) {
		t.Errorf("got %v, want %q", diags, says)
	}
}

func TestThePlanChecksEachHostsRoute(t *testing.T) {
	hosts := map[string]host.Endpoint{"a": {Address: "east"}, "b": {Address: "west"}, "c": {Address: host.UnknownAddress + "c"}}
	for name, c := range map[string]struct {
		config, unreachable string
		viaBastion          bool
		says                string
	}{
		"all behind jump hosts": {config: "Host east west\nProxyJump gate.%n", viaBastion: true},
		"one is direct":         {config: "Host east\nProxyJump gate", viaBastion: true, says: "no ProxyJump applies to the host b"},
		"no jump host at all":   {config: "User ops", viaBastion: true, says: "via_bastion needs a bastion block"},
		"a bad line":            {config: "Host west\nPort x", says: "Cannot reach the host b"},
		"a bad line, skipped":   {config: "Host west\nPort x", unreachable: "skip"},
		"not written yet":       {viaBastion: true},
	} {
		t.Run(name, func(t *testing.T) {
			var diags diag.Diagnostics
			args := arguments{}
			if c.unreachable != "" {
				args["unreachable"] = c.unreachable
			}
			root := rootValue(buildValue(textObject(map[string]string{"health": "", "unreachable": ""}), args), &diags)
			connectionWith(t, c.config).checkRoutes(root, root, hosts, health.Check{TCP: &health.TCP{ViaBastion: c.viaBastion}})
			wantDiagnostic(t, diags, c.says)
		})
	}
}

func TestThePlanChecksEachMembersRoute(t *testing.T) {
	members := membersValue(map[string]group.Member{"0": {Address: "10.0.0.1"}, "1": {Address: "10.0.0.2", FloatingIP: "192.0.2.2"}})
	for config, says := range map[string]string{"": "", "Host 10.0.0.2\nPort x": "", "Host 192.*\nPort x": "the member in slot 1"} {
		var diags diag.Diagnostics
		connectionWith(t, config).checkMemberRoutes(rootValue(members, &diags), health.Check{})
		wantDiagnostic(t, diags, says)
	}
	for config, says := range map[string]string{"Host 10.* 192.*\nProxyJump gate": "", "Host other\nProxyJump gate": "no ProxyJump applies to 10.0.0.1"} {
		var diags diag.Diagnostics
		connectionWith(t, config).checkMemberRoutes(rootValue(members, &diags), health.Check{TCP: &health.TCP{ViaBastion: true}})
		wantDiagnostic(t, diags, says)
	}
	var diags diag.Diagnostics
	connectionWith(t, "Port x").checkMemberRoutes(rootValue(tftypes.NewValue(membersType, nil), &diags), health.Check{})
	wantDiagnostic(t, diags, "")
}

func TestTheGatesSeeAnAliasAndItsHostName(t *testing.T) {
	dialer := connectionWith(t, "Host web\nHostName 10.0.0.1").ssh
	machine := host.Endpoint{Address: "web"}.Gated(dialer, &gate.Keeper{}, "app", rolling.Member{Slot: "a"}, "m").Machine()
	if machine.Address != "10.0.0.1" || machine.Alias != "web" {
		t.Errorf("got %+v", machine)
	}
}
