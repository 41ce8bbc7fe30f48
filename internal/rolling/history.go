package rolling

import "time"

// platformTries is how often a slot's undoing may meet [ErrPlatform]. A roll gets
// as many: the action itself, and then the refill of its slot.
const platformTries = 2

// history is what this run's outcomes mean for the planner.
type history struct {
	// cause is the failure that stopped the rollout, if one has.
	cause *Outcome
	// abandoned is set when undoing has failed too.
	abandoned bool
	// last is each member's latest outcome, other than of a Start or a PutBack.
	last map[string]Outcome
	// proof is the action that proved a member, while nothing has gone wrong with it since.
	proof map[string]Action
	// rejected members failed to come up, or to stay up.
	rejected map[string]bool
	// unbuildable holds the revisions that failed to come up, by slot.
	unbuildable map[[2]string]bool
	// servedBefore holds the revision that each member served before its latest update.
	servedBefore map[string]string
	// adjustedAt holds when each risky adjustment was proven.
	adjustedAt []time.Time
	// spared members are those whose latest action was called off, unless that was undoing.
	spared map[string]bool
	// starts holds the result of each member's Start.
	starts map[string]error
	// leaving members have had their removal begun, and have not been put back since.
	leaving map[string]bool
	// recalled members are leaving, and must be put back as their removal was called off.
	recalled       map[string]bool
	failedPutBacks map[string]int
	// returned members have been put back.
	returned map[string]bool
	// stuck members cannot be removed, and are not tried again.
	stuck map[string]bool
	// trials are the members that were built only to prove new settings.
	trials map[string]bool

	// failures counts the roll's failures, by what is to blame.
	failures map[Blame]int
	// undoBoots counts the members that failed to come up in the undoing.
	undoBoots int
	// undoOutages counts the platform's failures in the undoing, by slot.
	undoOutages map[string]int
}

func readHistory(outcomes []Outcome, maxFailures int) history {
	h := history{
		last: make(map[string]Outcome, len(outcomes)), proof: map[string]Action{}, rejected: map[string]bool{},
		unbuildable: map[[2]string]bool{}, servedBefore: map[string]string{}, spared: map[string]bool{},
		starts: map[string]error{}, leaving: map[string]bool{}, recalled: map[string]bool{}, failedPutBacks: map[string]int{},
		returned: map[string]bool{}, stuck: map[string]bool{}, trials: map[string]bool{}, failures: map[Blame]int{}, undoOutages: map[string]int{},
	}
	for i, o := range outcomes {
		switch id := o.Member.ID; o.Verb {
		case Start:
			h.starts[id] = o.Err
		case PutBack:
			delete(h.recalled, id)
			if o.Err != nil {
				h.failedPutBacks[id]++
			} else {
				delete(h.leaving, id)
				h.returned[id] = true
			}
		default:
			h.noteWork(o)
		}
		switch {
		case !o.failed():
		case o.stuck():
			h.stuck[o.Member.ID] = true
		case o.Undo:
			h.noteUndoFailure(o, maxFailures)
		default:
			h.noteFailure(&outcomes[i], maxFailures)
		}
	}
	return h
}

func (h *history) noteWork(o Outcome) {
	id := o.Member.ID
	h.spared[id] = o.CalledOff && !o.Undo
	if o.Begun {
		h.leaving[id], h.recalled[id] = true, o.CalledOff
		delete(h.proof, id)
	}
	if o.CalledOff {
		return
	}
	h.last[id] = o
	if o.Trial {
		h.trials[id] = true
	}
	if o.Err == nil && o.Verb == Adjust && o.provesHealth() {
		h.adjustedAt = append(h.adjustedAt, o.At)
	}
	if o.Err == nil && o.provesHealth() {
		h.proof[id] = o.Action
	} else if o.Err != nil || o.Verb != Adjust {
		delete(h.proof, id)
	}
	if o.Verb == Update && o.From.State == Ready {
		h.servedBefore[id] = o.From.Revision
	}
	if o.Verb.bringsUp() {
		h.rejected[id] = o.Err != nil
	}
}

// noteFailure counts each kind of failure by itself, so that only the release's own add up to a rollback (P11).
func (h *history) noteFailure(o *Outcome, maxFailures int) {
	blame := o.blame()
	if blame == BlameRelease {
		h.giveUpBuilding(*o)
	}
	h.failures[blame]++
	tolerated := o.Verb != "" && blame != BlamePlatform && h.failures[blame] <= maxFailures
	if h.cause == nil && !tolerated {
		h.cause = o
	}
}

func (h *history) noteUndoFailure(o Outcome, maxFailures int) {
	tolerated := false
	switch {
	case o.blame() == BlamePlatform:
		h.undoOutages[o.Member.Slot]++
		tolerated = h.undoOutages[o.Member.Slot] < platformTries
	case o.Verb == Create || o.Verb == Prove:
		h.undoBoots++
		tolerated = h.undoBoots <= maxFailures
	}
	if !tolerated {
		h.abandoned = true
		h.giveUpBuilding(o)
	}
}

func (h *history) giveUpBuilding(o Outcome) {
	if o.Verb.bringsUp() && o.Verb != PutBack && !o.Trial {
		h.unbuildable[[2]string{o.Member.Slot, o.Member.Revision}] = true
	}
}

func (h history) stopped() bool { return h.cause != nil }

// releaseFailed reports whether the rollout has stopped for a fault of the release.
func (h history) releaseFailed() bool { return h.stopped() && h.cause.blame() == BlameRelease }

// vouchesFor reports whether this run proved the member, and so answers for it (P3).
func (h history) vouchesFor(id string) bool {
	_, proven := h.proof[id]
	return proven
}
