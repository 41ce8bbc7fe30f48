variable "hosts" {
  description = "The address of each host, by name."
  type        = map(string)
}

variable "workloads" {
  description = "The units to release, in order, with the images of their containers."
  type = list(object({
    name        = string
    health_port = number
    containers  = map(object({ current = optional(string), target = string }))
  }))
}

variable "cause" {
  description = "Why the release is made, and by whom."
  type        = object({ message = optional(string), user = optional(string) })
  default     = {}
}

variable "min_healthy_time" {
  description = "How long a restarted unit must stay healthy."
  type        = string
  default     = "10s"
}

resource "rolling_release" "this" {
  dynamic "workload" {
    for_each = var.workloads

    content {
      name  = workload.value.name
      hosts = { for name, address in var.hosts : name => { address = address } }

      dynamic "container" {
        for_each = workload.value.containers

        content {
          name    = container.key
          current = container.value.current
          target  = container.value.target
        }
      }

      health {
        min_healthy_time = var.min_healthy_time

        http {
          port = workload.value.health_port
        }
      }
    }
  }

  cause {
    message = var.cause.message
    user    = var.cause.user
  }

  rollout {
    on_failure = "rollback"
  }
}

output "results" {
  value = { for name, result in rolling_release.this.results : name => "${result.status}: ${result.reason}" }
}
