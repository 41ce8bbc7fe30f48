package scaling_test

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
)

// monday is 8:00 in Berlin.
var monday = time.Date(2026, 6, 1, 6, 0, 0, 0, time.UTC)

func withMetrics(perMember ...float64) scaling.Policy {
	p := scaling.Policy{Min: 2, Max: 20}
	for _, share := range perMember {
		p.Metrics = append(p.Metrics, scaling.Metric{Source: metric.Source{Query: "load"}, PerMember: share})
	}
	return p
}

func withSchedule(p scaling.Policy, day time.Weekday) scaling.Policy {
	window := rolling.StoredWindow{Days: []time.Weekday{day}, Start: 7 * time.Hour, Length: 2 * time.Hour, Zone: "Europe/Berlin"}
	p.Schedules = []scaling.Schedule{{StoredWindow: window, Min: 10}}
	return p
}

func values(numbers ...float64) (readings []scaling.Reading) {
	for _, n := range numbers {
		readings = append(readings, scaling.Reading{Value: n})
	}
	return readings
}

// Each group has 5 members and no delay, and is decided twice, as a first decision never shrinks a group.
func TestDecisions(t *testing.T) {
	t.Parallel()
	noData := scaling.Reading{Err: metric.ErrNoData}
	for name, c := range map[string]struct {
		policy scaling.Policy
		in     scaling.Input
		size   int
		says   string
	}{
		"a part of a member":   {withMetrics(100), scaling.Input{Readings: values(601)}, 7, "load gives 601, which at 100 a member needs 7"},
		"a rounding error":     {withMetrics(0.1), scaling.Input{Readings: values(1.1)}, 11, "gives 1.1, which at 0.1"},
		"the largest need":     {withMetrics(100, 1), scaling.Input{Readings: values(100, 3)}, 3, "needs 1; load gives 3"},
		"no load":              {withMetrics(100), scaling.Input{Readings: values(0)}, 2, "min is 2"},
		"a huge load":          {withMetrics(1e-300), scaling.Input{Readings: values(1e300)}, 20, "max is 20"},
		"no data":              {withMetrics(1, 1), scaling.Input{Readings: append(values(0), noData)}, 5, "no data; it does not scale in"},
		"no data, and a rise":  {withMetrics(1, 1), scaling.Input{Readings: append(values(9), noData)}, 9, "no data"},
		"NaN":                  {withMetrics(1), scaling.Input{Readings: values(math.NaN())}, 5, "NaN, which is no load"},
		"infinity":             {withMetrics(1), scaling.Input{Readings: values(math.Inf(1))}, 5, "Inf, which is no load"},
		"a negative value":     {withMetrics(1), scaling.Input{Readings: values(-1)}, 5, "-1, which is no load"},
		"an open schedule":     {withSchedule(withMetrics(1), time.Monday), scaling.Input{Readings: values(3)}, 10, "a schedule needs 10"},
		"a closed schedule":    {withSchedule(withMetrics(), time.Friday), scaling.Input{}, 2, "no schedule is open"},
		"back to a set size":   {withSchedule(withMetrics(), time.Friday), scaling.Input{Manual: 4}, 4, "rollingctl scale has set 4"},
		"a set size, and load": {withMetrics(1), scaling.Input{Manual: 5, Readings: values(3)}, 3, "needs 3"},
		"only bounds":          {withMetrics(), scaling.Input{}, 5, "no metric or schedule"},
		"a lower max":          {scaling.Policy{Max: 3, Delay: time.Hour}, scaling.Input{Hold: scaling.Hold{Size: 5}}, 3, ""},
		"a hold":               {withMetrics(1), scaling.Input{Readings: values(0), Hold: scaling.Hold{Size: 4, Reason: "it must"}}, 4, "keeps 4, as it must"},
		"a hold adds nothing":  {withMetrics(1), scaling.Input{Readings: values(0), Hold: scaling.Hold{Size: 9}}, 5, "keeps 5"},
	} {
		c.in.Now, c.in.Size = monday, 5
		first := scaling.Decide(c.policy, c.in)
		c.in.Size, c.in.Memory = first.Size, first.Memory
		if got := scaling.Decide(c.policy, c.in); got.Size != c.size || !strings.Contains(got.Reason, c.says) {
			t.Errorf("%s: got %d (%s), want %d (%s)", name, got.Size, got.Reason, c.size, c.says)
		}
	}
}

func TestTheDelay(t *testing.T) {
	t.Parallel()
	const noData, noDecision = -1, -2
	// The needs are a minute apart, the delay is 2 minutes, and the group has 9 members at first.
	for name, c := range map[string]struct{ needs, sizes []int }{
		"it shrinks in the steps of the load": {[]int{9, 6, 3, 3, 3}, []int{9, 9, 9, 6, 3}},
		"a peak starts it again":              {[]int{9, 3, 9, 3, 3, 3}, []int{9, 9, 9, 9, 9, 3}},
		"a rise needs none":                   {[]int{9, 3, 12}, []int{9, 9, 12}},
		"a new leader starts it":              {[]int{3, 3, 3, 3}, []int{9, 9, 9, 3}},
		"no data starts it again":             {[]int{9, 3, noData, 3, 3, 3}, []int{9, 9, 9, 9, 9, 3}},
		"so does a gap":                       {[]int{9, 3, noDecision, noDecision, noDecision, 3, 3, 3, 3}, []int{9, 9, 9, 9, 9, 3}},
	} {
		policy := withMetrics(1)
		policy.Delay = 2 * time.Minute
		d := scaling.Decision{Size: 9}
		var sizes []int
		for i, need := range c.needs {
			if need != noDecision {
				now := monday.Add(time.Duration(i) * time.Minute)
				d = scaling.Decide(policy, scaling.Input{Now: now, Interval: time.Minute, Size: d.Size, Readings: values(float64(need)), Memory: d.Memory})
				sizes = append(sizes, d.Size)
			}
		}
		if !slices.Equal(sizes, c.sizes) {
			t.Errorf("%s: the sizes are %v, want %v", name, sizes, c.sizes)
		}
	}
}

func TestCanaryHold(t *testing.T) {
	t.Parallel()
	// Each letter is a slot: a member of the old or the new revision, or none.
	for slots, want := range map[string]int{"oooo": 0, "nooo": 2, "oono": 3, "n-oo": 3, "nnn": 3} {
		var members []rolling.Member
		for i, letter := range slots {
			if letter != '-' {
				members = append(members, rolling.Member{Slot: strconv.Itoa(i), Revision: string(letter), State: rolling.Ready})
			}
		}
		if got := scaling.CanaryHold(members, func(string) string { return "o" }).Size; got != want {
			t.Errorf("%s: it keeps %d, want %d", slots, got, want)
		}
	}
}
