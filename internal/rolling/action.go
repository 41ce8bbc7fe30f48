package rolling

import "time"

// Verb is what an action does to a member.
type Verb string

const (
	// Create builds a member and proves it. It takes room, then adds capacity.
	Create Verb = "create"
	// Prove takes an unproven member the rest of the way to ready.
	Prove Verb = "prove"
	// Start powers on a ready member that the platform calls stopped, and proves it.
	Start Verb = "start"
	// PutBack returns a leaving member to service, and proves it.
	PutBack Verb = "put_back"
	// Update moves a member to another revision where it stands, and proves it.
	// It takes no room, and the member does not count as serving meanwhile.
	Update Verb = "update"
	// Adjust corrects a ready member's drift in place.
	Adjust Verb = "adjust"
	// Park takes a failed member out of service and keeps it.
	Park Verb = "park"
	// Remove takes a member out of service and deletes it. It can be called off until the deletion.
	Remove Verb = "remove"
)

func (v Verb) bringsUp() bool  { return v == Create || v == Prove || v == Update }
func (v Verb) takesDown() bool { return v == Remove || v == Park }

// Action is one piece of work on one member.
type Action struct {
	Verb Verb
	// Member is the member as it was when the action was planned. For Create
	// the planner gives its slot and revision, and the runner its id and name.
	// For Update it has the revision to move to.
	Member Member
	// From is the member before an Update. It has no state on a machine that has nothing yet.
	From   Member
	Reason string
	// Undo is set once the rollout has stopped. An Adjust then restores the
	// settings that the member had before.
	Undo bool
	// Inherited marks the proving of a member that an earlier run left. Its
	// failure says little about the release, so it is replaced, not counted.
	Inherited bool
	// Successor is set on a Remove that empties a slot which is then filled again. It is
	// the revision of the next member, whose needs the driver secures before it changes anything.
	Successor string
	// Trial marks the Create of an extra member that proves new settings, and is removed afterwards.
	Trial bool
	// InWindow marks an action that was let through by an open window.
	InWindow bool
}

// provesHealth reports whether the member is healthy once the action succeeds.
func (a Action) provesHealth() bool {
	return a.Verb.bringsUp() || a.Verb == Adjust && a.Member.Drift == Risky
}

// Outcome is a finished action. One with no verb is a budget that stayed blocked.
type Outcome struct {
	Action
	At  time.Time
	Err error
	// Evidence is what may explain a failure.
	Evidence []Exhibit
	// CalledOff is set when it ended before it had changed its member, through no fault of that.
	CalledOff bool
}

// Exhibit is a quotation for an error, such as the end of a member's log.
type Exhibit struct{ Title, Text string }

func (o Outcome) failed() bool { return o.Err != nil && !o.Inherited }

// history is what this run's outcomes mean for the planner.
type history struct {
	// cause is the failure that stopped the rollout, if one has.
	cause *Outcome
	// abandoned is set when undoing has failed too.
	abandoned bool
	// last is each member's latest outcome.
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
}

func readHistory(outcomes []Outcome, maxFailures int) history {
	h := history{
		last: make(map[string]Outcome, len(outcomes)), proof: map[string]Action{}, rejected: map[string]bool{},
		unbuildable: map[[2]string]bool{}, servedBefore: map[string]string{}, spared: map[string]bool{},
	}
	failures := 0
	for i, o := range outcomes {
		if h.spared[o.Member.ID] = o.CalledOff && !o.Undo; o.CalledOff {
			continue
		}
		h.last[o.Member.ID] = o
		if o.Err == nil && o.Verb == Adjust && o.provesHealth() {
			h.adjustedAt = append(h.adjustedAt, o.At)
		}
		if o.Err == nil && o.provesHealth() {
			h.proof[o.Member.ID] = o.Action
		} else if o.Err != nil || o.Verb != Adjust {
			delete(h.proof, o.Member.ID)
		}
		if o.Verb == Update && o.From.State == Ready {
			h.servedBefore[o.Member.ID] = o.From.Revision
		}
		if o.Verb.bringsUp() {
			h.rejected[o.Member.ID] = o.Err != nil
		}
		if !o.failed() {
			continue
		}
		if o.Verb.bringsUp() {
			h.unbuildable[[2]string{o.Member.Slot, o.Member.Revision}] = true
		}
		h.abandoned = h.abandoned || o.Undo
		if failures++; h.cause == nil && (failures > maxFailures || o.Verb == "") {
			h.cause = &outcomes[i]
		}
	}
	return h
}

func (h history) stopped() bool { return h.cause != nil }

// vouchesFor reports whether this run proved the member, and so answers for it (P3).
func (h history) vouchesFor(id string) bool {
	_, proven := h.proof[id]
	return proven
}
