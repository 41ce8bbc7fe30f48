package rolling_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const (
	interval   = time.Second
	minHealthy = 3 * time.Second
	timeout    = 20 * time.Second
	maxLatency = 400 * time.Millisecond
	// lag is how long the runner may take to learn that a member went down.
	lag = interval + 2*maxLatency
)

// machine is the truth about one member. A revision with "bad" in its name
// never serves, and one with "flaky" dies soon after it is proven.
type machine struct {
	id, slot, revision string
	exists, deleting   bool // with neither, only its port is left
	parked, shutOff    bool
	servesAt, downAt   time.Time
	readyAt            time.Time // zero without a ready mark
	drift              rolling.Drift
	touched            bool
	// runs is the revision that was last started, and previous the one that last served.
	runs, previous string
	expired        bool
	// unreachable members fail every probe, and every step of an update.
	unreachable bool

	// claim is what the cloud says, which need not be true.
	claim rolling.Claim
	// off is set while the server is not running, though it would serve if it were started.
	off bool
	// stoppedAt is when it went down before its latest start.
	stoppedAt time.Time
	// leaving is our mark on a member whose removal has begun. It serves until it is drained.
	leaving, drained bool
	// isTrial is set for a member that was built to prove new settings.
	isTrial bool
	// mayCutOff is set when its drift concerns the firewall, and walledIn once that has cut it off.
	mayCutOff, walledIn bool
}

func isBad(revision string) bool   { return strings.Contains(revision, "bad") }
func isFlaky(revision string) bool { return strings.Contains(revision, "flaky") }

func (m *machine) healthy(now time.Time) bool {
	return m.exists && !m.deleting && !m.unreachable && m.runs != "" && !isBad(m.runs) &&
		!now.Before(m.servesAt) && (m.downAt.IsZero() || now.Before(m.downAt))
}

func (m *machine) marked() bool  { return m.exists && !m.readyAt.IsZero() && !m.shutOff }
func (m *machine) serving() bool { return m.marked() && m.takesTraffic() }

// takesTraffic is the truth that the floor is about.
func (m *machine) takesTraffic() bool {
	return (m.marked() || m.leaving) && !m.drained && m.healthy(time.Now())
}

// sound reports a member with nothing wrong, in truth or in what is said of it.
func (m *machine) sound() bool {
	return m.serving() && m.downAt.IsZero() && !m.expired && m.claim == rolling.Running
}

// seemsServing adds the members that went down too recently for anyone to know.
func (m *machine) seemsServing() bool {
	return m.serving() || !m.readyAt.IsZero() && !m.downAt.IsZero() && time.Since(m.downAt) <= lag
}

// world is an in-memory platform that checks the promises after every step.
type world struct {
	kind     kind
	mu       sync.Mutex
	random   *rand.Rand
	machines map[string]*machine
	// everMarked also holds the members that have since been removed.
	everMarked map[string]*machine
	lastGood   string
	size       int // as of the last run that succeeded
	log        []string
	breaches   []string
	// unsecured holds the slots whose data volume only its server leads to, and orphaned those that have lost that server.
	unsecured, orphaned map[string]bool

	trial
}

// trial holds the conditions of one run.
type trial struct {
	want   rolling.Desired
	scope  rolling.Scope
	policy rolling.Policy // what the promises are checked against

	bootTime    func() time.Duration
	failureRate float64
	mishapRate  float64 // of members falling sick, stopping or vanishing, per step
	cutOff      bool    // every probe fails
	killAtStep  int     // 0 is never
	kill        context.CancelFunc
	mishaps     int

	// doomed is a slot in which the wanted revision never serves.
	doomed string
	// inPlaceOnly is set when the plan foresees no new member and no removal.
	inPlaceOnly bool
	// begun holds the members that the run has unmarked for an update.
	begun map[string]bool
	// undoing is set once the run says that it stops, or begins an action that undoes. The announcement comes first,
	// and a removal that is under way may take its next step between the two.
	undoing bool
	// wentSeamless is set once a seamless update has unmarked its member.
	wentSeamless bool

	// order is nil unless the run has zones or a leader.
	order *order
	// gates may be nil.
	gates *gates
	// watch may be nil.
	watch *watch
	// leaving holds the members whose removal has been started, in a run with gates.
	leaving map[string]bool

	lies
	ledger
}

func newWorld(seed uint64) *world {
	return &world{
		random:   rand.New(rand.NewPCG(seed, 0)), //nolint:gosec // It must be seeded.
		machines: map[string]*machine{}, everMarked: map[string]*machine{},
		unsecured: map[string]bool{}, orphaned: map[string]bool{},
	}
}

