package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

const replaceHelp = `Have the controller replace the member in one slot of a group that has self_heal.

The new member gets the slot's present revision. The controller keeps to the group's budget,
windows, hooks and locks. The request is for the member that "rollingctl status" shows now,
and ends once that member has gone. The command does not wait for the replacement.`

const roleReplace = "replace"

func newReplaceCommand() *cobra.Command {
	var cancel bool
	cmd := &cobra.Command{
		Use:     "replace NAME|ID SLOT",
		Short:   "Have the controller replace one member of a group",
		Long:    replaceHelp,
		Example: "  rollingctl replace web 3",
		Args:    cobra.ExactArgs(2),
	}
	onStore(cmd, func(ctx context.Context, s *store.Store, args []string) error {
		record, err := findResource(ctx, s, args[0])
		if err != nil {
			return err
		}
		if record.Err != nil {
			return record.Err
		}
		if cancel {
			return cancelReplacement(ctx, s, record, args[1], cmd.OutOrStdout())
		}
		return requestReplacement(ctx, s, record, args[1], cmd.OutOrStdout())
	})
	cmd.Flags().BoolVar(&cancel, "cancel", false, "withdraw the request; a replacement that has begun is finished")
	return cmd
}

func requestReplacement(ctx context.Context, s *store.Store, record entryRecord, slot string, out io.Writer) error {
	member, err := memberToReplace(ctx, s, record, slot)
	if err != nil {
		return fmt.Errorf("cannot replace slot %s of %s: %w", slot, label(record), err)
	}
	self := store.Self(roleReplace)
	_, err = published.ChangeReplacements(ctx, s, record.Name, func(all []published.Replacement) []published.Replacement {
		return append(withoutSlot(all, slot), published.Replacement{Slot: slot, MemberID: member.ID, By: self})
	})
	if err != nil {
		return err
	}
	event := rolling.Event{
		Time: time.Now(), Type: published.Requested, Slot: slot, Member: member.Name, Message: "its replacement is asked for",
	}
	// The request is stored, so a history that cannot be written is no error.
	_ = published.AddToHistory(ctx, s, record.Name, self, event)

	fmt.Fprintf(out, "The controller will replace %s, in slot %s of %s.\n", progress.Printable(member.Name), slot, label(record))
	if windows := record.Value.Rules.Policy(0).Windows; !windows.Open(time.Now()) {
		fmt.Fprintf(out, "The request waits, as %v.\n", &rolling.Closed{Until: windows.Next(time.Now())})
	}
	if record.Value.Phase != published.Settled {
		fmt.Fprintln(out, "The request waits until an apply has finished, as the last apply has not.")
	}
	if hasNoController(ctx, s) {
		fmt.Fprintln(out, "No controller is running, so the request waits until one starts.")
	}
	return nil
}

func cancelReplacement(ctx context.Context, s *store.Store, record entryRecord, slot string, out io.Writer) error {
	found := false
	_, err := published.ChangeReplacements(ctx, s, record.Name, func(all []published.Replacement) []published.Replacement {
		before := len(all)
		all = withoutSlot(all, slot)
		found = len(all) < before
		return all
	})
	if err != nil {
		return err
	}
	if !found {
		return fmt.Errorf("no replacement is asked for in slot %s of %s", slot, label(record))
	}
	fmt.Fprintf(out, "Withdrew the request for slot %s of %s.\n", slot, label(record))
	return nil
}

func withoutSlot(requests []published.Replacement, slot string) []published.Replacement {
	return slices.DeleteFunc(requests, func(r published.Replacement) bool { return r.Slot == slot })
}

// memberToReplace finds the slot's one member, as the status has it.
func memberToReplace(ctx context.Context, s *store.Store, record entryRecord, slot string) (published.Member, error) {
	var none published.Member
	switch {
	case record.Value.Kind != published.Group:
		return none, errors.New("it is a unit, whose hosts are not replaced; to restart the unit on one host, apply with member_triggers")
	case record.Value.Phase == published.Destroying:
		return none, errors.New("a destroy has begun")
	}
	status, err := published.Statuses.Get(ctx, s, record.Name)
	if err != nil {
		return none, err
	}
	if status.Value == nil {
		return none, errors.New("the store has no list of its members; start a controller, and try again")
	}
	var inSlot, ready []published.Member
	for _, m := range status.Value.Members {
		if m.Slot == slot {
			inSlot = append(inSlot, m)
		}
		if m.Slot == slot && m.State == rolling.Ready {
			ready = append(ready, m)
		}
	}
	switch {
	case len(inSlot) == 0:
		return none, errors.New("it has no such slot; slots are numbers from 0, and `rollingctl status` lists them")
	case len(ready) == 0:
		return none, errors.New("the slot has no ready member, and the controller fills such a slot by itself")
	case len(ready) > 1:
		return none, errors.New("the slot's member is being replaced already")
	case ready[0].Claim == rolling.Suspended:
		return none, errors.New("the controller leaves a suspended server alone; resume the server, or apply with member_triggers")
	case ready[0].ID == "":
		return none, errors.New("an earlier release wrote its list of members; upgrade the controller, and try again")
	default:
		return ready[0], nil
	}
}

// readReplacements gives a resource's open requests.
func readReplacements(ctx context.Context, s *store.Store, id string) ([]published.Replacement, error) {
	record, err := published.Replacements.Get(ctx, s, id)
	if record.Value == nil {
		return nil, err
	}
	return *record.Value, nil
}

func printReplacements(w io.Writer, requests []published.Replacement) {
	var slots []string
	for _, r := range requests {
		slots = append(slots, fmt.Sprintf("slot %s (%s)", r.Slot, r.By.Person()))
	}
	if len(slots) > 0 {
		fmt.Fprintln(w, "To be replaced:", strings.Join(slots, ", "))
	}
}
