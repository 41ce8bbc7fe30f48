resource "rolling_unit" "web" {
  name = "web.service"

  content = <<-EOT
    [Service]
    ExecStart=/usr/local/bin/web --config /etc/web.conf
    Restart=on-failure

    [Install]
    WantedBy=multi-user.target
  EOT

  file {
    path     = "/etc/web.conf"
    content  = "listen = 8080\n"
    validate = "/usr/local/bin/web --check --config %s"
  }

  hosts = {
    a = { address = "192.0.2.11", metadata = { role = "web" } }
    b = { address = "192.0.2.12", metadata = { role = "edge" } }
    c = { address = "192.0.2.13", metadata = { role = "db" } }
  }
  match = { role = ["web", "edge"] }

  rollout {
    max_unavailable = "25%"
    on_failure      = "rollback"
  }

  health {
    http {
      port = 8080
      path = "/healthz"
    }
  }
}
