package rolling_test

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var allKinds = map[string]kind{"servers": servers, "hosts": hosts, "servers with units": serversWithUnits}

// simulateGates is [simulate] with windows, and a lock that is slow to come.
func simulateGates(k kind, seed uint64, tamper func(rolling.Policy) rolling.Policy) *world {
	l := life{world: newWorld(seed), tamper: tamper, server: "a"}
	l.kind = k
	if err := l.apply(config{size: 2 + l.random.IntN(5), revision: l.revision("v0"), policy: policy(0, 1)}, trial{}, nil); err != nil {
		l.breach("P4", "the first create failed: %v", err)
	}
	units := []string{"v0", "v1", "v2", "v3", "v4", "bad1", "flaky"}
	for range 4 {
		l.wear()
		c := l.draw(units[l.random.IntN(len(units))])
		conditions := l.randomTrial(c)
		if l.random.IntN(3) == 0 && c.revision != l.lastGood {
			conditions.doomed = strconv.Itoa(l.random.IntN(c.size + 1))
		}
		if c.irreversible = k == hosts && l.random.IntN(3) == 0; c.irreversible {
			c.policy.Rollback = false
		}
		c.policy.WhenClosed = []rolling.WhenClosed{rolling.Fail, rolling.Wait, rolling.Defer}[l.random.IntN(3)]
		_ = l.throughGates(c, conditions)
	}
	for _, m := range l.machines {
		m.expired, m.unreachable = m.expired || m.unreachable && k != hosts, m.unreachable && k != hosts
	}
	l.converge(l.draw("v5"))

	// A sound fleet gets there through any gates, if it may wait.
	c := l.draw("v6")
	c.size, c.policy.WhenClosed = l.size, rolling.Wait
	if err := l.throughGates(c, trial{}); err != nil {
		l.breach("P4", "a good release that may wait failed: %v", err)
	}
	return l.world
}

func (l *life) drawGates(calm bool) *gates {
	seconds := func(n int) time.Duration { return time.Duration(l.random.IntN(n)) * time.Second }
	slowest := []int{1, 10, 40}[l.random.IntN(3)]
	g := &gates{held: map[string]bool{}, lockTime: func() time.Duration { return seconds(slowest) }}
	if !calm {
		g.lockFailureRate = 0.05
	}
	if l.random.IntN(4) > 0 {
		now := time.Now()
		g.spans = []span{{now.Add(seconds(60) - 50*time.Second), 30*time.Second + seconds(60)}, {now.Add(10 * time.Minute), 12 * time.Hour}}
	}
	return g
}

// throughGates applies once, and checks how the run ends.
func (l *life) throughGates(c config, conditions trial) error {
	conditions.gates, conditions.leaving = l.drawGates(conditions.calm()), map[string]bool{}
	c.policy.Windows = daily(conditions.gates.spans)
	sound := len(l.serves()) == l.size && len(l.machines) == l.size && c.size == l.size &&
		l.count(func(m *machine) bool { return !m.downAt.IsZero() || m.expired || m.claim != rolling.Running }) == 0
	err := l.apply(c, conditions, l.tamper)
	if len(l.gates.held) > 0 {
		l.breach("retract", "%d members still have the lock", len(l.gates.held))
	}
	calm := conditions.calm() && l.mishaps == 0 && !isFlaky(c.revision)
	if errors.Is(err, rolling.ErrBlocked) && calm && sound && !c.policy.KeepFailed && !c.irreversible {
		l.breach("P8", "nothing but the release is wrong, and yet: %v", err)
	}
	if _, closed := errors.AsType[*rolling.Closed](err); !closed {
		return err
	}
	if c.policy.WhenClosed == rolling.Wait || !l.gates.closed() {
		l.breach("window", "the run gave up, though it could have waited or gone on: %v", err)
	}
	if calm && len(l.machines) < c.size+c.policy.MaxSurge {
		l.checkRefilled()
	}
	if _, deferred := c.policy.Deferred(err); deferred {
		l.size = c.size
		for _, m := range l.machines {
			if m.touched && m.marked() && !m.seemsServing() && slices.Contains(l.want.Slots, m.slot) {
				l.breach("P3", "deferred with success, but %s@%s is not serving", m.slot, m.revision)
			}
		}
	}
	return err
}

