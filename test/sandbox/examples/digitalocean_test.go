package examples_test

import (
	"slices"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/oceansim"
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
