variable "nodes" {
  description = "The address of each node, by name. Zincati's updates must be off on them."
  type        = map(string)
}

variable "kubeconfig" {
  description = "The path of a kubeconfig whose user has the role in examples/kubernetes/rbac.yaml."
  type        = string
}

variable "lock_url" {
  description = "A FleetLock server, if others reboot machines of this cluster too."
  type        = string
  default     = null
}

provider "rolling" {
  ssh {
    user = "core"
  }
  kubernetes {
    config_path = var.kubeconfig
  }
}

data "rolling_channel" "stable" {
  cincinnati {
    url      = "https://updates.coreos.fedoraproject.org"
    stream   = "stable"
    basearch = "x86_64"
  }
}

resource "rolling_host_upgrade" "nodes" {
  hosts   = { for name, address in var.nodes : name => { address = address } }
  version = data.rolling_channel.stable.version

  rpm_ostree {
    upgrade_paths = data.rolling_channel.stable.upgrade_paths
  }

  kubernetes {
    drain_timeout        = "15m"
    delete_emptydir_data = true
  }

  dynamic "fleet_lock" {
    for_each = var.lock_url[*]
    content {
      url = fleet_lock.value
    }
  }

  window {
    days      = ["tue", "wed"]
    start     = "23:00"
    duration  = "3h"
    time_zone = "Europe/Berlin"
  }

  # A pipeline may apply every hour: outside the window, that only warns.
  rollout {
    when_closed = "defer"
  }
}
