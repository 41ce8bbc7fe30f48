package resource

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Stale is the error for members that are not as the plan saw them (P6). The arguments make a sentence that names them.
func Stale(format string, args ...any) error {
	return &report.Error{
		Summary: "The plan is stale",
		Detail:  fmt.Sprintf(format, args...) + " Nothing was changed. Plan again, with a refresh.",
	}
}

// Report emits the last event of a run. For a failure, it returns an error that says which member failed, what was
// last seen, how the resource is left (the census), and what to do next. Noun is the resource's, such as "group".
func (l *Lifecycle) Report(err error, noun, census, nextStep string) error {
	if err == nil {
		l.Emit(rolling.RunFinished, "done: "+census)
		return nil
	}
	ending := "failed"
	summary := "The rollout failed"
	switch {
	case errors.Is(err, report.ErrTimeout):
		summary = "The rollout timed out"
	case errors.Is(err, ErrAborted):
		summary = abortedSummary
		ending = "aborted"
	case errors.Is(err, context.Canceled):
		summary = "The rollout was interrupted"
		ending = "interrupted"
	case WindowClosed(err):
		summary = "The rollout needs a maintenance window"
	case StoppedByAlarm(err):
		summary = "An alarm stopped the rollout"
	}
	l.Emit(rolling.RunFailed, ending+": "+census)
	paragraphs := append(causes(err), "The "+noun+" now has "+census+".", nextStep)
	return &report.Error{Summary: summary, Detail: progress.Printable(strings.Join(paragraphs, "\n\n"))}
}

// causes gives a paragraph for each of the first few failures.
func causes(err error) []string {
	failure, ok := errors.AsType[*rolling.Failure](err)
	if !ok {
		return []string{err.Error()}
	}
	const most = 5
	var paragraphs []string
	quoted := false
	for _, outcome := range failure.Outcomes[:min(len(failure.Outcomes), most)] {
		paragraph := outcome.Describe()
		if outcome.Undo {
			paragraph = "While undoing: " + paragraph
		}
		// The members of one release tend to fail alike, so one member's logs are enough.
		if !quoted || outcome.Undo {
			paragraph += report.Quote(outcome.Evidence)
			quoted = quoted || len(outcome.Evidence) > 0
		}
		if !slices.Contains(paragraphs, paragraph) {
			paragraphs = append(paragraphs, paragraph)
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

// NextStep is the usual advice after an update that failed.
func NextStep(err error) string {
	switch {
	case WindowClosed(err):
		return "Apply again then. To have an apply wait for the window, or succeed and leave the work pending, " +
			`set when_closed = "wait" or "defer" in the rollout block.`
	case errors.Is(err, report.ErrTimeout) && errors.Is(err, rolling.ErrAwaitingWindow):
		return "Apply again then, or raise the limit in the timeouts block, so that the apply can wait that long."
	case Interrupted(err) || errors.Is(err, ErrAborted):
		return "Apply again to finish, or revert the configuration and apply to go back."
	case errors.Is(err, rolling.ErrAlarmUnreadable):
		return "An alarm that cannot be read is no pass. Mend the alarm or what it reads, and apply again. " +
			"A revert of the configuration does not wait for alarms."
	case errors.Is(err, rolling.ErrNotBegun):
		return "No member was given the release. Apply again once the alarm is quiet. " +
			"If this release is the cure, remove the alarm block for one apply."
	default:
		return "Fix the cause and apply again, or revert the configuration and apply to go back."
	}
}

// Interrupted reports whether a signal or the timeouts block ended the run.
func Interrupted(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, report.ErrTimeout)
}

// StoppedByAlarm reports whether an alarm has fired, or has stayed unreadable.
func StoppedByAlarm(err error) bool {
	return errors.Is(err, rolling.ErrAlarmFired) || errors.Is(err, rolling.ErrAlarmUnreadable)
}

// WindowClosed reports whether a closed maintenance window ended the run.
func WindowClosed(err error) bool {
	_, closed := errors.AsType[*rolling.Closed](err)
	return closed
}

// Tally is one member's status and revision, as the members attribute shows them.
type Tally struct{ Status, Revision string }

// Census counts members, such as "6 of 7 members ready (5 on a1b2, 1 on c3d4), 1 broken". Size is the wanted number.
func Census(noun string, size int, members []Tally) string {
	byRevision, byStatus := map[string]int{}, map[string]int{}
	ready := 0
	for _, m := range members {
		if m.Status == string(rolling.Ready) {
			byRevision[m.Revision]++
			ready++
		} else {
			byStatus[m.Status]++
		}
	}
	if len(members) == 0 {
		return "no " + noun
	}
	text := fmt.Sprintf("%d of %d %s ready", ready, size, noun)
	others := formatCounts("%d %s", byStatus)
	if ready > size {
		// A surge or a scale-in is unfinished.
		if ready == 1 {
			noun = strings.TrimSuffix(noun, "s")
		}
		text = fmt.Sprintf("%d %s ready", ready, noun)
		others = slices.Insert(others, 0, fmt.Sprintf("%d more than wanted", ready-size))
	}
	if ready > 0 {
		text += " (" + strings.Join(formatCounts("%d on %s", byRevision), ", ") + ")"
	}
	return strings.Join(append([]string{text}, others...), ", ")
}

func formatCounts(format string, counts map[string]int) []string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf(format, counts[key], key))
	}
	return items
}
