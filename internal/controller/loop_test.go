package controller

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate/fleetlock"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

const (
	testID       = "web"
	testInterval = 5 * time.Second
)

// memoryFleet is a group of three servers in memory, and its own driver. A server's id is also its name.
type memoryFleet struct {
	mu      sync.Mutex
	members map[string]rolling.Member
	// failing holds the ids of the servers that fail their probes.
	failing map[string]bool
	// creates holds when each server was asked for.
	creates []time.Time
	faults  faults
}

type faults struct {
	// boot is the error of every new server.
	boot error
	// listTime is how long a run waits for each listing, and removeTime for each removal.
	listTime, removeTime time.Duration
}

func (f *memoryFleet) change(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *memoryFleet) list() (members []rolling.Member, current faults) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.members)), f.faults
}

func (f *memoryFleet) Examine(ctx context.Context) (published.Finding, error) {
	members, _ := f.list()
	found := published.Finding{
		Want:      rolling.Desired{Slots: []string{"0", "1", "2"}},
		Members:   members,
		Revisions: map[string]string{"0": "v1", "1": "v1", "2": "v1"},
		Buildable: func(string) error { return nil },
		Spared:    map[string]string{},
	}
	return found, found.Probe(ctx, f)
}

func (f *memoryFleet) Repair(
	ctx context.Context, _ *published.Session, _ func(rolling.Event), decide func(published.Finding) *published.Repair,
) error {
	found, err := f.Examine(ctx)
	if err != nil {
		return err
	}
	if repair := decide(found); repair != nil {
		return repair.Run(ctx, f)
	}
	return nil
}

func (f *memoryFleet) Observe(ctx context.Context) ([]rolling.Member, error) {
	_, faults := f.list()
	err := rolling.Sleep(ctx, faults.listTime)
	members, _ := f.list()
	return members, err
}

func (f *memoryFleet) Name(m rolling.Member) string { return m.ID }

func (f *memoryFleet) GoesLast(context.Context, rolling.Member, rolling.LastCommand) (bool, error) {
	return false, nil
}

func (f *memoryFleet) Evidence(context.Context, rolling.Member) []rolling.LogExcerpt { return nil }

func (f *memoryFleet) Probe(_ context.Context, m rolling.Member) rolling.Reading {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failing[m.ID] {
		return rolling.Reading{Health: rolling.Down, Detail: "connection refused"}
	}
	return rolling.Reading{Health: rolling.Up}
}

func (f *memoryFleet) Steps(a rolling.Action) []rolling.Step {
	m := a.Member
	_, faults := f.list()
	return []rolling.Step{{Name: string(a.Verb), Do: func(ctx context.Context) error {
		switch a.Verb {
		case rolling.Create:
			m.State = rolling.Ready
			m.ReadyAt = time.Now()
			if faults.boot != nil {
				m.State = rolling.Broken
			}
			f.change(func() {
				f.members[m.ID] = m
				f.creates = append(f.creates, time.Now())
			})
			return faults.boot
		case rolling.Remove:
			m.State = rolling.Deleting
			f.change(func() { f.members[m.ID] = m })
			if err := rolling.Sleep(ctx, faults.removeTime); err != nil {
				return err
			}
			f.change(func() { delete(f.members, m.ID) })
			return nil
		default:
			return errors.New("no repair in these tests needs this action")
		}
	}}}
}

