package rolling_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const (
	zoneCount = 3
	// answerTime is how long the command of last takes.
	answerTime = 100 * time.Millisecond
)

var (
	isLeader    = rolling.LastCommand{Run: "is-leader"}
	errNoAnswer = errors.New("the command did not finish")
)

func zoneOf(slot string) string {
	index, _ := strconv.Atoi(slot)
	return "zone-" + strconv.Itoa(index%zoneCount)
}

// order is the truth about one run's leaders, and the work that the run has in flight.
type order struct {
	leaders []string
	// moves is set if an election may follow any proof.
	moves       bool
	electionDue bool
	// silent is a slot for which the command never answers, and flakiness how often it fails for any other.
	silent    string
	flakiness float64
	// working counts the actions in flight that change what serves, by slot.
	working map[string]int
	// begun lists the slots whose healthy members have been begun, in order, and begunAsLeader those of them that led.
	begun         []string
	begunAsLeader map[string]bool
	questions     int
}

func newOrder(leaders ...string) *order {
	return &order{leaders: leaders, working: map[string]int{}, begunAsLeader: map[string]bool{}}
}

func (o *order) hear(e rolling.Event) {
	if o == nil || e.Action == rolling.Adjust || e.Action == "" {
		return
	}
	ends := []rolling.EventType{rolling.ActionFinished, rolling.ActionFailed, rolling.ActionCalledOff}
	switch {
	case e.Type == rolling.ActionStarted:
		o.working[e.Slot]++
	case slices.Contains(ends, e.Type):
		o.working[e.Slot] = max(0, o.working[e.Slot]-1)
		o.electionDue = o.moves
	}
}

// elect moves the leadership after an action has ended, as a restart may. The election is held when
// the next question is put, so that every answer is still true when the run acts on it.
func (w *world) elect() {
	if o := w.order; o.electionDue {
		o.electionDue = false
		o.leaders = []string{strconv.Itoa(w.random.IntN(len(w.want.Slots) + 1))}
		w.log = append(w.log, "the leader is now "+o.leaders[0])
	}
}

