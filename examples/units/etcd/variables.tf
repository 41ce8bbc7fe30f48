variable "hosts" {
  description = "The private IP address of each member, by name. The cluster has no TLS. To add a member later, run `etcdctl member add` first."
  type        = map(string)
}

variable "binary" {
  description = "The path of the etcd program on this machine. The hosts need only systemd and curl."
  type        = string
}

variable "settings" {
  description = "Further ETCD_* variables, by the member's name."
  type        = map(map(string))
  default     = {}
}

variable "name" {
  description = "The name of the unit, its program, its user and its data directory in /var/lib."
  type        = string
  default     = "etcd"
}

variable "min_healthy_time" {
  description = "How long a member must be healthy before the next is restarted."
  type        = string
  default     = "10s"
}
