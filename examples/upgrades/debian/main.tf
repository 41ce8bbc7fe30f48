variable "hosts" {
  description = "The address of each host, by name."
  type        = map(string)
}

variable "patch_level" {
  description = "Any name for this round of updates, such as its date. A new one upgrades every host."
  type        = string
}

variable "port" {
  description = "A port at which each host answers HTTP while it is healthy."
  type        = number
  default     = 80
}

resource "rolling_host_upgrade" "apt" {
  hosts   = { for name, address in var.hosts : name => { address = address } }
  version = var.patch_level
  reboot  = "if_required"

  script {
    # A set of packages has no version of its own, so the script records one.
    read_version = "cat /etc/patch-level 2>/dev/null || echo none"

    prepare = <<-EOT
      apt-get --error-on=any update
      apt-get -o DPkg::Lock::Timeout=600 --yes --download-only dist-upgrade
    EOT

    upgrade = <<-EOT
      export DEBIAN_FRONTEND=noninteractive
      dpkg --configure --pending
      apt-get -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold --yes dist-upgrade
      echo "$ROLLING_VERSION" >/etc/patch-level
    EOT

    # A new kernel leaves /run/reboot-required only where unattended-upgrades is installed.
    reboot_required = <<-EOT
      newest=$(find /boot -name 'vmlinuz-*' | sort -V | tail -n 1)
      [ -e /run/reboot-required ] || { [ -n "$newest" ] && [ "$newest" != "/boot/vmlinuz-$(uname -r)" ]; }
    EOT
  }

  rollout {
    max_unavailable = "20%"
  }

  health {
    http {
      port = var.port
    }
  }
}
