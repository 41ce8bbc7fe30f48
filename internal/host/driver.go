package host

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Member is one host in a rollout. Each kind of resource has its own implementation.
type Member interface {
	// Observe makes no request: the host is locked, so only this run's steps change it.
	// The State is "" for a host that has nothing of the resource.
	Observe() rolling.Member
	Probe(ctx context.Context) rolling.Reading
	GoesLast(ctx context.Context, last rolling.LastCommand) (bool, error)
	Evidence(ctx context.Context) []rolling.LogExcerpt
	Steps(action rolling.Action) []rolling.Step
}

// NewDriver is the driver of a fixed set of hosts, which are given by their members' ids.
func NewDriver(members map[string]Member) rolling.Driver {
	return driver{members: members, ids: slices.Sorted(maps.Keys(members))}
}

type driver struct {
	members map[string]Member
	ids     []string
}

func (d driver) Observe(context.Context) ([]rolling.Member, error) {
	var observed []rolling.Member
	for _, id := range d.ids {
		if m := d.members[id].Observe(); m.State != rolling.Absent {
			observed = append(observed, m)
		}
	}
	return observed, nil
}

func (d driver) Name(m rolling.Member) string { return d.members[m.ID].Observe().Name }

func (d driver) Probe(ctx context.Context, m rolling.Member) rolling.Reading {
	return d.members[m.ID].Probe(ctx)
}

func (d driver) GoesLast(ctx context.Context, m rolling.Member, last rolling.LastCommand) (bool, error) {
	return d.members[m.ID].GoesLast(ctx, last)
}

func (d driver) Evidence(ctx context.Context, m rolling.Member) []rolling.LogExcerpt {
	return d.members[m.ID].Evidence(ctx)
}

func (d driver) Steps(a rolling.Action) []rolling.Step { return d.members[a.Member.ID].Steps(a) }

// Job is one action on one host. It builds the steps that units, releases and upgrades have in common.
type Job struct {
	Action rolling.Action
	Gates  *gate.Keeper
	Hooks  []hook.Hook
	Log    *report.Log
	Target func() command.Target
	// Track runs a change, and then updates what [Member.Observe] shows, whether the change failed or not.
	Track func(change func() error) error
}

// Step is a step that may change the host's record.
func (j Job) Step(name string, do func(context.Context) error) rolling.Step {
	return rolling.Step{Name: name, Do: func(ctx context.Context) error {
		return j.Track(func() error { return do(ctx) })
	}}
}

// HookSteps runs the hooks for one moment. If lenient is set, a failed hook only warns.
func (j Job) HookSteps(when hook.When, lenient bool) []rolling.Step {
	return hook.Steps(j.Hooks, hook.Call{
		When:    when,
		Target:  j.Target,
		Lenient: lenient,
		Warn:    func(message string) { j.Log.HookFailed(j.Action.Member, message) },
	})
}

// Commit lists the last steps of an update, which return a proven host to service.
func (j Job) Commit(gated gate.Member, markReady func(context.Context) error) []rolling.Step {
	return slices.Concat(
		j.Gates.Uncordon(gated),
		j.HookSteps(hook.AfterHealthy, false),
		j.Gates.FreeLock(gated),
		[]rolling.Step{j.Step("mark ready", markReady)},
	)
}

// StagingFailure reports an error that came before the rollout as the failure of the member's update, with the error's output.
func StagingFailure(member rolling.Member, err error) error {
	action := rolling.Action{Verb: rolling.Update, Member: member}
	return &rolling.Failure{Outcomes: []rolling.Outcome{{Action: action, At: time.Now(), Err: err, Evidence: rolling.OutputOf(err)}}}
}

// ListUnread joins paragraphs about hosts that could not be read. Beyond the first ten, it only counts them.
func ListUnread(paragraphs []string) string {
	const most = 10
	if more := len(paragraphs) - most; more > 0 {
		paragraphs = append(paragraphs[:most], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(paragraphs, "\n\n")
}

// Watch probes a host, and may compare with its earlier probes, for example to count restarts.
// An error means that the host will not recover.
type Watch = func(context.Context) (rolling.Reading, error)

// InTurn asks each watch only if the earlier watches pass. It returns the last reading, or Up if there is no watch.
func InTurn(watches ...Watch) Watch {
	return func(ctx context.Context) (reading rolling.Reading, err error) {
		reading.Health = rolling.Up
		for _, watch := range watches {
			reading, err = watch(ctx)
			if err != nil || reading.Health != rolling.Up {
				break
			}
		}
		return reading, err
	}
}

// Monitor keeps the watch of a host between updates. The zero value is ready for use.
type Monitor struct {
	mu    sync.Mutex
	watch Watch
}

// Probe asks the kept watch, which newWatch makes at the first probe. A host that will not recover is Down.
func (m *Monitor) Probe(ctx context.Context, newWatch func() Watch) rolling.Reading {
	m.mu.Lock()
	if m.watch == nil {
		m.watch = newWatch()
	}
	watch := m.watch
	m.mu.Unlock()
	reading, err := watch(ctx)
	if err != nil {
		return rolling.Reading{Health: rolling.Down, Detail: err.Error()}
	}
	return reading
}

// Reset drops the watch after an update, so that the update's own restart does not count as a crash.
func (m *Monitor) Reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watch = nil
}
