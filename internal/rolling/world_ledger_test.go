package rolling_test

import (
	"errors"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// mostActions is far more than any run of a simulated group needs.
const mostActions = 500

// ledger is what the world remembers of one run, to judge it by.
type ledger struct {
	// old holds the members that the run found, and kept those that its plan showed as staying.
	old, kept map[string]bool
	// wasSound is set when nothing was wrong with any of them.
	wasSound bool
	started  map[string]bool
	// surelyEmptied holds the slots whose member was removed on both a claim and a failing probe.
	surelyEmptied map[string]bool
	// crowd counts them by slot.
	crowd map[string]int
	// wentBack is set once an undo has taken a member that served the wanted revision.
	wentBack bool
	killed   bool
	// builtOne is set once a member other than a trial is created.
	builtOne bool
	metStuck bool
	actions  int
	// shrankAt is when a surplus member's removal last began, and shrunk is that member.
	shrankAt time.Time
	shrunk   string
}

func (w *world) openLedger() {
	w.ledger = ledger{
		old: map[string]bool{}, kept: map[string]bool{}, started: map[string]bool{}, crowd: map[string]int{},
		surelyEmptied: map[string]bool{},
		wasSound:      len(w.machines) == w.size && w.count((*machine).sound) == w.size,
	}
	for id, m := range w.machines {
		w.old[id], w.kept[id] = true, m.marked() && !m.isTrial
		w.crowd[m.slot]++
	}
}

func (w *world) isTrial(a rolling.Action) bool {
	m := w.machines[a.Member.ID]
	return m != nil && m.isTrial
}

// undisturbed reports a run in which nothing happens to the members, and every probe gets through.
func (w *world) undisturbed() bool { return w.mishaps == 0 && w.failureRate == 0 && !w.cutOff }

// checkAgainstLedger adds to checkAction the promises that depend on what the run has done so far.
func (w *world) checkAgainstLedger(a rolling.Action) {
	goal, m := w.scope.Goals[a.Member.Slot], w.machines[a.Member.ID]
	if w.actions++; w.actions == mostActions {
		w.breach("P4", "the run goes round in circles")
	}
	if m != nil && a.Undo && m.serving() && m.revision == w.want.Revision && m.revision != w.want.LastGood && !m.isTrial {
		proven := m.touched && a.Reason != "it failed"
		w.wentBack = w.wentBack || (proven && (a.Verb == rolling.Remove || a.Verb == rolling.Update))
	}
	switch {
	case a.Trial && !w.scope.Trial && w.wasSound && w.undisturbed():
		w.breach("P6", "a trial member in slot %s, which the plan did not show", a.Member.Slot)
	case a.Verb == rolling.Create:
		w.builtOne = w.builtOne || !a.Trial
	case m == nil:
	case a.Verb == rolling.Start && w.started[m.id]:
		w.breach("P4", "starting %s again", a.Member.Name)
	case a.Verb == rolling.Start:
		w.started[m.id] = true
	case a.Verb == rolling.Adjust && a.Member.Claim == rolling.Suspended && !a.Undo:
		w.breach("P5", "adjusting %s, which is suspended", a.Member.Name)
	case a.Verb != rolling.Remove || !m.marked():
	case goal.Aim == rolling.Vacate:
		w.checkShrinking(a)
	case !w.undisturbed() || a.Undo || m.expired || m.revision != goal.Revision || !w.wasAlone(m):
	case m.claim == rolling.Suspended:
		w.breach("P7", "removing %s, which someone has suspended", a.Member.Name)
	case m.claim == rolling.Stopped && !w.started[m.id]:
		w.breach("P7", "removing %s, which only had to be started", a.Member.Name)
	}
}

func (w *world) wasAlone(m *machine) bool { return w.old[m.id] && w.crowd[m.slot] == 1 }

func (w *world) checkShrinking(a rolling.Action) {
	if !w.policy.StableSlots || len(w.want.Slots) == 0 || a.Member.State != rolling.Ready {
		return
	}
	if before := w.machines[w.shrunk]; (before == nil || before.deleting) && time.Since(w.shrankAt) < minHealthy {
		w.breach("P13", "%s leaves a stable group %s after the last", a.Member.Name, time.Since(w.shrankAt))
	} else if before != nil && w.shrankAt.Equal(time.Now()) && before.id != a.Member.ID && w.undisturbed() && !w.troubled() {
		w.breach("P13", "%s leaves a stable group together with another", a.Member.Name)
	}
	w.shrankAt, w.shrunk = time.Now(), a.Member.ID
}

// checkBlame holds the end of a run against the truth about its release (P11).
func (w *world) checkBlame(err error) {
	if w.metStuck && err == nil {
		w.breach("P3", "success, with a server that cannot be deleted")
	}
	goodRelease := !isBad(w.want.Revision) && !isFlaky(w.want.Revision) && w.doomed == "" && len(w.walledSlots) == 0
	failure, failed := errors.AsType[*rolling.Failure](err)
	_, stoppedFromOutside := errors.AsType[*rolling.Stop](err)
	if !failed || !goodRelease || !w.wasSound || !w.undisturbed() || w.killed || w.gates != nil || stoppedFromOutside {
		return
	}
	switch {
	case failure.RolledBack || failure.Blame == rolling.BlameRelease || w.wentBack:
		w.breach("P11", "a good release is blamed: %v", err)
	case errors.Is(err, rolling.ErrBlocked) && w.metStuck:
		w.breach("P8", "the run waited for a server that is stuck: %v", err)
	case w.order != nil && w.order.silent != "":
		// A member that gives no answer blocks the run.
	case !w.metStuck && w.outage.length < patience:
		w.breach("P11", "the run did not outlast an outage of %s: %v", w.outage.length, err)
	}
}
