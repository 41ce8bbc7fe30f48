output "members" {
  description = "The servers, by slot."
  value       = rolling_group.this.members
}

output "rollout_summary" {
  description = "What the planned apply will do, or the last one did."
  value       = rolling_group.this.rollout_summary
}
