terraform {
  required_providers {
    rolling = { source = "terraform.local/rolling/rolling" }
  }
}
