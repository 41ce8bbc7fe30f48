package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// unitState is what systemd says of one unit.
type unitState struct {
	name       string
	properties map[string]string
}

const showProperties = "LoadState,ActiveState,SubState,Result,Type,RemainAfterExit,NRestarts,InvocationID,UnitFileState,ConditionResult,ConditionTimestampMonotonic,ExecMainStatus"

func (s *script) show(units []string) {
	s.each("ctl show --property="+showProperties+" -- %s", units)
}

// parseStates reads one block for each unit, in the order in which they were asked for.
func parseStates(units []string, output string) ([]unitState, error) {
	if len(units) == 0 {
		return nil, nil
	}
	blocks := strings.Split(strings.TrimSpace(output), "\n\n")
	if len(blocks) != len(units) {
		return nil, fmt.Errorf("systemctl showed %d units, not %d", len(blocks), len(units))
	}
	states := make([]unitState, len(units))
	for i, block := range blocks {
		states[i] = unitState{name: units[i], properties: map[string]string{}}
		for line := range strings.SplitSeq(block, "\n") {
			name, value, _ := strings.Cut(line, "=")
			states[i].properties[name] = value
		}
	}
	return states, nil
}

func (h *Host) states(ctx context.Context, units []string) ([]unitState, error) {
	const timeout = 20 * time.Second
	var s script
	s.show(units)
	output, err := h.run(ctx, s.String(), timeout)
	if err != nil {
		return nil, err
	}
	return parseStates(units, output)
}

func (s unitState) active() bool {
	state := s.properties["ActiveState"]
	return state == "active" || state == "reloading" || state == "refreshing"
}

func (s unitState) unmet() bool {
	return s.properties["ConditionResult"] == "no" && s.properties["ConditionTimestampMonotonic"] != "0"
}

// job reports a oneshot that ends when it has run, and then looks as if it never had.
func (s unitState) job() bool {
	return s.properties["Type"] == "oneshot" && s.properties["RemainAfterExit"] != "yes"
}

func (s unitState) up() bool {
	return s.active() || s.job() && s.properties["LoadState"] == "loaded" && s.properties["ActiveState"] != "failed" && !s.unmet()
}

// dead reports a unit that will not come up by itself.
func (s unitState) dead() bool {
	state := s.properties["ActiveState"]
	return !s.up() && (state == "inactive" || state == "failed")
}

func (s unitState) crashing() bool {
	return strings.HasPrefix(s.properties["SubState"], "auto-restart")
}

func (s unitState) restarts() int {
	n, _ := strconv.Atoi(s.properties["NRestarts"])
	return n
}

func (s unitState) String() string {
	p := s.properties
	text := fmt.Sprintf("%s is %s (%s)", s.name, p["ActiveState"], p["SubState"])
	switch {
	case p["LoadState"] != "loaded":
		text += ", and " + p["LoadState"]
	case s.unmet():
		text += ", as a condition was not met"
	case p["Result"] != "success":
		text += fmt.Sprintf(", with the result %s and the status %s", p["Result"], cmp.Or(p["ExecMainStatus"], "unknown"))
	}
	return text
}

// Watch returns a probe of the current units. A restart between two probes
// reads as Down: a unit that crashes every few seconds is nearly always active.
// The probe returns an error once a unit is dead or in a crash loop.
func (d *Deployment) Watch() func(context.Context) (rolling.Reading, error) { return d.watch(0) }

// WatchFromInspection is [Deployment.Watch], but its first probe may go by an
// inspection that is no older than a probe's own reading can be when it arrives.
func (d *Deployment) WatchFromInspection() func(context.Context) (rolling.Reading, error) {
	return d.watch(250 * time.Millisecond)
}

func (d *Deployment) watch(age time.Duration) func(context.Context) (rolling.Reading, error) {
	const crashLoop = 3
	var mu sync.Mutex
	first, last := map[string]unitState{}, map[string]unitState{}
	return func(ctx context.Context) (rolling.Reading, error) {
		current := d.current()
		if current.Dormant || len(current.Units) == 0 {
			return rolling.Reading{Health: rolling.Up}, nil
		}
		var err error
		states := d.recentStates(age)
		if states == nil {
			if states, err = d.host.states(ctx, current.Units); err != nil {
				return rolling.Reading{Health: rolling.Down, Detail: err.Error()}, context.Cause(ctx)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		reading := rolling.Reading{Health: rolling.Up}
		for _, s := range states {
			before, seen := last[s.name]
			if last[s.name] = s; !seen {
				first[s.name] = s
			}
			switch restarts := s.restarts() - first[s.name].restarts(); {
			case s.dead():
				err = errors.New(s.String())
			case restarts >= crashLoop:
				err, first[s.name] = fmt.Errorf("%s keeps crashing: it has restarted %d times", s.name, restarts), s
			case !s.up():
				reading = rolling.Reading{Health: rolling.Down, Detail: s.String()}
			case seen && !s.job() && before.properties["InvocationID"] != s.properties["InvocationID"]:
				reading = rolling.Reading{Health: rolling.Down, Detail: s.name + " has restarted"}
			}
		}
		return reading, err
	}
}

// Journal quotes what the current units have logged since the update began.
func (d *Deployment) Journal(ctx context.Context) []rolling.Exhibit { return d.journal(ctx, false) }

// lifeMessages are systemd's reports that a unit is starting, has started, has
// stopped, has failed to start, has lost a process, has failed, and will restart.
// Its other lines can quote a setting or an EnvironmentFile=.
var lifeMessages = []string{
	"7d4958e842da4a758f6c1cdc7b36dcc5", "39f53479d3a045ac8e11786248231fbf", "9d1aaa27d60140bd96365438aad20286", "be02cf6855d2428ba40df7e9d022f03d",
	"98e322203f7a4ed290d09fe03c09fe15", "d9b373ed55a64feb8242e02dbe79a49c", "5eb03494b6584870a536b337290809b3",
}

// journal is told of a secret that the units may read in another unit's files.
func (d *Deployment) journal(ctx context.Context, secret bool) []rolling.Exhibit {
	const timeout = 20 * time.Second
	d.mu.Lock()
	current, since := d.attempt, d.since
	d.mu.Unlock()
	if len(current.Units) == 0 {
		return nil
	}
	var filters []string
	if current.Secret = current.Secret || secret; current.Secret {
		for _, id := range lifeMessages {
			filters = append(filters, "MESSAGE_ID="+id)
		}
	}
	for _, unit := range current.Units {
		switch {
		case current.Secret:
			// The service may log any part of its files (P10), so only systemd's own lines will do.
			filters = append(filters, map[bool]string{false: "UNIT=", true: "USER_UNIT="}[d.host.user]+unit)
		case d.host.user:
			filters = append(filters, "--user-unit="+unit)
		default:
			filters = append(filters, "--unit="+unit)
		}
	}
	var s script
	s.line("journalctl --sync 2>/dev/null || :")
	s.add("journalctl --quiet --no-pager --output=cat --lines=20 --since=@%s %s", cmp.Or(since, "0"), filters)
	output, _ := d.host.run(ctx, s.String(), timeout)
	if strings.TrimSpace(output) == "" {
		return nil
	}
	title := "The end of the journal of " + current.Name
	if current.Secret {
		title += " (systemd's lines only, as the unit has write-only files)"
	}
	return []rolling.Exhibit{{Title: title, Text: lastPart(output)}}
}
