package upgrade

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// Operation is one create or update of an upgrade. When Apply has returned, with
// an error or without, Record describes the hosts.
type Operation struct {
	Change
	SSH host.Dialer
	// Kubernetes is asked only for an upgrade with that gate.
	Kubernetes func() (gate.Cluster, error)
	// Store is where controllers are told of each host's downtime. It is nil for a runner that has none.
	Store *store.Store
	resource.Lifecycle

	fleet fleet
	gates *gate.Keeper
	// confirmed is the work to do, from the hosts as they were read under their locks.
	confirmed Preview
}

// Apply upgrades the hosts that the plan showed, and no others.
func (o *Operation) Apply(ctx context.Context) error {
	o.fleet = newFleet(o.SSH, &o.Change)
	if !o.Preview().HostWork {
		o.Record = o.fleet.record(o.Record)
		o.recordSuccess()
		return nil
	}
	return o.Do(ctx, resource.Steps{
		LockAndRead: o.lock,
		Confirm:     o.confirm,
		OpenGates:   o.openGates,
		Run:         o.run,
		Conclude:    o.conclude,
		Unlock:      o.unlock,
	})
}

// confirm previews the upgrade again, and keeps only the work that the plan showed.
func (o *Operation) confirm(context.Context) error {
	before, planned := o.Change, o.Preview()
	o.updateRecord()
	if err := o.checkUnchanged(before, planned); err != nil {
		return err
	}
	o.confirmed = o.Preview()
	for _, m := range o.fleet {
		if m.skipped || !planned.Touched[m.key] {
			delete(o.confirmed.scope.Goals, m.key)
		}
	}
	if err := o.refuseBusy(); err != nil {
		return err
	}
	notices, err := o.Review(o.confirmed)
	if err == nil {
		o.WarnAll(notices)
	}
	return err
}

func (o *Operation) run(ctx context.Context) error {
	o.Begin(o.confirmed.Summary)
	return o.withRolloutHooks(ctx, func() error {
		err := o.Roll(ctx, newDriver(o), o.confirmed.want, o.confirmed.scope, o.Spec.Policy)
		return o.UnlessDeferred(o.Spec.Policy, err)
	})
}

func (o *Operation) conclude(ctx context.Context, err error) error {
	resource.MarkSuspects(ctx, err, func(ctx context.Context, key string) {
		m := o.fleet[slices.IndexFunc(o.fleet, func(m *machine) bool { return m.key == key })]
		if m.launched && m.seen.Upgrade.Phase == systemd.Settled {
			// If the host is down, the phase is kept in the private state alone.
			_ = m.upgrade.SetPhase(ctx, systemd.Arrived)
			m.seen.Upgrade.Phase = systemd.Arrived
		}
	})
	o.updateRecord()
	if err == nil {
		o.recordSuccess()
	}
	return o.Report(err, "fleet", o.census(), o.nextStep(err))
}

// updateRecord takes in the fleet. A host that has left the configuration with a lock stays recorded until the lock is freed.
func (o *Operation) updateRecord() {
	record := o.fleet.record(o.Record)
	maps.Copy(record.Hosts, Change{Spec: o.Spec, Record: record}.abandoned(o.Record))
	o.Record = record
	for _, m := range o.fleet {
		m.before = m.snapshot()
	}
}

// lock waits for every host, as a host that does not answer may be in the reboot
// that a killed run began. It then takes the locks, and reads the hosts under them.
func (o *Operation) lock(ctx context.Context) error {
	o.fleet.each(func(m *machine) error {
		if o.Spec.SkipUnreachable {
			_, err := m.login(ctx)
			m.skipped = err != nil
			return err
		}
		return host.FirstLogin{
			Login:    m.login,
			Timeout:  o.Spec.RebootTimeout,
			SkipBoot: true,
			Waiting:  func(why error) { host.ReportWaiting(&o.Log, m.key, why) },
		}.Await(ctx)
	})
	if err := o.refuseUnread(ctx); err != nil {
		return err
	}
	if skipped := o.fleet.unread(); skipped != "" {
		o.Warn("Some hosts were skipped", skipped+"\n\nThey count as down, and stay pending.")
	}
	var sessions []*host.Session
	for _, m := range o.fleet.included() {
		sessions = append(sessions, m.host.Session)
	}
	if err := host.CheckDistinct(sessions); err != nil {
		return err
	}
	if err := host.LockAll(ctx, sessions, "an upgrade to "+o.Spec.Version, o.Spec.Policy.Timeout, &o.Log); err != nil {
		return err
	}
	o.fleet.each(func(m *machine) error { return m.retryUnreachable(ctx, m.inspect) })
	return o.refuseUnread(ctx)
}

func (o *Operation) refuseUnread(ctx context.Context) error {
	if unread := o.fleet.included().unread(); unread != "" && ctx.Err() == nil {
		return &report.Error{Summary: "Cannot read every host", Detail: unread +
			"\n\nNothing was changed. Mend those hosts, or remove them from hosts. " +
			`To go on without hosts that cannot be reached, set unreachable = "skip".`}
	}
	return context.Cause(ctx)
}

// refuseBusy refuses to begin while another resource has an unfinished upgrade on any of the hosts.
func (o *Operation) refuseBusy() error {
	for _, m := range o.fleet.included() {
		if busy := m.snapshot().Busy; busy != "" && len(o.confirmed.scope.Goals) > 0 {
			lock := ""
			if held := m.upgrade.Record().Held; held.Lock {
				lock = " release its lock (" + held.ID + "),"
			}
			return &report.Error{Summary: "Another upgrade is unfinished", Detail: fmt.Sprintf(
				"Another rolling_host_upgrade has yet to finish taking host %s to %s. Nothing was changed. Apply that one first. "+
					"If it is gone, check the host,%s and delete %s/upgrade there.", m.key, busy, lock, host.StateDirectory)}
		}
	}
	return nil
}

