package rolling

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Policy is how a rollout proceeds, with every amount resolved to a count.
type Policy struct {
	MaxSurge       int
	MaxUnavailable int
	// Canary is how many members must be proven before the others begin.
	Canary int
	// Lockstep makes each batch wait until the last has finished.
	Lockstep bool
	// Pause follows the canaries and, with Lockstep, each batch.
	Pause time.Duration
	// UpdateLimit is the most slots that may hold the wanted revision.
	UpdateLimit int
	MaxFailures int
	Rollback    bool
	KeepFailed  bool
	// CallerRollsBack is set when a rollback spans several runs. This run then only halts, and sets [Failure.RollbackDue].
	CallerRollsBack bool
	// UndoesEarlierRuns is set for a run of such a rollback.
	UndoesEarlierRuns bool
	// Last picks the healthy members that wait until all others have finished.
	Last LastCommand
	// OneZoneAtATime lets a ready member be disrupted only while all work is in that member's zone.
	OneZoneAtATime bool
	// StableSlots is set when slots hand an identity from one member to the next, so they
	// must be wholly empty before they are filled again.
	StableSlots bool
	// MaxAge is the age at which a member is due, or 0. The planner goes by [Member.Expired], which its caller sets.
	MaxAge time.Duration
	// Windows are when ready members may be disrupted. Undoing needs none.
	Windows    Windows
	WhenClosed WhenClosed
	// Alarms are read throughout a run, and BakeTime is how long the run goes on after its last member, as [Scope.Watch] says.
	Alarms   []Alarm
	BakeTime time.Duration

	// Interval is the time between probes.
	Interval time.Duration
	// WatchInterval, if set, is the interval between the probes of a ready member, however large the fleet.
	WatchInterval time.Duration
	// MinHealthy is how long a member must pass its check before it counts as proven.
	MinHealthy time.Duration
	// Timeout bounds a member's health wait, and a budget that stays blocked.
	Timeout time.Duration
}

// Amount is a number of members: a count, or a percentage of the size. Its JSON form is stored.
type Amount struct {
	Value   int  `json:"value"`
	Percent bool `json:"percent,omitempty"`
}

// maxAmount keeps sums of amounts far from overflow.
const maxAmount = 1_000_000

// ParseAmount reads "3" or "25%".
func ParseAmount(text string) (Amount, error) {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.Atoi(strings.TrimSpace(digits))
	switch {
	case err != nil:
		return Amount{}, fmt.Errorf(`%q is neither a whole number nor a whole percentage; write it as 2 or "25%%"`, text)
	case percent && (value < 0 || value > 100):
		return Amount{}, fmt.Errorf("%q is out of range; use 0%% to 100%%", text)
	case value < 0 || value > maxAmount:
		return Amount{}, fmt.Errorf("%q is out of range; use 0 to %d", text, maxAmount)
	}
	return Amount{Value: value, Percent: percent}, nil
}

// RoundedUp resolves the amount for a group of the given size.
func (a Amount) RoundedUp(size int) int {
	if a.Percent {
		return (a.Value*size + 99) / 100
	}
	return a.Value
}

// RoundedDown resolves the amount for a group of the given size.
func (a Amount) RoundedDown(size int) int {
	if a.Percent {
		return a.Value * size / 100
	}
	return a.Value
}

// ErrNoBudget means that a budget lets no member be added and none be removed.
var ErrNoBudget = errors.New("max_surge and max_unavailable are both 0, so no member could ever be replaced")

// Budget resolves the two limits, each rounded towards more serving members.
// For a size of 10, "25%" and "25%" allow 3 extra members and 2 missing ones.
// Where rounding alone leaves both at 0, one member may be unavailable.
func Budget(size int, surge, unavailable Amount) (maxSurge, maxUnavailable int, err error) {
	if surge.Value == 0 && unavailable.Value == 0 {
		return 0, 0, ErrNoBudget
	}
	maxSurge = surge.RoundedUp(size)
	maxUnavailable = unavailable.RoundedDown(size)
	if maxSurge == 0 && maxUnavailable == 0 {
		maxUnavailable = 1
	}
	return maxSurge, maxUnavailable, nil
}
