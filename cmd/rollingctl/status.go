package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate/fleetlock"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

const statusHelp = `Show the resources that have self_heal, with their members, the running applies, and who holds each lock.

The command reads only the store, so the members are as a controller or an apply last
saw them. It exits with 1 if a record is unreadable, after showing all the others.
Without ROLLING_STORE_SECRET, it shows only the id and the lease of a sealed resource.`

// overview is what --json prints. Users' tools read it, so fields keep their names.
type overview struct {
	Version    int             `json:"version"`
	Controller *store.Holder   `json:"controller"`
	Resources  []resourceView  `json:"resources"`
	FleetLock  []semaphoreView `json:"fleet_lock"`
	Rollouts   []rolloutView   `json:"rollouts,omitempty"`
}

type resourceView struct {
	ID      string                  `json:"id"`
	Kind    published.Kind          `json:"kind,omitempty"`
	Name    string                  `json:"name,omitempty"`
	Phase   published.Phase         `json:"phase,omitempty"`
	Lease   *store.Holder           `json:"lease"`
	Scaling *scalingView            `json:"scaling,omitempty"`
	Replace []published.Replacement `json:"replace,omitempty"`
	*published.Status
	Error string `json:"error,omitempty"`
}

type semaphoreView struct {
	Group string `json:"group"`
	*fleetlock.Semaphore
	Error string `json:"error,omitempty"`
}

func newStatusCommand() *cobra.Command {
	var watch, asJSON bool
	cmd := &cobra.Command{
		Use:   "status [NAME|ID]...",
		Short: "Show members, revisions, health and who holds the locks",
		Long:  statusHelp,
	}
	onStore(cmd, func(ctx context.Context, s *store.Store, args []string) error {
		o, err := readOverview(ctx, s, args)
		if err != nil {
			return err
		}
		shown := o.render(asJSON)
		fmt.Fprint(cmd.OutOrStdout(), shown)
		if !watch {
			return o.firstError()
		}
		watchOverview(ctx, cmd, s, args, asJSON, shown)
		return nil
	})
	cmd.Flags().BoolVar(&watch, "watch", false, "show it again whenever it changes, until interrupted")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one line of JSON")
	return cmd
}

// watchOverview prints the overview whenever it changes, until interrupted.
// An error is printed in place of the overview, and does not end the watch.
func watchOverview(ctx context.Context, cmd *cobra.Command, s *store.Store, args []string, asJSON bool, shown string) {
	for rolling.Sleep(ctx, time.Second) == nil {
		o, err := readOverview(ctx, s, args)
		text := o.render(asJSON)
		out := cmd.OutOrStdout()
		if err != nil {
			text = "rollingctl: " + err.Error() + "\n"
			out = cmd.ErrOrStderr()
		}
		if text == shown || ctx.Err() != nil {
			continue
		}
		shown = text
		if !asJSON {
			text = "\n--- " + timestamp(time.Now()) + "\n" + text
		}
		fmt.Fprint(out, text)
	}
}

func readOverview(ctx context.Context, s *store.Store, args []string) (o overview, err error) {
	o = overview{Version: 1, Resources: []resourceView{}, FleetLock: []semaphoreView{}}
	records, rollouts, err := findWithRollouts(ctx, s, args)
	if err != nil {
		return o, err
	}
	for _, record := range rollouts {
		o.Rollouts = append(o.Rollouts, viewRollout(record))
	}
	if o.Controller, err = s.HolderOf(ctx, published.LeaderLease); err != nil {
		return o, err
	}
	for _, record := range records {
		view := resourceView{ID: record.Name}
		if entry := record.Value; entry != nil {
			view.Kind = entry.Kind
			view.Name = entry.Name
			view.Phase = entry.Phase
			if s.CanSeal() && !record.Sealed {
				record.Err = published.Entries.Unsealed(record.Name)
			}
		}
		status, statusErr := published.Statuses.Get(ctx, s, view.ID)
		view.Status = status.Value
		var scaleErr, replaceErr error
		view.Replace, replaceErr = readReplacements(ctx, s, view.ID)
		view.Scaling, scaleErr = readScalingView(ctx, s, record)
		view.Lease, err = s.HolderOf(ctx, view.ID)
		if errors.Is(err, store.ErrUnavailable) {
			return o, err
		}
		if err := cmp.Or(record.Err, statusErr, scaleErr, replaceErr, err); err != nil {
			view.Error = err.Error()
		}
		o.Resources = append(o.Resources, view)
	}
	semaphores, err := fleetlock.Semaphores.List(ctx, s)
	for _, record := range semaphores {
		view := semaphoreView{Group: record.Name, Semaphore: record.Value}
		if record.Err != nil {
			view.Error = record.Err.Error()
		}
		o.FleetLock = append(o.FleetLock, view)
	}
	return o, err
}

