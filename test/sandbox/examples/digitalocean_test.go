package examples_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/oceansim"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

func TestDigitalOcean(t *testing.T) {
	t.Parallel()
	sim, err := oceansim.Start(core.Options{})
	must(t, err)
	t.Cleanup(sim.Close)
	before := sim.Objects()
	tf := open(t, "examples/digitalocean", sim.Env()...)
	tf.Setenv("TF_VAR_load_balancer_id=" + oceansim.WebPoolID)
	// The waits are cut to nothing, so that only the wait for the load balancer's checks keeps it supplied.
	tf.WriteFile("quick_override.tf", `
resource "rolling_group" "web" {
  digitalocean {
    image  = var.image
    size   = "s-1vcpu-1gb"
    region = "fra1"
    load_balancer {
      id         = var.load_balancer_id
      drain_time = "0s"
    }
  }
  health {
    interval         = "100ms"
    min_healthy_time = "0s"
    http { port = 8080 }
  }
}`)
	tf.MustApply()

	sim.Intercept(func(r core.Request) core.Fault {
		if healthy := sim.HealthyServers("web"); r.Mutating && len(healthy) < 3 {
			t.Errorf("before %s %s the load balancer trusts only %v", r.Method, r.Path, healthy)
		}
		return core.Fault{}
	})
	tf.MustApply("-var=image=app-v2")
	sim.Intercept(nil)
	if servers := sim.Servers(); len(servers) != 3 || slices.ContainsFunc(servers, func(s core.Server) bool { return s.Image != "app-v2" }) {
		t.Errorf("want 3 droplets of app-v2, got %+v", servers)
	}

	tf.MustDestroy()
	if after := sim.Objects(); !slices.Equal(after, before) {
		t.Errorf("destroy left %q, want %q", after, before)
	}
}

func TestEveryDigitalOceanArgumentIsImported(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		t.Parallel()
		sim, err := oceansim.Start(core.Options{})
		must(t, err)
		t.Cleanup(sim.Close)
		config := harness.Args{
			"name": "db", "size": 1, "stable_identity": true,
			"health.tcp.port": 8080, "health.interval": "100ms", "health.min_healthy_time": "0s",
			"digitalocean.image": "app-v1", "digitalocean.size": "s-1vcpu-1gb", "digitalocean.region": "fra1",
			"digitalocean.ssh_keys": []string{oceansim.SSHKeyFingerprint}, "digitalocean.access_network": "private",
			"digitalocean.ipv6": true, "digitalocean.monitoring": true, "digitalocean.backups": true, "digitalocean.droplet_agent": false,
			"digitalocean.tags": []string{oceansim.FirewallTag}, "digitalocean.firewall_ids": []string{oceansim.TagFirewallID},
			"digitalocean.load_balancer.id": oceansim.WebNextPoolID, "digitalocean.load_balancer.drain_time": "1s",
			"digitalocean.data_volume.size": 10, "digitalocean.data_volume.initial_filesystem_type": "ext4",
			"digitalocean.floating_ip.addresses": []string{sim.AddFloatingIP()},
		}
		tf := harness.New(t, cli, sim.Env()...)
		tf.Write(config.With(harness.Args{
			"name": "db_eu", "health.load_balancer": true, "health.console.pattern": "up", "user_data_base64": "H4sI/w==",
			"digitalocean.size": "gpu-h100x1-80gb", "digitalocean.tags": []string{"rolling:mine"}, "digitalocean.public_networking": false,
		}).Resource("rolling_group", "db"))
		tf.MustFail(tf.Run("validate"), "cannot begin a droplet's name", "does not tell what a load balancer's checks find",
			"keeps no boot log", "only as UTF-8 text", "has a GPU", "a group's marks", "need a public interface")

		tf.Write(config.Resource("rolling_group", "db"))
		tf.MustApply()
		sim.ResetRequests()
		tf.MustPlanNothing()
		if requests := sim.Requests(); len(requests) > 6 {
			t.Errorf("a plan with no change made the requests %+v, want at most 6", requests)
		}

		imported := harness.New(t, cli, sim.Env()...)
		imported.Write(fmt.Sprintf(`
import {
  to       = rolling_group.db
  id       = %q
  provider = rolling
}
data "rolling_group" "db" { id = %[1]q }
output "address" { value = data.rolling_group.db.members["0"].address }`, tf.State().ID))
		sim.ResetRequests()
		result := imported.MustSucceed(imported.Plan("-generate-config-out=generated.tf"),
			"1 to import, 0 to add, 0 to change, 0 to destroy", sim.Servers()[0].Addresses[1])
		// An import reports whatever makes its configuration differ from the members' revision.
		if strings.Contains(result.Output, "incomplete") || sim.Counts().Mutating > 0 {
			t.Errorf("the import lacks something, or has changed the cloud: %s\n%s", result, read(t, imported.Dir, "generated.tf"))
		}
		for _, text := range []string{oceansim.TagFirewallID, oceansim.WebNextPoolID, oceansim.SSHKeyFingerprint, `"ext4"`, `"private"`} {
			if generated := read(t, imported.Dir, "generated.tf"); !strings.Contains(generated, text) {
				t.Errorf("the configuration lacks %s:\n%s", text, generated)
			}
		}
	})
}
