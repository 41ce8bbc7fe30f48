package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// This file finds and shows the applies that are running.

// rolloutRecord is a running apply as the store has it. Its Name is the resource's id.
type rolloutRecord = store.Record[published.Rollout]

func rolloutName(r rolloutRecord) string {
	if r.Value == nil {
		return r.Name
	}
	return r.Value.Name
}

func rolloutLabel(r rolloutRecord) string {
	return progress.Printable(fmt.Sprintf("%s (%s)", rolloutName(r), r.Name))
}

func rolloutLabels(records []rolloutRecord) string {
	var labels []string
	for _, r := range records {
		labels = append(labels, rolloutLabel(r))
	}
	return strings.Join(labels, ", ")
}

// rolloutsNamed picks the records whose name or id is among args. With no args it picks all.
func rolloutsNamed(records []rolloutRecord, args ...string) []rolloutRecord {
	return slices.DeleteFunc(slices.Clone(records), func(r rolloutRecord) bool { return !selects(args, r.Name, rolloutName(r)) })
}

// findRollout finds the one running apply of a resource. Verb is the command, for the error.
func findRollout(ctx context.Context, s *store.Store, arg, verb string) (rolloutRecord, error) {
	running, err := published.RunningRollouts(ctx, s)
	if err != nil {
		return rolloutRecord{}, err
	}
	named := rolloutsNamed(running, arg)
	if len(named) == 1 {
		return named[0], named[0].Err
	}
	if len(named) > 1 {
		return rolloutRecord{}, fmt.Errorf("%d running applies have that name; give one of their ids: %s", len(named), rolloutLabels(named))
	}
	for _, record := range running {
		if record.Err != nil {
			return rolloutRecord{}, fmt.Errorf("an apply is running whose name cannot be read: %w", record.Err)
		}
	}
	if entry, err := findResource(ctx, s, arg); err == nil {
		if holder, _ := s.HolderOf(ctx, entry.Name); holder != nil && holder.Role == published.RoleApply {
			return rolloutRecord{}, fmt.Errorf("the %s has no rollout to %s; "+
				"it is about to begin or to end, or its provider is from before this command", holder, verb)
		}
	}
	others := ""
	if len(running) > 0 {
		others = "; applies are running for " + rolloutLabels(running)
	}
	return rolloutRecord{}, fmt.Errorf("no apply of %q is running with this store, so there is nothing to %s%s", arg, verb, others)
}

// findWithRollouts is [findResources] for a command that also shows the running applies, whose resources need no entry.
func findWithRollouts(ctx context.Context, s *store.Store, args []string) ([]entryRecord, []rolloutRecord, error) {
	running, err := published.RunningRollouts(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	entries, err := findResources(ctx, s, nil)
	if err != nil {
		return nil, nil, err
	}
	for _, arg := range args {
		if len(rolloutsNamed(running, arg)) == 0 && len(resourcesNamed(entries, arg)) == 0 {
			return nil, nil, notFound(arg, entries)
		}
	}
	return resourcesNamed(entries, args...), rolloutsNamed(running, args...), nil
}

// rolloutView is a running apply in the output of status.
type rolloutView struct {
	ID   string        `json:"id"`
	Kind string        `json:"kind,omitempty"`
	Name string        `json:"name,omitempty"`
	By   *store.Holder `json:"by,omitempty"`
	*published.Progress
	Error string `json:"error,omitempty"`
}

func viewRollout(record rolloutRecord) rolloutView {
	r := record.Value
	if r == nil {
		return rolloutView{ID: record.Name, Error: record.Err.Error()}
	}
	return rolloutView{ID: record.Name, Kind: r.Kind, Name: r.Name, By: &r.By, Progress: &r.Progress}
}

func (v rolloutView) print(w io.Writer) {
	if v.Progress == nil {
		fmt.Fprintf(w, "\nRollout of %s\nError: %s\n", v.ID, v.Error)
		return
	}
	fmt.Fprintf(w, "\nRollout of %s (%s): %s\n", v.Name, v.ID, v.Stage)
	for _, line := range [][2]string{
		{"Run", v.By.String()},
		{"Plan", v.Summary},
		{"Progress", v.Count},
		{"Paused by", v.PausedBy},
		{"Aborted by", v.AbortedBy},
	} {
		if line[1] != "" {
			fmt.Fprintf(w, "%s: %s\n", line[0], line[1])
		}
	}
	if v.Waiting != "" && v.PausedBy == "" {
		fmt.Fprintln(w, "Now:", v.Waiting)
	}
	if len(v.Steps) == 0 {
		return
	}
	rows := [][]string{{"SLOT", "MEMBER", "ACTION", "STEP"}}
	for _, s := range v.Steps {
		rows = append(rows, []string{s.Slot, s.Member, string(s.Action), s.Step})
	}
	printTable(w, rows)
	if more := v.InFlight - len(v.Steps); more > 0 {
		fmt.Fprintf(w, "%d more are in flight.\n", more)
	}
}
