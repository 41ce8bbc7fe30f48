provider "rolling" {
  store {
    url = "etcds://etcd-1.example.com,etcd-2.example.com,etcd-3.example.com"
  }
}

resource "rolling_group" "web" {
  name      = "web"
  size      = 6
  self_heal = true

  openstack {
    image_name  = "debian-13"
    flavor_name = "m1.small"
    network { name = "private" }
  }

  health {
    http { port = 8080 }
  }
}
