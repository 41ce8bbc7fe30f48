variable "hosts" {
  description = "The address of each host, by name. They need haproxy 2.6 and Linux 5.14, or later."
  type        = map(string)
}

variable "backends" {
  description = "The servers behind the proxy, as address:port."
  type        = list(string)
}

variable "name" {
  description = "The name of the unit and of its directory in /etc."
  type        = string
  default     = "edge"
}

variable "port" {
  description = "The port that the proxy listens on."
  type        = number
  default     = 80
}

variable "min_healthy_time" {
  description = "How long a new slice runs beside the old one."
  type        = string
  default     = "10s"
}

locals {
  config = "/etc/${var.name}/haproxy.cfg"
}

resource "rolling_unit" "haproxy" {
  name      = "${var.name}.service"
  content   = templatefile("${path.module}/haproxy.service.tftpl", { config = local.config })
  hosts     = { for name, address in var.hosts : name => { address = address } }
  on_change = "overlap"

  file {
    path     = local.config
    content  = templatefile("${path.module}/haproxy.cfg.tftpl", { port = var.port, backends = var.backends })
    validate = "haproxy -c -f %s"
  }

  rollout {
    max_unavailable = 0
  }

  health {
    min_healthy_time = var.min_healthy_time

    http {
      port = var.port
    }
  }
}
