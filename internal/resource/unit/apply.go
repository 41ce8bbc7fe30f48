package unit

import (
	"context"
	"errors"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// Operation is one create, update or destroy of a unit. When its method has
// returned, with an error or without, Record describes the hosts.
type Operation struct {
	Change
	Clients
	resource.Lifecycle
	Access       published.Access
	ID           string
	Predecessors *Predecessors
	// Unsaved says that the caller must save no state. The caller of a create sets it, and the create
	// clears it on success, once a host has the unit, or on taking a predecessor's place.
	Unsaved bool

	fleet    *fleet
	creating bool
	// inheriting is set for a create that has a predecessor's id.
	inheriting bool
	// locked is set once the hosts' locks are held.
	locked bool
	// repairing is set for a controller, which does not queue for a host.
	repairing bool

	// planned are the hosts as the plan knew them.
	planned []Seen
	// confirmed is the work to do.
	confirmed Preview
	// serverLocation is the project and region of the servers that the selector picks, for the entry in the store.
	serverLocation cloud.Location
}

// Create puts the unit on its hosts. It takes over what a killed create left, and
// rolls the hosts of the resource that [Operation.FindPredecessor] has found.
func (o *Operation) Create(ctx context.Context) error {
	o.creating = true
	steps := resource.Steps{
		Verb:        resource.Create,
		LockAndRead: o.lockForCreate,
		Run:         o.runCreate,
		Conclude:    o.conclude,
		Unlock:      o.unlockAfterCreate,
	}
	if o.inheriting {
		steps.Verb = resource.Update
		steps.Confirm = o.markInherited
	}
	return o.apply(ctx, steps)
}

func (o *Operation) apply(ctx context.Context, steps resource.Steps) error {
	return o.withLease(ctx, func(ctx context.Context) error { return o.Do(ctx, steps) })
}

func (o *Operation) lockForCreate(ctx context.Context) (err error) {
	if o.inheriting {
		if o.Record, err = o.Record.Relink(ctx, o.Access, o.ID); err != nil {
			return err
		}
	}
	if o.Record, err = o.Record.relist(ctx, o.Clients, o.Spec); err != nil {
		return err
	}
	return o.open(ctx)
}

func (o *Operation) runCreate(ctx context.Context) error {
	o.confirmed = o.Preview()
	// The plan of a replacement may not have known the check.
	err := o.CheckJudged(o.confirmed)
	if err == nil {
		err = o.roll(ctx)
	}
	if err == nil && o.inheriting && !o.Deferred {
		err = o.uninstallUnwanted(ctx)
	}
	if err == nil || len(installed(o.fleet.hosts())) > 0 {
		o.Unsaved = false
	}
	if !o.Unsaved {
		o.endCreate(ctx, err == nil)
	}
	return err
}

// unlockAfterCreate also ends a replacement that failed before its rollout, as a state then holds the unit all the same.
func (o *Operation) unlockAfterCreate(ctx context.Context) {
	if o.locked && !o.Started && !o.Unsaved {
		o.endCreate(ctx, false)
	}
	o.unlock(ctx)
}

// Update applies the change, to the hosts that its plan showed and no others.
func (o *Operation) Update(ctx context.Context) error {
	plan := o.Preview()
	if plan.HostsKnown && !plan.HostWork {
		// No host is due, so only the record and the store change.
		return o.apply(ctx, resource.Steps{
			Confirm: func(context.Context) error {
				o.Summary = plan.Summary
				// A host's key or login may have changed in the configuration.
				o.Record.Hosts = o.Record.wantedHosts(o.Spec)
				return nil
			},
			Run: func(context.Context) error {
				o.recordSuccess(plan)
				return nil
			},
		})
	}
	return o.apply(ctx, resource.Steps{
		LockAndRead: func(ctx context.Context) error { return o.lockForUpdate(ctx, plan) },
		Confirm:     func(context.Context) error { return o.confirm(plan) },
		Run:         o.runUpdate,
		Conclude:    o.conclude,
		Unlock:      o.unlock,
	})
}

func (o *Operation) runUpdate(ctx context.Context) error {
	err := o.roll(ctx)
	if err != nil {
		return err
	}
	if !o.Deferred {
		err = o.uninstallUnwanted(ctx)
	}
	o.endCreate(ctx, true)
	return err
}

// Destroy takes the unit off every host that can be reached, and then fails if another host still has it.
func (o *Operation) Destroy(ctx context.Context) error {
	o.Spec.Healing = published.Healing{}
	return o.apply(ctx, resource.Steps{
		Verb:        resource.Destroy,
		LockAndRead: o.lockForDestroy,
		Run:         o.runDestroy,
		Conclude: func(_ context.Context, err error) error {
			o.Record.Hosts = o.fleet.hosts()
			return o.Report(err, "unit", o.census(), afterDestroy(err))
		},
		Unlock: o.unlock,
	})
}

// collectAllHosts makes a fleet of all hosts that may have the unit, and marks none of them as wanted.
func (o *Operation) collectAllHosts(ctx context.Context) (err error) {
	if o.Record, err = o.Record.Relink(ctx, o.Access, o.ID); err != nil {
		return err
	}
	if o.Record, err = o.Record.relist(ctx, o.Clients, o.Spec); err != nil {
		return err
	}
	// The configured hosts are included, as Terraform passes no record when it replaces a tainted resource.
	if o.fleet, err = newFleet(ctx, o.Clients, o.ID, o.Spec, o.Record); err != nil {
		return err
	}
	for _, m := range o.fleet.machines {
		m.wanted = false
	}
	return nil
}

func (o *Operation) lockForDestroy(ctx context.Context) error {
	if err := o.collectAllHosts(ctx); err != nil {
		return err
	}
	if err := o.lockAndRead(ctx, true); err != nil {
		return err
	}
	o.informHosts()
	return nil
}

func (o *Operation) runDestroy(ctx context.Context) error {
	o.fleet.destroying = true
	// A destroy must work when the cluster or the lock server has gone first (P8).
	if err := o.openGates(ctx, nil); err != nil {
		o.Warn("Cordons or locks may be left", err.Error())
	}
	o.Begin("destroying")
	o.removeHookMarks(ctx)
	err := o.uninstallUnwanted(ctx)
	if err == nil {
		o.endCreate(ctx, true)
	}
	return err
}

// lockForUpdate opens the planned hosts, less the servers that have been deleted since the plan.
// Servers that are new since the plan wait for the next plan.
func (o *Operation) lockForUpdate(ctx context.Context, plan Preview) error {
	listed, err := o.Record.relist(ctx, o.Clients, o.Spec)
	if err != nil {
		return err
	}
	if plan.HostsKnown {
		newSincePlan := func(id string, _ host.Endpoint) bool { return o.Record.Servers[id].ServerID == "" }
		maps.DeleteFunc(listed.Servers, newSincePlan)
		for id, planned := range o.Record.Servers {
			if _, stillListed := listed.Servers[id]; !stillListed {
				// A server that has only lost its tag keeps the unit, as the plan showed.
				deleted, err := o.gone(ctx, planned)
				if err != nil {
					return err
				}
				if deleted {
					continue
				}
			}
			if listed.Selector != nil {
				listed.Servers[id] = planned
			}
		}
	}
	o.Record = listed
	return o.open(ctx)
}

// confirm compares the hosts with what the plan saw (P6). The work is then the plan's goals, with the hosts as they are now.
func (o *Operation) confirm(plan Preview) error {
	o.confirmed = o.Preview()
	// A host that the plan did not know, or knew by another login, may turn out to serve the unit.
	if err := o.CheckJudged(o.confirmed); err != nil {
		return err
	}
	if !plan.HostsKnown {
		return nil
	}
	planned := Record{Hosts: o.planned}.byLocation()
	for _, m := range o.fleet.wanted() {
		was, now := planned[m.seen.Endpoint.Location()], m.seen
		unknownToPlan := was.MachineID == "" || (was.Unreachable != "" && plan.Touched[now.Key])
		if m.err != nil || unknownToPlan {
			continue
		}
		kept := plan.scope.Goals[now.Key].Aim == rolling.Keep
		changed := was.MachineID != now.MachineID || was.Status.Revision != now.Status.Revision
		if changed || (kept && now.Status.State != rolling.Ready) {
			return resource.Stale("Host %s has changed since the plan was made.", now.label())
		}
	}
	o.confirmed.HeldBack = plan.HeldBack
	o.confirmed.Summary = plan.Summary
	o.confirmed.scope = plan.scope
	return nil
}

// roll stages the files on every host that is due, and only then lets the engine begin.
func (o *Operation) roll(ctx context.Context) error {
	p := o.confirmed
	if _, err := o.Review(p); err != nil {
		return err
	}
	o.Begin(p.Summary)
	wanted := o.fleet.wanted()
	goals := map[string]rolling.Goal{}
	for _, m := range wanted {
		if goal := p.scope.Goals[m.seen.Key]; m.err == nil && goal.Aim != rolling.NoWork {
			goals[m.seen.Key] = goal
		} else if m.err != nil && m.seen.Status.State == rolling.Absent {
			// A skipped host that has never served does not count against the budget.
			p.want.Slots = slices.DeleteFunc(p.want.Slots, func(key string) bool { return key == m.seen.Key })
		}
	}
	spared := o.spareSameSecrets(ctx, p, goals)
	if err := errors.Join(o.checkSecrets(ctx, goals), o.openGates(ctx, goals)); err != nil {
		return err
	}
	o.completeLastGood(ctx)
	d := newDriver(o.fleet, o.Change, &o.Log, wanted)
	progress.Phase(ctx, "staging the files on the hosts")
	if err := d.stageAll(ctx, goals); err != nil {
		return err
	}
	p.scope.Goals = goals
	return o.withRolloutHooks(ctx, d, p, func() error { return o.rollStaged(ctx, d, p, spared) })
}

// rollStaged runs the engine. The spared hosts only get the new revision's name.
func (o *Operation) rollStaged(ctx context.Context, d *driver, p Preview, spared []*machine) error {
	stopDelivering := d.deliverAhead(ctx, p.scope.Goals, p.policy.MaxUnavailable)
	err := o.Roll(ctx, d, p.want, p.scope, p.policy)
	stopDelivering()
	if err == nil {
		// After a failure these hosts keep their revision, so that a revert has nothing to do on them.
		return o.relabel(ctx, spared)
	}
	for key, detail := range o.Down {
		d.byKey[key].seen.Failing = detail
	}
	resource.MarkSuspects(ctx, err, func(_ context.Context, key string) {
		d.byKey[key].seen.Failing = resource.SuspectDetail
		d.byKey[key].seen.Suspect = true
	})
	return o.UnlessDeferred(p.policy, err)
}