// firstError is the error of the first record that could not be read.
func (o overview) firstError() error {
	for _, r := range o.Resources {
		if r.Error != "" {
			return errors.New(r.Error)
		}
	}
	for _, r := range o.Rollouts {
		if r.Error != "" {
			return errors.New(r.Error)
		}
	}
	for _, s := range o.FleetLock {
		if s.Error != "" {
			return errors.New(s.Error)
		}
	}
	return nil
}

func (o overview) render(asJSON bool) string {
	var out bytes.Buffer
	if asJSON {
		_ = json.NewEncoder(&out).Encode(o) // plain data
		return out.String()
	}
	if o.Controller == nil {
		fmt.Fprintln(&out, "No controller is running, so nothing is repaired, and the members may have changed.")
	} else {
		fmt.Fprintln(&out, "Acting:", o.Controller)
	}
	if len(o.Resources) == 0 {
		fmt.Fprintln(&out, "No resource has self_heal.")
	}
	for _, r := range o.Resources {
		r.print(&out)
	}
	for _, r := range o.Rollouts {
		r.print(&out)
	}
	for _, s := range o.FleetLock {
		if s.Semaphore == nil {
			fmt.Fprintf(&out, "\nFleetLock group %s: %s\n", s.Group, s.Error)
			continue
		}
		fmt.Fprintf(&out, "\nFleetLock group %s: %d of %d slots held\n", s.Group, len(s.Holders), s.Slots)
		rows := [][]string{{"HOLDER", "SINCE"}}
		for _, h := range s.Holders {
			rows = append(rows, []string{h.ID, timestamp(h.Since)})
		}
		printTable(&out, rows)
	}
	return progress.Printable(out.String())
}

func (r resourceView) print(w io.Writer) {
	if r.Kind == "" {
		fmt.Fprintf(w, "\n%s\n", r.ID)
	} else {
		fmt.Fprintf(w, "\n%s %s (%s)\nLast apply: %s\n", r.Kind, r.Name, r.ID, r.Phase)
	}
	if r.Lease == nil {
		fmt.Fprintln(w, "Lease: free")
	} else {
		fmt.Fprintln(w, "Lease:", r.Lease)
	}
	r.Scaling.print(w)
	printReplacements(w, r.Replace)
	if r.Error != "" {
		fmt.Fprintln(w, "Error:", r.Error)
	}
	if r.Status == nil {
		return
	}
	if r.Note != "" {
		fmt.Fprintln(w, "Controller:", r.Note)
	}
	fmt.Fprintln(w, "Unchanged since:", timestamp(r.Since))
	rows := [][]string{{"SLOT", "MEMBER", "ADDRESS", "REVISION", "STATE", "HEALTH", "DETAIL"}}
	for _, m := range r.Members {
		rows = append(rows, []string{m.Slot, m.Name, m.Address, m.Revision, string(m.Condition()), string(m.Health), m.Detail})
	}
	printTable(w, rows)
}

// printTable aligns the rows. It puts each cell on one line, and shows an empty cell as "-".
func printTable(w io.Writer, rows [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(strings.Join(strings.Fields(cell), " "), "-")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // nothing can be done about a closed terminal
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
