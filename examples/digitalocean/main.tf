variable "image" {
  default = "debian-13-x64"
}

variable "load_balancer_id" {}

resource "rolling_group" "web" {
  name      = "web"
  size      = 3
  user_data = file("${path.module}/boot.sh")

  digitalocean {
    image  = var.image
    size   = "s-1vcpu-1gb"
    region = "fra1"
    load_balancer { id = var.load_balancer_id }
  }

  health {
    http { port = 8080 }
  }
}
