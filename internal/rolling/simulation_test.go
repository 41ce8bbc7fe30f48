package rolling_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var seeds = flag.Uint64("seeds", 300, "how many seeds the simulation runs")

// config is what a user would write.
type config struct {
	size     int
	revision string
	policy   rolling.Policy
	repair   bool
	// seamless is set when the units change with no restart.
	seamless bool
	// imported is set when the last good revision is not stored.
	imported bool
	// irreversible is set when hosts have no way back.
	irreversible bool
	standing     rolling.Standing
}

func policy(surge, unavailable int) rolling.Policy {
	return rolling.Policy{
		MaxSurge: surge, MaxUnavailable: unavailable, Canary: 1, UpdateLimit: 1000,
		Interval: interval, MinHealthy: minHealthy, Timeout: timeout,
	}
}

// survey does what refresh and plan do.
func (w *world) survey(c config) (rolling.Desired, rolling.Scope) {
	want := rolling.Desired{Revision: c.revision, LastGood: w.lastGood, New: map[string]bool{}}
	for i := range c.size {
		want.Slots = append(want.Slots, strconv.Itoa(i))
		if i >= w.size {
			want.New[strconv.Itoa(i)] = true
		}
	}
	members := w.members()
	for i, m := range members {
		if reading := w.reading(w.machines[m.ID], w.unchecked); c.repair && m.State == rolling.Ready && reading.Health == rolling.Down {
			members[i].Health, members[i].StatusOnly = rolling.Down, reading.StatusOnly
		}
	}
	want = w.inPlace(want, c)
	members = w.listed(want, members)
	return want, rolling.Survey(want, members, c.policy).Watched(want, members, c.policy, c.standing)
}

func (w *world) plan(c config) {
	for _, m := range w.machines {
		// A refresh finds a member that is out of its pool, and by now its mark can be written.
		if m.drained && m.marked() {
			m.readyAt, m.leaving = time.Time{}, true
		}
	}
	w.want, w.scope = w.survey(c)
	w.policy, w.begun = c.policy, map[string]bool{}
	w.inPlaceOnly = w.foreseesOnlyUpdates()
	w.skipUnreachable()
	w.openLedger()
}

// apply plans and runs once. The runner gets the policy that tamper returns.
func (w *world) apply(c config, conditions trial, tamper func(rolling.Policy) rolling.Policy) error {
	ctx, kill := context.WithTimeout(context.Background(), 24*time.Hour)
	defer kill()
	w.trial = conditions
	w.plan(c)
	w.kill = kill
	if w.bootTime == nil {
		w.bootTime = func() time.Duration { return time.Duration(w.random.Int64N(int64(8 * time.Second))) }
	}
	for _, m := range w.machines {
		m.touched = false
	}
	started := time.Now()
	if len(w.breaches) == 0 {
		w.log = []string{fmt.Sprintf("%+v", c), fmt.Sprintf("last good %s of size %d, cut off %v, doomed %q", w.lastGood, w.size, w.cutOff, w.doomed)}
		w.log = append(w.log, fmt.Sprintf("unchecked %v, outage of %s after %s, stuck %q, locked %v, hook %s, walled %v",
			w.unchecked, w.outage.length, max(0, w.outage.from.Sub(started)), w.stuckSlot, w.locked, w.hookTime, w.walledSlots))
		for _, m := range w.members() {
			w.log = append(w.log, fmt.Sprintf("%s@%s is %s, healthy %v, expired %v, claim %q, leaving %v, drift %d",
				m.Slot, m.Revision, m.State, w.machines[m.ID].healthy(started), m.MustReplace, m.Claim, m.Leaving, m.Drift))
		}
	}
	runner := rolling.Runner{Driver: w, Want: w.want, Scope: w.scope, Policy: c.policy, Events: func(e rolling.Event) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.gates.hear(e)
		w.undoing = w.undoing || e.Type == rolling.Stopping
		w.noteActionEnd(e)
		w.order.hear(e)
		if e.Type != rolling.StepStarted {
			w.log = append(w.log, fmt.Sprintf("%5.1fs %-8s %s", e.Time.Sub(started).Seconds(), e.Member, e.Message))
		}
	}}
	if tamper != nil {
		runner.Policy = tamper(c.policy)
	}
	runner.Steering = w.steer(ctx)
	statuses := &statusLog{}
	err := runner.Run(rolling.WithObserver(ctx, statuses))
	w.checkStatuses(statuses.all, err)
	if err == nil {
		w.checkBaked()
	}
	if err == nil && w.kind == hosts {
		if w.gates != nil {
			// Hosts are answered for until their own run ends, and gates can make the next one long.
			w.checkTouched()
			for _, m := range w.machines {
				m.touched = false
			}
		}
		err = w.takeOff(ctx, runner)
	}
	if time.Since(started) >= 24*time.Hour {
		w.breach("P4", "the run never ended")
	}
	w.checkBlame(err)
	if err == nil {
		w.checkSuccess(c)
	}
	return err
}

