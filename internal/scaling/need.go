package scaling

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Reading is one metric's value, or the reason why the metric has none.
type Reading struct {
	Value float64
	Err   error
}

// need is what the metrics and the schedules want at one moment.
type need struct {
	// size is the largest wish, within the bounds.
	size int
	// clauses give each wish with its numbers.
	clauses []string
	// blind is set if a metric has no usable value.
	blind bool
}

func (n *need) add(wish int, format string, args ...any) {
	n.size = max(n.size, wish)
	n.clauses = append(n.clauses, fmt.Sprintf(format, args...))
}

func (n need) String() string { return strings.Join(n.clauses, "; ") }

func (p Policy) need(in Input) need {
	var n need
	for i, m := range p.Metrics {
		switch r := in.Readings[i]; {
		case r.Err != nil:
			n.blind = true
			n.add(0, "%s cannot be read: %s", m, r.Err)
		case math.IsNaN(r.Value) || math.IsInf(r.Value, 0) || r.Value < 0:
			n.blind = true
			n.add(0, "%s gives %s, which is no load", m, number(r.Value))
		default:
			wish := m.wish(r.Value)
			n.add(wish, "%s gives %s, which at %s a member needs %d", m, number(r.Value), number(m.PerMember), wish)
		}
	}
	for _, s := range p.Schedules {
		if (rolling.Windows{s.Window()}).Open(in.Now) {
			n.add(s.Min, "a schedule needs %d", s.Min)
		}
	}
	switch {
	case len(p.Metrics) > 0:
		// The metrics decide, even after `rollingctl scale`.
	case in.Manual > 0:
		n.add(in.Manual, "rollingctl scale has set %d", in.Manual)
	case len(p.Schedules) == 0:
		n.add(in.Size, "no metric or schedule is set")
	case len(n.clauses) == 0:
		n.add(0, "no schedule is open")
	}
	if n.size > p.Max {
		n.add(0, "max is %d", p.Max)
	}
	if n.size < p.Min && !n.blind {
		n.add(0, "min is %d", p.Min)
	}
	n.size = p.Bound(n.size)
	return n
}

func (m Metric) wish(value float64) int {
	// In floating point 1.1 / 0.1 is a little over 11, which must not need 12 members.
	const roundingError = 1e-12
	return int(min(math.Ceil(value/m.PerMember*(1-roundingError)), math.MaxInt32))
}

// number keeps six digits, and has an exponent only for a value that would be long without one.
func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 6, 64), 64)
	return strconv.FormatFloat(rounded, 'g', 15, 64)
}
