mock_provider "rolling" {
  # A mock creates no servers, so the test says what the members are.
  mock_resource "rolling_group" {
    defaults = {
      members = {
        "0" = {
          id        = "a", name = "web-0", address = "192.0.2.10", floating_ip = null, zone = "az1", revision = "r1", status = "ready",
          addresses = "192.0.2.10", port_ids = null, volume_ids = null, image_id = null, created_at = null
        }
        "1" = {
          id        = "b", name = "web-1", address = "192.0.2.11", floating_ip = null, zone = "az2", revision = "r1", status = "ready",
          addresses = "192.0.2.11", port_ids = null, volume_ids = null, image_id = null, created_at = null
        }
      }
    }
  }
}

run "the_proxy_knows_every_member" {
  assert {
    condition     = rolling_unit.proxy.file[0].content == "192.0.2.10:8080\n192.0.2.11:8080"
    error_message = "The proxy's backends are not the group's members."
  }

  assert {
    condition     = output.first_address == "192.0.2.10"
    error_message = "The output is not the address of slot 0."
  }
}

run "the_size_can_be_set" {
  command = plan

  variables {
    size = 5
  }

  assert {
    condition     = rolling_group.web.size == 5
    error_message = "The group does not have the size that was asked for."
  }
}