func (l *life) checkRefilled() {
	for slot, goal := range l.scope.Goals {
		if goal.Aim == rolling.Fill && l.count(func(m *machine) bool { return m.slot == slot && m.marked() }) == 0 {
			l.breach("window", "slot %s is left empty for a window", slot)
		}
	}
}

func TestGatesKeepThePromises(t *testing.T) {
	t.Parallel()
	for name, k := range allKinds {
		t.Run(name, func(t *testing.T) {
			runSeeds(t, *seeds/5, func(seed uint64) *world { return simulateGates(k, seed, nil) })
		})
	}
}

func TestSimulationCatchesABrokenWindow(t *testing.T) {
	for promise, tamper := range map[string]func(rolling.Policy) rolling.Policy{
		"disrupted while closed": func(p rolling.Policy) rolling.Policy {
			p.Windows = slices.Clone(p.Windows)
			for i := range p.Windows {
				p.Windows[i].Length += 5 * time.Second
			}
			return p
		},
		"could have waited": func(p rolling.Policy) rolling.Policy { p.WhenClosed = rolling.Fail; return p },
	} {
		for name, k := range allKinds {
			t.Run(name+"/"+promise, func(t *testing.T) {
				demandBreach(t, promise, func(seed uint64) *world { return simulateGates(k, seed, tamper) })
			})
		}
	}
}

func TestRoomGoesToTheSlotThatGaveItUp(t *testing.T) {
	waiting := rolling.Member{ID: "a", Slot: "0", Revision: "v1", State: rolling.Ready, Health: rolling.Up}
	fill := rolling.Goal{Aim: rolling.Fill, Revision: "v2"}
	actions := rolling.Plan(rolling.Input{
		Want:   rolling.Desired{Slots: []string{"0", "1"}, Revision: "v2"},
		Scope:  rolling.Scope{Goals: map[string]rolling.Goal{"0": fill, "1": fill}},
		Policy: policy(0, 2), Members: []rolling.Member{waiting}, InFlight: []rolling.Action{{Verb: rolling.Remove, Member: waiting}},
	}).Actions
	if len(actions) != 1 || actions[0].Verb != rolling.Create || actions[0].Member.Slot != "1" {
		t.Errorf("got %+v, want a member for slot 1", actions)
	}
}

// A window that closes can leave a slot with an updated member and its replacement, and both can fail.
func TestASlotWithTwoFailedMembersIsBuiltFromTheLastGoodRevision(t *testing.T) {
	updated := rolling.Member{ID: "a", Slot: "0", Revision: "a.v2", State: rolling.Ready, Health: rolling.Down}
	before, created := updated, updated
	before.Revision, created.ID = "a.v1", "b"
	updated.State, updated.Health = rolling.Unproven, rolling.Unknown
	actions := rolling.Plan(rolling.Input{
		Want:   rolling.Desired{Slots: []string{"0"}, Revision: "a.v2", LastGood: "a.v0", InPlace: config{policy: policy(2, 1)}.unitMethod},
		Scope:  rolling.Scope{Goals: map[string]rolling.Goal{"0": {Aim: rolling.Fill, Revision: "a.v2"}}},
		Policy: policy(2, 1), Members: []rolling.Member{updated, created},
		Outcomes: []rolling.Outcome{
			{Action: rolling.Action{Verb: rolling.Update, Member: updated, From: before}, Err: rolling.ErrUnhealthy},
			{Action: rolling.Action{Verb: rolling.Create, Member: created}, Err: rolling.ErrUnhealthy},
		},
	}).Actions
	builds := slices.IndexFunc(actions, func(a rolling.Action) bool { return a.Verb != rolling.Remove })
	if builds < 0 || actions[builds].Member.Revision != "a.v0" {
		t.Errorf("got %+v, want the slot to get a.v0", actions)
	}
}
