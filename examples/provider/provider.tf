terraform {
  required_providers {
    rolling = { source = "terraform.local/rolling/rolling" }
  }
}

provider "rolling" {
  # Without this block, the OS_* variables apply.
  openstack {
    cloud = "prod" # an entry of clouds.yaml
  }
}