// readyIn returns the ids of the slot's ready servers.
func (f *memoryFleet) readyIn(slot string) (ids []string) {
	members, _ := f.list()
	for _, m := range members {
		if m.Slot == slot && m.State == rolling.Ready {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// loop is a running controller, with a store in a directory that publishes one memoryFleet.
type loop struct {
	*memoryFleet
	t          *testing.T
	controller *Controller
}

// withLoop calls test on a fake clock, just after the controller's first pass.
func withLoop(t *testing.T, test func(*loop)) {
	synctest.Test(t, func(t *testing.T) {
		s, err := store.Open(t.Context(), store.Config{URL: "file://" + t.TempDir()})
		if err != nil {
			t.Fatal(err)
		}
		entry := &published.Entry{
			Kind:  published.Group,
			Phase: published.Settled,
			Spec:  json.RawMessage("{}"),
			Slots: map[string]string{"0": "v1", "1": "v1", "2": "v1"},
			Rules: published.Rules{MaxSurge: 1, Interval: time.Second, Timeout: 4 * testInterval},
		}
		if err := published.Entries.Swap(t.Context(), s, store.Record[published.Entry]{Name: testID}, entry); err != nil {
			t.Fatal(err)
		}
		fleet := &memoryFleet{members: map[string]rolling.Member{}, failing: map[string]bool{}}
		for slot := range entry.Slots {
			id := "old-" + slot
			fleet.members[id] = rolling.Member{ID: id, Name: id, Slot: slot, Revision: "v1", State: rolling.Ready, ReadyAt: time.Now()}
		}
		c := New(Config{Store: s, Interval: testInterval, Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
		c.open = func(context.Context, string, *published.Entry) (published.Fleet, error) { return fleet, nil }

		stop := new(actors).startController(t.Context(), c)
		defer func() {
			stop()
			if err := s.Close(); err != nil {
				t.Error(err)
			}
		}()
		time.Sleep(testInterval / 2)
		test(&loop{memoryFleet: fleet, t: t, controller: c})
	})
}

func (l *loop) wait(passes time.Duration) { time.Sleep(passes * testInterval) }

func (l *loop) wantMetrics(lines ...string) {
	l.t.Helper()
	reply := httptest.NewRecorder()
	request := httptest.NewRequestWithContext(l.t.Context(), http.MethodGet, "/metrics", nil)
	l.controller.Handler(fleetlock.Server{}).ServeHTTP(reply, request)
	for _, line := range lines {
		if !strings.Contains(reply.Body.String(), line+"\n") {
			l.t.Errorf("the metrics lack %s", line)
		}
	}
}

// wantReplaced demands that the slot has one ready server, which is not the given one.
func (l *loop) wantReplaced(slot, old string) {
	l.t.Helper()
	if ids := l.readyIn(slot); len(ids) != 1 || ids[0] == old {
		l.t.Fatalf("slot %s has the ready servers %q; want one in place of %s", slot, ids, old)
	}
}

func (l *loop) status() published.Status {
	l.t.Helper()
	record, err := published.Statuses.Get(l.t.Context(), l.controller.Store, testID)
	if err != nil || record.Value == nil {
		l.t.Fatalf("the store has no status: %v", err)
	}
	return *record.Value
}

func TestTheLoopReplacesAMemberThatKeepsFailing(t *testing.T) {
	withLoop(t, func(l *loop) {
		l.change(func() { l.failing["old-1"] = true })
		l.wait(4)
		if got := l.status().Members[1]; got.Name != "old-1" || got.Health != rolling.Down {
			l.t.Errorf("before the timeout, slot 1 is %+v; want old-1, down", got)
		}
		l.wantMetrics(`rolling_repairs_total{result="succeeded"} 0`)

		l.wait(2)
		l.wantReplaced("1", "old-1")
		rows := l.status().Members
		if len(rows) != 3 || rows[0].Name != "old-0" || rows[1].Health != rolling.Up || rows[2].Name != "old-2" {
			l.t.Errorf("after the repair, the status has %+v", rows)
		}
		l.wantMetrics(`rolling_repairs_total{result="succeeded"} 1`, `rolling_leader 1`)
		history, err := published.Histories.Get(l.t.Context(), l.controller.Store, testID)
		if err != nil || history.Value == nil || (*history.Value)[0].Message != "repairing slot 1" {
			l.t.Errorf("the history is %+v, with the error %v", history.Value, err)
		}
	})
}

func TestTheLoopBacksOffAfterAFailedRepair(t *testing.T) {
	withLoop(t, func(l *loop) {
		l.change(func() {
			l.faults.boot = errors.New("no bootable device")
			delete(l.members, "old-1")
		})
		l.wait(16)
		var gaps []time.Duration
		l.change(func() {
			for i := 1; i < len(l.creates); i++ {
				gaps = append(gaps, l.creates[i].Sub(l.creates[i-1]))
			}
			l.faults.boot = nil
		})
		if want := []time.Duration{2 * testInterval, 4 * testInterval, 8 * testInterval}; !slices.Equal(gaps, want) {
			l.t.Errorf("the waits between attempts are %v; want %v", gaps, want)
		}
		if note := l.status().Note; !strings.Contains(note, "slot 1 failed") || !strings.Contains(note, "no bootable device") {
			l.t.Errorf("the status has the note %q", note)
		}
		const attention = `rolling_needs_attention{id="web",kind="group",name=""} `
		l.wantMetrics(`rolling_repairs_total{result="failed"} 4`, attention+"1")

		l.wait(16)
		l.wantReplaced("1", "old-1")
		l.wantMetrics(`rolling_repairs_total{result="succeeded"} 1`, attention+"0")
	})
}

func TestASlowRepairIsNotRestartedForItsOwnSlot(t *testing.T) {
	for name, c := range map[string]struct {
		faults faults
		result string
	}{
		"a slow listing":                    {faults{listTime: 3 * testInterval}, "succeeded"},
		"a slow removal of a failed server": {faults{boot: errors.New("no bootable device"), removeTime: 11 * testInterval}, "failed"},
	} {
		t.Run(name, func(t *testing.T) {
			withLoop(t, func(l *loop) {
				l.change(func() {
					l.faults = c.faults
					delete(l.members, "old-1")
				})
				l.wait(13)
				l.wantMetrics(`rolling_repairs_total{result="interrupted"} 0`, `rolling_repairs_total{result="`+c.result+`"} 1`)
			})
		})
	}
}

func TestARepairThatWaitsIsRestartedForANewLoss(t *testing.T) {
	for name, slot := range map[string]string{"in another slot": "1", "in the slot that it has filled": "0"} {
		t.Run(name, func(t *testing.T) {
			withLoop(t, func(l *loop) {
				l.change(func() {
					l.faults.removeTime = time.Hour
					l.members["old-0"] = rolling.Member{ID: "old-0", Name: "old-0", Slot: "0", Revision: "v1", State: rolling.Broken}
				})
				l.wait(3)
				l.wantReplaced("0", "old-0")
				lost := l.readyIn(slot)[0]
				l.change(func() { delete(l.members, lost) })
				l.wait(8)
				l.wantReplaced(slot, lost)
			})
		})
	}
}
