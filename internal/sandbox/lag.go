package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Lag makes reads show the cloud as it was a while ago, as a database replica
// or a cache does. Writes always act on the present.
type Lag struct {
	// Listings is the age of what a listing shows, and Reads of what a read by id shows.
	Listings, Reads time.Duration
	// Only names the collections that lag. Default: all that can, which are
	// servers, ports, floatingips, members and volumes.
	Only []string
}

var laggingCollections = []string{"servers", "ports", "floatingips", "members", "volumes"}

func (l Lag) validate() error {
	if l.Listings < 0 || l.Reads < 0 {
		return errors.New("a lag must not be negative")
	}
	for _, name := range l.Only {
		if !slices.Contains(laggingCollections, name) {
			return fmt.Errorf("the collection %q cannot lag; use %s", name, strings.Join(laggingCollections, ", "))
		}
	}
	return nil
}

// SetLag replaces Options.Lag. Changes made while there was no lag stay visible.
func (s *Sandbox) SetLag(lag Lag) {
	mustBeValid(lag.validate())
	s.Mu.Lock()
	defer s.unlockAfterChange()
	s.opts.Lag = lag
}

// moment holds copies of the lagging collections, by name, as a change left them.
type moment struct {
	at          time.Time
	collections map[string]any
}

// recordHistory adds the present to the history, and forgets what no read can still show.
func (s *Sandbox) recordHistory() {
	longest := max(s.opts.Lag.Listings, s.opts.Lag.Reads)
	if longest == 0 {
		s.history = nil
		return
	}
	volumes := copies(s.volumes)
	for _, v := range volumes {
		v.metadata = maps.Clone(v.metadata)
	}
	s.history = append(s.history, moment{at: time.Now(), collections: map[string]any{
		"servers": copies(s.servers), "ports": copies(s.ports), "floatingips": copies(s.floatingIPs),
		"members": copies(s.members()), "volumes": volumes,
	}})
	s.history = s.history[s.momentAgo(longest):]
}

func copies[T any](items map[string]*T) map[string]*T {
	out := make(map[string]*T, len(items))
	for id, item := range items {
		copied := *item
		out[id] = &copied
	}
	return out
}

// momentAgo returns the index of the moment that was the present that long
// ago, or 0 if the history is shorter.
func (s *Sandbox) momentAgo(age time.Duration) int {
	then := time.Now().Add(-age)
	next, _ := slices.BinarySearchFunc(s.history, then, func(m moment, t time.Time) int { return m.at.Compare(t) })
	return max(0, next-1)
}

func collectionAgo[T any](s *Sandbox, age time.Duration, name string, present map[string]T) map[string]T {
	only := s.opts.Lag.Only
	if age == 0 || (len(only) > 0 && !slices.Contains(only, name)) {
		return present
	}
	if past, lags := s.history[s.momentAgo(age)].collections[name].(map[string]T); lags {
		return past
	}
	return present
}

// listed returns the items that a listing of the collection shows.
func listed[T any](s *Sandbox, name string, present map[string]T) map[string]T {
	return collectionAgo(s, s.opts.Lag.Listings, name, present)
}

// readable returns the items among which a request by id looks.
func readable[T any](s *Sandbox, c *call, name string, present map[string]T) map[string]T {
	if c.Method != http.MethodGet {
		return present
	}
	return collectionAgo(s, s.opts.Lag.Reads, name, present)
}
