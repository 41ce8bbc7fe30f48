// Package rolling is the rollout engine. It owns every decision about which
// member goes next, and knows no cloud, SSH or Terraform.
//
// [Survey] says which slots a run may touch, [Plan] says what to do next, and
// [Runner] carries that out through a [Driver]. The first two are pure. Progress
// is derived from the members that exist, so running again is the recovery path.
//
// # Words
//
//   - A slot is a named position in a resource. A member is a server or a host that occupies a slot.
//   - A member is ready once we have proven it healthy and marked it so.
//   - An active member is ready, and no action is taking it down or bringing it up.
//   - A serving member is ready, and passes its probe.
//   - A vacant slot has no active member.
//   - A slot's target is the revision that the slot should end with. Its keeper is the member that can stay.
//
// # Rules
//
// The code cites these promises by number. contributing/architecture.md lists all thirteen.
//
//   - P1, floor: no action takes the number of serving members below size - MaxUnavailable.
//     The floor is checked again while a removal runs, and a member that is needed after all is put back.
//   - P2, ceiling: no member is created beyond size + MaxSurge. Members that are still being deleted count.
//   - P3, honest exit: a run succeeds only if every member that it touched ends healthy.
//   - P4, resumable: a run can end at any point, and the next run converges from what exists.
//   - P6, exact plan: a run touches only the slots in its [Scope], and only as their goals allow.
//   - P8, broken members go first, and no broken member blocks the work on the others.
//   - P9, one signal is not a verdict: the runner may be cut off, and the platform may be wrong.
//     So a probe alone, or a [Claim] alone, empties at most max(1, MaxUnavailable) slots.
//   - P11, blame the right thing: only a failure of the release starts a rollback. See [Blame].
//   - P12, leave the host working: a removal from a fixed machine can harm the machine, so it uses the budget.
//   - P13, never all at once: only a destroy, or a budget that says so, stops every member together.
//
// # Directions
//
// A run goes forward (forward.go) until its failures are more than the policy tolerates.
// The rollout has then stopped, and the rest of the run is an undo (undo.go).
// An alarm (alarm.go) or an operator (steering.go) can also stop a rollout (stop.go), or hold it (hold.go).
// A release ends with its bake (bake.go).
// Members go in the order of order.go, which asks the user's command through last.go and asker.go.
// The planner's other files serve both directions, and do not ask which is in force.
package rolling
