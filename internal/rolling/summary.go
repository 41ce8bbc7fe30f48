package rolling

import (
	"fmt"
	"slices"
	"strings"
)

// Summary says in one line what a run over the scope will do, such as
// "a1b2 -> c3d4: replace 10 of 10; 1 first, then 2 at a time; at least 10 serving, at most 12".
func Summary(want Desired, scope Scope, members []Member, policy Policy) string {
	size := len(want.Slots)
	work := countWork(want, scope, members)
	parts := []string{work.describe(size, scope.Held)}
	if work.replace+work.update > 0 {
		parts = append(parts, work.pace(policy), work.bounds(size, policy))
	}
	if scope.Trial {
		parts = append(parts, "1 extra member proves the settings first")
	}
	if policy.Rollback && work.replace+work.update > 0 && want.LastGood != "" && want.LastGood != want.Revision {
		parts = append(parts, "a failure rolls back to "+want.LastGood)
	}
	if work.revertible > 0 {
		parts = append(parts, fmt.Sprintf("a rollback would also replace %d", work.revertible))
	}
	if work.revertibleInPlace > 0 {
		parts = append(parts, fmt.Sprintf("a rollback would also update %d", work.revertibleInPlace))
	}
	head := want.Revision
	if len(work.from) > 0 && work.replace+work.update+scope.Held > 0 {
		head = strings.Join(work.from, ", ") + " -> " + head
	}
	return head + ": " + strings.Join(parts, "; ")
}

type workCount struct {
	create, replace, update, repair, start, adjust, tidy, remove, revertible, revertibleInPlace int
	// proven counts the ready members of the wanted revision.
	proven int
	// from lists the other revisions that have ready members.
	from []string
}

func countWork(want Desired, scope Scope, members []Member) workCount {
	var work workCount
	for _, m := range members {
		switch {
		case m.State != Ready:
		case m.Revision == want.Revision:
			work.proven++
		case !slices.Contains(work.from, m.Revision):
			work.from = append(work.from, m.Revision)
		}
	}
	slices.Sort(work.from)

	bySlot := BySlot(members)
	for slot, goal := range scope.Goals {
		ready := readyIn(bySlot[slot])
		switch {
		case goal.Aim == Vacate:
			work.remove++
		case goal.Revertible && want.Method(ready[0], want.LastGood) != Replace:
			work.revertibleInPlace++
		case goal.Revertible:
			work.revertible++
		case goal.Aim == Keep && ready[0].weighed().Drift != InSync:
			work.adjust++
		case goal.Aim == Keep:
			work.tidy++
		case len(ready) == 1 && ready[0].Claim == Stopped && ready[0].Revision == goal.Revision && !ready[0].Expired:
			work.start++
		case len(ready) == 1 && ready[0].weighed().State == Broken:
			work.repair++
		case len(ready) == 1 && want.Method(ready[0], goal.Revision) != Replace:
			work.update++
		case len(ready) > 0:
			work.replace++
		case want.New[slot]:
			work.create++
		default:
			work.repair++
		}
	}
	return work
}

func (w workCount) pace(policy Policy) string {
	total, width := w.replace+w.update, policy.MaxUnavailable
	if w.replace > 0 {
		width += policy.MaxSurge
	}
	width = max(1, width)
	if first := policy.Canary - w.proven; first > 0 && first < total && len(w.from) > 0 {
		return fmt.Sprintf("%d first, then %d at a time", first, min(total-first, width))
	}
	return fmt.Sprintf("%d at a time", min(total, width))
}

func (w workCount) bounds(size int, policy Policy) string {
	floor := fmt.Sprintf("at least %d serving", max(0, size-policy.MaxUnavailable))
	if w.replace == 0 {
		return floor
	}
	return fmt.Sprintf("%s, at most %d", floor, size+min(policy.MaxSurge, w.replace))
}

func (w workCount) describe(size, held int) string {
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
	if len(items) == 0 {
		return "no member changes"
	}
	return strings.Join(items, ", ")
}