func (w *world) GoesLast(ctx context.Context, m rolling.Member, _ rolling.LastCommand) (bool, error) {
	w.mu.Lock()
	w.elect()
	w.mu.Unlock()
	if err := rolling.Sleep(ctx, answerTime); err != nil {
		return false, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	o := w.order
	o.questions++
	if m.Slot == o.silent || w.random.Float64() < o.flakiness {
		return false, errNoAnswer
	}
	return slices.Contains(o.leaders, m.Slot), nil
}

// beginsHealthyMember reports the first action of the replacement of a member that serves.
func (w *world) beginsHealthyMember(a rolling.Action) bool {
	switch {
	case w.scope.Goals[a.Member.Slot].Aim != rolling.Fill || a.Trial:
		return false
	case a.Verb == rolling.Create:
		serves := w.count(func(m *machine) bool { return m.slot == a.Member.Slot && m.sound() }) > 0
		return strings.HasPrefix(a.Reason, "replaces") && serves && !w.cutOff
	case a.Verb == rolling.Update:
		return a.From.State == rolling.Ready && a.From.Health == rolling.Up
	default:
		return a.Verb == rolling.Remove && a.Successor != "" && a.Member.State == rolling.Ready && a.Member.Health == rolling.Up &&
			a.Reason != "its slot is doubled" && a.Reason != "it failed"
	}
}

// checkOrder holds an action against one_zone_at_a_time and last, at the moment it is chosen.
func (w *world) checkOrder(a rolling.Action) {
	o, slot := w.order, a.Member.Slot
	if o == nil || !w.beginsHealthyMember(a) {
		return
	}
	for other, actions := range o.working {
		if w.policy.OneZoneAtATime && actions > 0 && zoneOf(other) != zoneOf(slot) && slices.Contains(w.want.Slots, other) {
			w.breach("zone", "slot %s is begun while slot %s is in work", slot, other)
		}
	}
	if a.Undo {
		return
	}
	o.begun = append(o.begun, slot)
	if w.policy.Last.Run == "" {
		return
	}
	if slot == o.silent {
		w.breach("last", "slot %s is begun with no answer", slot)
	}
	if slices.Contains(o.leaders, slot) {
		w.checkLeaderIsLast(slot)
	}
}

func (w *world) checkLeaderIsLast(leader string) {
	o := w.order
	o.begunAsLeader[leader] = true
	for slot, goal := range w.scope.Goals {
		if slices.Contains(o.leaders, slot) || o.begunAsLeader[slot] || goal.Aim != rolling.Fill {
			continue
		}
		waits := w.count(func(m *machine) bool { return m.slot == slot && m.sound() && m.revision != goal.Revision }) > 0
		if o.working[slot] > 0 || (waits && slot != w.stuckSlot && w.undisturbed()) {
			w.breach("last", "the leader %s is begun before slot %s has finished", leader, slot)
		}
	}
}

// simulateOrder takes a fleet with zones and a leader through troubled applies.
func simulateOrder(seed uint64, tamper func(rolling.Policy) rolling.Policy) *world {
	l := life{world: newWorld(seed), tamper: tamper, server: "a"}
	l.kind = []kind{servers, hosts, serversWithUnits}[seed%3]
	if err := l.apply(config{size: 2 + l.random.IntN(7), revision: l.revision("v0"), policy: policy(0, 1)}, trial{}, nil); err != nil {
		l.breach("P4", "the first create failed: %v", err)
	}
	units := []string{"v1", "v2", "v3", "v4", "bad"}
	for range 4 {
		c := l.draw(units[l.random.IntN(len(units))])
		if l.kind == servers {
			c.revision = strings.ReplaceAll(c.revision, ".", "-")
		}
		c.policy.OneZoneAtATime = l.random.IntN(3) > 0
		if !c.policy.OneZoneAtATime || l.random.IntN(2) == 0 {
			c.policy.Last = isLeader
		}
		conditions := trial{}
		if l.random.IntN(3) == 0 {
			conditions = l.randomTrial(c)
		}
		conditions.order = l.randomOrder(c)
		l.orderedRelease(c, conditions)
		time.Sleep(time.Minute)
	}
	return l.world
}

func (l *life) randomOrder(c config) *order {
	r := l.random
	o := newOrder()
	for range r.IntN(3) {
		o.leaders = append(o.leaders, strconv.Itoa(r.IntN(c.size+1)))
	}
	o.moves = r.IntN(2) == 0
	o.flakiness = float64(r.IntN(2)) / 10
	if r.IntN(8) == 0 && c.policy.Last.Run != "" {
		o.silent = strconv.Itoa(r.IntN(c.size + 1))
	}
	return o
}

// orderedRelease applies once. The order must not keep a good release of a sound fleet from succeeding.
func (l *life) orderedRelease(c config, conditions trial) {
	sound := c.size == l.size && len(l.machines) == l.size && l.count((*machine).sound) == l.size
	err := l.apply(c, conditions, l.tamper)
	o := conditions.order
	if !sound || !conditions.calm() || isBad(c.revision) {
		return
	}
	failure, failed := errors.AsType[*rolling.Failure](err)
	switch {
	case failed && o.silent == "":
		l.breach("P4", "a good release of a sound fleet failed: %v", err)
	case failed && (failure.RolledBack || !strings.Contains(err.Error(), errNoAnswer.Error())):
		l.breach("P11", "a command with no answer gave %v, rolled back: %v", err, failure.RolledBack)
	}
	if c.policy.OneZoneAtATime && c.policy.Last.Run == "" {
		zones := make([]string, len(o.begun))
		for i, slot := range o.begun {
			zones[i] = zoneOf(slot)
		}
		if !slices.IsSorted(zones) {
			l.breach("zone", "a zone was begun before the zone before it had finished: slots %v", o.begun)
		}
	}
}

func TestZonesAndLeadersKeepThePromises(t *testing.T) {
	t.Parallel()
	runSeeds(t, *seeds/2, func(seed uint64) *world { return simulateOrder(seed, nil) })
}

func TestSimulationCatchesABrokenOrder(t *testing.T) {
	for promise, tamper := range map[string]func(rolling.Policy) rolling.Policy{
		"zone: slot":       func(p rolling.Policy) rolling.Policy { p.OneZoneAtATime = false; return p },
		"last: the leader": func(p rolling.Policy) rolling.Policy { p.Last.Run = ""; return p },
	} {
		t.Run(promise, func(t *testing.T) {
			demandBreach(t, promise, func(seed uint64) *world { return simulateOrder(seed, tamper) })
		})
	}
}

func TestTheOrderOfHosts(t *testing.T) {
	for name, test := range map[string]struct {
		leaders      []string
		down, silent string
		zones        bool
		// want lists the healthy hosts in the order in which they are begun.
		want string
	}{
		"the leader goes last":                   {leaders: []string{"1"}, want: "0 2 3 4 5 1"},
		"several go last":                        {leaders: []string{"0", "2"}, want: "1 3 4 5 0 2"},
		"a leader that is down goes first":       {leaders: []string{"3"}, down: "3", want: "0 1 2 4 5"},
		"only the leader waits for a silent one": {leaders: []string{"0"}, silent: "2", want: "1 3 4 5"},
		"zones go in turn":                       {zones: true, want: "0 3 1 4 2 5"},
		"the leader goes after every zone":       {zones: true, leaders: []string{"0"}, want: "3 1 4 2 5 0"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(1)
				w.kind = hosts
				c := config{size: 6, revision: "v1", policy: policy(0, 1)}
				if err := w.apply(c, trial{}, nil); err != nil {
					t.Fatal(err)
				}
				if m := w.machines[test.down]; m != nil {
					m.downAt = time.Now()
				}
				c.revision = "v2"
				c.policy.Last, c.policy.OneZoneAtATime = isLeader, test.zones
				o := newOrder(test.leaders...)
				o.silent = test.silent
				err := w.apply(c, trial{order: o}, nil)
				got := strings.Join(o.begun, " ")
				if got != test.want || len(w.breaches) > 0 || errors.Is(err, rolling.ErrBlocked) != (test.silent != "") {
					t.Fatalf("began %s, want %s; error: %v\n%s", got, test.want, err, strings.Join(w.log, "\n"))
				}
				if most := 2 * c.size; test.silent == "" && o.questions > most {
					t.Errorf("the command ran %d times, want at most %d", o.questions, most)
				}
			})
		})
	}
}
