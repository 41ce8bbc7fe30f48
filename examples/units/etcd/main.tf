locals {
  cluster = join(",", [for name, address in var.hosts : "${name}=http://${address}:2380"])

  settings = { for name, address in var.hosts : name => merge({
    ETCD_NAME                        = name
    ETCD_DATA_DIR                    = "/var/lib/${var.name}"
    ETCD_INITIAL_CLUSTER             = local.cluster
    ETCD_INITIAL_ADVERTISE_PEER_URLS = "http://${address}:2380"
    ETCD_LISTEN_PEER_URLS            = "http://${address}:2380"
    ETCD_ADVERTISE_CLIENT_URLS       = "http://${address}:2379"
    ETCD_LISTEN_CLIENT_URLS          = "http://${address}:2379,http://127.0.0.1:2379"
    ETCD_PRE_VOTE                    = "true"
  }, lookup(var.settings, name, {})) }
}

# The first apply starts all members together, as none is healthy without a quorum. Later applies restart one at a time.
resource "rolling_unit" "etcd" {
  name    = "${var.name}.service"
  hosts   = { for name, address in var.hosts : name => { address = address } }
  prepare = "id ${var.name} || useradd --system --no-create-home ${var.name}"

  # systemd makes the data directory, and a destroy leaves it there.
  content = <<-EOT
    [Unit]
    Wants=network-online.target
    After=network-online.target

    [Service]
    Type=notify
    User=${var.name}
    StateDirectory=${var.name}
    StateDirectoryMode=0700
    EnvironmentFile=/etc/${var.name}.env
    ExecStart=/usr/local/bin/${var.name}
    Restart=on-failure
    LimitNOFILE=65536

    [Install]
    WantedBy=multi-user.target
  EOT

  file {
    path   = "/usr/local/bin/${var.name}"
    source = var.binary
    mode   = "0755"
  }

  file {
    path = "/etc/${var.name}.env"
    content_by_host = {
      for name, settings in local.settings : name => join("", [for key, value in settings : "${key}=${value}\n"])
    }
  }

  rollout {
    last    = "curl -fsS http://127.0.0.1:2379/metrics | grep -qx 'etcd_server_is_leader 1'"
    last_on = "member"
  }

  health {
    min_healthy_time = var.min_healthy_time

    http {
      port = 2379
      path = "/health"
    }
  }
}
