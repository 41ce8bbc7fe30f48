package group

import (
	"context"
	"encoding/json"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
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
