#!/bin/sh
# The id is in each server's metadata, as rolling:owner.
terraform import rolling_group.web 5f0c6a1e9b7d42c38a10
