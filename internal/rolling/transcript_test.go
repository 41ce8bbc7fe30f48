package rolling_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// story is one rollout of a whole group on v1, or on a.v1 where servers have units.
type story struct {
	about    string
	kind     kind
	size     int
	revision string
	policy   rolling.Policy
	// boots holds how long a new member takes to serve, by slot. The default is usualBoot.
	boots map[string]time.Duration
	// before changes the group once it is created.
	before func(*world)
	// tune changes the configuration that is rolled out.
	tune func(*config)
	// doomed is a slot in which the new revision never serves.
	doomed string
	// refused holds the steps that fail with no effect, each as "slot revision step".
	refused []string
	// refusedOnce is like refused, for the first try alone.
	refusedOnce string
	gates       func() *gates
	// lies is called as the rollout starts.
	lies func() lies
	// watch, if set, gives the rollout an alarm and an operator.
	watch *watch
	// observer, if set, follows the rollout.
	observer rolling.Observer
}

func tuned(p rolling.Policy, tune func(*rolling.Policy)) rolling.Policy {
	tune(&p)
	return p
}

var stories = map[string]story{
	"canary": {
		about: "One member is proven, the rollout pauses, and then two go at a time.",
		size:  3, revision: "v2", boots: map[string]time.Duration{"2": 4 * time.Second},
		policy: tuned(policy(2, 0), func(p *rolling.Policy) { p.Pause = 30 * time.Second }),
	},
	"sliding": {
		about: "Slot 0 is slow, and the others pass through the second place meanwhile. Compare lockstep.",
		size:  4, revision: "v2", boots: map[string]time.Duration{"0": 11 * time.Second},
		policy: tuned(policy(2, 0), func(p *rolling.Policy) { p.Canary = 0 }),
	},
	"lockstep": {
		about: "Slot 0 is slow, and the second batch waits for it. Compare sliding.",
		size:  4, revision: "v2", boots: map[string]time.Duration{"0": 11 * time.Second, "3": 3 * time.Second},
		policy: tuned(policy(2, 0), func(p *rolling.Policy) { p.Canary, p.Lockstep = 0, true }),
	},
	"refill": {
		about: "With no surge the old member goes first. Its successor fails, and the slot is refilled from the last good revision.",
		size:  3, revision: "bad", policy: policy(0, 1),
	},
	"rollback": {
		about: "Slot 1 never serves, so slot 0, which was proven, returns to the last good revision too.",
		size:  3, revision: "v2", boots: map[string]time.Duration{"1": time.Hour},
		policy: tuned(policy(1, 0), func(p *rolling.Policy) { p.Rollback = true }),
	},
	"blocked": {
		about: "Slot 2 is held by the update limit and is down. It uses up the budget, so nothing is touched.",
		size:  3, revision: "v2",
		policy: tuned(policy(0, 1), func(p *rolling.Policy) { p.UpdateLimit = 1 }),
		before: func(w *world) { w.sorted()[2].downAt = time.Now() },
	},
}

// paced is a world with set boot times, in which a removal or an adjustment takes a second.
type paced struct {
	*world
	story
	hasRefused *atomic.Bool
}

func (p paced) Steps(a rolling.Action) []rolling.Step {
	steps := p.world.Steps(a)
	for i, step := range steps {
		name := a.Member.Slot + " " + a.Member.Revision + " " + step.Name
		if slices.Contains(p.refused, name) || (name == p.refusedOnce && !p.hasRefused.Swap(true)) {
			steps[i].Do = func(ctx context.Context) error { return cmp.Or(rolling.Sleep(ctx, 2*time.Second), errAPI) }
			continue
		}
		switch step.Name {
		case "boot":
			steps[i] = p.call(step.Name, a, func(m *machine) {
				p.boot(m)
				p.giveSettings(a, m)
				if m.revision != p.lastGood {
					m.servesAt = time.Now().Add(cmp.Or(p.boots[m.slot], usualBoot))
				}
			})
		case "power on":
			steps[i].Do = after(offBeat, step.Do)
		case "confirm", "uninstall", "park", "sync":
			steps[i].Do = after(time.Second, step.Do)
			if step.Name == "sync" && a.Member.MayCutOff {
				steps[i].Do = after(time.Second+offBeat, step.Do)
			}
		}
	}
	return steps
}

func after(wait time.Duration, do func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error { return cmp.Or(rolling.Sleep(ctx, wait), do(ctx)) }
}

