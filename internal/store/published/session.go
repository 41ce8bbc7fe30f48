package published

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// The roles in which leases are held.
const (
	RoleApply      = "apply"
	RoleController = "controller"
)

// LeaderLease is the lease of the controller that acts. A resource's lease has its id as its name.
const LeaderLease = "controller"

// Session is the right to change one resource and its entry.
type Session struct {
	*store.Lease
	Store *store.Store
	ID    string
	self  store.Holder
	// entries is the table, with this session's rule for an unsealed entry.
	entries store.Table[Entry]

	// saving is held for the length of a save, so that the callers who wait can share the next save.
	saving sync.Mutex
	mu     sync.Mutex
	// proven and events are what has not been saved yet.
	proven map[string]string
	events []Event
}

// Begin takes a resource's lease. Wait is as for [store.Store.Acquire].
func Begin(ctx context.Context, s *store.Store, id, role string, wait func(store.Holder) error) (*Session, error) {
	self := store.Self(role)
	lease, err := s.Acquire(ctx, id, self, wait)
	if err != nil {
		return nil, err
	}
	return &Session{Lease: lease, Store: s, ID: id, self: self, entries: Entries, proven: map[string]string{}}, nil
}

// Entry reads the resource's entry. It returns nil for a resource that is not published.
func (s *Session) Entry(ctx context.Context) (*Entry, error) {
	record, err := s.entries.Get(ctx, s.Store, s.ID)
	return record.Value, err
}

// Publish replaces the entry with what change builds from the earlier entry, which may be nil.
// It also saves the revisions that [Session.RecordProven] has yet to save.
func (s *Session) Publish(ctx context.Context, change func(earlier *Entry) (*Entry, error)) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.mu.Lock()
	proven := maps.Clone(s.proven)
	s.mu.Unlock()
	err := s.entries.Update(ctx, s.Lease, s.ID, func(earlier *Entry) (*Entry, error) {
		if earlier != nil && earlier.Phase != Destroying && len(proven) > 0 {
			if earlier.Slots == nil {
				earlier.Slots = map[string]string{}
			}
			maps.Copy(earlier.Slots, proven)
		}
		return change(earlier)
	})
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.DeleteFunc(s.proven, func(slot, revision string) bool { return proven[slot] == revision })
	}
	return err
}

// RecordProven records the revisions that slots are to be rebuilt from. After an error, the next write includes them.
func (s *Session) RecordProven(ctx context.Context, revisions map[string]string) error {
	s.mu.Lock()
	maps.Copy(s.proven, revisions)
	s.mu.Unlock()
	// A save that is under way may include these revisions.
	s.saving.Lock()
	s.mu.Lock()
	saved := len(s.proven) == 0
	s.mu.Unlock()
	s.saving.Unlock()
	if saved {
		return nil
	}
	return s.Publish(ctx, func(earlier *Entry) (*Entry, error) { return earlier, nil })
}

// Withdraw removes all that the store has of the resource. Only the entry matters to a controller.
// Withdraw needs no key, so that a resource whose key is lost can be published anew.
func (s *Session) Withdraw(ctx context.Context) error {
	if err := Entries.Delete(ctx, s.Lease, s.ID); err != nil {
		return err
	}
	s.mu.Lock()
	s.events = nil
	s.mu.Unlock()
	_ = Statuses.Delete(ctx, s.Lease, s.ID)
	_ = Scales.Delete(ctx, s.Lease, s.ID)
	_ = Replacements.Delete(ctx, s.Lease, s.ID)
	_ = Histories.Delete(ctx, s.Lease, s.ID)
	return nil
}

// AddEvent keeps an event for the history, if its type belongs there.
func (s *Session) AddEvent(event rolling.Event) {
	if inHistory(s.self.Role, event.Type) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.events = append(s.events, historyEvent(s.self, event))
	}
}

// inHistory leaves out the actions that succeed in an apply, as they would crowd out all else.
func inHistory(role string, kind rolling.EventType) bool {
	switch kind {
	case rolling.RunStarted, rolling.RunFinished, rolling.RunFailed, rolling.ActionFailed:
		return true
	case rolling.ActionStarted, rolling.ActionFinished:
		return role == RoleController
	case Requested, Progressed, rolling.Aborted, rolling.AlarmFailed, rolling.Stopping, rolling.Baking, rolling.Baked:
		return role == RoleApply
	default:
		return false
	}
}

func (s *Session) hasEvents() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.events) > 0
}

func historyEvent(by store.Holder, event rolling.Event) Event {
	const longestMessage = 500
	event.Time = event.Time.UTC().Truncate(time.Millisecond)
	event.Message = shorten(event.Message, longestMessage)
	return Event{by.Name(), event}
}

// FlushHistory adds the events so far to the history. With no events, it still seals an unsealed history.
// After an error, the events stay for the next call.
func (s *Session) FlushHistory(ctx context.Context) error {
	s.mu.Lock()
	events := s.events
	s.events = nil
	s.mu.Unlock()
	err := appendHistory(ctx, s.Lease, s.ID, events)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.events = append(events, s.events...)
	}
	return err
}

// AddToHistory adds one event, and needs no lease.
func AddToHistory(ctx context.Context, w store.Writer, id string, by store.Holder, event rolling.Event) error {
	return appendHistory(ctx, w, id, []Event{historyEvent(by, event)})
}

func appendHistory(ctx context.Context, w store.Writer, id string, events []Event) error {
	return Histories.Update(ctx, w, id, func(history *[]Event) (*[]Event, error) {
		if len(events) == 0 {
			return history, nil
		}
		all := events
		if history != nil {
			all = slices.Concat(*history, events)
		}
		return new(all[max(0, len(all)-longestHistory):]), nil
	})
}
