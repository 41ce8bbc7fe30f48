package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// origin is the revision of a host that is as it was before the release.
const origin = "origin"

func (o *Operation) newDriver(ctx context.Context, w Workload, returning bool) rolling.Driver {
	// A check may ask for the new version by name. If an old host passes the check, the check is valid for old hosts too.
	var oldHostPasses atomic.Bool
	_ = parallel.Each(o.fleet.of(w.Name), func(hw *hostWorkload) error {
		if !hw.reading().runs(w.targets()) && w.Check.Probe(ctx, hw.target()).Health == rolling.Up {
			oldHostPasses.Store(true)
		}
		return nil
	})
	members := map[string]host.Member{}
	for _, hw := range o.fleet {
		if hw.workload.Name == w.Name {
			members[hw.key] = releaseMember{hostWorkload: hw, op: o, returning: returning, checkFitsOld: oldHostPasses.Load()}
		}
	}
	return host.NewDriver(members)
}

func (hw *hostWorkload) target() command.Target {
	facts := hw.endpoint.Facts(hw.key, hw.host.MachineID(), digest(hw.reading().running(hw.workload.targets())))
	facts.Unit = hw.workload.Name
	return hw.host.Target(facts)
}

// releaseMember is a release's [host.Member], for one rollout of one workload.
type releaseMember struct {
	*hostWorkload
	op *Operation
	// returning moves the host back to its origin.
	returning bool
	// checkFitsOld is set if the health check can judge hosts that lack the targets (P9).
	checkFitsOld bool
}

func (m releaseMember) Observe() rolling.Member {
	r := m.reading()
	member := r.member(m.workload, m.key, m.op.Owner)
	if m.returning && !r.unfinished(m.op.Owner) {
		member.Revision = origin
		member.MustReplace = false
	}
	return member
}

func (m releaseMember) Probe(ctx context.Context) rolling.Reading {
	reading := m.monitor.Probe(ctx, m.unit.WatchProven)
	if reading.Health == rolling.Up {
		reading = m.check(ctx, m.checkFits(), reading)
	}
	// The release's own units do not impair the host: a unit that is down may be waiting for this very release.
	return m.host.WithImpairment(ctx, reading, slices.Concat(m.workload.Check.IgnoreUnits, m.op.fleet.unitsOn(m.host)))
}

func (m releaseMember) GoesLast(ctx context.Context, last rolling.LastCommand) (bool, error) {
	return m.target().GoesLast(ctx, last)
}

// checkFits reports whether the health check can judge the images that the host runs.
func (m releaseMember) checkFits() bool {
	return m.checkFitsOld || m.reading().runs(m.workload.targets())
}

// check follows a passing reading of the unit. It runs the health check if fits is set, and then asks the host's node.
func (m releaseMember) check(ctx context.Context, fits bool, reading rolling.Reading) rolling.Reading {
	if fits {
		reading = m.workload.Check.Probe(ctx, m.target())
	}
	return m.op.gates.Probe(ctx, m.op.gated(m.hostWorkload), reading, true)
}

func (m releaseMember) Evidence(ctx context.Context) []rolling.LogExcerpt { return m.unit.Journal(ctx) }

// job is one action on one host.
type job struct {
	releaseMember
	host.Job
	// to is the state that the host is going to, and verb is the word for that in the host's journal.
	to   systemd.Baseline
	verb string
}

func (m releaseMember) Steps(a rolling.Action) []rolling.Step {
	j := &job{releaseMember: m}
	j.Job = host.Job{Action: a, Gates: m.op.gates, Hooks: m.op.Spec.Hooks, Log: &m.op.Log, Target: m.target, Track: m.track}
	record := m.unit.Record()
	m.origin = cmp.Or(record.Origin, m.origin)
	neverServed := !record.Ready && record.Served == nil
	noWayBack := (a.Undo && neverServed) || (m.returning && m.origin == nil)
	switch {
	case a.Verb != rolling.Update || noWayBack:
		refuse := func(context.Context) error { return errors.New("the host has nothing earlier to go back to") }
		return []rolling.Step{j.Step(string(a.Verb), refuse)}
	case a.Undo:
		return j.undo(record)
	case m.returning:
		j.verb = "rolling back"
		j.to = *m.origin
	default:
		targets := m.reading().wanted(m.workload.targets(), m.op.Owner)
		j.verb = "releasing"
		j.to = systemd.Baseline{Images: targets, DropIn: m.unit.DropIn(targets), Checked: true}
	}
	// The gates may take hours, and whoever holds them meanwhile may change the host.
	confirm := j.Step("check the precondition", j.confirm)
	if a.From.State == rolling.Ready {
		confirm = j.Gates.Tentative(m.op.gated(m.hostWorkload), confirm)
	}
	mayBeDown := a.From.State != rolling.Ready || a.From.Health == rolling.Down
	return slices.Concat(
		j.passGates(),
		[]rolling.Step{confirm, j.Step("unmark", j.begin)},
		j.move(j.HookSteps(hook.BeforeStop, mayBeDown)),
	)
}

// undo returns the host to what last served.
func (j *job) undo(record systemd.ReleaseRecord) []rolling.Step {
	if record.Ready && !j.moved {
		// The update failed before it changed anything.
		j.to.Checked = j.checkFitsOld
		return []rolling.Step{host.AwaitHealthy(j.proof())}
	}
	j.verb = "restoring"
	j.to = *record.Served
	switch {
	case !record.Ready && j.untouched:
		// The update failed after it changed the record, and before it wrote the drop-in.
		return append([]rolling.Step{host.AwaitHealthy(j.proof())}, j.commit()...)
	case j.Action.From.State == rolling.Ready:
		return append(j.passGates(), j.move(nil)...)
	default:
		return j.move(nil)
	}
}

