package progress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// jobLog keeps each line with the time at which it came.
type jobLog struct {
	started time.Time
	lines   []string
	times   []time.Duration
}

func (l *jobLog) Write(line []byte) (int, error) {
	l.lines = append(l.lines, string(line))
	l.times = append(l.times, time.Since(l.started))
	return len(line), nil
}

func (l *jobLog) Close() error { return nil }

func (l *jobLog) String() string {
	var text strings.Builder
	for i, line := range l.lines {
		fmt.Fprintf(&text, "%3.0fs %s", l.times[i].Seconds(), line)
	}
	return text.String()
}

func (l *jobLog) count(text string) int { return strings.Count(l.String(), text) }

// record runs an apply of the resource "web" on a fake clock, and checks that its log is never silent for 30 seconds.
func record(t *testing.T, apply func(ctx context.Context, sink *Sink)) *jobLog {
	t.Helper()
	log := &jobLog{}
	synctest.Test(t, func(t *testing.T) {
		log.started = time.Now()
		sink := &Sink{printer: newPrinter("web", log)}
		apply(sink.Watch(t.Context()), sink)
		_ = sink.Close()
		var last time.Duration
		for _, at := range append(slices.Clone(log.times), time.Since(log.started)) {
			if at-last >= 30*time.Second {
				t.Errorf("the log is silent from %s to %s", last, at)
			}
			last = at
		}
	})
	return log
}

const (
	oldRevision = "0123456789ab"
	newRevision = "fedcba987654"
)

// fleet is a driver whose servers are in memory.
type fleet struct {
	// boot is how long a new server refuses connections, and doomed is a slot in which the new revision always does.
	boot   time.Duration
	doomed string
	// before, if set, is a step that comes first in each create.
	before func(ctx context.Context, m rolling.Member) error
	// listing and probe, if set, decide whether a listing fails, and what the probe of a ready member says.
	listing func() error
	probe   func(rolling.Member) rolling.Reading

	mu      sync.Mutex
	members []rolling.Member
}

