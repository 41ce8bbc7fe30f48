package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// results is the content of results.json.
type results struct {
	Started time.Time `json:"started"`
	Machine string    `json:"machine"`
	// Small means that the work was less than that for which the targets are set.
	Small    bool              `json:"small"`
	Versions map[string]string `json:"versions"`
	Rows     []*row            `json:"rows"`
}

// row is one piece of work, as each contender did it.
type row struct {
	Name string `json:"name"`
	Work string `json:"work"`
	Runs int    `json:"runs"`
	// Seconds includes setting up and cleaning up.
	Seconds float64   `json:"seconds"`
	Error   string    `json:"error,omitempty"`
	Series  []*series `json:"series"`
	Targets []target  `json:"targets"`
}

// series is one contender's runs.
type series struct {
	Name     string    `json:"name"`
	Settings string    `json:"settings"`
	Samples  []*sample `json:"samples"`
}

type sample struct {
	Figures map[figure]float64 `json:"figures"`
	// Requests splits the figure of that name by method and path.
	Requests map[string]int `json:"requests,omitempty"`
	// Serving holds the first and last counts of members serving, and every change.
	Serving []point `json:"serving,omitempty"`
}

type point struct {
	Seconds float64 `json:"at_s"`
	Members int     `json:"members"`
}

type figure string

const (
	wall     figure = "wall_s"     // of the whole command
	rollout  figure = "rollout_s"  // from our first event to our last
	settled  figure = "settled_s"  // until the command has ended and every member serves the new release
	ideal    figure = "ideal_s"    // of a schedule with no overhead
	cpu      figure = "cpu_s"      // of the provider alone
	memory   figure = "peak_mb"    // the provider's resident set
	requests figure = "requests"   // to the lab's Nova and Neutron, to the sandbox, or commands on hosts
	refused  figure = "refused"    // requests that got a 429
	inFlight figure = "in_flight"  // the most requests at one time
	fewest   figure = "fewest_up"  // the fewest members serving
	load     figure = "load_start" // the machine's load average beforehand
)

var figures = []figure{wall, rollout, settled, ideal, cpu, memory, requests, refused, inFlight, fewest, load}

// target is a figure or a ratio, and the bound that it should keep.
type target struct {
	What     string   `json:"what"`
	Value    float64  `json:"value"`
	Relation relation `json:"relation,omitempty"`
	Bound    float64  `json:"bound,omitempty"`
}

// relation is empty for a value that is only shown.
type relation string

const (
	atLeast relation = "at least"
	atMost  relation = "at most"
	over    relation = "over"
	under   relation = "under"
)

func (t target) met() bool {
	switch t.Relation {
	case atLeast:
		return t.Value >= t.Bound
	case atMost:
		return t.Value <= t.Bound
	case over:
		return t.Value > t.Bound
	case under:
		return t.Value < t.Bound
	}
	return true
}

func (r *row) add(name, settings string) *series {
	s := &series{Name: name, Settings: settings}
	r.Series = append(r.Series, s)
	return s
}

func (r *row) want(what string, value float64, relation relation, bound float64) {
	r.Targets = append(r.Targets, target{what, value, relation, bound})
}

func (r *row) show(what string, value float64) { r.want(what, value, "", 0) }

func newSample() *sample {
	s := &sample{Figures: map[figure]float64{}}
	var average float64
	if text, err := os.ReadFile("/proc/loadavg"); err == nil {
		if _, err := fmt.Sscan(string(text), &average); err == nil {
			s.Figures[load] = average
		}
	}
	return s
}

// record keeps a sample if its measurement succeeds.
func (s *series) record(measure func(*sample) error) error {
	taken := newSample()
	if err := measure(taken); err != nil {
		return fmt.Errorf("%s: %w", s.Name, err)
	}
	s.Samples = append(s.Samples, taken)
	return nil
}

func (s *sample) time(run func() error) error {
	began := time.Now()
	err := run()
	s.Figures[wall] = secondsSince(began)
	return err
}

func seconds(d time.Duration) float64      { return float64(d.Milliseconds()) / 1000 }
func secondsSince(began time.Time) float64 { return seconds(time.Since(began)) }

// values returns a figure of every sample that has it, in ascending order.
func (s *series) values(f figure) []float64 {
	var values []float64
	for _, taken := range s.Samples {
		if value, ok := taken.Figures[f]; ok {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

func (s *series) median(f figure) float64 {
	values := s.values(f)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// typical returns the run whose wall time is the median, or the next above it.
func (s *series) typical() *sample {
	byWall := slices.SortedFunc(slices.Values(s.Samples), func(a, b *sample) int {
		return cmp.Compare(a.Figures[wall], b.Figures[wall])
	})
	return byWall[len(byWall)/2]
}

// ratio divides the medians.
func ratio(f figure, a, b *series) float64 { return a.median(f) / b.median(f) }

func (all *results) save(path string) error {
	text, err := json.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

func (all *results) load(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, all); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	if len(all.Rows) == 0 {
		return errors.New(path + " holds no rows")
	}
	return nil
}
