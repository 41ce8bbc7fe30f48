# A load-balanced web tier. The names are those of the sandbox.

terraform {
  required_providers {
    rolling = { source = "terraform.local/rolling/rolling" }
  }
}

variable "pool_id" {
  description = "The Octavia pool that the servers join."
  type        = string
}

variable "image" {
  description = "The release to run."
  type        = string
  default     = "app-v1"
}

variable "timing" {
  description = "Overrides for the module's durations."
  type        = map(string)
  default     = {}
}

module "web" {
  source = "./modules/web"

  name            = "web"
  size            = 4
  image           = var.image
  flavor          = "small"
  network         = "private"
  zones           = ["az1", "az2"]
  security_groups = ["web"]
  pool_ids        = [var.pool_id]
  timing          = var.timing
}

output "addresses" {
  value = { for slot, member in module.web.members : slot => member.address }
}
