data "rolling_channel" "stable" {
  cincinnati {
    url      = "https://updates.coreos.fedoraproject.org"
    stream   = "stable"
    basearch = "x86_64"
    wariness = 0.5 # take a release halfway through its phased rollout
  }
}

data "rolling_channel" "k3s" {
  redirect {
    url = "https://update.k3s.io/v1-release/channels/stable"
  }
}

output "versions" {
  value = {
    os  = data.rolling_channel.stable.version
    k3s = data.rolling_channel.k3s.version
  }
}
