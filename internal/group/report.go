package group

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/openstack"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Error is a failure, in words for the operator.
type Error struct{ Summary, Detail string }

func (e *Error) Error() string { return e.Summary + ": " + e.Detail }

// ErrTimeout is the cause with which an operation's context ends at its time limit.
var ErrTimeout = errors.New("the limit in the timeouts block was reached")

func mismatchError(name, id string) error {
	return &Error{
		Summary: "An interrupted create left members of another revision",
		Detail: fmt.Sprintf("A create of the group %q was killed, or is running elsewhere, with a different configuration. Nothing was changed. "+
			"To roll its members to this one, import the group at this resource's address and apply:\n\n  terraform import ADDRESS %s", name, id),
	}
}

// report emits the last event. For a failure, it says which member failed,
// what was last seen, how the group is left, and what to do next.
func (o *Operation) report(err error, next string) error {
	if err == nil {
		o.emit(rolling.RunFinished, "done: "+o.census())
		return nil
	}
	o.emit(rolling.RunFailed, "failed: "+o.census())
	summary := "The rollout failed"
	switch {
	case errors.Is(err, ErrTimeout):
		summary = "The rollout timed out"
	case errors.Is(err, context.Canceled):
		summary = "The rollout was interrupted"
	}
	paragraphs := append(causes(err), "The group now has "+o.census()+".", next)
	return &Error{Summary: summary, Detail: progress.Printable(strings.Join(paragraphs, "\n\n"))}
}

func causes(err error) []string {
	failure, ok := errors.AsType[*rolling.Failure](err)
	if !ok {
		return []string{err.Error()}
	}
	const most = 5
	var paragraphs []string
	quoted := false
	for _, outcome := range failure.Outcomes[:min(len(failure.Outcomes), most)] {
		prefix := ""
		if outcome.Undo {
			prefix = "While undoing: "
		}
		paragraphs = append(paragraphs, prefix+outcome.Describe())
		// The members of one release tend to fail alike.
		if !quoted || outcome.Undo {
			for _, exhibit := range outcome.Evidence {
				// Terraform does not wrap indented lines.
				paragraphs = append(paragraphs, exhibit.Title+":\n  "+strings.ReplaceAll(exhibit.Text, "\n", "\n  "))
				quoted = true
			}
		}
	}
	if more := len(failure.Outcomes) - most; more > 0 {
		paragraphs = append(paragraphs, fmt.Sprintf("There were %d more failures.", more))
	}
	if cause := failure.Interrupted; cause != nil && !errors.Is(cause, context.Canceled) {
		paragraphs = append(paragraphs, "The run ended early: "+cause.Error()+".")
	}
	return paragraphs
}

// census counts the members, such as "6 ready (5 on a1b2, 1 on c3d4), 1 broken".
func (o *Operation) census() string {
	ready, revisions, others := 0, map[string]int{}, map[string]int{}
	for _, m := range o.Record.Snapshot.Members {
		switch {
		case m.State == rolling.Remains:
		case m.State != rolling.Ready:
			others[string(m.State)]++
		case o.Record.Failing[m.ID] != "":
			others[StatusUnhealthy]++
		default:
			ready++
			revisions[m.Revision]++
		}
	}
	counts := func(counts map[string]int, format string) (items []string) {
		for _, key := range slices.Sorted(maps.Keys(counts)) {
			items = append(items, fmt.Sprintf(format, counts[key], key))
		}
		return items
	}
	if ready+len(others) == 0 {
		return "no members"
	}
	text := fmt.Sprintf("%d of %d members ready", ready, o.Spec.Size)
	if ready > 0 {
		text += " (" + strings.Join(counts(revisions, "%d on %s"), ", ") + ")"
	}
	return strings.Join(append([]string{text}, counts(others, "%d %s")...), ", ")
}

// nextStep is the remedy for the cause, then the way to go on.
func (o *Operation) nextStep(err error) string {
	var steps []string
	surging := o.Spec.Policy.MaxSurge > 0 && !o.driver.Creating
	const inPlace = ", or roll with no extra servers: set max_surge = 0 and max_unavailable = 1 in the rollout block."
	switch {
	case errors.Is(err, openstack.ErrQuota) && surging:
		steps = append(steps, "The project's quota leaves no room. Have it raised"+inPlace)
	case errors.Is(err, openstack.ErrQuota):
		steps = append(steps, "The project's quota leaves no room. Have it raised, or lower the size.")
	case errors.Is(err, openstack.ErrNoHost) && surging:
		steps = append(steps, "No host can take another server, as when each has a member of an anti-affinity group. Use soft-anti-affinity"+inPlace)
	case errors.Is(err, openstack.ErrNoHost):
		steps = append(steps, "No host can take another server. Check the zones, the flavor and any anti-affinity group against the size.")
	case errors.Is(err, openstack.ErrNoRouter):
		steps = append(steps, "No router joins the members' network to the floating IP pool. Add one, named in this group's depends_on, or remove the floating_ip block.")
	case errors.Is(err, rolling.ErrBlocked):
		steps = append(steps, "Members that do not serve use up the budget. Replace them with member_triggers or health.repair, or raise max_unavailable or max_surge.")
	case errors.Is(err, rolling.ErrUnhealthy):
		steps = append(steps, "If the release is sound, make sure that this machine can reach the members, and that health.timeout gives them time to start.")
	}
	switch {
	case o.Unsaved:
		steps = append(steps, "The group is not saved in the state, so that Terraform cannot taint it and destroy the adopted servers. Apply again to take it up where it stopped.")
	case o.driver.Creating:
		steps = append(steps, "Terraform marks the group as tainted, so the next apply destroys it and starts over. To resume instead, run `terraform untaint` on it first.")
	case errors.Is(err, context.Canceled) || errors.Is(err, ErrTimeout):
		steps = append(steps, "Apply again to finish, or revert the configuration and apply to go back.")
	default:
		steps = append(steps, "Fix the cause and apply again, or revert the configuration and apply to go back.")
	}
	return strings.Join(steps, " ")
}
