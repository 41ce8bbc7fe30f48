package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

const scaleHelp = `Set the size of a group that has a scaling block, within its min and max.

The controller then adds or removes the members. The group's metrics and schedules go on
from that size: they raise it at once if they need more, and metrics lower it after
scale_in_delay. A group with no metric keeps the size, and returns to it after a schedule.`

const roleScale = "scale"

func newScaleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scale NAME|ID SIZE",
		Short: "Set the size of a group that has a scaling block",
		Long:  scaleHelp,
		Args:  cobra.ExactArgs(2),
	}
	onStore(cmd, func(ctx context.Context, s *store.Store, args []string) error {
		size, err := strconv.Atoi(args[1])
		if err != nil {
			return fmt.Errorf("%q is not a size; give a whole number, as in `rollingctl scale web 12`", args[1])
		}
		record, err := findResource(ctx, s, args[0])
		if err != nil {
			return err
		}
		if err := setSize(ctx, s, record, size); err != nil {
			return fmt.Errorf("cannot scale %s to %d: %w", label(record), size, err)
		}
		out, policy := cmd.OutOrStdout(), record.Value.Scaling
		fmt.Fprintf(out, "Set the size of %s to %d.\n", label(record), size)
		if len(policy.Metrics) > 0 {
			fmt.Fprintf(out, "Its metrics can raise the size at once, and lower it after %s.\n", policy.Delay)
		}
		if hasNoController(ctx, s) {
			fmt.Fprintln(out, "No controller is running, so the members stay as they are until one starts.")
		}
		return nil
	})
	return cmd
}

func setSize(ctx context.Context, s *store.Store, record entryRecord, size int) error {
	entry := record.Value
	switch {
	case record.Err != nil:
		return record.Err
	case entry.Scaling == nil:
		return errors.New("it has no scaling block; change its configuration, and apply")
	case entry.Phase == published.Destroying:
		return errors.New("a destroy has begun")
	case size != entry.Scaling.Bound(size):
		return fmt.Errorf("its min is %d and its max is %d; to go beyond them, change its scaling block and apply",
			entry.Scaling.Min, entry.Scaling.Max)
	}
	holder, err := s.HolderOf(ctx, record.Name)
	if err != nil {
		return err
	}
	applying := holder != nil && holder.Role == published.RoleApply
	hold := scaling.CanaryHold(provenMembers(entry), entry.Scaling.RevisionOf)
	self := store.Self(roleScale)
	var before int
	err = published.Scales.Update(ctx, s, record.Name, func(stored *published.Scale) (*published.Scale, error) {
		before = scaling.Observed(nil, entry.Slots)
		if stored != nil {
			before = stored.Size
		}
		switch {
		case size < before && applying:
			return nil, fmt.Errorf("it cannot shrink while its lease is held for %s; try again once that has ended", holder)
		case size < min(before, hold.Size):
			return nil, fmt.Errorf("it keeps %d members, as %s; finish or revert the rollout first", hold.Size, hold.Reason)
		}
		return &published.Scale{Size: size, Manual: size, Since: time.Now().UTC(), By: self.Name()}, nil
	})
	if err != nil {
		return err
	}
	// The size is stored, so a history that cannot be written is no error.
	_ = published.AddToHistory(ctx, s, record.Name, self, published.ScaledEvent(before, size, "set with rollingctl scale"))
	return nil
}

// provenMembers gives a ready member for each slot that has a proven revision, as this command reads only the store.
func provenMembers(entry *published.Entry) []rolling.Member {
	var members []rolling.Member
	for slot, revision := range entry.Slots {
		if revision != "" {
			members = append(members, rolling.Member{Slot: slot, Revision: revision, State: rolling.Ready})
		}
	}
	return members
}

// scalingView is a group's bounds, and its size once one has been decided.
type scalingView struct {
	Min int `json:"min"`
	Max int `json:"max"`
	*published.Scale
}

// readScalingView gives nil for a resource with no scaling block.
func readScalingView(ctx context.Context, s *store.Store, record entryRecord) (*scalingView, error) {
	if record.Value == nil || record.Value.Scaling == nil {
		return nil, nil
	}
	scale, err := published.Scales.Get(ctx, s, record.Name)
	return &scalingView{Min: record.Value.Scaling.Min, Max: record.Value.Scaling.Max, Scale: scale.Value}, err
}

func (v *scalingView) print(w io.Writer) {
	switch {
	case v == nil:
	case v.Scale == nil:
		fmt.Fprintf(w, "Size: not decided yet (min %d, max %d)\n", v.Min, v.Max)
	default:
		fmt.Fprintf(w, "Size: %d (min %d, max %d), set at %s for %s\n", v.Size, v.Min, v.Max, timestamp(v.Since), v.By)
		if v.Reason != "" {
			fmt.Fprintf(w, "Need: %d at %s: %s\n", v.Need, timestamp(v.DecidedAt), v.Reason)
		}
	}
}