func (f *fleet) Observe(context.Context) ([]rolling.Member, error) {
	if f.listing != nil {
		if err := f.listing(); err != nil {
			return nil, err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.members), nil
}

func (f *fleet) Name(m rolling.Member) string { return "web-" + m.Slot + "-" + m.Revision[:1] }

func (f *fleet) GoesLast(context.Context, rolling.Member, rolling.LastCommand) (bool, error) {
	return false, nil
}

func (f *fleet) Evidence(context.Context, rolling.Member) []rolling.LogExcerpt { return nil }

func (f *fleet) Probe(_ context.Context, m rolling.Member) rolling.Reading {
	if f.probe != nil {
		return f.probe(m)
	}
	return rolling.Reading{Health: rolling.Up}
}

// set gives the member a state, or deletes the member if that is [rolling.Absent].
func (f *fleet) set(m rolling.Member, state rolling.State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members = slices.DeleteFunc(f.members, func(other rolling.Member) bool { return other.ID == m.ID })
	m.State = state
	m.ReadyAt = time.Now()
	if state != rolling.Absent {
		f.members = append(f.members, m)
	}
}

func (f *fleet) Steps(a rolling.Action) []rolling.Step {
	m := a.Member
	step := func(name string, takes time.Duration, state rolling.State) rolling.Step {
		return rolling.Step{Name: name, Do: func(ctx context.Context) error {
			defer f.set(m, state)
			return rolling.Sleep(ctx, takes)
		}}
	}
	if a.Verb == rolling.Remove {
		return []rolling.Step{step("delete the server", 2*time.Second, rolling.Absent)}
	}
	var steps []rolling.Step
	if f.before != nil {
		steps = append(steps, rolling.Step{Name: "first", Do: func(ctx context.Context) error { return f.before(ctx, m) }})
	}
	created := time.Now()
	healthy := func(context.Context) (rolling.Reading, error) {
		if time.Since(created) < f.boot || (m.Slot == f.doomed && m.Revision == newRevision) {
			return rolling.Reading{Health: rolling.Down, Detail: "connection refused", Output: "a secret"}, nil
		}
		return rolling.Reading{Health: rolling.Up}, nil
	}
	return append(steps,
		step("create the server", time.Second, rolling.Unproven),
		rolling.Step{Name: "wait until healthy", Await: healthy, Hold: true},
		step("mark ready", 0, rolling.Ready))
}

// roll takes a fleet of that size from the old revision to the new, and returns the log.
func (f *fleet) roll(t *testing.T, size int, tune func(*rolling.Policy)) *jobLog {
	t.Helper()
	return record(t, func(ctx context.Context, sink *Sink) {
		want := rolling.Desired{Revision: newRevision, LastGood: oldRevision}
		for i := range size {
			m := rolling.Member{ID: strconv.Itoa(i), Slot: strconv.Itoa(i), Revision: oldRevision}
			m.Name = f.Name(m)
			f.set(m, rolling.Ready)
			want.Slots = append(want.Slots, m.Slot)
		}
		policy := rolling.Policy{MaxSurge: 1, Canary: 1, UpdateLimit: size, Interval: 2 * time.Second, Timeout: 70 * time.Second}
		if tune != nil {
			tune(&policy)
		}
		scope := rolling.Survey(want, f.members, policy)
		runner := rolling.Runner{Driver: f, Want: want, Scope: scope, Policy: policy, Events: sink.Write}
		_ = runner.Run(ctx)
		Phase(ctx, "finishing")
	})
}

func wantLog(t *testing.T, log *jobLog, want string) {
	t.Helper()
	if got := log.String(); got != want[1:] {
		t.Errorf("got\n%swant%s", got, want)
	}
}

func TestTheLinesOfARollThatIsRolledBack(t *testing.T) {
	f := &fleet{boot: 30 * time.Second, doomed: "1"}
	wantLog(t, f.roll(t, 3, func(p *rolling.Policy) { p.Rollback = true }), `
  0s web: 0 of 3 replaced, 3 serving
  0s web: web-0-f: create: replaces web-0-0: it runs 0123456, not fedcba9
 25s web: web-0-f: wait until healthy (24s so far); last seen: connection refused
 31s web: web-0-f: ready after 31s
 31s web: web-0-0: remove: web-0-f has replaced it
 33s web: web-0-0: removed after 2s
 33s web: 1 of 3 replaced, 3 serving, about 1m left
 33s web: web-1-f: create: replaces web-1-0: it runs 0123456, not fedcba9
 50s web: web-1-f: wait until healthy (16s so far); last seen: connection refused
 75s web: web-1-f: wait until healthy (41s so far); last seen: connection refused
100s web: web-1-f: wait until healthy (1m6s so far); last seen: connection refused
104s web: web-1-f: wait until healthy: not healthy within 1m10s; last seen: connection refused
104s web: rolling back to 0123456
104s web: 0 of 2 rolled back, 3 serving
104s web: web-1-f: remove: it failed
106s web: web-1-f: removed after 2s
106s web: 1 of 2 rolled back, 3 serving
106s web: web-0-0: create: replaces web-0-f: it runs fedcba9, not 0123456
125s web: web-0-0: wait until healthy (18s so far); last seen: connection refused
137s web: web-0-0: ready after 31s
137s web: web-0-f: remove: web-0-0 has replaced it
139s web: web-0-f: removed after 2s
139s web: 2 of 2 rolled back, 3 serving
`)
}

func TestALongWaitSaysWhatItIsFor(t *testing.T) {
	event := func(kind rolling.EventType, message string) func(context.Context, rolling.Member) error {
		return func(ctx context.Context, m rolling.Member) error {
			ctx.Value(printerKey{}).(*printer).event(rolling.MemberEvent(m, kind, message))
			return rolling.Sleep(ctx, time.Minute)
		}
	}
	oneOClock := rolling.Windows{{Days: []time.Weekday{time.Saturday}, Start: time.Hour, Length: time.Hour, Zone: time.UTC}}
	// The fake clock starts at midnight on this day.
	within := func(d time.Duration) bool {
		return time.Now().Before(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(d))
	}
	for name, c := range map[string]struct {
		fleet *fleet
		tune  func(*rolling.Policy)
		want  string
	}{
		"a probe": {
			fleet: &fleet{boot: time.Minute},
			want:  " 50s web: web-0-f: wait until healthy (49s so far); last seen: connection refused\n",
		},
		"min_healthy_time": {
			fleet: &fleet{}, tune: func(p *rolling.Policy) { p.MinHealthy = time.Minute; p.Interval = 5 * time.Second },
			want: " 50s web: web-0-f: wait until healthy (49s so far); last seen: healthy for 45s of 1m0s\n",
		},
		"a lock": {
			fleet: &fleet{before: event(rolling.Blocked, "waiting for the fleet lock")},
			want:  " 50s web: web-0-f: first (50s so far); last seen: waiting for the fleet lock\n",
		},
		"a reboot": {
			fleet: &fleet{before: event(rolling.Rebooting, "waiting for it to reboot")},
			want:  " 50s web: web-0-f: first (50s so far); last seen: waiting for it to reboot\n",
		},
		"a hook": {
			fleet: &fleet{before: func(ctx context.Context, _ rolling.Member) error {
				fmt.Fprintln(StepOutput(ctx), "copying")
				return rolling.Sleep(ctx, time.Minute)
			}},
			want: " 50s web: web-0-f: first (50s so far); last seen: copying\n",
		},
		"a pause": {
			fleet: &fleet{}, tune: func(p *rolling.Policy) { p.Pause = 2 * time.Minute },
			want: " 50s web: pausing for another 1m1",
		},
		"a window": {
			fleet: &fleet{}, tune: func(p *rolling.Policy) { p.Windows = oneOClock; p.WhenClosed = rolling.Wait },
			want: "3575s web: waiting: no maintenance window is open, and the next opens on Saturday 2000-01-01 at 01:00 UTC\n",
		},
		"the budget": {
			fleet: &fleet{probe: func(m rolling.Member) rolling.Reading {
				if m.Slot == "1" && within(time.Minute) {
					return rolling.Reading{Health: rolling.Unknown, Detail: "no answer"}
				}
				return rolling.Reading{Health: rolling.Up}
			}},
			tune: func(p *rolling.Policy) { p.MaxSurge = 0; p.MaxUnavailable = 1 },
			want: " 50s web: waiting for web-1-0 (no answer)\n",
		},
		"a cloud outage": {
			fleet: &fleet{listing: func() error {
				if within(time.Minute) {
					return rolling.Classify(errors.New("503"), rolling.ErrRetrying)
				}
				return nil
			}},
			want: "(50s so far); last seen: cannot see the members: 503\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if log := c.fleet.roll(t, 2, c.tune); log.count(c.want) == 0 || log.count("a secret") > 0 {
				t.Errorf("want %q and no output of a probe in\n%s", c.want, log)
			}
		})
	}
}

