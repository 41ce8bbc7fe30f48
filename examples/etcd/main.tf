locals {
  peers = [for slot, address in var.addresses : "etcd-${slot}=http://${address}:2380"]
}

resource "rolling_group" "etcd" {
  name            = "etcd"
  size            = length(var.addresses)
  stable_identity = true

  dynamic "member" {
    for_each = var.addresses
    content {
      slot = member.key
      # No script names a later member, so a larger size changes none.
      user_data = templatefile("${path.module}/boot.sh.tftpl", {
        name      = "etcd-${member.key}"
        address   = member.value
        peers     = slice(local.peers, 0, max(3, member.key + 1))
        state     = member.key < 3 ? "new" : "existing"
        log_level = var.log_level
      })
    }
  }

  incus {
    image = var.image
    network {
      name      = var.network
      fixed_ips = var.addresses
    }
    data_volume {
      path = "/data"
      size = var.volume_size
    }
  }

  health {
    # etcd answers with 200 only if the member can read through the quorum.
    http {
      port = 2379
      path = "/health"
    }
    min_healthy_time = var.min_healthy_time
  }

  dynamic "hook" {
    for_each = ["before_create", "after_delete"]
    content {
      when = hook.value
      run  = file("${path.module}/membership.sh")
    }
  }
}
