package store

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// suspended returns a lease as a process finds it after being stopped for a while, before any timer has fired.
func suspended(t *testing.T, s *Store, name string, length time.Duration) *Lease {
	t.Helper()
	cand, err := s.backend.join(t.Context(), name, Self("test"))
	if err != nil {
		t.Fatal(err)
	}
	l := &Lease{store: s, cand: cand}
	l.alive, l.lose = context.WithCancelCause(t.Context())
	asked := time.Now().Add(-length)
	l.renewed.Store(&renewal{at: asked, deadline: asked.Add(leaseTime - stopTime)})
	return l
}

func TestAWriteChecksTheLeaseWithNoTimer(t *testing.T) {
	for name, c := range map[string]struct {
		length        time.Duration
		evicted, lost bool
	}{
		"before the deadline": {length: 3 * heartbeat},
		"past the deadline":   {length: leaseTime, lost: true},
		"evicted meanwhile":   {length: 3 * heartbeat, evicted: true, lost: true},
	} {
		s, err := Open(t.Context(), Config{URL: "file://" + filepath.ToSlash(t.TempDir())})
		if err != nil {
			t.Fatal(err)
		}
		lease := suspended(t, s, "outer", c.length)
		if c.evicted {
			if _, err := s.Evict(t.Context(), "outer"); err != nil {
				t.Fatal(err)
			}
		}
		outer, stopOuter := lease.Bind(t.Context())
		inner, stopInner := suspended(t, s, "inner", 0).Bind(outer)
		written := identities.Swap(t.Context(), lease, Record[identity]{Name: "other"}, &identity{})
		checked := rolling.CheckLease(context.WithoutCancel(inner))
		for what, err := range map[string]error{"the store's write": written, "the check": checked, "the context": context.Cause(inner)} {
			if errors.Is(err, ErrLost) != c.lost {
				t.Errorf("%s: %s gives %v", name, what, err)
			}
		}
		stopInner()
		stopOuter()
		_ = s.Close()
	}
}

// revoking is a back end whose lease is taken away between the two requests of a heartbeat.
type revoking struct{ backend }

func (revoking) ttl(context.Context, candidate) (time.Duration, error) { return -time.Second, nil }

func TestALeaseThatGoesDuringAHeartbeatDoesNotBlameTheStore(t *testing.T) {
	s, err := Open(t.Context(), Config{URL: "file://" + filepath.ToSlash(t.TempDir())})
	if err != nil {
		t.Fatal(err)
	}
	s.backend = revoking{s.backend}
	lease := suspended(t, s, "web", 0)
	lease.watch(lease.alive)
	if cause := context.Cause(lease.alive); !errors.Is(cause, errLeaseGone) {
		t.Errorf("the lease ended with %v, want %v", cause, errLeaseGone)
	}
}