// confirm reads the host again: its lock keeps other rollouts out, but not people.
func (j *job) confirm(ctx context.Context) error {
	before := j.reading()
	if err := j.inspect(ctx); err != nil || j.returning || !before.Record.Ready {
		return err
	}
	for _, c := range j.workload.Containers {
		if now := j.reading().images(c); !slices.Equal(now, before.images(c)) {
			return fmt.Errorf("%s has been changed to %s since the release began", c.Name, strings.Join(now, ", "))
		}
	}
	j.to.DropIn = j.unit.DropIn(j.to.Images)
	return nil
}

// begin records the states that an undo and a rollback return to, before anything changes.
func (j *job) begin(ctx context.Context) error {
	r := j.reading()
	record := r.Record
	running := r.running(j.to.Images.With(j.workload.targets()))
	if record.Ready || record.Served == nil || !r.asRecorded() {
		// A unit that was edited and not restarted has no drop-in yet for what it runs.
		pins := maps.Clone(running)
		maps.DeleteFunc(pins, func(variable, image string) bool {
			return same(image, r.Configured[variable]) || CheckReference(image) != nil
		})
		checked := j.Action.From.Health == rolling.Up && j.checkFits()
		record.Served = &systemd.Baseline{Images: running, DropIn: j.unit.DropIn(pins), Checked: checked}
	}
	from := *record.Served
	if r.unfinished(j.op.Owner) {
		from = *record.Origin
	}
	from.Images = running.With(from.Images)
	j.origin = &from
	j.untouched = record.Ready
	record.Ready = false
	record.Origin = &from
	record.Owner = j.op.Owner
	record.Cause = j.op.Spec.Cause
	record.To = running
	err := j.unit.Save(ctx, record)
	j.moved = j.moved || err == nil
	return err
}

// move writes the drop-in, and makes the unit use it: by a restart, or by new slices if the unit's own updates overlap.
func (j *job) move(beforeStop []rolling.Step) []rolling.Step {
	undo, fromReady := j.Action.Undo, j.Action.From.State == rolling.Ready
	restart := host.Restart{
		BeforeStop: beforeStop,
		Start:      []rolling.Step{j.Step("write the drop-in", j.writeDropIn)},
		Started:    j.host.EarlyLogin(j.workload.Policy.MinHealthy),
		NewWatch:   j.proof,
	}
	if undo || j.returning {
		revive := func(ctx context.Context) error { return j.unit.Revive(ctx, j.workload.Check.IgnoreUnits) }
		restart.Started = append(restart.Started, j.Step("start the services that have stopped", revive))
	}
	switch {
	case !j.unit.Overlaps():
		restart.Start = append(restart.Start, j.Step("restart", j.unit.Restart))
	case undo && j.oldSlicesServe:
		restart.Start = append(restart.Start, j.Step("stop the new slices", j.unit.DropSlices))
	default:
		// Failed slices are stopped at once, as they may be answering on a shared port.
		restart.Overlap = !undo || fromReady
		restart.Start = append(restart.Start, j.Step("start new slices", func(ctx context.Context) error {
			j.oldSlicesServe = fromReady && !undo
			return j.unit.StartSlices(ctx)
		}))
		restart.Retire = []rolling.Step{j.Step("stop the old slices", func(ctx context.Context) error {
			j.oldSlicesServe = false
			return j.unit.RetireSlices(ctx)
		})}
	}
	return append(restart.Steps(), j.commit()...)
}

func (j *job) writeDropIn(ctx context.Context) error {
	j.untouched = false
	record := j.unit.Record()
	record.Ready = false
	record.To = j.to.Images
	record.Origin = cmp.Or(record.Origin, j.origin)
	return j.unit.Switch(ctx, record, j.to.DropIn, j.describe())
}

// describe is the line for the host's journal.
func (j *job) describe() string {
	words := []string{j.verb, j.workload.Name}
	for _, variable := range slices.Sorted(maps.Keys(j.to.Images)) {
		words = append(words, variable+"="+j.to.Images[variable])
	}
	if cause := j.op.Spec.Cause.String(); cause != "" {
		words = append(words, "for:", cause)
	}
	return strings.Join(words, " ")
}

// proof asks the unit, then its checks, and then the host's other services.
func (j *job) proof() host.Watch {
	check := func(ctx context.Context) (rolling.Reading, error) {
		return j.check(ctx, j.to.Checked, rolling.Reading{Health: rolling.Up}), nil
	}
	return host.Proof(j.unit.Watch(), check, j.unit.WatchServices(j.workload.Check.IgnoreUnits))
}

func (j *job) commit() []rolling.Step {
	checks := []rolling.Step{j.Step("check the running images", j.verify), host.LoginStep(j.host.CheckLogin)}
	return append(checks, j.Commit(j.op.gated(j.hostWorkload), j.markReady)...)
}

func (j *job) verify(ctx context.Context) error {
	if err := j.inspect(ctx); err != nil {
		return err
	}
	if r := j.reading(); !r.runs(j.to.Images) {
		images := slices.Sorted(maps.Values(r.running(j.to.Images)))
		return fmt.Errorf("it runs %v, so something overrides the release's drop-in; see `systemctl cat`", images)
	}
	return nil
}

func (j *job) markReady(ctx context.Context) error {
	record := j.unit.Record()
	record.Ready = true
	record.ReadyAt = time.Now().UTC()
	record.To = j.to.Images
	if (j.returning || j.Action.Undo) && record.Origin != nil && agree(j.to.Images, record.Origin.Images) {
		record.Origin = nil
	}
	j.monitor.Reset()
	j.note(func(r *reading) { r.Suspect = false })
	return j.unit.Save(ctx, record)
}
