package oceansim

import (
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// window is a sliding rate limit: each request counts until its own time is up.
type window struct {
	limit  int
	length time.Duration
	// expiries are sorted.
	expiries []time.Time
}

func (w *window) remaining(now time.Time) int {
	for len(w.expiries) > 0 && !w.expiries[0].After(now) {
		w.expiries = w.expiries[1:]
	}
	return w.limit - len(w.expiries)
}

func (w *window) spend(now time.Time) { w.expiries = append(w.expiries, now.Add(w.length)) }

// reset is when the oldest request expires.
func (w *window) reset(now time.Time) time.Time {
	if len(w.expiries) == 0 {
		return now
	}
	return w.expiries[0]
}

// leave spends all but n requests, as another client with a steady pace would have.
func (w *window) leave(n int, now time.Time) {
	w.expiries = make([]time.Time, max(0, w.limit-n))
	for i := range w.expiries {
		w.expiries[i] = now.Add(w.length * time.Duration(i+1) / time.Duration(w.limit))
	}
}

// limits are the rate limits of the token.
type limits struct{ hour, minute, keyListings window }

func newLimits() limits {
	return limits{
		hour:        window{limit: 5000, length: time.Hour},
		minute:      window{limit: 250, length: time.Minute},
		keyListings: window{limit: 10, length: time.Minute},
	}
}

// admit counts a request unless a limit refuses it, and sets the reply's headers.
// The headers describe the hour. Only the minute's refusal has Retry-After.
func (l *limits) admit(r *http.Request, header http.Header, now time.Time, unlimited bool) bool {
	windows := []*window{&l.hour, &l.minute}
	if r.Method == http.MethodGet && r.URL.Path == "/v2/account/keys" {
		windows = append(windows, &l.keyListings)
	}
	if unlimited {
		windows = nil
	}
	spent := slices.IndexFunc(windows, func(w *window) bool { return w.remaining(now) <= 0 })
	switch {
	case spent < 0:
		for _, w := range windows {
			w.spend(now)
		}
	case windows[spent] == &l.minute:
		header.Set("Retry-After", strconv.Itoa(int(math.Ceil(l.minute.reset(now).Sub(now).Seconds()))))
	}
	header.Set("Ratelimit-Limit", strconv.Itoa(l.hour.limit))
	header.Set("Ratelimit-Remaining", strconv.Itoa(l.hour.remaining(now)))
	header.Set("Ratelimit-Reset", strconv.FormatInt(l.hour.reset(now).Unix(), 10))
	return spent < 0
}
