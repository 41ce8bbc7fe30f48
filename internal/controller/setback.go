package controller

import (
	"errors"
	"maps"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const (
	longestBackOff = 30 * time.Minute
	// longestPlatformBackOff is shorter, as an outage or a quota says nothing of the slot's revision.
	longestPlatformBackOff = 5 * time.Minute
)

// noSlot stands for the work that belongs to no slot: letting go of what an interrupted run held.
const noSlot = ""

// setback is what a slot's failed repairs have left.
type setback struct {
	// failures counts those in a row.
	failures int
	retryAt  time.Time
	cause    error
	// shared is set when several slots failed together, and any one of them may be the reason.
	shared bool
}

// setbacks holds them by slot, so that one slot's trouble delays no other.
type setbacks map[string]setback

// add doubles the slot's wait with each failure in a row, from two intervals.
func (s setbacks) add(slot string, cause error, shared bool, interval time.Duration) (next setback, wait time.Duration) {
	next = setback{failures: s[slot].failures + 1, cause: cause, shared: shared}
	longest := longestBackOff
	if errors.Is(cause, rolling.ErrPlatform) {
		longest, next.shared = longestPlatformBackOff, false
	}
	wait = max(interval, min(interval<<min(next.failures, 16), longest))
	next.retryAt = time.Now().Add(wait)
	s[slot] = next
	return next, wait
}

func (s setbacks) forget(slots []string) {
	for _, slot := range slots {
		delete(s, slot)
	}
}

// postpone takes the slots that must wait out of the course, and forgets those that need nothing any more.
func (s setbacks) postpone(c *course) {
	slots := c.slots()
	maps.DeleteFunc(s, func(slot string, _ setback) bool { return !slices.Contains(slots, slot) })
	if len(s) == 0 {
		return
	}
	c.setBack = true
	var suspects []string
	for _, slot := range slots {
		last, failed := s[slot]
		switch {
		case !failed:
		case errors.Is(last.cause, rolling.ErrStuck) && c.builds(slot):
			// A server that cannot be removed does not keep its slot from being filled.
		case time.Now().Before(last.retryAt):
			c.note(last.describe(slot))
			c.drop(slot)
		case last.shared:
			suspects = append(suspects, slot)
		}
	}
	// Slots that failed together are tried one by one.
	for _, slot := range suspects[min(1, len(suspects)):] {
		c.drop(slot)
	}
	c.consult()
}

func (s setback) describe(slot string) string {
	subject := "the last repair"
	if slot != noSlot {
		subject += " of slot " + slot
	}
	return subject + " failed, and the next waits until " + s.retryAt.UTC().Format(time.RFC3339) + ": " + firstLine(s.cause)
}

func (c *course) builds(slot string) bool {
	return slices.ContainsFunc(c.actions, func(a rolling.Action) bool { return a.Verb == rolling.Create && a.Member.Slot == slot })
}

func (c *course) drop(slot string) {
	delete(c.goals, slot)
	c.letGo = c.letGo && slot != noSlot
}
