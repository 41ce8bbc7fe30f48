variable "server_ids" {
  description = "The ids of the existing servers, in the order of their count.index."
  type        = list(string)
}

# Forgets the servers without deleting them.
removed {
  from = openstack_compute_instance_v2.web

  lifecycle {
    destroy = false
  }
}

resource "rolling_group" "web" {
  name  = "web"
  size  = 3
  adopt = { for slot, id in var.server_ids : slot => id }

  # What the servers run now. Their replacements are built from it.
  user_data = <<-EOT
    #!/bin/sh
    systemctl enable --now web.service
  EOT

  openstack {
    image_name      = "web-1.4"
    flavor_name     = "m1.small"
    security_groups = ["web"]

    network { name = "private" }
  }

  health {
    http { port = 8080 }
  }
}
