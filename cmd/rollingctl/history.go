package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// historyLine is what --json prints: a line of the events file, and who did it.
type historyLine struct {
	Version  int    `json:"version"`
	Resource string `json:"resource"`
	ID       string `json:"id"`
	published.Event
}

func newHistoryCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "history [NAME|ID]...",
		Short: "Show the latest applies, repairs and changes of size",
		Long: "Show the applies, repairs and changes of size of the resources that have self_heal, oldest first. " +
			"The store keeps the last 200 events of each. Any other resource has events only while its apply runs.",
	}
	onStore(cmd, func(ctx context.Context, s *store.Store, args []string) error {
		records, rollouts, err := findWithRollouts(ctx, s, args)
		var lines []historyLine
		for _, record := range rollouts {
			if record.Value == nil {
				continue
			}
			for _, event := range record.Value.Events {
				lines = append(lines, historyLine{Version: 1, Resource: record.Value.Name, ID: record.Name, Event: event})
			}
		}
		// An unreadable history is reported after the others have been shown.
		for _, record := range records {
			history, readErr := published.Histories.Get(ctx, s, record.Name)
			if errors.Is(readErr, store.ErrUnavailable) {
				return readErr
			}
			err = errors.Join(err, readErr)
			if history.Value == nil {
				continue
			}
			for _, event := range *history.Value {
				lines = append(lines, historyLine{Version: 1, Resource: nameOf(record), ID: record.Name, Event: event})
			}
		}
		slices.SortStableFunc(lines, func(a, b historyLine) int { return a.Time.Compare(b.Time) })
		if err == nil || len(lines) > 0 {
			fmt.Fprint(cmd.OutOrStdout(), renderHistory(lines, asJSON))
		}
		return err
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each event")
	return cmd
}

func renderHistory(lines []historyLine, asJSON bool) string {
	var out bytes.Buffer
	if asJSON {
		for _, line := range lines {
			_ = json.NewEncoder(&out).Encode(line) // plain data
		}
		return out.String()
	}
	rows := [][]string{{"TIME", "RESOURCE", "BY", "MEMBER", "EVENT"}}
	for _, line := range lines {
		rows = append(rows, []string{timestamp(line.Time), line.Resource, line.By, line.Member, line.Message})
	}
	printTable(&out, rows)
	return progress.Printable(out.String())
}
