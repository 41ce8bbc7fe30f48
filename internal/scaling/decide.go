package scaling

import (
	"fmt"
	"slices"
	"time"
)

// Input is all that [Decide] goes by, beside the policy.
type Input struct {
	Now time.Time
	// Interval is the usual time between two decisions.
	Interval time.Duration
	// Size is the size that is wanted so far. It counts the members that are still starting.
	Size int
	// Manual is the size that an operator has last set, or 0. It is the least need of a group that has no metric.
	Manual int
	// Readings has one element for each of the policy's metrics.
	Readings []Reading
	// Hold keeps a scale-in from going too far.
	Hold Hold
	// Memory is that of the last decision. With the zero value, the delay of a scale-in starts now.
	Memory Memory
}

// Hold is a least size that has nothing to do with the load. The zero value holds nothing.
type Hold struct {
	Size   int
	Reason string
}

// State says why a group has the size that it has. Its values are stored.
type State string

const (
	// Steady means that the size is what the metrics and the schedules need.
	Steady State = "steady"
	// Waiting means that the need is lower, but has not been so for the whole delay.
	Waiting State = "waiting"
	// Held means that a [Hold] keeps the group larger than it needs to be.
	Held State = "held"
	// Blind means that a metric has no usable value, so that the group can only grow.
	Blind State = "blind"
)

// Decision is the size that a group should have now.
type Decision struct {
	Size int
	// Need is the largest wish of the metrics and the schedules, within the bounds.
	Need  int
	State State
	// Reason has the numbers behind the decision.
	Reason string
	Memory Memory
}

// Memory holds the needs of the last delay. Losing it only postpones a scale-in.
type Memory struct {
	// peaks are the needs that no later need has reached, so the first is the oldest and the highest.
	peaks []peak
}

// peak is a need, and the last time at which the load may have been that high.
type peak struct {
	at   time.Time
	size int
}

// Decide grows a group to its need at once, and shrinks it to the highest need of the last delay.
//
// Say that the delay is 5m, and the need falls from 10 to 6 at 12:00, and to 3 at 12:02.
// The group has 10 members until 12:05, then 6 until 12:07, and then 3.
func Decide(p Policy, in Input) Decision {
	need := p.need(in)
	size := p.Bound(in.Size)
	counted := need.size
	if need.blind || !in.Memory.continues(in, p.Delay) {
		// The load is unknown now, or was unknown until now, so the group is taken to need all that it has.
		counted = max(counted, size)
	}
	memory := in.Memory.with(peak{in.Now, counted}, p.Delay)
	highest := memory.peaks[0]
	held := min(in.Hold.Size, size)
	d := Decision{
		Size: max(need.size, min(highest.size, size), held),
		Need: need.size, State: Steady, Reason: need.String(), Memory: memory,
	}
	switch {
	case need.blind:
		d.State = Blind
		d.Reason += "; it does not scale in until every metric has a value"
	case d.Size == d.Need:
		// The group is steady.
	case d.Size == held:
		d.State = Held
		d.Reason += fmt.Sprintf("; it keeps %d, as %s", held, in.Hold.Reason)
	default:
		d.State = Waiting
		d.Reason += fmt.Sprintf("; it keeps %d until the need has been lower for %s", d.Size, p.Delay)
	}
	return d
}

// continues reports whether the last decision is recent enough to say what the load has been since.
func (m Memory) continues(in Input, delay time.Duration) bool {
	if len(m.peaks) == 0 {
		return false
	}
	gap := in.Now.Sub(m.peaks[len(m.peaks)-1].at)
	return gap >= 0 && gap <= max(delay/2, 3*in.Interval)
}

// with adds the latest need, and drops the needs that are no higher, or as old as the delay.
func (m Memory) with(latest peak, delay time.Duration) Memory {
	peaks := slices.Clone(m.peaks)
	if len(peaks) > 0 {
		// The need before this one may have lasted until now.
		peaks[len(peaks)-1].at = latest.at
	}
	peaks = slices.DeleteFunc(peaks, func(earlier peak) bool {
		return earlier.size <= latest.size || latest.at.Sub(earlier.at) >= delay
	})
	return Memory{peaks: append(peaks, latest)}
}
