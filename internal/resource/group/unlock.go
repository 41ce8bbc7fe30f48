package group

import (
	"context"
	"strconv"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// This file frees the fleet locks that a killed run has left, and that no mark of a member shows.

// unlockSettledSlots frees the lock of a run that was killed just after it had deleted a slot's old member, where no mark
// of that lock outlives the server. If the lock server does not answer, a later step that needs the lock reports that.
func (d *driver) unlockSettledSlots(ctx context.Context) {
	hasUnsettled := map[string]bool{}
	for _, o := range d.observed() {
		hasUnsettled[o.Slot] = hasUnsettled[o.Slot] || o.State != rolling.Ready || o.Held
	}
	for slot, unsettled := range hasUnsettled {
		if !unsettled && d.Gates.Unlock(ctx, d.lockHolder(slot)) != nil {
			return
		}
	}
}

// emptiedSlots lists the slots that a scale-in has given up, and of which no member is left. The entry may be nil.
// A run may have been killed between such a slot's deletion and its unlock, and then only the entry knows of the slot.
func (d *driver) emptiedSlots(entry *published.Entry) (slots []string) {
	if entry == nil {
		return nil
	}
	bySlot := rolling.BySlot(d.members())
	for slot, revision := range entry.Slots {
		if revision == "" && len(bySlot[slot]) == 0 {
			slots = append(slots, slot)
		}
	}
	return slots
}

// unlockEmptiedSlots frees the locks of the [driver.emptiedSlots], and then takes those slots out of the entry.
func (d *driver) unlockEmptiedSlots(ctx context.Context, session *published.Session) error {
	if d.Gates.Lock == nil {
		return nil
	}
	entry, err := session.Entry(ctx)
	slots := d.emptiedSlots(entry)
	if err != nil || len(slots) == 0 {
		return err
	}
	for _, slot := range slots {
		if err := d.Gates.Unlock(ctx, d.lockHolder(slot)); err != nil {
			return err
		}
	}
	return session.Publish(ctx, func(entry *published.Entry) (*published.Entry, error) {
		for _, slot := range d.emptiedSlots(entry) {
			delete(entry.Slots, slot)
		}
		return entry, nil
	})
}

// unlockBeyondSize frees the locks of the empty slots that the group would have at a larger size.
func (d *driver) unlockBeyondSize(ctx context.Context, largerSize int) error {
	bySlot := rolling.BySlot(d.members())
	for index := d.Size; index < largerSize; index++ {
		if slot := strconv.Itoa(index); len(bySlot[slot]) == 0 {
			if err := d.Gates.Unlock(ctx, d.lockHolder(slot)); err != nil {
				return err
			}
		}
	}
	return nil
}