func (w *world) breach(promise, format string, args ...any) {
	w.breaches = append(w.breaches, promise+": "+fmt.Sprintf(format, args...))
	w.log = append(w.log, "BREACH "+w.breaches[len(w.breaches)-1])
	if w.kill != nil {
		// A broken engine may never end the run by itself.
		w.kill()
	}
}

func (w *world) count(match func(*machine) bool) int {
	n := 0
	for _, m := range w.machines {
		if match(m) {
			n++
		}
	}
	return n
}

func (w *world) sorted() []*machine {
	return slices.SortedFunc(maps.Values(w.machines), func(a, b *machine) int {
		return strings.Compare(a.slot+a.revision+a.id, b.slot+b.revision+b.id)
	})
}

func (w *world) members() []rolling.Member {
	var members []rolling.Member
	for _, m := range w.sorted() {
		member := rolling.Member{
			ID: m.id, Slot: m.slot, Revision: m.revision, ReadyAt: m.readyAt, Drift: m.drift, MustReplace: m.expired, State: rolling.Unproven,
		}
		member.Zone = zoneOf(m.slot)
		member.Name, member.MayCutOff = w.Name(member), m.mayCutOff && m.drift == rolling.Risky
		if m.isTrial {
			member.ReadyAt = time.Time{}
		}
		switch {
		case !m.exists:
			member.State = rolling.Remains
		case m.deleting:
			member.State = rolling.Deleting
		case m.shutOff || m.parked:
			member.State = rolling.Broken
		case m.marked():
			member.State, member.Claim = rolling.Ready, w.claimOf(m)
		case m.leaving:
			member.Leaving, member.Claim = true, w.claimOf(m)
		case m.claim != rolling.Running:
			member.State = rolling.Broken
		}
		members = append(members, member)
	}
	return members
}

var errAPI = errors.New("API failure")

func (w *world) Observe(context.Context) ([]rolling.Member, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.random.Float64() < w.failureRate {
		return nil, errAPI
	}
	if err := w.outage.answer(); err != nil {
		return nil, err
	}
	return w.listed(w.want, w.lagging(w.members())), nil
}

// Name holds the part of the revision that the member keeps for life.
func (w *world) Name(m rolling.Member) string {
	if w.kind == hosts {
		return "host" + m.Slot
	}
	return m.Slot + "@" + serverPart(m.Revision)
}

func (w *world) Evidence(context.Context, rolling.Member) []rolling.LogExcerpt { return nil }

func (w *world) Probe(_ context.Context, m rolling.Member) rolling.Reading {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reading(w.machines[m.ID], w.unchecked)
}

func (w *world) reading(m *machine, statusOnly bool) rolling.Reading {
	switch {
	case m == nil || !m.exists:
	case statusOnly && w.claimOf(m) != rolling.Running:
		return rolling.Reading{Health: rolling.Down, StatusOnly: true, Detail: string(w.claimOf(m))}
	case m.healthy(time.Now()) && !w.cutOff:
		return rolling.Reading{Health: rolling.Up, StatusOnly: statusOnly}
	}
	return rolling.Reading{Health: rolling.Down, Detail: "refused"}
}

func (w *world) Steps(a rolling.Action) []rolling.Step {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.undoing = w.undoing || a.Undo
	w.checkAction(a)
	w.checkMayBegin(a)
	w.checkOrder(a)
	return w.gated(a, w.steps(a))
}

func (w *world) steps(a rolling.Action) []rolling.Step {
	hold := rolling.Step{Name: "hold", Hold: true, Await: func(context.Context) (rolling.Reading, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.reading(w.machines[a.Member.ID], false), w.outage.answer()
	}}
	mark := w.call("mark", a, w.mark)
	unmark := w.call("unmark", a, func(m *machine) { w.unmark(a, m) })
	forget := w.call("clean up", a, func(m *machine) { delete(w.machines, m.id) })
	switch a.Verb {
	case rolling.Create:
		return []rolling.Step{
			w.call("port", a, func(m *machine) { w.machines[m.id], m.isTrial = m, a.Trial }),
			w.call("boot", a, func(m *machine) { w.boot(m); w.giveSettings(a, m) }),
			hold, mark,
		}
	case rolling.Start:
		return []rolling.Step{w.call("power on", a, w.powerOn), hold}
	case rolling.PutBack:
		return []rolling.Step{w.call("power on", a, w.powerOn), hold, w.call("rejoin", a, w.rejoin)}
	case rolling.Prove:
		return []rolling.Step{w.call("sync", a, w.finish), hold, mark}
	case rolling.Update:
		return w.updateSteps(a, hold, mark)
	case rolling.Adjust:
		steps := []rolling.Step{w.call("sync", a, func(m *machine) { w.adjust(a, m) })}
		if a.Member.Drift == rolling.Risky {
			hold.Tries = 3
			steps = append(steps, hold)
		}
		return steps
	case rolling.Park:
		return []rolling.Step{unmark, w.call("park", a, func(m *machine) { m.parked = true })}
	default:
		if w.kind == hosts {
			return []rolling.Step{unmark, w.call("uninstall", a, func(m *machine) { m.runs = "" }), forget}
		}
		return append(w.removalSteps(a), forget)
	}
}