const (
	usualBoot = 2 * time.Second
	// offBeat keeps a step from ending at the very moment at which the ready members are probed.
	offBeat = interval / 10
)

// least makes every draw its smallest, so that calls take no time.
type least struct{}

func (least) Uint64() uint64 { return 1 }

func (s story) tell(t *testing.T) string {
	t.Helper()
	w := newWorld(0)
	w.random = rand.New(least{}) //nolint:gosec // It is not meant to be random.
	w.kind = s.kind
	first := "v1"
	if s.kind == serversWithUnits {
		first = "a.v1"
	}
	if err := w.apply(config{size: s.size, revision: first, policy: policy(1, 0)}, trial{bootTime: func() time.Duration { return usualBoot }}, nil); err != nil {
		t.Fatal(err)
	}
	if s.before != nil {
		s.before(w)
	}
	if s.gates != nil {
		w.gates, w.leaving = s.gates(), map[string]bool{}
		s.policy.Windows = daily(w.gates.spans)
	}
	c := config{size: s.size, revision: s.revision, policy: s.policy}
	if s.watch != nil {
		w.watch = new(*s.watch)
		s.policy.Alarms = []rolling.Alarm{w.alarm()}
		c.policy = s.policy
		c.standing.Good = s.revision == first
	}
	if s.tune != nil {
		s.tune(&c)
	}
	w.doomed = s.doomed
	if s.lies != nil {
		w.lies = s.lies()
	}
	w.plan(c)
	var text strings.Builder
	fmt.Fprintf(&text, "# %s\n\n%s\n\n", s.about, rolling.Summarize(w.want, w.scope, w.members(), s.policy))

	var (
		mu     sync.Mutex
		events []rolling.Event
	)
	started := time.Now()
	runner := rolling.Runner{Driver: paced{w, s, &atomic.Bool{}}, Want: w.want, Scope: w.scope, Policy: s.policy, Events: func(e rolling.Event) {
		mu.Lock()
		defer mu.Unlock()
		if e.Type != rolling.StepStarted {
			events = append(events, e)
		}
	}}
	runner.Steering = w.steer(t.Context())
	err := runner.Run(rolling.WithObserver(t.Context(), s.observer))
	for _, breach := range w.breaches {
		t.Error(breach)
	}

	slices.SortStableFunc(events, causeThenEffect)
	for _, e := range events {
		fmt.Fprintf(&text, "%3.0fs  %-6s %s\n", e.Time.Sub(started).Seconds(), e.Member, e.Message)
	}
	if err != nil {
		fmt.Fprintf(&text, "\nerror: %v\n", err)
	}
	if failure, ok := errors.AsType[*rolling.Failure](err); ok && s.policy.Rollback {
		fmt.Fprintf(&text, "blame: %s; rolled back: %v\n", failure.Blame, failure.RolledBack)
	}
	text.WriteString("\nleft:")
	for _, m := range w.members() {
		text.WriteString(" " + m.Slot + "@" + m.Revision)
		if m.State != rolling.Ready {
			fmt.Fprintf(&text, " (%s)", m.State)
		} else if m.Claim != rolling.Running {
			fmt.Fprintf(&text, " (%s)", m.Claim)
		}
	}
	return text.String() + "\n"
}

// causeThenEffect orders the events of one instant, which come from several goroutines.
func causeThenEffect(a, b rolling.Event) int {
	order := []rolling.EventType{rolling.MemberDown, rolling.ActionFinished, rolling.ActionFailed, rolling.AlarmFailed, rolling.Aborted, rolling.Held, rolling.Resumed, rolling.Stopping, rolling.ActionCalledOff, rolling.ActionStarted, rolling.Paused, rolling.Blocked, rolling.Baking}
	return cmp.Or(a.Time.Compare(b.Time), slices.Index(order, a.Type)-slices.Index(order, b.Type), strings.Compare(a.Member, b.Member))
}

func TestTranscripts(t *testing.T) {
	all := maps.Clone(stories)
	maps.Copy(all, updateStories)
	maps.Copy(all, gateStories)
	maps.Copy(all, lieStories)
	maps.Copy(all, watchStories)
	for name, s := range all {
		t.Run(name, func(t *testing.T) {
			var got string
			synctest.Test(t, func(t *testing.T) { got = s.tell(t) })
			path := filepath.Join("testdata", name+".txt")
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if got != string(want) {
				t.Errorf("got\n%s\nwant (-update rewrites it)\n%s", got, want)
			}
		})
	}
}
