package rolling

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// tally follows the slots from one pass of the planner to the next, and gives the run's [Status].
// The planner never reads the tally.
type tally struct {
	// rollback is set once the tally has started over, to count the slots that go back.
	rollback bool
	// slots holds each slot that has been seen unfinished.
	slots  map[string]*slotWork
	result string
	// width is the most slots that have been in progress at once.
	width int
}

// slotWork is the work on one slot.
type slotWork struct {
	// begun is when the slot's first action was chosen, and ended when the slot was first seen finished.
	begun, ended time.Time
	finished     bool
	// broughtUp is set once a member has been made or updated in the slot.
	broughtUp bool
}

// status takes a pass that has chosen its actions.
func (t *tally) status(p *pass, rollback bool) Status {
	status := Status{Serving: p.reallyServing(), Probed: len(p.Want.Slots) > 0, Waiting: p.waitsFor()}
	if p.stopped() && !rollback {
		status.Halting = true
		return status
	}
	if t.slots == nil || t.rollback != rollback {
		*t = tally{rollback: rollback, slots: map[string]*slotWork{}}
	}
	t.update(p)
	status.Result = t.result
	status.Total = len(t.slots)
	for _, work := range t.slots {
		if work.finished {
			status.Done++
		}
	}
	// The canaries set no pace for the other members, and a wait for a window or for health has no known end.
	canariesRunning := !rollback && status.Done < p.Policy.Canary
	if !canariesRunning && status.Waiting == "" {
		status.Left = t.timeLeft(p)
	}
	return status
}

func (t *tally) update(p *pass) {
	actions := slices.Concat(p.InFlight, p.Actions)
	busy := map[string]bool{}
	for _, a := range actions {
		busy[a.Member.Slot] = true
	}
	t.width = max(t.width, len(busy))
	listed := map[string]bool{}
	for _, s := range p.allSlots() {
		listed[s.name] = true
		t.updateSlot(p, s, busy[s.name])
	}
	for _, a := range actions {
		if work := t.slots[a.Member.Slot]; work != nil && a.Verb.bringsUp() && a.Undo == t.rollback {
			work.broughtUp = true
		}
	}
	// The planner does not list a surplus slot whose last member has gone.
	for name, work := range t.slots {
		if !listed[name] {
			work.finish(p.Now)
		}
	}
}

func (t *tally) updateSlot(p *pass, s *slot, busy bool) {
	if s.goal.Aim == NoWork || (t.rollback && !s.goal.MayReplace()) {
		return
	}
	unfinished := busy
	if t.rollback {
		unfinished = unfinished || p.yetToGoBack(s)
	} else {
		unfinished = unfinished || forward{p}.unfinished(s)
	}
	work := t.slots[s.name]
	if !unfinished {
		if work != nil {
			work.finish(p.Now)
		}
		return
	}
	if work == nil {
		work = &slotWork{}
		t.slots[s.name] = work
		t.noteResult(p.resultOf(s))
	}
	work.finished = false
	if busy && work.begun.IsZero() {
		work.begun = p.Now
	}
}

func (w *slotWork) finish(now time.Time) {
	w.finished = true
	if w.ended.IsZero() {
		w.ended = now
	}
}

// mixedResult is the word for slots whose work differs, as in a roll with a scale-in.
const mixedResult = "done"

// noteResult keeps one word for all slots.
func (t *tally) noteResult(result string) {
	if t.result != "" && t.result != result {
		result = mixedResult
	}
	t.result = result
}

