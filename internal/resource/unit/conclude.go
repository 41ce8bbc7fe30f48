package unit

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// endCreate clears the hosts' creating marks, so that no other create takes the unit, which a state is about to hold.
// It also runs after an interrupt, as the state is saved then too. Unless finished is set,
// the unfinished marks and the hand-over stay, so that the next apply can resume.
func (o *Operation) endCreate(ctx context.Context, finished bool) {
	ctx, cancel := report.CleanUp(ctx)
	defer cancel()
	if o.inheriting && !finished {
		o.saveHandOver(ctx, systemd.HandOver{Name: o.Spec.Unit.Name})
	}
	err := each(o.fleet.machines, func(m *machine) error {
		err := m.unit.EndCreate(ctx, finished)
		if err == nil && finished {
			err = m.host.EndHandOver(ctx, o.ID)
		}
		now := m.unit.CachedStatus()
		m.seen.Status.Creating = now.Creating
		m.seen.Status.Unfinished = now.Unfinished
		_, m.seen.HandingOver = m.host.HandOvers()[o.ID]
		return err
	})
	if err != nil {
		o.Warn("Some hosts are still marked as being created", "The next apply clears the marks. The cause: "+err.Error())
	}
}

func (o *Operation) recordSuccess(p Preview) {
	if len(p.hosts) > 0 && o.Preview().Pending == 0 {
		o.Record.Concluded = o.Record.Concluded.Or(o.Record.LastGood).With(p.Revision)
		o.Record.LastGood = p.Revision
	}
	if o.Spec.Check.Probes() {
		o.Record.LostCheck = ""
	}
	o.Record = o.Record.withTemplates(o.Spec.template())
}

// recordTemplateIfNew stores the wanted template, unless its revision is stored already:
// a stored revision keeps the check that it has passed.
func (o *Operation) recordTemplateIfNew() {
	if _, stored := o.Record.Templates[o.Spec.Unit.Revision()]; !stored {
		o.Record = o.Record.withTemplates(o.Spec.template())
	}
}

// conclude ends a create or an update.
func (o *Operation) conclude(_ context.Context, err error) error {
	o.Record.Hosts = o.fleet.hosts()
	if _, invalid := errors.AsType[*report.InputError](err); invalid {
		return err
	}
	if err != nil {
		o.recordTemplateIfNew()
		return o.Report(err, "unit", o.censusAfter(err), o.nextStep(err))
	}
	for i := range o.Record.Hosts {
		seen := &o.Record.Hosts[i]
		if o.confirmed.scope.Goals[seen.Key].Aim == rolling.Fill && seen.Unreachable == "" && !o.Deferred {
			seen.Failing = ""
			seen.Suspect = false
		}
	}
	o.recordSuccess(o.confirmed)
	return o.Report(nil, "unit", o.census(), "")
}

func (o *Operation) census() string {
	var hosts []resource.Tally
	all := o.templates()
	for _, seen := range o.fleet.hosts() {
		_, whole := all.find(seen.Status.Revision, seen.Key, o.Record.LastGood)
		hosts = append(hosts, resource.Tally{Status: seen.member().Status, Revision: cmp.Or(whole, seen.Status.Revision)})
	}
	return resource.Census("hosts", len(o.fleet.wanted()), hosts)
}

// importHint gives the id by which to import the owner's unit.
func (o *Operation) importHint(owner string) string {
	if id := o.fleet.importIDOf(owner); id != "" {
		return " as " + id
	}
	return ""
}

// censusAfter counts the hosts after a failure. The usual census would call another resource's unit unmanaged.
func (o *Operation) censusAfter(err error) string {
	if conflict, conflicts := errors.AsType[*systemd.Conflict](err); conflicts {
		if _, hosts := o.fleet.hostsWith(conflict.Owner); len(hosts) > 0 {
			return fmt.Sprintf("%d of %d hosts held by that resource", len(hosts), len(o.fleet.machines))
		}
	}
	return o.census()
}

func (o *Operation) nextStep(err error) string {
	advice := ""
	conflict, conflicts := errors.AsType[*systemd.Conflict](err)
	switch {
	case conflicts && rolling.IsID(conflict.Owner):
		advice = "Nothing was changed. Remove the other rolling_unit first, or, if it is meant to be this one, import it" +
			o.importHint(conflict.Owner) + ". "
		if o.creating {
			advice += "If it is the one that this resource replaces, remove create_before_destroy, " +
				"here and from the resources that depend on this one: a replacement keeps the unit serving without it. "
		}
	case errors.Is(err, errLeftBehind):
		return `Apply again once they can be reached, or set unreachable = "skip" to leave the unit there.`
	case errors.Is(err, errStaging) && o.Spec.Unit.Prepare != "":
		advice = "Nothing was stopped on any host, and only prepare may have changed something. "
	case errors.Is(err, errStaging):
		advice = "Nothing was stopped or changed on any host. "
	case errors.Is(err, rolling.ErrBlocked):
		advice = "Hosts that do not serve use up the budget. Mend or remove them, or raise max_unavailable. "
	}
	switch {
	case o.creating && o.Unsaved:
		return advice + "The unit is not saved in the state. Fix the cause and apply again."
	case o.creating:
		return advice + resource.NextStep(err) +
			" Terraform will show that as a replacement, but it goes on where this apply stopped, and redoes no finished host."
	default:
		return advice + resource.NextStep(err)
	}
}
