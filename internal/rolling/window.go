package rolling

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	// Runners such as minimal containers and Windows have no zone files.
	_ "time/tzdata"
)

// LongestWindow is a whole week, which is always open.
const LongestWindow = 7 * 24 * time.Hour

// Window is a weekly span in which members may be disrupted. It goes by the
// wall clock: on a day when that jumps, the span is longer, shorter or skipped.
type Window struct {
	// Days are those on which the window opens.
	Days []time.Weekday
	// Start is the time since midnight.
	Start  time.Duration
	Length time.Duration
	Zone   *time.Location
}

// Windows are open when any of them is. An empty list is always open.
type Windows []Window

// WhenClosed is what a run does once all its remaining work needs a window.
type WhenClosed string

// Both Fail and Defer end the run with a [*Closed]. The zero value is Fail.
const (
	Fail  WhenClosed = "fail"
	Wait  WhenClosed = "wait"
	Defer WhenClosed = "defer"
)

// Closed is the end of a run whose remaining work needs a window.
type Closed struct{ Until time.Time }

func (c *Closed) Error() string {
	return "no maintenance window is open, and the next opens on " + c.Opening()
}

// Opening is such as "Saturday 2026-06-06 at 23:00 CEST".
func (c *Closed) Opening() string { return c.Until.Format("Monday 2006-01-02 at 15:04 MST") }

// ErrAwaitingWindow marks the end of a run that was interrupted while it waited for a window.
var ErrAwaitingWindow = errors.New("it was waiting for a maintenance window")

// Open reports whether members may be disrupted at t.
func (ws Windows) Open(t time.Time) bool {
	return len(ws) == 0 || slices.ContainsFunc(ws, func(w Window) bool { return w.open(t) })
}

// since is how long ago, by the wall clock, the window last opened on the day.
func (w Window) since(day time.Weekday, t time.Time) time.Duration {
	t = t.In(w.Zone)
	hour, minute, second := t.Clock()
	hours := int(t.Weekday()-day)*24 + hour
	sinceMidnight := time.Duration((hours*60+minute)*60+second)*time.Second + time.Duration(t.Nanosecond())
	return (sinceMidnight - w.Start + LongestWindow) % LongestWindow
}

func (w Window) open(t time.Time) bool {
	return slices.ContainsFunc(w.Days, func(day time.Weekday) bool { return w.since(day, t) < w.Length })
}

// Next is the first moment from t on at which a window is open, in that window's zone.
func (ws Windows) Next(t time.Time) time.Time {
	next := t
	for i, w := range ws {
		if opens := w.next(t); i == 0 || opens.Before(next) {
			next = opens
		}
	}
	return next
}

// next moves t on until the window is open. Each move goes to the nearest start,
// or to the zone's next change of the clock if that comes first.
func (w Window) next(t time.Time) time.Time {
	t = t.In(w.Zone)
	for !w.open(t) {
		gap := LongestWindow
		for _, day := range w.Days {
			gap = min(gap, LongestWindow-w.since(day, t))
		}
		_, jump := t.ZoneBounds()
		if !jump.After(t) || t.Add(gap).Before(jump) {
			jump = t.Add(gap)
		}
		t = jump
	}
	return t
}

// ParseDay reads an English day in any letter case, whole or cut to two letters or more.
func ParseDay(text string) (time.Weekday, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	for day := range time.Weekday(7) {
		if len(word) >= 2 && strings.HasPrefix(strings.ToLower(day.String()), word) {
			return day, nil
		}
	}
	return 0, fmt.Errorf(`%q is not a day of the week; write each day by itself, as "sat" or "Saturday"`, text)
}

// ParseClock reads a time of day, such as "9:00", "23:30:00" or "9:30 pm", as the time since midnight.
func ParseClock(text string) (time.Duration, error) {
	word := strings.ToLower(strings.Join(strings.Fields(text), ""))
	for _, layout := range []string{"15:04", "15:04:05", "3:04pm", "3pm"} {
		if t, err := time.Parse(layout, word); err == nil {
			return t.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)), nil
		}
	}
	return 0, fmt.Errorf(`%q is not a time of day; write it as "9:00" or "23:30", from "0:00" to "23:59"`, text)
}

// ParseZone reads the name of a zone in the IANA database, in any letter case.
func ParseZone(text string) (*time.Location, error) {
	name := strings.TrimSpace(text)
	if strings.EqualFold(name, "local") || strings.EqualFold(name, "localtime") {
		return nil, fmt.Errorf(`%q would differ from one runner to the next; name the zone, as "Europe/Berlin" or "UTC"`, text)
	}
	for _, spelling := range append(spellings(name), strings.ToUpper(name)) {
		if zone, err := time.LoadLocation(spelling); err == nil && name != "" {
			return zone, nil
		}
	}
	return nil, fmt.Errorf(`%q is not a time zone; use a name from the IANA database, as "Europe/Berlin" or "UTC"`, text)
}

var zoneWord = regexp.MustCompile(`[a-z]+[^a-z]*`)

// spellings lists a name as it is, and as the database may have it: with each
// word capitalized, though a short word may be all upper or all lower case, as in US/Eastern and Isle_of_Man.
func spellings(name string) []string {
	const mostWords, short = 6, 3
	all := []string{""}
	words := zoneWord.FindAllString(strings.ToLower(name), -1)
	if len(words) > mostWords || strings.Join(words, "") != strings.ToLower(name) {
		return []string{name}
	}
	for _, word := range words {
		forms := []string{strings.ToUpper(word[:1]) + word[1:]}
		if len(strings.TrimRightFunc(word, func(r rune) bool { return r < 'a' })) <= short {
			forms = append(forms, strings.ToUpper(word), word)
		}
		var longer []string
		for _, start := range all {
			for _, form := range forms {
				longer = append(longer, start+form)
			}
		}
		all = longer
	}
	return append([]string{name}, all...)
}
