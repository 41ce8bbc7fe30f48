package store_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

type counter struct {
	N    int    `json:"n"`
	Text string `json:"text,omitempty"`
}

var counters = store.Table[counter]{Dir: "counters", Format: 1, Remedy: "count again"}

// site is one empty store, with a way around the package to its bytes.
type site struct {
	*testing.T
	config store.Config
	put    func(key, data string)
	get    func(key string) string
}

// open stands for one more process.
func (s site) open() *store.Store {
	s.Helper()
	opened, err := store.Open(s.Context(), s.config)
	must(s.T, err)
	s.Cleanup(func() { must(s.T, opened.Close()) })
	return opened
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error, says ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
	for _, text := range says {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error %q does not say %q", err, text)
		}
	}
}

func increment(c *counter) (*counter, error) {
	if c == nil {
		c = &counter{}
	}
	c.N++
	return c, nil
}

func patiently(store.Holder) error { return nil }

// testContract is what every back end must do.
func testContract(t *testing.T, newSite func(*testing.T) site) {
	for name, test := range map[string]func(site){
		"identity":                 testIdentity,
		"compare and swap":         testSwap,
		"concurrent updates":       testUpdates,
		"unreadable records":       testUnreadable,
		"limits":                   testLimits,
		"one holder at a time":     testExclusion,
		"waiters go in order":      testQueue,
		"a lost lease is fenced":   testEviction,
		"a holder hears of others": testWanted,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSite(t))
		})
	}
	t.Run("two stores differ", func(t *testing.T) {
		if a, b := newSite(t).open(), newSite(t).open(); a.ID() == b.ID() {
			t.Errorf("both have the id %q", a.ID())
		}
	})
}

func testIdentity(t site) {
	_, err := store.OpenExisting(t.Context(), t.config)
	wantError(t.T, err, nil, "there is no store at", "check the URL")
	if a, b := t.open(), t.open(); a.ID() == "" || a.ID() != b.ID() {
		t.Errorf("one store has the ids %q and %q", a.ID(), b.ID())
	}
}

func testSwap(t site) {
	s, ctx := t.open(), t.Context()
	absent, err := counters.Get(ctx, s, "b")
	if err != nil || absent.Value != nil {
		t.Fatalf("got %+v and %v for an absent record", absent, err)
	}
	must(t.T, counters.Swap(ctx, s, absent, &counter{N: 1}))
	wantError(t.T, counters.Swap(ctx, s, absent, &counter{N: 9}), store.ErrConflict)
	first, err := counters.Get(ctx, s, "b")
	must(t.T, err)
	must(t.T, counters.Swap(ctx, s, first, &counter{N: 2}))
	wantError(t.T, counters.Swap(ctx, s, first, nil), store.ErrConflict)
	must(t.T, counters.Update(ctx, s, "a", increment))
	must(t.T, store.Table[counter]{Dir: "counters2", Format: 1}.Update(ctx, s, "c", increment))

	all, err := counters.List(ctx, t.open())
	if err != nil || len(all) != 2 || all[0].Name != "a" || all[1].Name != "b" || all[1].Value.N != 2 {
		t.Fatalf("listed %+v and %v", all, err)
	}
	if got, want := t.get("counters/b"), `{"version":1,"value":{"n":2}}`; got != want {
		t.Errorf("stored %s, want %s", got, want)
	}
	must(t.T, counters.Swap(ctx, s, all[1], nil))
	if left := t.get("counters/b"); left != "" {
		t.Errorf("a deleted record holds %s", left)
	}
}

func testUpdates(t site) {
	const processes, each = 4, 10
	var all sync.WaitGroup
	for range processes {
		s := t.open()
		for range each {
			all.Go(func() {
				if err := counters.Update(t.Context(), s, "n", increment); err != nil {
					t.Error(err)
				}
			})
		}
	}
	all.Wait()
	if record, err := counters.Get(t.Context(), t.open(), "n"); err != nil || record.Value.N != processes*each {
		t.Errorf("counted to %+v (%v), want %d", record.Value, err, processes*each)
	}
}

func testUnreadable(t site) {
	s, ctx := t.open(), t.Context()
	must(t.T, counters.Update(ctx, s, "good", increment))
	for data, says := range map[string]string{
		`{"version":1,"val`:                 "count again",
		`{"value":{"n":1}}`:                 "is damaged",
		`{"version":1}`:                     "is damaged",
		`{"version":1,"value":{"n":"one"}}`: "is damaged",
		"":                                  "is damaged",
		`{"version":2,"value":[1]}`:         "has format 2, and this release reads up to 1; upgrade",
	} {
		t.put("counters/bad", data)
		_, err := counters.Get(ctx, s, "bad")
		wantError(t.T, err, store.ErrUnreadable, "counters/bad", says)
		wantError(t.T, counters.Update(ctx, s, "bad", increment), store.ErrUnreadable)
		all, err := counters.List(ctx, s)
		if err != nil || len(all) != 2 || all[1].Value.N != 1 {
			t.Fatalf("%s hides the good record: %+v, %v", data, all, err)
		}
		wantError(t.T, counters.Swap(ctx, s, all[0], &counter{}), store.ErrUnreadable)
		wantError(t.T, counters.Swap(ctx, s, all[0], nil), store.ErrUnreadable)
		if now := t.get("counters/bad"); now != data {
			t.Errorf("%s has become %s", data, now)
		}
	}
}

