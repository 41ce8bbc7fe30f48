//go:build lab

package digitalocean

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/oceansim"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// shared is in every configuration of the test.
var shared = fmt.Sprintf(`
terraform {
  required_providers {
    rolling      = { source = %q }
    digitalocean = { source = "digitalocean/digitalocean" }
  }
}

resource "digitalocean_tag" "shop" { name = "team:shop" }

resource "digitalocean_volume" "backup" {
  name   = "backup"
  region = "fra1"
  size   = 10
  tags   = [digitalocean_tag.shop.name]
}

data "digitalocean_ssh_key" "demo" { name = "demo" }
`, harness.Address())

const fleet = `
resource "digitalocean_droplet" "web" {
  count    = 2
  name     = "web-${count.index}"
  image    = "app-v1"
  size     = "s-1vcpu-1gb"
  region   = "fra1"
  ssh_keys = [data.digitalocean_ssh_key.demo.id]
  tags     = [digitalocean_tag.shop.name, "lb-web"]
}

resource "digitalocean_droplet" "admin" {
  name       = "admin"
  image      = "broken"
  size       = "s-1vcpu-1gb"
  region     = "fra1"
  volume_ids = [digitalocean_volume.backup.id]
}
`

func group(image string, adopted []string) string {
	return fmt.Sprintf(`
removed {
  from = digitalocean_droplet.web
  lifecycle { destroy = false }
}

resource "rolling_group" "web" {
  name  = "web"
  size  = 2
  adopt = { "0" = %q, "1" = %q }
  digitalocean {
    image    = %q
    size     = "s-1vcpu-1gb"
    region   = "fra1"
    ssh_keys = [data.digitalocean_ssh_key.demo.id]
    tags     = [digitalocean_tag.shop.name]
    load_balancer {
      id         = %q
      drain_time = "1s"
    }
  }
  health {
    http { port = 8080 }
    interval         = "200ms"
    min_healthy_time = "0s"
  }
}
`, adopted[0], adopted[1], image, oceansim.WebPoolID)
}

func TestLabAdoptCountFleet(t *testing.T) {
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		t.Parallel()
		// This release of DigitalOcean's provider does not retry a 429.
		sim := harness.Sandbox(t, "digitalocean", core.Options{BuildTime: 2 * time.Second, DeleteTime: time.Second, NoRateLimit: true})
		empty := sim.Objects()
		tf := harness.New(t, cli, sim.Env()...)
		tf.Write(shared + fleet)
		tf.Init()
		tf.MustApply()
		tf.MustPlanNothing()
		adopted := sim.PoolServers("web")
		if len(adopted) != 2 || len(sim.Servers()) != 3 {
			t.Fatalf("DigitalOcean's provider made %+v", sim.Servers())
		}

		// DigitalOcean's provider destroys the droplet "admin" in the same apply.
		tf.Write(shared + group("app-v1", adopted))
		sim.ResetExtremes()
		tf.MustApply()
		tf.MustPlanNothing()
		if members := tf.State().Members; members["0"].ID != adopted[0] || members["1"].ID != adopted[1] {
			t.Fatalf("the members are %+v, want the droplets %v", members, adopted)
		}

		tf.Write(shared + group("app-v2", adopted))
		tf.MustApply()
		tf.MustPlanNothing()
		for _, droplet := range sim.Servers() {
			if droplet.Image != "app-v2" || !slices.Contains(droplet.Tags, "team:shop") || !slices.Contains(sim.PoolServers("web"), droplet.ID) {
				t.Errorf("the roll left %+v", droplet)
			}
		}
		if fewestServing, mostServers := sim.Extremes(); fewestServing != 2 || mostServers != 3 {
			t.Errorf("at least %d droplets served and at most %d existed, want 2 and 3", fewestServing, mostServers)
		}

		tf.MustDestroy()
		if left := sim.Objects(); !slices.Equal(left, empty) {
			t.Errorf("the destroy left %v, want %v", left, empty)
		}
	})
}