func TestWaitsOutsideTheEngine(t *testing.T) {
	wantLog(t, record(t, func(ctx context.Context, sink *Sink) {
		sink.Write(rolling.Event{Type: rolling.Blocked, Message: "waiting for the lease"})
		time.Sleep(30 * time.Second)
		Phase(ctx, "reading the members")
		time.Sleep(30 * time.Second)
		Note(ctx, "waiting for the cloud: 503")
		time.Sleep(30 * time.Second)
		Phase(ctx, "preparing the rollout")
		sink.Write(rolling.Event{Type: rolling.StepStarted, Member: "api on a", Message: "pull api:2"})
		time.Sleep(30 * time.Second)
	}), `
  0s web: waiting for the lease
 25s web: starting (25s so far); last seen: waiting for the lease
 50s web: reading the members (20s so far)
 75s web: reading the members (45s so far); last seen: waiting for the cloud: 503
 90s web: api on a: pull api:2
100s web: preparing the rollout (10s so far); last seen: api on a: pull api:2
`)
}

func TestTheLogOfALargeFleetStaysShort(t *testing.T) {
	wide := func(p *rolling.Policy) { p.MaxSurge = 50; p.Interval = 10 * time.Second }
	t.Run("in a roll", func(t *testing.T) {
		log := (&fleet{boot: time.Minute}).roll(t, 200, wide)
		if len(log.lines) > 35 || log.count("web: 200 of 200 replaced, 200 serving\n") != 1 || log.count(" and 49 more: wait") == 0 {
			t.Errorf("got\n%s", log)
		}
	})
	t.Run("when all members fail their probes", func(t *testing.T) {
		f := &fleet{boot: time.Hour, probe: func(rolling.Member) rolling.Reading {
			return rolling.Reading{Health: rolling.Down, Detail: "no route"}
		}}
		log := f.roll(t, 200, wide)
		if len(log.lines) > 30 || log.count(": no route\n") != 10 || log.count("left out 190 more") != 1 || log.count("halting") == 0 {
			t.Errorf("got\n%s", log)
		}
	})
}

// Every diagnostic passes through Printable, and Terraform may wrap its lines before any word.
func TestPrintableTextHasNoCommandForARunner(t *testing.T) {
	for text, want := range map[string]string{
		"::error::a":                         ": :error::a",
		"log:\n  ::add-mask::a\n\t::debug::": "log:\n  : :add-mask::a\n\t: :debug::",
		"it said ::Echo::on ::group::a":      "it said : :Echo::on : :group::a",
		"\u00a0:\x00:stop-commands::a":       "\u00a0: :stop-commands::a",
		"a ##[error]b\n###vso[c]":            "a # #[error]b\n## #vso[c]",
		"::1 ::/0 ::ffff:10.0.0.1 std::map":  "::1 ::/0 ::ffff:10.0.0.1 std::map",
	} {
		if got := Printable(text); got != want || Printable(got) != got {
			t.Errorf("%q becomes %q and then %q, want %q", text, got, Printable(got), want)
		}
	}
}

