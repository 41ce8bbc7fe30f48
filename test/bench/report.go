package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

func (all *results) print(out io.Writer) {
	fmt.Fprintf(out, "\nMeasured on %s\n", all.Machine)
	for _, name := range slices.Sorted(maps.Keys(all.Versions)) {
		fmt.Fprintf(out, "  %s: %s\n", name, all.Versions[name])
	}
	if all.Small {
		fmt.Fprintln(out, "This was a small run. The targets are set for the full sizes, so its verdicts prove nothing.")
	}
	for _, r := range all.Rows {
		fmt.Fprintf(out, "\n== %s: %s\n   Medians of %d; the row took %.0f s.\n\n", r.Name, r.Work, r.Runs, r.Seconds)
		r.printMedians(out)
		fmt.Fprintln(out)
		for _, t := range r.Targets {
			fmt.Fprintln(out, t)
		}
		if r.Error != "" {
			firstLine, _, _ := strings.Cut(r.Error, "\n")
			fmt.Fprintln(out, "FAILED ", firstLine)
		}
	}
}

func (r *row) printMedians(out io.Writer) {
	columns := slices.DeleteFunc(slices.Clone(figures), func(f figure) bool {
		return !slices.ContainsFunc(r.Series, func(s *series) bool { return len(s.values(f)) > 0 })
	})
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, f := range columns {
		fmt.Fprintf(table, "\t%s", f)
	}
	for _, s := range r.Series {
		fmt.Fprintf(table, "\n%s", s.Name)
		for _, f := range columns {
			cell := "-"
			if len(s.values(f)) > 0 {
				cell = number(s.median(f))
			}
			fmt.Fprintf(table, "\t%s", cell)
		}
	}
	fmt.Fprintln(table)
	_ = table.Flush()
}

func (t target) String() string {
	if t.Relation == "" {
		return fmt.Sprintf("        %s: %s", t.What, number(t.Value))
	}
	verdict, value := "met", number(t.Value)
	if !t.met() {
		verdict = "MISSED"
		if value == number(t.Bound) {
			// Rounded, a narrow miss would look like a hit.
			value = strconv.FormatFloat(t.Value, 'g', 5, 64)
		}
	}
	return fmt.Sprintf("%-7s %s: %s (target: %s %s)", verdict, t.What, value, t.Relation, number(t.Bound))
}

// number keeps two decimals at most, and fewer of a large value.
func number(value float64) string {
	scale := 100.0
	if value >= 20 {
		scale = 10
	}
	return strconv.FormatFloat(math.Round(value*scale)/scale, 'f', -1, 64)
}
