variable "name" {
  description = "The start of the servers' names."
  type        = string
}

variable "size" {
  description = "The number of servers."
  type        = number
}

variable "image" {
  description = "The image's name. A change rolls the tier."
  type        = string
}

variable "flavor" {
  description = "The flavor's name. A change rolls the tier."
  type        = string
}

variable "network" {
  description = "The network's name. The machine that runs Terraform must reach it."
  type        = string
}

variable "pool_ids" {
  description = "The Octavia pools that the servers join."
  type        = list(string)
}

variable "user_data" {
  description = "The bootstrap script. A change rolls the tier."
  type        = string
  default     = null
}

variable "zones" {
  description = "The availability zones to spread over. By default Nova chooses."
  type        = list(string)
  default     = null
}

variable "security_groups" {
  description = "Names or ids. By default, the project's default group."
  type        = set(string)
  default     = null
}

variable "port" {
  description = "The port that takes traffic and probes."
  type        = number
  default     = 8080
}

variable "health_path" {
  description = "A path that answers with 2xx once a server can take traffic."
  type        = string
  default     = "/"
}

variable "update_limit" {
  description = "How many servers may move to a new release: a count or a percentage."
  type        = string
  default     = "100%"
}

variable "timing" {
  description = "Durations such as \"30s\". Those left out keep the provider's defaults."
  type = object({
    drain       = optional(string)
    interval    = optional(string)
    min_healthy = optional(string)
  })
  default = {}
}