func (w *world) checkTouched() {
	for _, m := range w.machines {
		if m.touched && !m.seemsServing() {
			w.breach("P3", "success, but %s@%s is not serving", m.slot, m.revision)
		}
	}
}

func (w *world) checkSuccess(c config) {
	w.checkTouched()
	// Whether the members still serve is judged above, with the time that it takes to notice.
	c.repair, w.unchecked = false, false
	c.standing.Unbaked = false
	_, left := w.survey(c)
	if len(left.Goals) > 0 && w.mishaps == 0 {
		w.breach("P3", "success, but work is left: %v", left.Goals)
	}
	w.size = c.size
	if left.Pending == 0 && c.size > 0 && !isFlaky(c.revision) {
		w.lastGood = c.revision
	}
}

func (w *world) randomConfig(revision string) config {
	r := w.random
	c := config{size: w.size, revision: revision, policy: policy(r.IntN(4), r.IntN(3)), repair: r.IntN(2) == 0}
	if r.IntN(3) == 0 {
		c.size = r.IntN(10)
	}
	if c.policy.MaxSurge == 0 {
		c.policy.MaxUnavailable = max(1, c.policy.MaxUnavailable)
		c.policy.StableSlots = r.IntN(2) == 0
	}
	c.policy.Canary, c.policy.MaxFailures = r.IntN(3), r.IntN(4)/2
	c.policy.Lockstep, c.policy.Rollback, c.policy.KeepFailed = r.IntN(3) == 0, r.IntN(3) == 0, r.IntN(5) == 0
	c.policy.Pause = time.Duration(r.IntN(2)) * 7 * time.Second
	if r.IntN(5) == 0 && w.lastGood != "" {
		c.policy.UpdateLimit = r.IntN(4)
	}
	return c
}

func (t trial) calm() bool {
	return t.failureRate+t.mishapRate == 0 && t.killAtStep == 0 && !t.cutOff && !t.troubled()
}

func (w *world) randomTrial(c config) trial {
	r := w.random
	w.misreport()
	t := trial{lies: w.randomLies(c)}
	t.cutOff = r.IntN(10) == 0 && !t.unchecked
	if r.IntN(3) == 0 {
		t.failureRate = 0.05
	}
	if r.IntN(3) == 0 {
		t.mishapRate = 0.05
	}
	if r.IntN(3) == 0 {
		t.killAtStep = 1 + r.IntN(30)
	}
	return t
}

// simulate takes one group through a life of troubled applies, then demands
// that one calm apply puts it right.
func simulate(seed uint64, tamper func(rolling.Policy) rolling.Policy) *world {
	w := newWorld(seed)
	if err := w.apply(config{size: 1 + w.random.IntN(9), revision: "v0", policy: policy(1, 0)}, trial{}, nil); err != nil {
		w.breach("P4", "the first create failed: %v", err)
	}
	revisions := []string{"v0", "v1", "v1", "v2", "v2", "bad1", "bad2", "flaky"}
	for range 5 {
		for _, m := range w.sorted() {
			if w.random.IntN(20) == 0 {
				m.drift = rolling.Drift(w.random.IntN(3))
			}
		}
		c := w.randomConfig(revisions[w.random.IntN(len(revisions))])
		w.checkedApply(c, w.randomTrial(c), tamper)
		time.Sleep(time.Minute)
	}
	w.converge(w.randomConfig(revisions[w.random.IntN(5)]))
	w.destroyPastAStuckServer()
	if err := w.apply(config{policy: policy(1, 0)}, trial{cutOff: true}, nil); err != nil || len(w.machines) > 0 {
		w.breach("P8", "destroy left %d members: %v", len(w.machines), err)
	}
	return w
}

func (w *world) destroyPastAStuckServer() {
	if len(w.machines) == 0 || w.random.IntN(4) > 0 {
		return
	}
	c := config{policy: policy(0, 1)}
	c.policy.StableSlots = true
	err := w.apply(c, trial{lies: lies{stuckSlot: "0"}}, nil)
	if !errors.Is(err, rolling.ErrStuck) || len(w.machines) != 1 {
		w.breach("P8", "a destroy with one stuck server left %d members: %v", len(w.machines), err)
	}
}

