package resource

import (
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// This file works out which of the before_rollout and after_rollout hooks a revision still needs.
//
// A hook mark says how far a revision's hooks have come. It is a digest of the revision, a hyphen, and a digest of the hooks
// that have finished. A plan goes by the marks in Terraform's private state. A killed apply saves no state,
// so an apply also writes each mark on the members, and reads those marks before it runs a hook.

// mostRemembered bounds each list of a [HookRecord].
const mostRemembered = 10

// HookRecord is what a resource remembers of its rollout hooks. Its JSON form is stored.
type HookRecord struct {
	// Finished lists the revisions that need no further hook, oldest first.
	Finished []string `json:"finished,omitempty"`
	// Open holds a hook mark for each revision whose rollout or hooks are unfinished, oldest first.
	Open []string `json:"open,omitempty"`
}

// RolloutHooks are the hooks of a resource on its way to a revision. The zero value has none.
type RolloutHooks struct {
	// Hooks may include those of other points.
	Hooks []hook.Hook
	// Revision is the wanted revision, and Prior the state's. Prior is "" in a create.
	Revision, Prior string
	// Alike lists other revisions of the same release, such as a group's revision before a volume grew.
	// A hook that has finished for one of those has finished for Revision.
	Alike []string
	// Record is kept up to date by the apply.
	Record *HookRecord
}

// inOrder lists the rollout hooks as they run.
func (h RolloutHooks) inOrder() []hook.Hook {
	return slices.Concat(hook.At(h.Hooks, hook.BeforeRollout), hook.At(h.Hooks, hook.AfterRollout))
}

// revisions lists all revisions of the wanted release.
func (h RolloutHooks) revisions() []string { return append([]string{h.Revision}, h.Alike...) }

// KeepsRelease reports whether the prior revision is of the wanted release.
func (h RolloutHooks) KeepsRelease() bool { return slices.Contains(h.revisions(), h.Prior) }

// hasMark reports whether any of the marks is about the wanted release.
func (h RolloutHooks) hasMark(marks []string) bool {
	return slices.ContainsFunc(h.revisions(), func(revision string) bool { return slices.ContainsFunc(marks, isMarkOf(revision)) })
}

// UnfinishedBy reports whether the marks show a rollout of the wanted release that has begun, and has hooks left.
func (h RolloutHooks) UnfinishedBy(marks []string) bool {
	return h.hasMark(marks) && h.countFinished(marks) < len(h.inOrder())
}

// Any reports whether the resource has a rollout hook.
func (h RolloutHooks) Any() bool { return len(h.inOrder()) > 0 }

// Due reports whether the revision may need hooks. A repair, a change of size and a revert need none.
func (h RolloutHooks) Due() bool {
	if !h.Any() || slices.ContainsFunc(h.revisions(), h.Record.isFinished) {
		return false
	}
	return !h.KeepsRelease() || h.hasMark(h.Record.Open)
}

// UnfinishedAt reports whether the record shows an unfinished hook at the point.
func (h RolloutHooks) UnfinishedAt(when hook.When) bool {
	if !h.Due() {
		return false
	}
	unfinished := h.inOrder()[h.countFinished(h.Record.Open):]
	return len(hook.At(unfinished, when)) > 0
}

// HookWorkSummary ends the summary of a plan whose only work is that of [RolloutHooks.NeedApply].
const HookWorkSummary = "; finish the rollout's hooks"

// NeedApply reports whether an apply is needed for the hooks alone (P3).
// Members counts the wanted members, and pending those that lack the revision.
func (h RolloutHooks) NeedApply(members, pending int) bool {
	return members > 0 && pending == 0 && h.Due()
}

// NoteApplied follows an apply that has succeeded. The state then has the revision,
// so only the record can show that hooks are left, as after update_limit or a closed window.
func (h RolloutHooks) NoteApplied() {
	if h.Due() && !h.Record.isOpen(h.Revision) {
		h.notePrior()
		h.Record.setOpen(h.Revision, h.mark(h.countFinished(h.Record.Open)))
	}
}

// notePrior makes a return to the prior revision a revert, whether or not that revision had hooks.
func (h RolloutHooks) notePrior() {
	if h.Prior != "" && !h.KeepsRelease() && !h.Record.isOpen(h.Prior) {
		h.Record.setFinished(h.Prior)
	}
}

// SetFinished records that the wanted release needs no further hook.
func (h RolloutHooks) SetFinished() {
	for _, revision := range h.revisions() {
		h.Record.setFinished(revision)
	}
}

func markPrefix(of string) string { return revision.Digest("hooks/1", of, 12) + "-" }

// mark says that the given number of hooks have finished. Once a hook's command changes, no earlier mark covers that hook.
func (h RolloutHooks) mark(finished int) string {
	commands := []string{}
	for _, done := range h.inOrder()[:finished] {
		commands = append(commands, string(done.When), done.Run)
	}
	return markPrefix(h.Revision) + revision.Digest("hooks/1", commands, 12)
}

// FinalMark says that the revision needs no further hook, even if hooks are added or changed later.
func (h RolloutHooks) FinalMark() string {
	return markPrefix(h.Revision) + revision.Digest("hooks/1", "finished", 12)
}

// countFinished gives the most hooks that any of the marks shows as finished.
func (h RolloutHooks) countFinished(marks []string) (finished int) {
	for _, revision := range h.revisions() {
		of := RolloutHooks{Hooks: h.Hooks, Revision: revision}
		if slices.Contains(marks, of.FinalMark()) {
			return len(h.inOrder())
		}
		for count := range len(h.inOrder()) + 1 {
			if slices.Contains(marks, of.mark(count)) {
				finished = max(finished, count)
			}
		}
	}
	return finished
}

func isMarkOf(revision string) func(mark string) bool {
	prefix := markPrefix(revision)
	return func(mark string) bool { return strings.HasPrefix(mark, prefix) }
}

func (r *HookRecord) isOpen(revision string) bool {
	return slices.ContainsFunc(r.Open, isMarkOf(revision))
}

func (r *HookRecord) setOpen(revision, mark string) {
	r.Open = remember(slices.DeleteFunc(r.Open, isMarkOf(revision)), mark)
}

func (r *HookRecord) isFinished(revision string) bool { return slices.Contains(r.Finished, revision) }

func (r *HookRecord) setFinished(revision string) {
	r.Open = slices.DeleteFunc(r.Open, isMarkOf(revision))
	if !r.isFinished(revision) {
		r.Finished = remember(r.Finished, revision)
	}
}

func remember(list []string, item string) []string {
	return append(list[max(0, len(list)-mostRemembered+1):], item)
}
