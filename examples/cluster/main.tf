# Three members that keep their names, addresses and data. The image, flavor and
# network names are those of the sandbox.

terraform {
  required_providers {
    rolling = { source = "terraform.local/rolling/rolling" }
  }
}

variable "addresses" {
  description = "Three free addresses on the network, one for each member."
  type        = list(string)
}

variable "image" {
  description = "The release to run."
  type        = string
  default     = "app-v1"
}

variable "min_healthy_time" {
  description = "How long a member must be back before the next one goes."
  type        = string
  default     = "30s"
}

resource "rolling_group" "db" {
  name            = "db"
  size            = 3
  stable_identity = true

  # A script cannot refer to its own group's members, so the peers are given.
  user_data = templatefile("${path.module}/boot.sh.tftpl", { peers = var.addresses })

  openstack {
    image_name          = var.image
    flavor_name         = "small"
    availability_zones  = ["az1", "az2"]
    stop_before_destroy = true

    network {
      name      = "private"
      fixed_ips = var.addresses
    }

    data_volume { size = 10 }
  }

  rollout {
    max_unavailable = 1 # two of three keep the quorum
  }

  health {
    # This should pass only once the member has rejoined and caught up.
    http { port = 8080 }
    min_healthy_time = var.min_healthy_time
  }

  hook {
    when = "before_stop"
    # The place to hand over leadership. A failure stops the rollout.
    run = "echo \"$ROLLING_NAME\" >> stopped.log"
  }
}

output "members" {
  value = { for member in rolling_group.db.members : member.name => member.address }
}