// call is an API call: it takes time, and can fail or be killed before or after its effect.
func (w *world) call(name string, a rolling.Action, effect func(*machine)) rolling.Step {
	return rolling.Step{Name: name, Do: func(ctx context.Context) error {
		w.mu.Lock()
		latency := time.Duration(0)
		if w.failureRate+w.mishapRate > 0 || w.killAtStep != 0 {
			latency = time.Duration(w.random.Int64N(int64(maxLatency)))
		}
		w.mu.Unlock()
		if err := rolling.Sleep(ctx, latency); err != nil {
			return err
		}
		if err := w.sitOutOutage(ctx); err != nil {
			return err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.killAtStep--
		killed, fails := w.killAtStep == 0, w.random.Float64() < w.failureRate
		if ctx.Err() == nil && (!killed && !fails || w.random.IntN(2) == 0) {
			m := w.machines[a.Member.ID]
			if m == nil {
				m = &machine{id: a.Member.ID, slot: a.Member.Slot, revision: a.Member.Revision}
			}
			effect(m)
			delete(w.listing, m.id)
		}
		if w.random.Float64() < w.mishapRate {
			w.mishap()
		}
		if killed {
			w.killed = true
			w.kill()
		}
		if fails || killed {
			return errAPI
		}
		return ctx.Err()
	}}
}

// mishap makes a member fall sick, stop or vanish, or makes the cloud say so.
func (w *world) mishap() {
	victims := slices.DeleteFunc(w.sorted(), func(m *machine) bool { return !m.healthy(time.Now()) })
	if len(victims) == 0 {
		return
	}
	w.mishaps++
	m := victims[w.random.IntN(len(victims))]
	switch harm := w.random.IntN(5); {
	case w.kind == hosts || harm < 2: // only a probe tells, until the next refresh
		m.downAt = time.Now()
	case harm == 2:
		m.downAt, m.exists = time.Now(), false
	default:
		w.makeClaim(m)
	}
	w.log = append(w.log, fmt.Sprintf("mishap: %s@%s (exists %v, claim %q, healthy %v)", m.slot, m.revision, m.exists, m.claim, m.healthy(time.Now())))
}

// start runs the member's revision. A seamless start leaves no gap in its service.
func (w *world) start(m *machine, seamless bool) {
	up := time.Now()
	if !seamless || !m.healthy(up) {
		up = up.Add(w.bootTime())
		m.servesAt = up
	}
	m.runs, m.downAt = m.revision, time.Time{}
	if isFlaky(m.revision) {
		m.downAt = up.Add(minHealthy + 4*interval)
	}
	if m.slot == w.doomed && m.revision == w.want.Revision {
		m.servesAt = up.Add(1000 * time.Hour)
	}
}

func (w *world) boot(m *machine) {
	m.exists = true
	w.start(m, false)
	if w.policy.StableSlots && w.orphaned[m.slot] {
		w.breach("P10", "%s@%s boots on a blank volume", m.slot, m.revision)
	}
	delete(w.orphaned, m.slot)
	if n, most := w.count(func(m *machine) bool { return m.exists }), len(w.want.Slots)+w.policy.MaxSurge; n > most {
		w.breach("P2", "%d members exist, the ceiling is %d", n, most)
	}
	if w.policy.StableSlots && w.count(func(other *machine) bool { return other.slot == m.slot }) > 1 {
		w.breach("P2", "exclusive slot %s is shared", m.slot)
	}
}

func (w *world) mark(m *machine) {
	if time.Since(m.servesAt) < minHealthy || isBad(m.revision) {
		w.breach("P1", "%s@%s was marked ready unproven", m.slot, m.revision)
	}
	m.readyAt, m.touched, m.leaving, m.drained = time.Now(), true, false, false
	w.everMarked[m.id] = m
}

// floorSize is the size that the floor goes by. A scale-out that is being
// undone answers only for the slots that the group had.
func (w *world) floorSize(a rolling.Action) int {
	if a.Undo || w.undoing {
		return len(w.want.Slots) - len(w.want.New)
	}
	return len(w.want.Slots)
}

// unmark takes a member out of service in one step, which cannot be called off.
func (w *world) unmark(a rolling.Action, m *machine) {
	wasServing := m.serving()
	m.readyAt, m.leaving = time.Time{}, false
	if wasServing {
		w.checkFloor("removing", a, m, lag+w.outage.justHeldUp())
	}
}

// checkFloor comes when an action has just cost a member's service. It does not blame
// the runner for the members that went down within the grace.
func (w *world) checkFloor(doing string, a rolling.Action, m *machine, grace time.Duration) {
	if w.cutOff || (w.unchecked && (a.Member.Health == rolling.Down || a.From.Health == rolling.Down)) {
		// Nothing could tell that the member served, so P9 is the promise.
		return
	}
	left := w.count(func(other *machine) bool { return other != m && other.takesTraffic() })
	for _, other := range w.everMarked {
		justWentDown := !time.Now().Before(other.downAt) && time.Since(other.downAt) <= grace
		if other != m && (justWentDown || time.Since(other.stoppedAt) <= grace) {
			left++
		}
	}
	if floor := w.floorSize(a) - w.budget(a); left < floor {
		w.breach("P1", "%s %s@%s leaves %d serving, the floor is %d", doing, m.slot, m.revision, left, floor)
	}
}

// checkAction holds an action against the promises at the moment it is chosen.
func (w *world) checkAction(a rolling.Action) {
	goal, m := w.scope.Goals[a.Member.Slot], w.machines[a.Member.ID]
	if goal.Aim == rolling.NoWork || (a.Verb == rolling.Create && !goal.MayReplace() && !a.Trial) {
		w.breach("P6", "%s in slot %s, which the plan did not show", a.Verb, a.Member.Slot)
	}
	w.checkInPlace(a)
	w.checkAgainstLedger(a)
	if a.Verb == rolling.Update {
		return
	}
	if a.Verb == rolling.Create {
		if r := a.Member.Revision; r != w.want.Revision && r != w.want.LastGood {
			w.breach("P7", "creating %s, which is neither wanted nor the last good", r)
		}
		return
	}
	if m == nil {
		w.breach("P5", "%s of %s, which is no member", a.Verb, a.Member.Name)
		return
	}
	if a.Verb != rolling.Remove && a.Verb != rolling.Park || !m.marked() {
		return
	}
	if goal.Aim == rolling.Keep && !goal.Revertible && w.kept[m.id] {
		w.breach("P6", "removing %s, which the plan kept", a.Member.Name)
	}
	alone := w.count(func(other *machine) bool { return other.slot == m.slot && !other.readyAt.IsZero() }) == 1
	if !alone || goal.Aim == rolling.Vacate {
		return
	}
	if w.redoes(a, m) {
		w.breach("P4", "redoing %s, which was finished", a.Member.Name)
	}
	twoSignals := a.Member.Claim != rolling.Running && !w.unchecked && (w.cutOff || !m.healthy(time.Now()))
	if twoSignals {
		w.surelyEmptied[m.slot] = true
	}
	if a.Member.Health == rolling.Down && !twoSignals && (w.kind != hosts || !w.want.New[m.slot]) {
		w.checkProbeAllowance(a, m)
	}
}

func (w *world) redoes(a rolling.Action, m *machine) bool {
	finished := m.revision == w.scope.Goals[m.slot].Revision && !m.touched && m.sound()
	return finished && !w.cutOff && !a.Undo && w.mishaps == 0
}

func (w *world) checkProbeAllowance(a rolling.Action, m *machine) {
	// The slots that two signals have emptied do not use up the allowance for one.
	filled := maps.Clone(w.surelyEmptied)
	for _, other := range w.machines {
		stillListed := !other.readyAt.IsZero() && time.Since(other.downAt) <= lag+w.listingLag
		if slices.Contains(w.want.Slots, other.slot) && (other.marked() || other.seemsServing() || stillListed) {
			filled[other.slot] = true
		}
	}
	if empty := w.floorSize(a) - len(filled); empty >= max(1, w.policy.MaxUnavailable) {
		w.breach("P9", "emptying slot %s on a probe's word, with %d empty", m.slot, empty)
	}
}
