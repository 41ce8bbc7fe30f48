variable "addresses" {
  description = "A free address on the network for each member. To grow the cluster, add addresses at the end."
  type        = list(string)

  validation {
    condition     = length(var.addresses) >= 3
    error_message = "The cluster needs at least three members."
  }
}

variable "image" {
  description = "An image with cloud-init. If it lacks etcd, the members install Debian's package."
  default     = "debian/13"
}

variable "network" {
  default = "incusbr0"
}

variable "log_level" {
  default = "info"
}

variable "volume_size" {
  description = "The size of each member's volume, in GiB. It can be raised."
  default     = 8
}

variable "min_healthy_time" {
  description = "How long a member must be back before the next one goes."
  default     = "30s"
}
