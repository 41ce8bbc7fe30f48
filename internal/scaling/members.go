package scaling

import (
	"slices"
	"strconv"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// SizeWith is the smallest size at which a group has the slot.
func SizeWith(slot string) int {
	index, err := strconv.Atoi(slot)
	if err != nil {
		return 0
	}
	return index + 1
}

// sizeWithAll is the smallest size at which a group keeps every member that matches.
func sizeWithAll(members []rolling.Member, matches func(rolling.Member) bool) (size int) {
	for _, m := range members {
		if matches(m) {
			size = max(size, SizeWith(m.Slot))
		}
	}
	return size
}

// Observed is the size of a group whose stored size is lost. Proven holds the revisions of the slots that have had a member.
func Observed(members []rolling.Member, proven map[string]string) int {
	size := sizeWithAll(members, func(m rolling.Member) bool {
		return m.State == rolling.Ready || (m.State == rolling.Unproven && !m.Leaving)
	})
	for slot, revision := range proven {
		if revision != "" {
			size = max(size, SizeWith(slot))
		}
	}
	return size
}

// ProvenSince is the smallest size that keeps the members which became ready after the given time. A size that was
// decided at that time does not know of them, as after an apply, or in a store that was restored from a backup.
func ProvenSince(members []rolling.Member, decided time.Time) int {
	return sizeWithAll(members, func(m rolling.Member) bool { return m.State == rolling.Ready && m.ReadyAt.After(decided) })
}

// CanaryHold keeps a scale-in from undoing or finishing a rollout that is held or has halted. Say that new members get v1.
// The hold then keeps every member that has another revision than v1, and at least one member that has v1.
func CanaryHold(members []rolling.Member, revisionOf func(slot string) string) Hold {
	size := sizeWithAll(members, func(m rolling.Member) bool { return m.State == rolling.Ready && m.Revision != revisionOf(m.Slot) })
	if size == 0 {
		return Hold{}
	}
	var others []int
	for _, m := range members {
		if m.State == rolling.Ready && m.Revision == revisionOf(m.Slot) {
			others = append(others, SizeWith(m.Slot))
		}
	}
	if len(others) > 0 {
		size = max(size, slices.Min(others))
	}
	return Hold{Size: size, Reason: "a rollout is held or unfinished"}
}
