package rolling_test

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// simulateWatch takes a fleet through releases that have an alarm, a bake and an operator.
func simulateWatch(seed uint64, tamper func(rolling.Policy) rolling.Policy) *world {
	l := life{world: newWorld(seed), tamper: tamper, server: "a"}
	l.kind = []kind{servers, hosts, serversWithUnits}[seed%3]
	if err := l.apply(config{size: 1 + l.random.IntN(5), revision: l.revision("v0"), policy: policy(0, 1)}, trial{}, nil); err != nil {
		l.breach("P4", "the first create failed: %v", err)
	}
	units := []string{"v1", "v2", "v3", "harm1", "harm2", "bad"}
	var c config
	for round := range 4 {
		if round == 0 || l.random.IntN(3) > 0 {
			c = l.drawWatched(units[l.random.IntN(len(units))])
		}
		conditions := trial{}
		if l.random.IntN(3) == 0 {
			conditions = l.randomTrial(c)
		}
		conditions.watch = l.randomWatch()
		l.watchedRelease(c, conditions)
		time.Sleep(time.Minute)
	}

	// An alarm that fires all the time stops neither the revert nor the destroy.
	c = l.drawWatched("")
	c.revision, c.standing.Good = l.lastGood, true
	c.policy.Alarms = []rolling.Alarm{{Read: alwaysFires}}
	l.converge(c)
	c = config{policy: policy(0, 1)}
	c.policy.Alarms = []rolling.Alarm{{Read: alwaysFires}}
	if err := l.apply(c, trial{}, nil); err != nil || len(l.machines) > 0 {
		l.breach("P8", "destroy left %d members: %v", len(l.machines), err)
	}
	return l.world
}

func (l *life) drawWatched(unit string) config {
	c := l.draw(unit)
	c.size, c.imported = max(1, c.size), false
	c.policy.BakeTime = time.Duration(l.random.IntN(3)) * 10 * time.Second
	if c.policy.BakeTime == 0 || l.random.IntN(5) > 0 {
		c.policy.Alarms = []rolling.Alarm{l.alarm()}
	}
	return c
}

func (l *life) randomWatch() *watch {
	r := l.random
	seconds := func(most int) time.Duration { return time.Duration(1+r.IntN(most)) * time.Second }
	sometimes := func() period {
		from := seconds(40)
		switch r.IntN(10) {
		case 0:
			return period{0, from}
		case 1, 2:
			return period{from, from + seconds(60)}
		default:
			return period{}
		}
	}
	w := &watch{harmDelay: seconds(30) - time.Second, blind: sometimes(), serverDown: r.IntN(2) == 0}
	if r.IntN(2) == 0 {
		w.incident = sometimes()
	}
	if paused := sometimes(); paused.from > 0 {
		w.paused = paused
	}
	if r.IntN(6) == 0 {
		w.abortAt, w.then = seconds(50), []rolling.Consequence{rolling.Halt, rolling.RollBack}[r.IntN(2)]
	}
	return w
}

// watchedRelease applies once, and checks what an alarm or an abort leaves of a sound fleet.
func (l *life) watchedRelease(c config, conditions trial) {
	before := l.serves()
	c.standing.Good = c.revision == l.lastGood
	c.standing.Unbaked = slices.Contains(slices.Collect(maps.Values(before)), c.revision)
	sound := c.size == l.size && len(l.machines) == l.size && l.count((*machine).sound) == l.size
	err := l.apply(c, conditions, l.tamper)
	failure, failed := errors.AsType[*rolling.Failure](err)
	if !failed || !sound || !conditions.calm() || isBad(c.revision) {
		return
	}
	if l.scope.Watch == rolling.Unwatched && !errors.Is(err, errAborted) {
		l.breach("alarm", "a revert has failed: %v", err)
	}
	after := l.serves()
	// An earlier failure can leave a member beyond the size, in place of a wanted slot's. A stop may fill that slot, and keep the member.
	most := l.size
	for slot := range before {
		if !slices.Contains(l.want.Slots, slot) {
			most++
		}
	}
	if len(after) < l.size || len(after) > most || len(l.machines) != len(after) {
		l.breach("P8", "a stop left %d members, of which %v serve", len(l.machines), after)
	}

	noData := errors.Is(err, rolling.ErrAlarmUnreadable) && !conditions.watch.serverDown
	mustRollBack := c.policy.Rollback && (noData || errors.Is(err, rolling.ErrAlarmFired))
	if errors.Is(err, errAborted) {
		mustRollBack = conditions.watch.then == rolling.RollBack
	}
	if errors.Is(err, rolling.ErrNotBegun) {
		mustRollBack = false
		for slot, revision := range before {
			if after[slot] != revision {
				l.breach("alarm", "a release that was not begun took %v to %v", before, after)
			}
		}
	}
	if failure.RolledBack != mustRollBack {
		l.breach("P11", "rolled back: %v, after %v", failure.RolledBack, err)
	}
	for slot, goal := range l.scope.Goals {
		surplusStays := goal.Aim == rolling.Vacate && after[slot] != ""
		if mustRollBack && (goal.MayReplace() || surplusStays) && after[slot] != l.want.LastGood {
			l.breach("P8", "a rollback took %v to %v", before, after)
		}
	}
}

func TestAlarmsAndOperatorsKeepThePromises(t *testing.T) {
	t.Parallel()
	runSeeds(t, *seeds/2, func(seed uint64) *world { return simulateWatch(seed, nil) })
}

func TestSimulationCatchesAnUnwatchedRelease(t *testing.T) {
	for promise, tamper := range map[string]func(rolling.Policy) rolling.Policy{
		"alarm: ":        func(p rolling.Policy) rolling.Policy { p.Alarms = nil; return p },
		"bake: ":         func(p rolling.Policy) rolling.Policy { p.BakeTime /= 2; return p },
		"P11: rolled ba": func(p rolling.Policy) rolling.Policy { p.Rollback = false; return p },
	} {
		t.Run(promise, func(t *testing.T) {
			demandBreach(t, promise, func(seed uint64) *world { return simulateWatch(seed, tamper) })
		})
	}
}
