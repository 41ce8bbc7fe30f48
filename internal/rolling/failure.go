package rolling

import (
	"errors"
	"fmt"
	"strings"
)

// Blame is the kind of failure that stopped a rollout. Only a failure of the release starts a rollback (P11).
type Blame string

const (
	// BlameRelease means that new members or new settings failed.
	BlameRelease Blame = "release"
	// BlamePlatform means [ErrPlatform].
	BlamePlatform Blame = "platform"
	// BlameRemoval means that a member could not be removed, or that a hook or a gate refused its removal.
	BlameRemoval Blame = "removal"
	// BlameBudget means that members which are not of the release used up the budget.
	BlameBudget Blame = "budget"
	// BlameOutside means a [Stop] that has chosen its own consequence.
	BlameOutside Blame = "outside"
)

// Failure is the error of a run that did not reach its goal.
type Failure struct {
	// Outcomes are the failed actions, oldest first.
	Outcomes []Outcome
	// Interrupted is why the run ended before it could finish or undo, if it did.
	Interrupted error
	// Blame says what stopped the rollout. It is empty for a run that was only interrupted.
	Blame Blame
	// RolledBack is set when a rollback was begun, which needs [BlameRelease] or a [Stop] that asks for it. The
	// rollback was finished unless Interrupted is set or an outcome has Undo.
	RolledBack bool
	// RollbackDue is set when the failure calls for a rollback, whether or not this run could make one.
	RollbackDue bool
	// Suspects are the ids of members that are marked ready, and that the run
	// touched and left unhealthy.
	Suspects []string
}

func (f *Failure) Error() string {
	var lines []string
	for _, o := range f.Outcomes {
		lines = append(lines, o.Describe())
	}
	if f.Interrupted != nil {
		lines = append(lines, f.Interrupted.Error())
	}
	return strings.Join(lines, "\n")
}

// Unwrap gives the causes.
func (f *Failure) Unwrap() []error {
	var causes []error
	for _, o := range f.Outcomes {
		causes = append(causes, o.Err)
	}
	if f.Interrupted != nil {
		causes = append(causes, f.Interrupted)
	}
	return causes
}

// Deferred returns the closed window that ended a run, if the policy takes that for success.
// A run that has left a member unhealthy or stuck is never a success (P3).
func (p Policy) Deferred(err error) (*Closed, bool) {
	closed, ok := errors.AsType[*Closed](err)
	failure, _ := errors.AsType[*Failure](err)
	harmless := failure == nil || (len(failure.Suspects) == 0 && failure.Blame == "")
	return closed, ok && p.WhenClosed == Defer && harmless
}

// Describe says which member failed, and how.
func (o Outcome) Describe() string {
	if o.Verb == "" {
		return o.Err.Error()
	}
	if o.Member.ID == o.Member.Slot {
		// A fixed machine's slot is only another name for the machine.
		return fmt.Sprintf("%s: %v", o.Member.Name, o.Err)
	}
	return fmt.Sprintf("%s (slot %s): %v", o.Member.Name, o.Member.Slot, o.Err)
}

// result is the error of a run that has ended, or nil.
func (r *run) result(interrupted error) error {
	past := readHistory(r.outcomes, r.Policy.MaxFailures)
	if interrupted == nil && !past.stopped() && len(past.stuck) == 0 {
		return nil
	}
	failure := &Failure{Outcomes: filter(r.outcomes, Outcome.failed), Interrupted: interrupted}
	switch {
	case past.stopped():
		failure.Blame = past.cause.blame()
		failure.RolledBack = r.stopping && r.rollsBack(past)
		failure.RollbackDue = past.rollbackDue(r.Policy)
	case errors.Is(interrupted, ErrPlatform):
		failure.Blame = BlamePlatform
	case len(past.stuck) > 0:
		failure.Blame = BlameRemoval
	}
	for _, m := range r.members {
		touched := past.last[m.ID].provesHealth() || past.provenByRun(m.ID) || past.rejected[m.ID]
		if m.State == Ready && m.Health != Up && touched {
			failure.Suspects = append(failure.Suspects, m.ID)
		}
	}
	return failure
}

func (r *Runner) rollsBack(past history) bool {
	return past.rollbackDue(r.Policy) && r.Want.HasWayBack() && !r.Policy.CallerRollsBack
}

// stopMessage says what follows the failure that has stopped the rollout.
func (r *Runner) stopMessage(past history) string {
	switch {
	case r.rollsBack(past) && r.Want.LastGood != "":
		return "rolling back to " + r.Want.LastGood
	case r.rollsBack(past):
		return "rolling back to what each member ran before"
	case errors.Is(past.cause.Err, ErrNotBegun):
		return "halting: the release is not begun"
	case r.Policy.Rollback && !past.rollbackDue(r.Policy) && !r.Policy.CallerRollsBack:
		return "halting with no rollback, as the release has not failed"
	case r.Want.Irreversible || past.cause.Verb == "":
		return "halting: no further member is begun"
	default:
		return "halting: undoing the failed member"
	}
}
