terraform {
  required_providers {
    rolling = { source = "terraform.local/rolling/rolling" }
  }
}

resource "rolling_group" "this" {
  name      = var.name
  size      = var.size
  user_data = var.user_data

  openstack {
    image_name         = var.image
    flavor_name        = var.flavor
    availability_zones = var.zones
    security_groups    = var.security_groups

    network { name = var.network }

    dynamic "load_balancer" {
      for_each = var.pool_ids

      content {
        pool_id       = load_balancer.value
        protocol_port = var.port
        drain_time    = var.timing.drain
      }
    }
  }

  rollout {
    max_surge       = "25%"
    max_unavailable = 0
    update_limit    = var.update_limit
    on_failure      = "rollback"
  }

  health {
    http {
      port = var.port
      path = var.health_path
    }
    interval         = var.timing.interval
    min_healthy_time = var.timing.min_healthy
  }
}