func testLimits(t site) {
	s, ctx := t.open(), t.Context()
	sized := func(n int) func(*counter) (*counter, error) {
		return func(*counter) (*counter, error) { return &counter{Text: strings.Repeat("x", n)}, nil }
	}
	must(t.T, counters.Update(ctx, s, "large", sized(1_399_000)))
	wantError(t.T, counters.Update(ctx, s, "large", sized(1_400_000)), nil, "a store takes 1400000")
	for _, name := range []string{"", "a/b", strings.Repeat("n", 129)} {
		wantError(t.T, counters.Update(ctx, s, name, increment), nil, "cannot name anything")
	}
}

func testExclusion(t site) {
	var (
		all    sync.WaitGroup
		inside atomic.Int32
	)
	for range 6 {
		s := t.open()
		all.Go(func() {
			lease, err := s.Acquire(t.Context(), "job", store.Self("test"), patiently)
			if err != nil {
				t.Error(err)
				return
			}
			defer lease.Release(t.Context())
			defer inside.Add(-1)
			if n := inside.Add(1); n > 1 {
				t.Errorf("%d hold the lease", n)
			}
			if err := counters.Update(t.Context(), lease, "n", increment); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if holder, err := t.open().HolderOf(t.Context(), "job"); holder != nil || err != nil {
		t.Errorf("a released lease is held by %v (%v)", holder, err)
	}
}

func testQueue(t site) {
	s, ctx := t.open(), t.Context()
	first, err := s.Acquire(ctx, "job", store.Self("first"), patiently)
	must(t.T, err)
	other, err := s.Acquire(ctx, "job2", store.Self("other"), func(h store.Holder) error { return errors.New(h.String()) })
	must(t.T, err)
	defer other.Release(ctx)
	_, err = t.open().Acquire(ctx, "job", store.Self("impatient"), func(h store.Holder) error { return errors.New(h.String()) })
	wantError(t.T, err, nil, "first by ", "(pid ", " since ")

	var waiters sync.WaitGroup
	defer waiters.Wait()
	order := make(chan string, 3)
	for _, role := range []string{"second", "third", "fourth"} {
		waiter, queued := t.open(), make(chan struct{})
		announce := sync.OnceFunc(func() { close(queued) })
		waiters.Go(func() {
			lease, err := waiter.Acquire(ctx, "job", store.Self(role), func(store.Holder) error { announce(); return nil })
			if err != nil {
				announce()
				order <- err.Error()
				return
			}
			order <- role
			lease.Release(ctx)
		})
		<-queued
	}
	first.Release(ctx)
	if got := <-order + " " + <-order + " " + <-order; got != "second third fourth" {
		t.Errorf("the lease went to: %s", got)
	}
}

func testEviction(t site) {
	s, ctx := t.open(), t.Context()
	lease, err := s.Acquire(ctx, "job", store.Self("stuck"), patiently)
	must(t.T, err)
	defer lease.Release(ctx)
	working, stop := lease.Bind(ctx)
	defer stop()
	must(t.T, counters.Update(ctx, lease, "n", increment))
	must(t.T, lease.Confirm(ctx))

	operator := t.open()
	if evicted, err := operator.Evict(ctx, "job"); err != nil || evicted == nil || evicted.Role != "stuck" {
		t.Fatalf("evicted %v (%v)", evicted, err)
	}
	next, err := operator.Acquire(ctx, "job", store.Self("next"), patiently)
	must(t.T, err)
	defer next.Release(ctx)
	wantError(t.T, counters.Update(ctx, lease, "n", increment), store.ErrLost)
	<-working.Done()
	wantError(t.T, context.Cause(working), store.ErrLost, "rollingctl unlock")
	wantError(t.T, lease.Confirm(ctx), store.ErrLost)

	lease.Release(ctx)
	must(t.T, counters.Update(ctx, next, "n", increment))
	if record, err := counters.Get(ctx, s, "n"); err != nil || record.Value.N != 2 {
		t.Errorf("counted to %+v (%v), want 2", record.Value, err)
	}
}

func testWanted(t site) {
	s, ctx := t.open(), t.Context()
	lease, err := s.Acquire(ctx, "job", store.Self("polite"), patiently)
	must(t.T, err)
	select {
	case <-lease.Wanted():
		t.Fatal("the lease is wanted before anyone has asked")
	default:
	}
	var holder sync.WaitGroup
	holder.Go(func() {
		<-lease.Wanted()
		lease.Release(ctx)
	})
	next, err := t.open().Acquire(ctx, "job", store.Self("next"), patiently)
	must(t.T, err)
	next.Release(ctx)
	holder.Wait()
}
