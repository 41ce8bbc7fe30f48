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
	// Record is kept up to date by the apply.
	Record *HookRecord
}

// inOrder lists the rollout hooks as they run.
func (h RolloutHooks) inOrder() []hook.Hook {
	return slices.Concat(hook.At(h.Hooks, hook.BeforeRollout), hook.At(h.Hooks, hook.AfterRollout))
}

// Any reports whether the resource has a rollout hook.
func (h RolloutHooks) Any() bool { return len(h.inOrder()) > 0 }

// Due reports whether the revision may need hooks. A repair, a change of size and a revert need none.
func (h RolloutHooks) Due() bool {
	if !h.Any() || slices.Contains(h.Record.Finished, h.Revision) {
		return false
	}
	return h.Revision != h.Prior || h.Record.isOpen(h.Revision)
}

// Left reports whether the record shows an unfinished hook at the point.
func (h RolloutHooks) Left(when hook.When) bool {
	if !h.Due() {
		return false
	}
	return len(hook.At(h.inOrder()[h.progress(h.Record.Open):], when)) > 0
}

// HookWork ends the summary of a plan whose only work is that of [RolloutHooks.AreWork].
const HookWork = "; finish the rollout's hooks"

// AreWork reports whether an apply is needed for the hooks alone (P3).
// Members counts the wanted members, and pending those that lack the revision.
func (h RolloutHooks) AreWork(members, pending int) bool {
	return members > 0 && pending == 0 && h.Due()
}

// NoteApplied follows an apply that has succeeded. The state then has the revision,
// so only the record can show that hooks are left, as after update_limit or a closed window.
func (h RolloutHooks) NoteApplied() {
	if h.Due() && !h.Record.isOpen(h.Revision) {
		h.notePrior()
		h.Record.setOpen(h.Revision, h.mark(0))
	}
}

// notePrior makes a return to the prior revision a revert, whether or not that revision had hooks.
func (h RolloutHooks) notePrior() {
	if h.Prior != "" && h.Prior != h.Revision && !h.Record.isOpen(h.Prior) {
		h.Record.SetFinished(h.Prior)
	}
}

func markPrefix(of string) string { return revision.Digest("hooks/1", of, 12) + "-" }

// mark says that so many of the hooks have finished. Once a hook's command changes, no earlier mark covers that hook.
func (h RolloutHooks) mark(finished int) string {
	commands := []string{}
	for _, done := range h.inOrder()[:finished] {
		commands = append(commands, string(done.When), done.Run)
	}
	return markPrefix(h.Revision) + revision.Digest("hooks/1", commands, 12)
}

// progress gives the most hooks that any of the marks shows as finished.
func (h RolloutHooks) progress(marks []string) (finished int) {
	for count := range len(h.inOrder()) + 1 {
		if slices.Contains(marks, h.mark(count)) {
			finished = count
		}
	}
	return finished
}

func isAbout(revision string) func(mark string) bool {
	prefix := markPrefix(revision)
	return func(mark string) bool { return strings.HasPrefix(mark, prefix) }
}

func (r *HookRecord) isOpen(revision string) bool {
	return slices.ContainsFunc(r.Open, isAbout(revision))
}

func (r *HookRecord) setOpen(revision, mark string) {
	r.Open = remember(slices.DeleteFunc(r.Open, isAbout(revision)), mark)
}

// SetFinished records that the revision needs no further hook.
func (r *HookRecord) SetFinished(revision string) {
	r.Open = slices.DeleteFunc(r.Open, isAbout(revision))
	if !slices.Contains(r.Finished, revision) {
		r.Finished = remember(r.Finished, revision)
	}
}

func remember(list []string, item string) []string {
	return append(list[max(0, len(list)-mostRemembered+1):], item)
}
