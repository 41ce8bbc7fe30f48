variable "image" {
  default = "debian-13"
}

variable "ssh_key" {
  description = "The name of an SSH key in the project"
}

variable "load_balancer_id" {
  description = "A load balancer with a service that forwards to port 8080"
}

resource "rolling_group" "web" {
  name = "web"
  size = 3

  user_data = <<-EOT
    #cloud-config
    write_files:
      - path: /srv/web/index.html
        content: hello
      - path: /etc/systemd/system/web.service
        content: |
          [Service]
          ExecStart=/usr/bin/python3 -m http.server 8080 --directory /srv/web
          DynamicUser=yes
          [Install]
          WantedBy=multi-user.target
    runcmd:
      - systemctl enable --now web.service
  EOT

  hetzner {
    image       = var.image
    server_type = "cx23"
    locations   = ["fsn1", "nbg1"]
    ssh_keys    = [var.ssh_key]
    load_balancer { id = var.load_balancer_id }
  }

  health {
    http { port = 8080 }
  }
}
