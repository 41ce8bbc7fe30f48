resource "rolling_host_upgrade" "os" {
  version = "2026.12"
  hosts = {
    a = { address = "10.0.0.5" }
    b = { address = "10.0.0.6" }
  }

  script {
    read_version = ". /etc/os-release; echo \"$IMAGE_VERSION\""
    upgrade      = <<-EOT
      /usr/lib/systemd/systemd-sysupdate update "$ROLLING_VERSION"
      systemctl reboot
    EOT
  }

  window {
    days      = ["sat"]
    start     = "23:00"
    duration  = "3h"
    time_zone = "Europe/Berlin"
  }

  health {
    http { port = 8080 }
  }
}
