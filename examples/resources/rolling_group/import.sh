#!/bin/sh
# On OpenStack, the id is in each server's metadata, as rolling:owner.
terraform import rolling_group.web 5f0c6a1e9b7d42c38a10

# On another cloud, the id begins with "incus:", "hetzner:" or "digitalocean:".
terraform import rolling_group.web incus:5f0c6a1e9b7d42c38a10
