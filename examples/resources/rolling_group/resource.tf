variable "pool_id" {
  type = string
}

resource "rolling_group" "web" {
  name = "web"
  size = 10

  user_data = <<-EOT
    #!/bin/sh
    systemctl enable --now web.service
  EOT

  openstack {
    image_name         = "web-1.4"
    flavor_name        = "m1.small"
    availability_zones = ["az1", "az2"]
    security_groups    = ["web"]

    network { name = "private" }

    load_balancer {
      pool_id       = var.pool_id
      protocol_port = 8080
    }
  }

  rollout {
    max_surge  = 2
    on_failure = "rollback"
  }

  health {
    http {
      port = 8080
      path = "/healthz"
    }
  }
}

output "addresses" {
  value = { for slot, member in rolling_group.web.members : slot => member.address }
}
