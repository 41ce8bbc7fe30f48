package unit

import (
	"context"
	"fmt"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// storedUnit is a unit as a controller knows it, from its entry alone.
type storedUnit struct {
	Operation
	entry   *published.Entry
	content entryContent
	// unsealErrors holds, by revision, why the write-only files could not be unsealed.
	unsealErrors map[string]error
}

// Open returns the unit that an entry describes. It makes no connection.
func Open(clients Clients, s *store.Store, id string, entry *published.Entry) (published.Fleet, error) {
	content, err := resource.DecodeContent[entryContent](id, entry)
	if err != nil {
		return nil, err
	}
	u := &storedUnit{entry: entry, content: content, unsealErrors: map[string]error{}}
	u.Clients = clients
	u.SSH = content.Redirects.Enforce(clients.SSH)
	u.ID = id
	u.Record = Record{Templates: content.Templates, unsealed: map[string]bool{}}
	for revision, template := range content.Templates {
		if template.Unit.WriteOnly() {
			secrets, err := entry.Secrets(s, id, revision)
			template.Unit = secrets.Restore(template.Unit)
			u.Record.Templates[revision] = template
			u.Record.unsealed[revision] = err == nil
			u.unsealErrors[revision] = err
		}
	}
	current := u.Record.Templates[content.Current]
	u.Spec = Spec{
		Unit: current.Unit, Check: current.Check,
		Hosts: content.Hosts, Selector: content.Selector, Matches: content.Matches, MemberTriggers: content.Triggers,
		Hooks: entry.Rules.Hooks, Policy: entry.Rules.Policy, SkipUnreachable: true,
	}
	u.Prior = u.Spec
	return u, nil
}

func (u *storedUnit) buildable(revision string) error {
	_, whole := u.Record.Templates.find(revision, "", u.content.Current)
	if whole == "" {
		return fmt.Errorf("the files of revision %s are not stored", revision)
	}
	return u.unsealErrors[whole]
}

// relist finds the wanted hosts. A controller never takes the unit off a host, so the record keeps no other host.
func (u *storedUnit) relist(ctx context.Context) (err error) {
	if u.Spec.Selector != nil {
		login, err := u.Cloud(ctx, u.Spec.Selector.Cloud)
		if err == nil {
			err = cloud.CheckReach(login, cloud.Location{Project: u.entry.Project, Region: u.entry.Region})
		}
		if err != nil {
			return err
		}
	}
	u.Record.Hosts = u.content.Installed
	u.Record.Released = u.content.Released
	if u.Record, err = u.Record.relist(ctx, u.Clients, u.Spec); err != nil {
		return err
	}
	u.Record.Hosts = apartFrom(u.Record.Hosts, u.Record.leavingHosts(u.Spec))
	return nil
}

func (u *storedUnit) Examine(ctx context.Context) (published.Finding, error) {
	err := u.relist(ctx)
	if err == nil {
		u.fleet, err = newFleet(ctx, u.Clients, u.ID, u.Spec, u.Record)
	}
	if err != nil {
		return published.Finding{}, err
	}
	u.fleet.connect(ctx, nil)
	u.fleet.inspect(ctx)
	return u.examine(ctx)
}

func (u *storedUnit) examine(ctx context.Context) (published.Finding, error) {
	u.Record.Hosts = u.fleet.hosts()
	f := u.finding()
	f.Revisions = map[string]string{}
	f.Buildable = u.buildable
	for _, seen := range u.Record.Hosts {
		stored := func(revision string) bool {
			_, whole := u.Record.Templates.find(revision, seen.Key)
			return whole != ""
		}
		// A host is repaired to the revision that it runs, else to its last proven revision, else to the revision for new hosts.
		choices := []string{u.entry.Slots[seen.Key], u.Record.Templates.revisionOn(seen, u.content.Joining)}
		if seen.Status.State != rolling.Unproven {
			choices = slices.Insert(choices, 0, seen.Status.Revision)
		}
		if i := slices.IndexFunc(choices, stored); i >= 0 {
			f.Revisions[seen.Key] = choices[i]
		}
		f.Holding = f.Holding || (seen.Status.State == rolling.Ready && seen.Status.Held.Taken())
	}
	return f, f.Probe(ctx, newDriver(u.fleet, u.Change, nil, u.fleet.wanted()))
}

// finding is the wanted hosts as the record has them.
func (c Change) finding() published.Finding {
	c.Record.Hosts = slices.Clone(c.Record.Hosts)
	for i := range c.Record.Hosts {
		// Both fields make a host due after a replacement of the resource. Only an apply advances such a rollout.
		c.Record.Hosts[i].Status.ReplacementPending, c.Record.Hosts[i].Missed = false, false
	}
	p := c.Preview()
	f := published.Finding{Want: p.want, Members: p.members, Addresses: map[string]string{}, Spared: map[string]string{}}
	f.Want.Revision, f.Want.LastGood = "", ""
	f.Want.Wanted, f.Want.Earlier = rolling.Revisions{}, rolling.Revisions{}
	for i, m := range f.Members {
		// A unit of the same name that no resource manages has yet to be taken over.
		f.Members[i].MustReplace = m.MustReplace || m.Revision == systemd.Unmanaged
	}
	for _, seen := range c.Record.wantedHosts(c.Spec) {
		f.Addresses[seen.Key] = seen.Endpoint.Address
		why := seen.Unreachable
		if path, argument := c.Spec.Unit.Lacks(seen.Key); path != "" && !seen.Status.Managed() {
			why = fmt.Sprintf("%s waits for an apply, as %s of %s has no entry for it", seen.label(), argument, path)
		}
		if why != "" {
			f.Spared[seen.Key] = why
			if seen.Status.State == rolling.Absent {
				// A host that has never served does not count against the budget.
				f.Want.Slots = slices.DeleteFunc(f.Want.Slots, func(slot string) bool { return slot == seen.Key })
			}
		}
	}
	return f
}

func (u *storedUnit) Repair(
	ctx context.Context, session *published.Session, events func(rolling.Event), decide func(published.Finding) *published.Repair,
) error {
	u.Events = events
	u.repairing = true
	return resource.Repair(ctx, session, u.entry, &u.Log, decide, resource.RepairSteps{
		Examine: u.lockAndExamine,
		Prepare: func(ctx context.Context, gates gate.Config, goals map[string]rolling.Goal) (rolling.Driver, error) {
			u.Spec.Gates = gates
			u.fleet.spec = u.Spec
			if err := u.openGates(ctx, goals); err != nil {
				return nil, err
			}
			d := newDriver(u.fleet, u.Change, &u.Log, u.fleet.wanted())
			if err := d.stageAll(ctx, goals); err != nil {
				return nil, err
			}
			return d, u.recordHosts(ctx, session, goals)
		},
		Conclude: func(ctx context.Context, err error) error {
			if err != nil {
				return err
			}
			return u.recordHosts(ctx, session, nil)
		},
		Unlock: u.unlock,
	})
}

func (u *storedUnit) lockAndExamine(ctx context.Context) (published.Finding, error) {
	err := u.relist(ctx)
	if err == nil {
		err = u.open(ctx)
	}
	if err != nil {
		return published.Finding{}, err
	}
	return u.examine(ctx)
}

// recordHosts lists in the entry the hosts that have the unit or are about to get it, so that a
// destroy finds them whatever becomes of their tags. Deleted servers are dropped from the entry.
func (u *storedUnit) recordHosts(ctx context.Context, session *published.Session, goals map[string]rolling.Goal) error {
	hosts := u.fleet.hosts()
	for i, seen := range hosts {
		if goal := goals[seen.Key]; goal.Aim == rolling.Fill && !seen.Status.Managed() {
			hosts[i].Status = systemd.Status{State: rolling.Unproven, Revision: goal.Revision}
		}
	}
	hosts = installed(hosts)
	var deletedKeys []string
	for _, seen := range apartFrom(u.content.Installed, hosts) {
		deleted, err := u.gone(ctx, seen.Endpoint)
		switch {
		case err != nil:
			return err
		case deleted:
			deletedKeys = append(deletedKeys, seen.Key)
		default:
			hosts = append(hosts, seen)
		}
	}
	u.content.Installed = sortedByKey(hosts)
	u.content.Released = u.Record.Released
	return resource.EditEntry(ctx, session, func(entry *published.Entry, content *entryContent) {
		content.Installed = u.content.Installed
		content.Released = u.content.Released
		for _, key := range deletedKeys {
			delete(entry.Slots, key)
		}
	})
}
