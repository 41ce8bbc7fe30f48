package group

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// lockHolder is the id under which a lock is held. The id names the slot and not the member, so that
// where the old member goes first, the lock lasts until the new member is healthy.
func (d *driver) lockHolder(slot string) string { return "rolling:" + d.Owner + ":" + slot }

// gated is the member as the gates see it.
func (j *job) gated(facts func() command.Facts) gate.Member {
	return gate.Member{
		Member: j.member, Holder: j.lockHolder(j.member.Slot), Held: j.held, Mark: j.setHeld,
		Machine: func() gate.Machine {
			f := facts()
			if f.ID == "" {
				// What is left of a deleted server has no name.
				f.Name = j.Name(j.member)
			}
			return gate.Machine{
				Slot:           f.Slot,
				Name:           f.Name,
				Address:        f.Address,
				FloatingIP:     f.FloatingIP,
				ServerID:       f.ID,
				Replaceable:    true,
				MayBeContainer: j.Cloud.Wording().Containers,
			}
		},
	}
}

// held reads which gates the member holds. A damaged mark counts as both a lock and a cordon,
// as releasing what is not held does no harm.
func (j *job) held() (hold gate.Hold) {
	mark := j.current().Marks().Held
	if mark == "" {
		return hold
	}
	if err := json.Unmarshal([]byte(mark), &hold); err != nil || !hold.Taken() {
		return gate.Hold{ID: j.lockHolder(j.member.Slot), Lock: true, Cordon: true}
	}
	return hold
}

func (j *job) setHeld(ctx context.Context, hold gate.Hold) error {
	var mark []byte
	if hold.Taken() {
		mark, _ = json.Marshal(hold) // plain data
	}
	return j.invalidateOnError(j.setMarks(ctx, func(m *cloud.Marks) { m.Held = string(mark) }))
}

func (j *job) gateMode(state rolling.State, served bool) gate.Mode {
	switch {
	case j.Destroying || !served || j.knownNotToServe():
		return gate.Forced
	case state == rolling.Ready:
		return gate.Untouched
	default:
		return gate.Begun
	}
}

// slotNeedsNoSuccessor reports whether the slot needs no other member once the job's member has gone.
func (j *job) slotNeedsNoSuccessor() bool {
	return slotIndex(j.member.Slot) >= j.Size || slices.ContainsFunc(j.observed(), func(o cloud.Observed) bool {
		return o.Slot == j.member.Slot && o.ID != j.member.ID && o.State == rolling.Ready
	})
}

// openGates sets Gates. It then releases the locks and cordons that an interrupted run held: for ready members,
// and for slots that the run emptied and that are no longer wanted.
func (d *driver) openGates(ctx context.Context, config gate.Config, priorSize int) (err error) {
	if d.Gates, err = gate.NewKeeper(config, d.Kubernetes, d.Interval, d.log); err != nil {
		return err
	}
	var members []gate.Member
	for _, m := range d.members() {
		j := d.job(m, false)
		members = append(members, j.gated(j.facts))
	}
	if err := d.unlockBeyondSize(ctx, priorSize); err != nil {
		return err
	}
	if d.Cloud.Wording().NoRemains {
		d.unlockSettledSlots(ctx)
	}
	return d.Gates.Open(ctx, members, nil)
}

// unlockSettledSlots frees the lock of a run that was killed just after it had deleted a slot's old member, where no mark
// of that lock outlives the server. If the lock server does not answer, a later step that needs the lock reports that.
func (d *driver) unlockSettledSlots(ctx context.Context) {
	settled := map[string]bool{}
	for _, o := range d.observed() {
		othersSettled, shared := settled[o.Slot]
		settled[o.Slot] = (othersSettled || !shared) && o.State == rolling.Ready && !o.Held
	}
	for slot, free := range settled {
		if free && d.Gates.Unlock(ctx, d.lockHolder(slot)) != nil {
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
