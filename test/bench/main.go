// Command bench measures the provider and its peers side by side on the labs,
// and holds the medians against the project's targets. It writes the raw figures
// as JSON, and a chart of members serving during a roll.
//
// It exits non-zero if a row could not be measured. A missed target is a result.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// benchmark is how one row is measured.
type benchmark struct {
	name string
	// runs is the default: one where a run takes minutes.
	runs    int
	measure func(*bench, context.Context, *row) error
	// onCloud rows need the OpenStack lab. Even idle, it would take CPU time from the others.
	onCloud bool
}

// Those on hosts come last, as the hosts stay up until the end.
var benchmarks = []benchmark{
	{"server-plan", 3, (*bench).serverPlan, true},
	{"server-roll", 1, (*bench).serverRoll, true},
	{"schedule", 1, (*bench).schedule, false},
	{"host-roll", 5, (*bench).hostRoll, false},
	{"default-roll", 1, (*bench).defaultRoll, false},
	{"host-plan", 3, (*bench).hostPlan, false},
	{"program-roll", 3, (*bench).programRoll, false},
	{"large-program", 1, (*bench).largeProgram, false},
	{"fleet-roll", 3, (*bench).fleetRoll, false},
	{"scale", 1, (*bench).scale, false},
}

// sizes says how much work the rows do.
type sizes struct {
	planned, rolled, scheduled, hostCount, fleetCount int
	// second is what one second of the schedule row lasts.
	second time.Duration
	// program and largeFile are the bytes that program-roll and large-program ship.
	program, largeFile int64
	// These hold the two ends of the scale row.
	members, fleets [2]int
}

var (
	fullSize = sizes{
		planned: 50, rolled: 10, scheduled: 100, hostCount: 10, fleetCount: 50, second: time.Second,
		members: [2]int{200, 2000}, fleets: [2]int{5, 50}, program: 50e6, largeFile: 1 << 30,
	}
	smallSize = sizes{
		planned: 3, rolled: 4, scheduled: 30, hostCount: 4, fleetCount: 6, second: time.Second / 5,
		members: [2]int{40, 120}, fleets: [2]int{2, 4}, program: 5e6, largeFile: 20e6,
	}
)

type options struct {
	rows, out, from string
	runs            int
	small           bool
	appStart        time.Duration
}

func main() {
	if os.Getenv(meteredProgram) != "" {
		os.Exit(runMetered())
	}
	var names []string
	for _, b := range benchmarks {
		names = append(names, b.name)
	}
	var o options
	flag.StringVar(&o.rows, "rows", strings.Join(names, ","), "the `rows` to measure")
	flag.IntVar(&o.runs, "runs", 0, "runs of each contender (default: 1 to 5, by row)")
	flag.BoolVar(&o.small, "small", false, "do a fraction of the work, to try the benchmark itself")
	flag.DurationVar(&o.appStart, "app-start", 3*time.Second, "how long the app of server-roll takes to start")
	flag.StringVar(&o.out, "out", "bench-results", "the `directory` for results.json and serving.svg")
	flag.StringVar(&o.from, "from", "", "measure nothing: print and draw an earlier results `file`")
	flag.Parse()

	// Further signals are caught too, so that the clean-up is not cut short.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := o.check(names)
	if err == nil {
		err = run(ctx, o)
	}
	harness.Cleanup()
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (o options) check(names []string) (err error) {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; -rows picks rows", flag.Arg(0))
	}
	if o.runs < 0 || o.appStart < 0 {
		return errors.New("-runs and -app-start can't be negative")
	}
	for name := range strings.SplitSeq(o.rows, ",") {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no row %q, only %s", name, strings.Join(names, ", "))
		}
	}
	flag.Visit(func(f *flag.Flag) {
		switch {
		case o.from != "" && f.Name != "from" && f.Name != "out":
			err = fmt.Errorf("-%s has no effect with -from", f.Name)
		case f.Name == "app-start" && !o.wants("server-roll"):
			err = errors.New("-app-start needs the row server-roll")
		}
	})
	return err
}

func (o options) wants(name string) bool { return slices.Contains(strings.Split(o.rows, ","), name) }

func run(ctx context.Context, o options) error {
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return err
	}
	var all results
	var err error
	if o.from != "" {
		err = all.load(o.from)
	} else {
		err = measureAll(ctx, o, &all)
	}
	if len(all.Rows) == 0 {
		return err
	}
	all.print(os.Stdout)
	return errors.Join(err, all.draw(filepath.Join(o.out, "serving.svg")))
}

// measureAll goes on after a row fails, and saves the results after each.
func measureAll(ctx context.Context, o options, all *results) (err error) {
	b, err := newBench(ctx, o, all)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.close(ctx)) }()
	for _, next := range benchmarks {
		if !o.wants(next.name) || ctx.Err() != nil {
			continue
		}
		if !next.onCloud {
			err = errors.Join(err, b.closeCloudLab(ctx))
		}
		r := &row{Name: next.name, Runs: next.runs}
		if o.runs > 0 {
			r.Runs = o.runs
		}
		began := time.Now()
		b.say("== %s", r.Name)
		if failure := next.measure(b, ctx, r); failure != nil {
			r.Error = failure.Error()
			err = errors.Join(err, fmt.Errorf("%s: %w", r.Name, failure))
		}
		r.Seconds = secondsSince(began)
		all.Rows = append(all.Rows, r)
		err = errors.Join(err, all.save(filepath.Join(o.out, "results.json")))
	}
	return err
}
