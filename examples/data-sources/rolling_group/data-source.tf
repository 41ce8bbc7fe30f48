data "rolling_group" "web" {
  name = "web"
}

output "ready_addresses" {
  value = [for member in data.rolling_group.web.members : member.address if member.status == "ready"]
}
