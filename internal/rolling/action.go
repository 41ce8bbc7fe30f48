package rolling

import (
	"errors"
	"time"
)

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

func (v Verb) bringsUp() bool  { return v == Create || v == Prove || v == Update || v == PutBack }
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
	// Inherited marks the proving, starting or putting back of a member that an earlier
	// run made. Its failure says little about the release, so it is replaced, not counted.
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
	return a.Verb.bringsUp() || a.Verb == Start || (a.Verb == Adjust && a.Member.Drift == Risky)
}

// mayCutOff reports whether the action changes settings that could end its member's service.
func (a Action) mayCutOff() bool {
	return a.Verb == Adjust && a.Member.Drift == Risky && a.Member.MayCutOff && !a.Undo
}

// Outcome is a finished action. One with no verb is a budget that stayed blocked.
type Outcome struct {
	Action
	At  time.Time
	Err error
	// Evidence is what may explain a failure.
	Evidence []Exhibit
	// CalledOff is set when the planner ended the action, through no fault of its member.
	CalledOff bool
	// Begun is set when a removal failed or was called off after it had reached a [ToFloor] step.
	// Its member may have left its pools, whatever its mark says.
	Begun bool
	// passedAt is when the action's last health wait ended.
	passedAt time.Time
}

// Exhibit is a quotation for an error, such as the end of a member's log.
type Exhibit struct{ Title, Text string }

func (o Outcome) failed() bool {
	return o.Err != nil && (!o.Inherited || o.blame() == BlamePlatform)
}

func (o Outcome) lostLease() bool { return errors.Is(o.Err, errLeaseLost) }

func (o Outcome) stuck() bool { return o.blame() == BlameRemoval && errors.Is(o.Err, ErrStuck) }

func (o Outcome) blame() Blame {
	switch {
	case errors.Is(o.Err, ErrPlatform) || errors.Is(o.Err, ErrRetrying):
		return BlamePlatform
	case o.Verb.takesDown():
		return BlameRemoval
	case errors.Is(o.Err, errOtherMembers):
		return BlameBudget
	default:
		return BlameRelease
	}
}
