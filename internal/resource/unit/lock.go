package unit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// open locks and reads the hosts for a create or an update.
func (o *Operation) open(ctx context.Context) (err error) {
	if o.fleet, err = newFleet(ctx, o.Clients, o.ID, o.Spec, o.Record); err != nil {
		return err
	}
	if err := o.lockAndRead(ctx, o.inheriting); err != nil {
		return err
	}
	o.Record.Hosts = o.fleet.hosts()
	o.informHosts()
	unread := describeUnread(o.fleet.wanted())
	switch {
	case unread == "":
	case o.Spec.SkipUnreachable:
		o.Warn("Some hosts of "+o.Spec.Unit.Name+" were skipped", unread+"\n\nThey count as down, and stay pending.")
	default:
		return &report.Error{Summary: "Cannot reach every host", Detail: unread +
			"\n\nNothing was changed. Mend or remove those hosts, or set unreachable = \"skip\" to roll the others."}
	}
	return nil
}

// informHosts tells each host's deployment what only the whole fleet shows: the proven revisions, and the released images.
func (o *Operation) informHosts() {
	o.Record.Released = o.fleet.released(o.Record.Released)
	proven, joining := o.Record.proven(), o.joiningImages()
	wanted, stored := o.Spec.revisions(), o.templates()
	hosts := reached(o.fleet.machines)
	installed := slices.ContainsFunc(hosts, func(m *machine) bool { return m.unit.HasCopy(wanted.Of(m.seen.Key)) })
	if installed || (o.repairing && len(proven) == 0) {
		// The state may lack the template of the wanted revision, as after an import.
		proven[wanted.Whole] = o.Spec.template()
	}
	for _, m := range hosts {
		m.unit.Proven = proven.unitsOn(m.seen)
		m.unit.Stored = stored.unitsOn(m.seen)
		m.unit.Joining = joining
	}
}

// lockAndRead connects, takes the locks, and then reads the hosts again, as another run may have
// changed them until then. With followHandOver, the hosts that the unit's hand-over lists join the fleet.
func (o *Operation) lockAndRead(ctx context.Context, followHandOver bool) error {
	f := o.fleet
	if o.Spec.SkipUnreachable {
		f.connect(ctx, nil)
	} else {
		f.connect(ctx, &o.Log)
	}
	if followHandOver {
		if err := f.addHandOverHosts(ctx, o.ID); err != nil {
			return err
		}
	}
	if err := host.CheckDistinct(sessions(f.wanted())); err != nil {
		return err
	}
	f.dropOldAddresses()
	if err := o.lockHosts(ctx); err != nil {
		return err
	}
	o.locked = true
	visit(f.machines, func(m *machine) error {
		m.unit.Creating = o.creating
		if err := m.host.Read(ctx); err != nil {
			return err
		}
		return m.host.SweepAbandoned(ctx)
	})
	if o.creating {
		if err := o.takeOver(ctx); err != nil {
			return err
		}
	}
	f.inspect(ctx)
	return context.Cause(ctx)
}

// lockHosts makes a controller's repair give way to any other run. If the
// controller waited, the locks that it already had would hold up other runs.
func (o *Operation) lockHosts(ctx context.Context) error {
	hosts := sessions(o.fleet.machines)
	if !o.repairing {
		return host.LockAll(ctx, hosts, o.Spec.Unit.Name, o.fleet.timeout, &o.Log)
	}
	busy := &published.Busy{Detail: "waiting for a host that another run has locked"}
	log := &report.Log{Events: func(event rolling.Event) { busy.Detail = event.Message }}
	err := host.LockAll(ctx, hosts, "a repair of "+o.Spec.Unit.Name, time.Second, log)
	if _, held := errors.AsType[*report.Error](err); held {
		return busy
	}
	return err
}

// dropOldAddresses drops each host that seems to be leaving, but is another
// of the fleet's hosts under an old address. Such a host has the same machine id as the other host.
func (f *fleet) dropOldAddresses() {
	machineIDs, unreachedByKey := map[string]bool{}, map[string]*machine{}
	for _, m := range f.wanted() {
		if m.err == nil {
			machineIDs[m.host.MachineID()] = true
		} else {
			unreachedByKey[m.seen.Key] = m
		}
	}
	f.machines = slices.DeleteFunc(f.machines, func(m *machine) bool {
		if m.wanted {
			return false
		}
		if moved := unreachedByKey[m.seen.Key]; moved != nil {
			// The key's new address does not answer, so it may well lead to the same machine.
			moved.seen.Status = m.seen.Status
			return true
		}
		if m.err != nil {
			return machineIDs[m.seen.MachineID]
		}
		known := machineIDs[m.host.MachineID()]
		machineIDs[m.host.MachineID()] = true
		return known
	})
}

// takeOver takes the records of first creates that were killed. The locks prove that those creates no longer run.
func (o *Operation) takeOver(ctx context.Context) error {
	abandoned := map[string]bool{} // by owner
	strays := map[string]string{}  // import ids, by the name of another unit that was left unfinished
	for _, m := range reached(o.fleet.machines) {
		for _, owned := range m.host.OwnedUnits() {
			awaited := m.host.HandOvers()[owned.Owner].Vacant && !o.Predecessors.has(owned.Owner)
			switch {
			case owned.Owner == o.ID:
			case owned.Name == o.Spec.Unit.Name:
				abandoned[owned.Owner] = abandoned[owned.Owner] || owned.Creating
			case owned.Creating || awaited:
				strays[owned.Name] = max(strays[owned.Name], o.fleet.importIDOf(owned.Owner))
			}
		}
	}
	for name, importID := range strays {
		o.Warn("An unfinished create left "+name, fmt.Sprintf("A rolling_unit of that name takes it up. "+
			"If it has been renamed or is no longer wanted, import it as %s, and then rename or destroy it.", importID))
	}
	// The killed create may have cleared the creating mark on some hosts. The unmarked records are taken
	// first: should this run be killed too, the marked records still show the owner as abandoned.
	for _, marked := range []bool{false, true} {
		err := each(o.fleet.machines, func(m *machine) error {
			for _, owned := range m.host.OwnedUnits() {
				if abandoned[owned.Owner] && owned.Creating == marked {
					return m.unit.TakeOverRecord(ctx, owned.Owner)
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("taking over what an interrupted create left: %w", err)
		}
	}
	return nil
}

// unlock deletes the copies that were staged and not used, and unlocks the hosts.
func (o *Operation) unlock(ctx context.Context) {
	if o.fleet == nil {
		return
	}
	o.fleet.gates.Close()
	ctx, cancel := report.CleanUp(ctx)
	defer cancel()
	_ = parallel.Each(o.fleet.machines, func(m *machine) error {
		if m.host == nil {
			return nil
		}
		if m.err == nil {
			// After an error, the next update deletes the copies.
			_ = m.unit.Sweep(ctx)
		}
		m.host.Unlock()
		return nil
	})
}