// checkUnchanged compares the hosts with what the plan saw (P6).
// A host that has reached the wanted version, as by a script that outlived its run, does not count as changed.
func (o *Operation) checkUnchanged(before Change, planned Preview) error {
	for _, m := range o.fleet.included() {
		was, now := before.seen(m.key), m.snapshot()
		touched := planned.Touched[m.key]
		uncertain := was.Unread != "" || was.Upgrade.Phase != systemd.Settled
		if !was.known(o.Spec) || (touched && uncertain) {
			continue
		}
		moved := now.Running.Version != was.Running.Version && now.Running.Version != o.Spec.Version
		begunByOthers := !touched && now.Upgrade.Phase != systemd.Settled
		if was.MachineID != now.MachineID || moved || begunByOthers {
			return resource.Stale("Host %s has changed since the plan was made.", m.key)
		}
	}
	return nil
}

func (o *Operation) openGates(ctx context.Context) (err error) {
	if o.gates, err = gate.NewKeeper(o.Spec.Gates, o.Kubernetes, o.Spec.Policy.Interval, &o.Log); err != nil {
		return err
	}
	for login, seen := range o.abandoned(o.Record) {
		hold := seen.Upgrade.Held
		if !hold.Taken() {
			hold = gate.Hold{ID: o.gates.HostHolder("upgrade", seen.Key, seen.MachineID), Lock: true}
		}
		if err := o.gates.UnlockRemovedHost(ctx, seen.Key, hold); err != nil {
			return err
		}
		delete(o.Record.Hosts, login)
	}
	var all, due []gate.Member
	for _, m := range o.fleet.included() {
		gated := o.gated(m)
		all = append(all, gated)
		if gated.State == rolling.Ready && o.confirmed.scope.Goals[m.key].Aim != rolling.NoWork {
			due = append(due, gated)
		}
	}
	return o.gates.Open(ctx, all, due)
}

func (o *Operation) gated(m *machine) gate.Member {
	seen := m.snapshot()
	member := seen.judge(o.Spec, m.key)
	if seen.Upgrade.Phase != systemd.Settled {
		// A host in mid-upgrade keeps its lock and its cordon.
		member.State = rolling.Unproven
	}
	gated := m.endpoint.Gated(o.SSH, o.gates, "upgrade", member, seen.MachineID)
	withoutBoot := gated.Machine
	gated.Machine = func() gate.Machine {
		machine := withoutBoot()
		m.mu.Lock()
		defer m.mu.Unlock()
		machine.BootID = m.boot
		return machine
	}
	gated.Held = func() gate.Hold { return m.snapshot().Upgrade.Held }
	gated.Mark = func(ctx context.Context, hold gate.Hold) error {
		return m.track(func() error { return m.upgrade.SetHeld(ctx, hold) })
	}
	return gated
}

// unlock frees the hosts. After an interrupt, a host in mid-upgrade keeps its marker, as it may be about to reboot.
func (o *Operation) unlock(ctx context.Context) {
	o.gates.Close()
	_ = parallel.Each(o.fleet.included(), func(m *machine) error {
		if m.host == nil {
			return nil
		}
		if m.launched && m.upgrade.Record().Phase == systemd.Arrived && ctx.Err() == nil {
			// The marker expires if this fails.
			_ = m.upgrade.RemoveMarker(ctx)
		}
		if ctx.Err() == nil && !m.snapshot().underWay() {
			o.endDowntime(ctx, m)
		}
		m.host.Unlock()
		return nil
	})
}

func (o *Operation) census() string {
	var hosts []resource.Tally
	for key, m := range o.Record.Members(o.Spec) {
		if m.Status == string(rolling.Ready) && o.Down[key] != "" {
			m.Status = "unhealthy"
		}
		hosts = append(hosts, resource.Tally{Status: m.Status, Revision: m.Version})
	}
	return resource.Census("hosts", len(o.Spec.Hosts), hosts)
}

func (o *Operation) nextStep(err error) string {
	switch {
	case errors.Is(err, rolling.ErrAlarmFired) && !errors.Is(err, rolling.ErrNotBegun):
		return "Nothing was rolled back, as an upgrade cannot be undone. Apply again once the alarm is quiet."
	case resource.WindowClosed(err) || resource.StoppedByAlarm(err):
		return resource.NextStep(err)
	case resource.Interrupted(err):
		return "Apply again to finish. A script that has started goes on by itself, and is not started again."
	case errors.Is(err, errNotBack):
		return "Look at the host's console. Once it is back, apply again: that checks it, and does not run the script again. " +
			"If it is lost, remove it from hosts."
	case errors.Is(err, errInhibited):
		return "Apply again once that lock has been released. `systemd-inhibit --list` shows it on the host."
	case errors.Is(err, errStillRunning):
		return "Apply again to go on waiting, or end the script with `systemctl kill` and that name. " +
			"The next apply then fails, and the one after runs the script anew."
	case errors.Is(err, ssh.ErrHostKey):
		return "If the upgrade is meant to change the key, trust the new one and apply again."
	case errors.Is(err, rolling.ErrBlocked):
		return "Hosts that do not serve use up the budget. Mend or remove them, or raise max_unavailable."
	case !slices.ContainsFunc(o.fleet, func(m *machine) bool { return m.launched && m.seen.Upgrade.Phase != systemd.Settled }):
		return "Fix the cause and apply again."
	default:
		return "Nothing was rolled back, as an upgrade cannot be undone. " +
			"Fix the cause and apply again, which begins with the host that failed."
	}
}
