locals {
  hosts = {
    a = { address = "192.0.2.11" }
    b = { address = "192.0.2.12" }
  }
}

resource "rolling_release" "shop" {
  workload {
    name  = "auth.container"
    hosts = local.hosts

    container {
      name    = "auth"
      current = "registry.example/shop/auth:abc"
      target  = "registry.example/shop/auth:def"
    }
  }

  workload {
    name  = "ui.service"
    hosts = local.hosts

    container {
      name    = "ui"
      current = "registry.example/shop/ui:1.0"
      target  = "registry.example/shop/ui:1.1"
    }

    health {
      http { port = 8080 }
    }
  }

  cause {
    message = "Sign in with passkeys"
  }

  rollout {
    on_failure = "rollback"
  }
}
