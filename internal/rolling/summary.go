package rolling

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Summary is what a run over a scope will do, for the operator to read.
type Summary struct {
	// From lists the revisions that members leave. It is empty if no member changes its revision.
	From []string
	// To is the wanted revision.
	To string
	// Changes counts each kind of work, such as "replace 10 of 10".
	Changes []string
	// Notes give the pace, the bounds, and what a failure would lead to.
	Notes []string
}

// String gives the summary in one line, such as
// "a1b2 -> c3d4: replace 10 of 10; 1 first, then 2 at a time; at least 10 serving, at most 12".
func (s Summary) String() string {
	if len(s.From) == 0 {
		return s.To + ": " + s.Work()
	}
	return strings.Join(s.From, ", ") + " -> " + s.To + ": " + s.Work()
}

// Work is the line of [Summary.String] without the revisions at its start.
func (s Summary) Work() string {
	changes := cmp.Or(strings.Join(s.Changes, ", "), "no member changes")
	return strings.Join(append([]string{changes}, s.Notes...), "; ")
}

// Summarize says what a run over the scope will do.
func Summarize(want Desired, scope Scope, members []Member, policy Policy) Summary {
	size := len(want.Slots)
	work := countWork(want, scope, members)
	rolls := work.replace+work.update > 0
	s := Summary{To: want.Revision, Changes: work.changes(size, scope.HeldBack)}
	if rolls || scope.HeldBack > 0 {
		s.From = work.from
	}
	if rolls {
		s.Notes = append(s.Notes, work.pace(policy), work.bounds(size, policy))
	}
	if work.renew > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("%d older than max_member_age", work.renew))
	}
	if scope.Trial {
		s.Notes = append(s.Notes, "1 extra member proves the settings first")
	}
	switch {
	case scope.Watch == WatchRelease && policy.BakeTime > 0:
		s.Notes = append(s.Notes, "bake for "+policy.BakeTime.String())
	case scope.Unbaked && !rolls:
		s.Notes = append(s.Notes, "read the alarms, as the release is unfinished")
	}
	if (rolls || scope.Unbaked) && policy.Rollback && want.LastGood != "" && want.LastGood != want.Revision {
		s.Notes = append(s.Notes, "a failure rolls back to "+want.LastGood)
	}
	if work.revertible > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("a rollback would also replace %d", work.revertible))
	}
	if work.revertibleInPlace > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("a rollback would also update %d", work.revertibleInPlace))
	}
	return s
}

// workCount counts the slots by the work that each needs.
type workCount struct {
	create, replace, update, repair, start, adjust, tidy, remove int
	// revertible and revertibleInPlace count the slots that only a rollback would change.
	revertible, revertibleInPlace int
	// renew counts the slots of replace that are due for their age alone, and size the wanted slots.
	renew, size int
	// proven counts the ready members of the wanted revision.
	proven int
	// from lists the other revisions that have ready members.
	from []string
}

func countWork(want Desired, scope Scope, members []Member) workCount {
	work := workCount{size: len(want.Slots)}
	for _, m := range members {
		switch {
		case m.State != Ready:
		case want.isRelease(m.Slot, m.Revision):
			work.proven++
		case !slices.Contains(work.from, want.wholeOf(m)):
			work.from = append(work.from, want.wholeOf(m))
		}
	}
	slices.Sort(work.from)

	bySlot := BySlot(members)
	for slot, goal := range scope.Goals {
		ready := readyIn(bySlot[slot])
		switch {
		case goal.Aim == Vacate:
			work.remove++
		case goal.Revertible && want.Method(ready[0], want.LastGoodOf(slot)) != Replace:
			work.revertibleInPlace++
		case goal.Revertible:
			work.revertible++
		case goal.Aim == Keep && ready[0].effective().Drift != InSync:
			work.adjust++
		case goal.Aim == Keep:
			work.tidy++
		case len(ready) == 1 && ready[0].Claim == Stopped && ready[0].Revision == goal.Revision && !ready[0].MustReplace:
			work.start++
		case len(ready) == 1 && ready[0].effective().State == Broken:
			work.repair++
		case len(ready) == 1 && want.Method(ready[0], goal.Revision) != Replace:
			work.update++
		case len(ready) > 0:
			work.replace++
			if ready[0].dueForAgeAlone(goal.Revision) {
				work.renew++
			}
		case want.New[slot]:
			work.create++
		default:
			work.repair++
		}
	}
	return work
}

// pace says how many members are changed together, such as "1 first, then 2 at a time".
func (w workCount) pace(policy Policy) string {
	total := w.replace + w.update
	width := policy.MaxUnavailable
	if w.replace > 0 {
		width += policy.MaxSurge
	}
	width = max(1, width)
	if w.renew == total && total > 1 {
		return fmt.Sprintf("1 first, then %d at a time", min(total-1, width, mostRenewedTogether(w.size)))
	}
	if first := policy.Canary - w.proven; first > 0 && first < total && len(w.from) > 0 {
		return fmt.Sprintf("%d first, then %d at a time", first, min(total-first, width))
	}
	return fmt.Sprintf("%d at a time", min(total, width))
}

// bounds gives the floor, and the ceiling if members are replaced.
func (w workCount) bounds(size int, policy Policy) string {
	floor := fmt.Sprintf("at least %d serving", max(0, size-policy.MaxUnavailable))
	if w.replace == 0 {
		return floor
	}
	return fmt.Sprintf("%s, at most %d", floor, size+min(policy.MaxSurge, w.replace))
}

func (w workCount) changes(size, held int) []string {
	var items []string
	for _, item := range []struct {
		count  int
		format string
	}{
		{w.create, "create %d"},
		{w.repair, "repair %d"},
		{w.start, "start %d"},
		{w.replace, "replace %d of " + fmt.Sprint(size)},
		{w.update, "update %d of " + fmt.Sprint(size)},
		{w.adjust, "update %d in place"},
		{w.remove, "remove %d"},
		{w.tidy, "clean up %d"},
		{held, "hold %d"},
	} {
		if item.count > 0 {
			items = append(items, fmt.Sprintf(item.format, item.count))
		}
	}
	return items
}
