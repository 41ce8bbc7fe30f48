terraform {
  required_providers {
    openstack = { source = "hashicorp/openstack" }
  }
}

variable "size" { type = number }
variable "user_data" { type = string }
variable "network_id" { type = string }
variable "image_id" { type = string }

resource "terraform_data" "release" {
  input = var.user_data
}

# A successor needs a port of its own, as its predecessor still holds the old one.
resource "openstack_networking_port_v2" "member" {
  count          = var.size
  name           = "member-${count.index}"
  network_id     = var.network_id
  admin_state_up = true

  lifecycle {
    create_before_destroy = true
    replace_triggered_by  = [terraform_data.release]
  }
}

resource "openstack_compute_instance_v2" "member" {
  count     = var.size
  name      = "member-${count.index}"
  image_id  = var.image_id
  flavor_id = "1"
  user_data = var.user_data

  network {
    port = openstack_networking_port_v2.member[count.index].id
  }

  lifecycle {
    create_before_destroy = true
  }
}
