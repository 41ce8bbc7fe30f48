provider "rolling" {
  ssh {
    user      = "debian"
    host_keys = "console"
  }
}

resource "rolling_group" "web" {
  name = "web"
  size = 4

  openstack {
    image_name      = "web-base"
    flavor_name     = "m1.small"
    key_pair        = "deploy"
    security_groups = ["web", "ssh"]

    network { name = "private" }
  }

  unit {
    name = "web.service"

    content = <<-EOT
      [Service]
      ExecStart=/usr/local/bin/web --port 8080

      [Install]
      WantedBy=multi-user.target
    EOT
  }

  # With this, a change of the unit restarts it in place. With 0, it replaces the servers.
  rollout { max_unavailable = 1 }

  health {
    http { port = 8080 }
  }
}
