resource "rolling_unit" "app" {
  name    = "app.service"
  content = <<-EOT
    [Unit]
    Requires=app.socket

    [Service]
    ExecStart=/usr/local/bin/app
  EOT

  companions = {
    "app.socket" = <<-EOT
      [Socket]
      ListenStream=8080

      [Install]
      WantedBy=sockets.target
    EOT
  }

  hosts = {
    a = { address = "192.0.2.10" }
    b = { address = "192.0.2.11" }
  }
}