// checkedApply adds the checks that compare the group before and after a bad release.
func (w *world) checkedApply(c config, conditions trial, tamper func(rolling.Policy) rolling.Policy) {
	before := w.count((*machine).serving)
	whole := before == w.size && before == len(w.machines) && c.size == w.size
	err := w.apply(c, conditions, tamper)
	if !isBad(c.revision) || c.policy.UpdateLimit == 0 || c.size == 0 {
		return
	}
	if _, left := w.survey(c); err == nil || len(left.Goals) == 0 {
		w.breach("P3", "a bad release gave %v, and left %d goals", err, len(left.Goals))
	}
	if after := w.count((*machine).serving); conditions.calm() && whole && !c.policy.KeepFailed && after < before {
		w.breach("P8", "a bad release took the group from %d serving to %d", before, after)
	}
}

func (w *world) converge(c config) {
	c.repair, c.policy.UpdateLimit = true, 1000
	w.endSuspensions()
	// With sick members, and more surplus ones than the surge has room for (after
	// the size or the surge was lowered), every move breaks P1, P2 or P9. The
	// run then blocks, and the user widens the budget as the error advises.
	surplus, seen := 0, map[string]bool{}
	for _, m := range w.machines {
		if slot, _ := strconv.Atoi(m.slot); m.marked() || m.leaving || (m.healthy(time.Now()) && m.revision == c.revision) {
			if slot >= c.size || seen[m.slot] {
				surplus++
			}
			seen[m.slot] = true
		}
	}
	if w.kind != hosts && surplus > c.policy.MaxSurge && w.count((*machine).marked) > w.count((*machine).serving) {
		c.policy.MaxSurge, c.policy.StableSlots = surplus+1, false
	}
	if err := w.apply(c, trial{}, nil); err != nil {
		w.breach("P4", "a calm apply failed: %v", err)
	}
	good := w.count(func(m *machine) bool { return m.serving() && m.revision == c.revision && m.drift == rolling.InSync })
	if good != c.size || len(w.machines) != c.size {
		w.breach("P4", "%d good members of %d, for a size of %d", good, len(w.machines), c.size)
	}
	c.policy = w.randomConfig("").policy
	if _, scope := w.survey(c); len(scope.Goals) > 0 {
		w.breach("P7", "another policy plans %v", scope.Goals)
	}
}

func TestSimulationKeepsThePromises(t *testing.T) {
	t.Parallel()
	runSeeds(t, *seeds, func(seed uint64) *world { return simulate(seed, nil) })
}

// runSeeds shows the log up to the first breach, for a few failing seeds.
func runSeeds(t *testing.T, count uint64, live func(seed uint64) *world) {
	t.Helper()
	failures := 0
	for seed := range count {
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if w := live(seed); len(w.breaches) > 0 {
					end := slices.IndexFunc(w.log, func(line string) bool { return strings.HasPrefix(line, "BREACH") })
					t.Fatal("\n" + strings.Join(w.log[:end+1], "\n"))
				}
			})
		})
		if !passed {
			failures++
		}
		if failures == 4 {
			return
		}
	}
}

// A simulation that cannot fail proves nothing, so each of these hands the
// runner more than the user allowed.
func TestSimulationCatchesABrokenBudget(t *testing.T) {
	for promise, tamper := range map[string]func(rolling.Policy) rolling.Policy{
		"P1: removing": func(p rolling.Policy) rolling.Policy { p.MaxUnavailable++; return p },
		"P9: emptying": func(p rolling.Policy) rolling.Policy { p.MaxUnavailable += 2; return p },
		"P2":           func(p rolling.Policy) rolling.Policy { p.MaxSurge++; return p },
		"unproven":     func(p rolling.Policy) rolling.Policy { p.MinHealthy = 0; return p },
	} {
		t.Run(promise, func(t *testing.T) {
			demandBreach(t, promise, func(seed uint64) *world { return simulate(seed, tamper) })
		})
	}
}

func demandBreach(t *testing.T, promise string, live func(seed uint64) *world) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		for seed := range uint64(200) {
			if strings.Contains(strings.Join(live(seed).breaches, "\n"), promise) {
				return
			}
		}
		t.Fatal("no seed caught the breach")
	})
}