// timeLeft assumes that each slot takes as long as the finished slots took on average,
// and that a waiting slot begins as soon as another ends.
//
// Say that slots take 60s, that two are in progress with 10s and 40s to go, and that three wait.
// Those three begin after 10s, 40s and 70s, so 130s are left.
func (t *tally) timeLeft(p *pass) time.Duration {
	mean, known := t.meanTime()
	if !known {
		return 0
	}
	var freeAfter []time.Duration
	waiting := 0
	for _, work := range t.slots {
		switch {
		case work.finished:
		case work.begun.IsZero():
			waiting++
		default:
			freeAfter = append(freeAfter, max(0, mean-p.Now.Sub(work.begun)))
		}
	}
	if len(freeAfter) == 0 {
		return 0
	}
	latest := slices.Max(freeAfter)
	if waiting == 0 {
		return latest
	}
	laterRounds := time.Duration((waiting - 1) / t.width)
	if p.Policy.Lockstep && !t.rollback {
		return latest + (laterRounds+1)*(p.Policy.Pause+mean)
	}
	for len(freeAfter) < t.width {
		freeAfter = append(freeAfter, 0)
	}
	slices.Sort(freeAfter)
	return max(latest, freeAfter[(waiting-1)%t.width]+(laterRounds+1)*mean)
}

func (t *tally) meanTime() (mean time.Duration, known bool) {
	// A slot that only lost a member says nothing of the slots that need one, as with the failed member in a rollback.
	alike := !t.rollback && t.result != mixedResult
	var sum, timed time.Duration
	for _, work := range t.slots {
		if (alike || work.broughtUp) && !work.begun.IsZero() && work.ended.After(work.begun) {
			sum += work.ended.Sub(work.begun)
			timed++
		}
	}
	if timed == 0 {
		return 0, false
	}
	return sum / timed, true
}

// resultOf names what the slot's work will have done.
func (p *pass) resultOf(s *slot) string {
	due := slices.IndexFunc(s.members, func(m Member) bool { return m.Revision != s.goal.Revision || m.MustReplace })
	switch {
	case p.stopped():
		return "rolled back"
	case s.goal.Aim == Vacate:
		return "removed"
	case p.Want.Fixed && p.Want.New[s.name] && len(readyIn(s.members)) == 0:
		return "installed"
	case s.goal.Aim == Keep || p.Want.Fixed:
		return "updated"
	case len(s.members) == 0:
		return "created"
	case due < 0:
		return "repaired"
	case p.Want.Method(s.members[due], s.goal.Revision) == Replace:
		return "replaced"
	default:
		return "updated"
	}
}

// yetToGoBack reports a slot that a rollback has not restored. Unlike [undo.unfinished],
// it stays true of a slot on which the rollback has given up.
func (p *pass) yetToGoBack(s *slot) bool {
	active := p.activeIn(s)
	if len(active) == 0 {
		return !p.Want.New[s.name]
	}
	return slices.ContainsFunc(active, func(m Member) bool {
		if p.Want.LastGood == "" {
			return m.Revision == s.goal.Revision
		}
		return m.Revision != p.Want.LastGoodOf(s.name)
	})
}

// reallyServing differs from the count for the floor: it includes impaired members, and members in a seamless update.
func (p *pass) reallyServing() int {
	if len(p.InFlight)+len(p.Outcomes) == 0 {
		// The first count is shown before any action is, so it tells how the run found the members.
		return count(p.Members, Member.serving)
	}
	serving := count(p.Members, func(m Member) bool { return p.active(m) && m.serving() })
	for _, a := range slices.Concat(p.InFlight, p.Actions) {
		if a.Verb == Update && a.From.serving() && p.Want.Method(a.From, a.Member.Revision) == Seamless {
			serving++
		}
	}
	return serving
}

func (p *pass) waitsFor() string {
	switch {
	case p.held() && p.Hold != "":
		return "holding: " + p.Hold
	case p.held() && p.idle():
		return "reading the alarms"
	case len(p.Blockers) > 0:
		return "waiting for " + listBlockers(p.Blockers)
	case !p.PauseUntil.IsZero():
		return fmt.Sprintf("pausing for another %s", p.PauseUntil.Sub(p.Now).Round(time.Second))
	case !p.ClosedUntil.IsZero():
		return "waiting: " + (&Closed{Until: p.ClosedUntil}).Error()
	default:
		return ""
	}
}

func listBlockers(blockers []string) string {
	const mostNamed = 10
	if len(blockers) > mostNamed {
		blockers = append(blockers[:mostNamed:mostNamed], fmt.Sprintf("%d more", len(blockers)-mostNamed))
	}
	return strings.Join(blockers, ", ")
}
