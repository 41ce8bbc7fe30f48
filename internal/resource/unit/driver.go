package unit

import (
	"context"
	"fmt"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// driver is the [rolling.Driver] of some of a fleet's hosts.
type driver struct {
	rolling.Driver
	*fleet
	change    Change
	templates templates
	// revision is that of the whole wanted unit.
	revision string
	log      *report.Log
	byKey    map[string]*machine
}

func newDriver(f *fleet, change Change, log *report.Log, machines []*machine) *driver {
	d := &driver{fleet: f, change: change, templates: change.templates(), log: log, byKey: map[string]*machine{}}
	d.revision = change.Spec.Unit.Revision()
	members := map[string]host.Member{}
	for _, m := range machines {
		d.byKey[m.seen.Key] = m
		members[m.seen.Key] = unitMember{d, m}
	}
	d.Driver = host.NewDriver(members)
	return d
}

// unitMember is a unit's [host.Member].
type unitMember struct {
	*driver
	*machine
}

func (m unitMember) Observe() rolling.Member {
	seen := m.snapshot()
	member := seen.judge(m.spec, seen.Key)
	member.Health = rolling.Unknown
	return member
}

func (m unitMember) Probe(ctx context.Context) rolling.Reading {
	if m.err != nil {
		return rolling.Reading{Health: rolling.Down, Detail: m.err.Error()}
	}
	reading := m.monitor.Probe(ctx, m.unit.WatchProven)
	if reading.Health == rolling.Up {
		reading = m.check(ctx)
	}
	return m.unit.WithImpairment(ctx, reading)
}

func (m unitMember) GoesLast(ctx context.Context, last rolling.LastCommand) (bool, error) {
	return m.target().GoesLast(ctx, last)
}

// check runs the health check of the revision that the host has now (P9), and then asks the host's node.
func (m unitMember) check(ctx context.Context) rolling.Reading {
	check := m.unit.ProvenCheck()
	if template, known := m.template(m.unit.CachedStatus().Revision); known {
		check = template.Check
	}
	return m.gates.Probe(ctx, m.gated(m.machine, rolling.Unknown), check.Probe(ctx, m.target()), true)
}

// template gives the template of one of the host's revisions.
func (m unitMember) template(revision string) (template Template, known bool) {
	template, whole := m.templates.find(revision, m.snapshot().Key, m.revision, m.change.Record.LastGood)
	return template, whole != ""
}

// proof asks the unit's watch, then the health check, and then the host's other services.
func (m unitMember) proof(unit host.Watch) host.Watch {
	check := func(ctx context.Context) (rolling.Reading, error) { return m.check(ctx), nil }
	return host.Proof(unit, check, m.unit.WatchServices())
}

func (m unitMember) target() command.Target {
	seen := m.snapshot()
	facts := seen.Endpoint.Facts(seen.Key, seen.MachineID, m.unit.CachedStatus().Revision)
	facts.Unit = m.spec.Unit.Name
	return m.host.Target(facts)
}

func (m unitMember) Evidence(ctx context.Context) []rolling.LogExcerpt { return m.unit.Journal(ctx) }

// job is one action on one host.
type job struct {
	unitMember
	host.Job
}

func (m unitMember) Steps(a rolling.Action) []rolling.Step {
	j := job{m, host.Job{Action: a, Gates: m.gates, Hooks: m.spec.Hooks, Log: m.log, Target: m.target, Track: m.track}}
	switch a.Verb {
	case rolling.Adjust:
		return []rolling.Step{j.Step("enable or disable", j.setEnabled)}
	case rolling.Update:
		return j.update()
	case rolling.Remove:
		return j.remove()
	default:
		refuse := func(context.Context) error { return fmt.Errorf("a host cannot take the action %q", a.Verb) }
		return []rolling.Step{{Name: string(a.Verb), Do: refuse}}
	}
}

// beforeStop lists no hooks for a host that has no unit to stop. Where the unit may be down, a failed hook only warns (P8).
func (j job) beforeStop(from rolling.Member) []rolling.Step {
	if from.State == rolling.Absent {
		return nil
	}
	halfChanged := from.State == rolling.Unproven && !j.unit.Untouched()
	mayBeDown := from.State == rolling.Broken || from.Health == rolling.Down || halfChanged
	return j.HookSteps(hook.BeforeStop, mayBeDown)
}

// configured is the wanted unit as the host gets it.
func (j job) configured() systemd.Unit { return j.spec.Unit.For(j.Action.Member.Slot) }

func (j job) onChange() systemd.OnChange { return j.spec.Unit.Handling.Strongest() }

// remove takes the unit off the host. If that harms the host, the unit is put back (P12).
func (j job) remove() []rolling.Step {
	m := j.Action.Member
	gated := j.gated(j.machine, m.Health)
	mode, why := gate.Untouched, systemd.Leave
	if j.destroying {
		mode, why = gate.Forced, systemd.Destroy
	}
	uninstall := func(ctx context.Context) error { return j.unit.Uninstall(ctx, why, j.onChange()) }
	takeOff := []rolling.Step{j.Step("stop the unit and remove its files", uninstall)}
	if j.givesBack {
		takeOff = append(takeOff, j.Step("restart what ran before", j.unit.Start))
		takeOff = append(takeOff, j.host.EarlyLogin(j.minHealthy)...)
	}
	takeOff = append(takeOff,
		rolling.Step{Name: "check the other services", Hold: j.givesBack, Await: j.unit.WatchServices()},
		host.LoginStep(j.host.CheckLogin),
	)
	// A unit that never served has no files to return to.
	status := j.unit.CachedStatus()
	if status.State == rolling.Ready || (status.Previous != "" && status.Previous != systemd.Unmanaged) {
		reinstall := func(ctx context.Context) error {
			return j.track(func() error { return j.unit.Reinstall(ctx, j.configured()) })
		}
		for i := range takeOff {
			takeOff[i].Undo = reinstall
		}
	}
	return slices.Concat(
		j.passGates(m),
		[]rolling.Step{j.Step("unmark", func(ctx context.Context) error { return j.unit.BeginRemoval(ctx, j.spec.Unit) })},
		j.beforeStop(m),
		takeOff,
		j.Gates.RemoveNode(gated, mode),
		j.HookSteps(hook.AfterDelete, false),
		j.Gates.UnlockDeleted(gated),
		[]rolling.Step{j.Step("remove the record", j.unit.Forget)},
	)
}

func (j job) setEnabled(ctx context.Context) error {
	wanted := j.spec.Unit
	if j.Action.Undo && j.change.Prior.Unit.Known() {
		wanted = j.change.Prior.Unit
	}
	if err := j.unit.SetEnabled(ctx, wanted); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.seen.Status.Toggled = false
	return nil
}

// update picks the steps: nothing to undo, an undo from the host's own copy, or an install.
func (j job) update() []rolling.Step {
	revision, status := j.Action.Member.Revision, j.unit.CachedStatus()
	j.mu.Lock()
	untouched := status.State == rolling.Ready && !j.begun
	j.mu.Unlock()
	switch {
	case j.Action.Undo && untouched && (revision == rolling.Previous || revision == status.Revision):
		// The update failed before it changed anything.
		return []rolling.Step{host.AwaitHealthy(j.proof(j.unit.WatchProven()))}
	case j.Action.Undo && (revision == rolling.Previous || revision == status.Previous):
		return j.restore(status.State == rolling.Ready)
	default:
		return j.install(revision)
	}
}

func (j job) install(revision string) []rolling.Step {
	key := j.Action.Member.Slot
	u, buildable := j.change.unitAt(revision, key)
	template, _ := j.template(revision)
	from, status := j.Action.From, j.snapshot().Status
	stage := j.Step("stage and verify", func(ctx context.Context) error {
		if !buildable {
			return fmt.Errorf("the files of revision %s are not stored", revision)
		}
		return j.stage(ctx, j.machine, u)
	})
	begin := j.Step("unmark", func(ctx context.Context) error {
		err := j.unit.Begin(ctx, u)
		j.mu.Lock()
		defer j.mu.Unlock()
		j.begun = j.begun || err == nil
		return err
	})
	how := systemd.Installation{Check: template.Check, Undo: j.Action.Undo}
	how.Forced = from.Health == rolling.Down || j.snapshot().triggered(j.spec, key)
	if revision == j.spec.Unit.RevisionOn(key) && !how.Undo {
		how.Superseded = j.change.superseded(status.Released)
	}
	install := j.Step("install the files", func(ctx context.Context) error { return j.unit.Install(ctx, u, how) })
	var trigger *string
	if value, given := j.spec.MemberTriggers[key]; given {
		trigger = new(triggerMark(value))
	}
	canOverlap := u.Handling.OnChange == systemd.Overlap && u.SeamlessFrom(j.change.runs(status, key))
	mayServe := from.State == rolling.Ready || from.State == rolling.Unproven
	return slices.Concat(
		[]rolling.Step{stage},
		j.passGates(from),
		[]rolling.Step{begin},
		j.validate(u),
		j.activate(install, j.beforeStop(from), canOverlap && mayServe),
		j.commit(trigger),
	)
}

// validate lists no step for an undo, which returns to files that have served.
func (j job) validate(u systemd.Unit) []rolling.Step {
	if u.Handling.Validate == "" || j.Action.Undo {
		return nil
	}
	return []rolling.Step{j.Step("validate", func(ctx context.Context) error { return j.unit.Validate(ctx, u) })}
}

// restore goes back to the host's own copy. A host that is serving passes the gates and runs its hooks first.
func (j job) restore(serving bool) []rolling.Step {
	restore := j.Step("restore the previous files", func(ctx context.Context) error { return j.unit.Restore(ctx, j.configured()) })
	if !serving {
		// The failed slices are stopped at once, as they may be answering on a shared port.
		return slices.Concat(j.activate(restore, nil, false), j.commit(nil))
	}
	return slices.Concat(
		j.passGates(j.Action.From),
		[]rolling.Step{j.Step("unmark", j.unit.Unmark)},
		j.activate(restore, j.beforeStop(j.Action.From), j.onChange() == systemd.Overlap),
		j.commit(nil),
	)
}

// activate puts the files in place, starts the new revision, stops the old revision, and proves the host.
func (j job) activate(writeFiles rolling.Step, beforeStop []rolling.Step, overlap bool) []rolling.Step {
	retire := j.Step("retire what is left", j.unit.Retire)
	if overlap {
		retire.Name = "stop the old slices"
	}
	restart := host.Restart{
		Overlap:    overlap,
		BeforeStop: beforeStop,
		Start:      []rolling.Step{writeFiles, j.Step("start", j.unit.Start)},
		Retire:     []rolling.Step{retire},
		Started:    j.host.EarlyLogin(j.minHealthy),
		NewWatch:   func() host.Watch { return j.proof(j.unit.Watch()) },
	}
	return append(restart.Steps(), host.LoginStep(j.host.CheckLogin))
}

func (j job) commit(trigger *string) []rolling.Step {
	return j.Commit(j.gated(j.machine, rolling.Up), func(ctx context.Context) error { return j.unit.Commit(ctx, trigger) })
}
