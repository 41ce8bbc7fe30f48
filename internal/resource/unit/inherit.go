package unit

import (
	"context"
	"errors"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file is the Create of a replacement. handover.go describes the whole hand-over, and has the Delete.

// FindPredecessor comes before [Operation.Create]. If a resource was handed over to
// this resource, the operation takes over its id and its record. No host is changed.
func (o *Operation) FindPredecessor(ctx context.Context) error {
	digest := o.Spec.AsSuccessor().digest()
	from := o.Predecessors.take(func(p *predecessor) bool { return p.next.Complete && p.next.digest() == digest })
	if from != nil {
		o.continueFrom(from)
		return nil
	}
	listed, err := Record{}.relist(ctx, o.Clients, o.Spec)
	if err != nil {
		return err
	}
	f, err := newFleet(ctx, o.Clients, o.ID, o.Spec, listed)
	if err != nil {
		return err
	}
	f.connect(ctx, nil)
	for _, owner := range f.offeringOwners() {
		if o.Predecessors.has(owner) {
			// This process made the offer, so the plan says which create the offer is for.
			// The hosts decide only if the plan was incomplete.
			from = o.Predecessors.take(func(p *predecessor) bool {
				return p.id == owner && !p.next.Complete && p.next.Name == o.Spec.Unit.Name
			})
			if from != nil {
				o.continueFrom(from)
				return nil
			}
			continue
		}
		if err := f.addHandOverHosts(ctx, owner); err != nil {
			return err
		}
		if !f.keptElsewhere(owner) {
			o.ID = owner
			o.inheriting = true
			return nil
		}
	}
	return context.Cause(ctx)
}

// continueFrom takes a predecessor's place. A state is saved from here on, as Terraform has dropped the predecessor's state.
func (o *Operation) continueFrom(from *predecessor) {
	o.ID, o.Prior, o.Record = from.id, from.spec, from.record
	o.inheriting = true
	o.Unsaved = false
}

// offeringOwners lists the owners whose unit waits for a create, and has or is to get the wanted name.
func (f *fleet) offeringOwners() []string {
	owners := map[string]bool{}
	for _, m := range reached(f.machines) {
		for owner, handOver := range m.host.HandOvers() {
			named := handOver.Name == f.spec.Unit.Name || m.host.Deployment(owner, 0).CachedStatus().Name == f.spec.Unit.Name
			if handOver.Vacant && named && rolling.IsID(owner) {
				owners[owner] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(owners))
}

// keptElsewhere reports that a state holds the owner's unit again. A host that was down when
// a replacement ended still offers the unit, and a create there must not take the other hosts (P5).
func (f *fleet) keptElsewhere(owner string) bool {
	return slices.ContainsFunc(reached(f.machines), func(m *machine) bool {
		hasUnit := m.host.Deployment(owner, 0).CachedStatus().Managed()
		return !m.wanted && hasUnit && !m.host.HandOvers()[owner].Vacant
	})
}

// markInherited marks the predecessor's hosts as due, under their locks.
func (o *Operation) markInherited(ctx context.Context) error {
	if o.Unsaved && !slices.Contains(o.fleet.offeringOwners(), o.ID) {
		return errors.New("another run has taken up the unit while this one waited for the hosts; nothing was changed")
	}
	o.Unsaved = false
	o.saveHandOver(ctx, systemd.HandOver{Name: o.Spec.Unit.Name, Vacant: true})
	wanted := o.Spec.revisions()
	_ = each(o.fleet.wanted(), func(m *machine) error {
		err := m.unit.Inherit(ctx, wanted.Of(m.seen.Key))
		now := m.unit.CachedStatus()
		m.seen.Status.Unfinished = now.Unfinished
		m.seen.Status.ReplacementPending = now.ReplacementPending
		m.seen.Missed = err != nil
		return nil
	})
	for _, m := range o.fleet.wanted() {
		if m.err != nil && m.seen.Status.Revision == wanted.Of(m.seen.Key) {
			m.seen.Missed = true
		}
	}
	o.Record.Hosts = o.fleet.hosts()
	o.deduceLastGood()
	return nil
}

// deduceLastGood finds the last good revision of a tainted resource, which has no record. A revision that
// every host is ready on is good, unless its bake is due, and each host has a copy of its files.
func (o *Operation) deduceLastGood() {
	hosts := installed(o.Record.Hosts)
	if o.Record.LastGood != "" || len(hosts) == 0 || o.Preview().scope.Unbaked {
		return
	}
	common := hosts[0].Status.Revision
	if slices.ContainsFunc(hosts, func(s Seen) bool { return s.Status.State != rolling.Ready || s.Status.Revision != common }) {
		return
	}
	trial := o.Change
	trial.Record.LastGood = common
	if trial.reviewLastGood(trial.Preview()) == nil {
		o.Record.LastGood = common
	}
}
