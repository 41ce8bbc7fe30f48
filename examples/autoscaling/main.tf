variable "image" { default = "app-v1" }
variable "pool_id" {}
variable "prometheus" {}

resource "rolling_group" "web" {
  name      = "web"
  self_heal = true

  scaling {
    min = 2
    max = 20

    metric {
      prometheus_url = var.prometheus
      query          = "sum(rate(http_requests_total[2m]))"
      per_member     = 100
    }
  }

  alarm {
    prometheus_url = var.prometheus
    query          = "sum(rate(http_requests_total{code=~'5..'}[2m])) or vector(0)"
    above          = 5
  }

  rollout {
    on_failure = "rollback"
    bake_time  = "10m"
  }

  openstack {
    image_name  = var.image
    flavor_name = "small"
    network { name = "private" }

    load_balancer {
      pool_id       = var.pool_id
      protocol_port = 8080
    }
  }

  health {
    http { port = 8080 }
  }
}
