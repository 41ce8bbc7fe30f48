terraform {
  required_providers {
    openstack = { source = "hashicorp/openstack" }
  }
}

variable "size" { type = number }
variable "user_data" { type = string }
variable "network_id" { type = string }
variable "image_id" { type = string }

resource "openstack_networking_port_v2" "member" {
  count          = var.size
  name           = "member-${count.index}"
  network_id     = var.network_id
  admin_state_up = true
}

# A change destroys each server, then creates its successor.
resource "openstack_compute_instance_v2" "member" {
  count     = var.size
  name      = "member-${count.index}"
  image_id  = var.image_id
  flavor_id = "1"
  user_data = var.user_data

  network {
    port = openstack_networking_port_v2.member[count.index].id
  }
}

output "ids" {
  value = openstack_compute_instance_v2.member[*].id
}