func TestTheOutputOfAHook(t *testing.T) {
	long := strings.Repeat("word ", 90)
	for name, c := range map[string]struct{ writes, want []string }{
		"lines in pieces":       {[]string{"a", "b\n\nc\r", "\nd"}, []string{"ab", "c", "d"}},
		"a progress bar":        {[]string{"1%\r50%\r100%\r\n"}, []string{"100%"}},
		"colours":               {[]string{"\x1b[31mred\x1b[0m\n"}, []string{"red"}},
		"a revision stays":      {[]string{"at " + oldRevision}, []string{"at " + oldRevision}},
		"a runner's commands":   {[]string{"##[group]a ##vso[task.x]b #\x00#teamcity[c]"}, []string{"# #[group]a # #vso[task.x]b # #teamcity[c]"}},
		"no half of a password": {[]string{long + strings.Repeat("s3cret", 1000)}, []string{long + "..."}},
	} {
		t.Run(name, func(t *testing.T) {
			log := record(t, func(ctx context.Context, sink *Sink) {
				ctx, end := sink.printer.BeginStep(ctx, rolling.Member{Name: "m"}, "hook")
				defer end()
				output := StepOutput(ctx)
				for _, text := range c.writes {
					fmt.Fprint(output, text)
				}
				output.End()
				fmt.Fprintln(output, "from a child that the hook left running")
			})
			want := "web: m: hook | " + strings.Join(c.want, "\nweb: m: hook | ") + "\n"
			if got := strings.Join(log.lines, ""); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestTheOutputOfARolloutHookHasItsName(t *testing.T) {
	log := record(t, func(ctx context.Context, _ *Sink) {
		Phase(ctx, "probing the members")
		fmt.Fprintln(StepOutput(WithLabel(ctx, "before_rollout hook")), "migrated")
	})
	if got, want := strings.Join(log.lines, ""), "web: before_rollout hook | migrated\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheOutputOfHooksIsBounded(t *testing.T) {
	f := &fleet{before: func(ctx context.Context, _ rolling.Member) error {
		_, err := io.WriteString(StepOutput(ctx), strings.Repeat("y\n", 5000))
		return err
	}}
	log := f.roll(t, 12, nil)
	if log.count("web-0-f: first | y") != 100 || log.count("web-0-f: first has printed 100 lines; the rest is left out") != 1 {
		t.Errorf("one hook printed %d lines", log.count("web-0-f: first | y"))
	}
	if log.count(" | y") != 1000 || log.count("hooks have printed 1000 lines") != 1 || log.count("12 of 12 replaced") != 1 {
		t.Errorf("all hooks printed %d lines", log.count(" | y"))
	}
}

func TestAReleaseCountsEachWorkload(t *testing.T) {
	wantLog(t, record(t, func(ctx context.Context, sink *Sink) {
		for _, rollback := range []bool{false, true} {
			Workload(ctx, "api.service", rollback)
			sink.printer.SetStatus(rolling.Status{Done: 1, Total: 2, Result: "updated", Serving: 1, Probed: true, Left: 100 * time.Second})
			Phase(ctx, "finishing")
		}
	}), `
  0s web: api.service: 1 of 2 updated, 1 serving, about 2m left
  0s web: api.service: 1 of 2 rolled back, 1 serving, about 2m left
`)
}

func TestAStalledReaderHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, stalled := io.Pipe()
		sink := &Sink{printer: newPrinter("web", stalled)}
		began := time.Now()
		for range 2 * queueLength {
			sink.Write(rolling.Event{Type: rolling.RunStarted})
		}
		_ = sink.Close()
		sink.Write(rolling.Event{Type: rolling.RunFinished})
		if took := time.Since(began); took != flushTime {
			t.Errorf("it took %s", took)
		}
	})
}

func TestTheWordsOfALine(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{logLine(" ::add-mask::x"), ": :add-mask::x\n"},
		{logLine("a: [::1]:80 ## b\n::c"), "a: [::1]:80 ## b ::c\n"},
		{shortRevisions("0123456789ab, fedcba987654+89abcdef -> aaaaaaaaaaaa: x"), "0123456, fedcba9+89abcde -> aaaaaaa: x"},
		{shortRevisions("web-0123456789ab 123456789012.dkr.example"), "web-0123456789ab 123456789012.dkr.example"},
		{roughly(time.Second), "5s"},
		{roughly(41 * time.Second), "40s"},
		{roughly(58 * time.Second), "1m"},
		{roughly(10 * time.Minute), "10m"},
		{roughly(70 * time.Minute), "1h10m"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
