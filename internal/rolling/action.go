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
	// Update moves a member to another revision in place, and proves it.
	// It takes no room, and the member does not count as serving meanwhile.
	Update Verb = "update"
	// Adjust corrects a ready member's drift in place.
	Adjust Verb = "adjust"
	// Park takes a failed member out of service and keeps it.
	Park Verb = "park"
	// Remove takes a member out of service and deletes it. It can be cancelled until the deletion.
	Remove Verb = "remove"
)

func (v Verb) bringsUp() bool  { return v == Create || v == Prove || v == Update || v == PutBack }
func (v Verb) takesDown() bool { return v == Remove || v == Park }

// result is what the member is after the action, as an event says it.
func (v Verb) result() string {
	switch v {
	case PutBack:
		return "back in service"
	case Adjust:
		return "updated"
	case Park:
		return "kept, out of service"
	case Remove:
		return "removed"
	default:
		return "ready"
	}
}

// Action is one piece of work on one member.
type Action struct {
	Verb Verb
	// Member is the member as it was when the action was planned. For Create,
	// the planner sets the slot and the revision, and the runner the id and the name.
	// For Update, Member has the revision to move to.
	Member Member
	// From is the member before an Update. Its state is [Absent] on a machine that has nothing yet.
	From   Member
	Reason string
	// Undo is set once the rollout has stopped. An Adjust then restores the
	// settings that the member had before.
	Undo bool
	// FromEarlierRun marks the proving, starting or putting back of a member that an earlier
	// run made. A failure then says little about the release, so it is not counted,
	// and the member is replaced.
	FromEarlierRun bool
	// Successor is the revision whose needs, such as volumes, the driver secures before a Remove
	// changes anything. It is "" unless the Remove empties a slot which is to be filled again.
	Successor string
	// Trial marks the Create of an extra member that proves new settings, and is removed afterwards.
	Trial bool
	// InWindow marks an action that was let through by an open window.
	InWindow bool
}

// before is the member as it was before the action.
func (a Action) before() Member {
	if a.Verb == Update {
		return a.From
	}
	return a.Member
}

func (a Action) disruptsReadyMember() bool {
	return (a.Verb == Update || a.Verb == Remove) && a.before().State == Ready
}

// provesHealth reports whether the member is healthy once the action succeeds.
func (a Action) provesHealth() bool {
	return a.Verb.bringsUp() || a.Verb == Start || (a.Verb == Adjust && a.Member.Drift == Risky)
}

// mayCutOff reports whether the action changes settings that could end its member's service.
func (a Action) mayCutOff() bool {
	return a.Verb == Adjust && a.Member.Drift == Risky && a.Member.MayCutOff && !a.Undo
}

// Outcome is a finished action. An outcome with no verb stands for a budget that stayed blocked, or for a [Stop].
type Outcome struct {
	Action
	At  time.Time
	Err error
	// Evidence is what may explain a failure.
	Evidence []LogExcerpt
	// Cancelled is set when the planner ended the action, through no fault of its member.
	Cancelled bool
	// Begun is set when a removal failed or was cancelled after it had reached an [OnFloor] step.
	// Its member may have left its pools, whatever its mark says.
	Begun bool
	// passedAt is when the action's last health wait ended.
	passedAt time.Time
}

// LogExcerpt is a quotation for an error, such as the end of a member's log.
type LogExcerpt struct{ Title, Text string }

// failed reports a failure that counts against the run.
func (o Outcome) failed() bool {
	return o.Err != nil && (!o.FromEarlierRun || o.blame() == BlamePlatform)
}

func (o Outcome) lostLease() bool { return errors.Is(o.Err, errLeaseLost) }

func (o Outcome) stuck() bool { return o.blame() == BlameRemoval && errors.Is(o.Err, ErrStuck) }

func (o Outcome) blame() Blame {
	stop, outside := o.stop()
	switch {
	case outside && stop.Then == AsPolicySays:
		return BlameRelease
	case outside:
		return BlameOutside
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
