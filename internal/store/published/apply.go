package published

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// Apply is one create, update or destroy, as the store sees it.
type Apply struct {
	// Session is nil for a runner that has no store.
	*Session
	// link points into the resource's private state, and is kept up to date.
	link    *Link
	healing Healing
	log     *report.Log
	// published is set while the store has an entry that this apply wrote.
	published atomic.Bool
}

// Run does an apply's work under the resource's lease, if there is a store. The
// work's context ends if the lease is lost. Run waits up to timeout for another holder.
func (a Access) Run(
	ctx context.Context, id string, link *Link, healing Healing, timeout time.Duration, log *report.Log,
	work func(context.Context, *Apply) error,
) error {
	apply := &Apply{link: link, healing: healing, log: log}
	if a.Store == nil {
		return work(ctx, apply)
	}
	session, err := Begin(ctx, a.Store, id, RoleApply, awaitLease(id, timeout, log))
	if err != nil {
		return err
	}
	apply.Session = session
	defer apply.Release(ctx)
	apply.entries = link.entries()
	events := log.Events
	defer func() { log.Events = events }()
	log.Events = func(event rolling.Event) {
		apply.AddEvent(event)
		events(event)
	}
	bound, cancel := apply.Bind(ctx)
	defer cancel()
	err = work(bound, apply)
	if apply.published.Load() {
		ctx, cancel := report.CleanUp(ctx)
		defer cancel()
		if err := apply.FlushHistory(ctx); err != nil {
			log.Warn("This apply is missing from the store's history", err.Error())
		}
	}
	return err
}

// awaitLease returns the wait function for [Begin]. However short the timeout, the wait outlasts a dead holder's lease.
func awaitLease(id string, timeout time.Duration, log *report.Log) func(store.Holder) error {
	timeout = max(timeout, 30*time.Second)
	started := time.Now()
	announced := ""
	return func(holder store.Holder) error {
		if holder.String() != announced {
			announced = holder.String()
			log.Emit(rolling.Blocked, "waiting for the lease, which is held for "+announced)
		}
		if time.Since(started) < timeout {
			return nil
		}
		return &report.Error{Summary: "Another run has the lease", Detail: fmt.Sprintf(
			"After %s, the resource's lease is still held for %s. Nothing was changed. "+
				"Apply again once that run has ended; its lease ends with it. "+
				"If it has hung, end it, or run:\n\n  rollingctl unlock %s", timeout, holder, id)}
	}
}

// Announce comes before an apply's first change. It publishes the entry that describe
// builds from the earlier entry, or withdraws a resource that no longer heals itself.
func (a *Apply) Announce(ctx context.Context, describe func(earlier *Entry) (*Entry, error)) error {
	if !a.healing.Enabled {
		if a.Session == nil {
			return nil
		}
		return a.Withdraw(ctx)
	}
	// The link is set before the write, as a write whose reply is lost may have taken effect.
	*a.link = Link{Store: a.Store.ID(), URL: a.Store.URL(), Serial: rolling.NewID(8), Stale: true, Sealed: a.link.Sealed}
	var phase Phase
	err := a.Publish(ctx, func(earlier *Entry) (*Entry, error) {
		entry, err := describe(earlier)
		if err == nil {
			entry.Serial = a.link.Serial
			phase = entry.Phase
			if entry.Scaling != nil && earlier != nil && earlier.Scaling == nil {
				// A size from an earlier time with scaling says nothing of the group as it is now.
				err = Scales.Delete(ctx, a.Lease, a.ID)
			}
		}
		return entry, err
	})
	a.published.Store(err == nil)
	a.link.Stale = err != nil || phase != Settled
	if err == nil {
		a.link.Sealed = a.Store.CanSeal()
	}
	return err
}

// Conclude publishes how an apply has ended, even after an interrupt. The work
// on the members is over by then, so a failure to publish only warns.
func (a *Apply) Conclude(ctx context.Context, describe func(earlier *Entry) (*Entry, error), members Finding) {
	if !a.healing.Enabled {
		return
	}
	ctx, cancel := report.CleanUp(ctx)
	defer cancel()
	if err := a.Announce(ctx, describe); err != nil {
		a.log.Warn("The store does not know how this apply ended", "The next plan shows that as work. The cause: "+err.Error())
		return
	}
	if err := Report(ctx, a.Lease, a.ID, Status{Members: members.Rows()}); err != nil {
		a.log.Warn("The store's list of members is out of date", err.Error())
	}
}

// MarkDestroying comes before a destroy's first change, and leaves a tombstone for a resource that has an entry.
func (a *Apply) MarkDestroying(ctx context.Context) error {
	if a.Session == nil {
		return nil
	}
	return a.Publish(ctx, func(earlier *Entry) (*Entry, error) {
		a.published.Store(earlier != nil)
		if earlier != nil {
			earlier.Phase = Destroying
			a.link.Stale = true
		}
		return earlier, nil
	})
}

// Forget removes the tombstone after a destroy that has succeeded.
func (a *Apply) Forget(ctx context.Context) {
	if !a.published.Load() {
		return
	}
	a.published.Store(false)
	if err := a.Withdraw(ctx); err != nil {
		a.log.Warn("The store keeps a tombstone", "It does no harm, and can be deleted. The cause: "+err.Error())
	}
}

// Track wraps the driver to record each member that it proves, so that a killed
// apply leaves every slot with the right revision to be rebuilt from.
func (a *Apply) Track(ctx context.Context, driver rolling.Driver) rolling.Driver {
	if a == nil || !a.published.Load() {
		return driver
	}
	// A history that cannot be written is reported at the end.
	_ = a.FlushHistory(ctx)
	return tracker{driver, a.Session}
}

type tracker struct {
	rolling.Driver
	session *Session
}

// Steps adds a last step whose error is ignored, so that a failure of the store undoes no healthy member.
// A lost lease ends the run by itself.
func (t tracker) Steps(a rolling.Action) []rolling.Step {
	steps := t.Driver.Steps(a)
	if a.Verb != rolling.Create && a.Verb != rolling.Prove && a.Verb != rolling.Update {
		return steps
	}
	revision := a.Member.Revision
	if revision == rolling.Previous {
		// Only the host knows which revision that is.
		revision = ""
	}
	return append(steps, rolling.Step{Name: "record it in the store", Do: func(ctx context.Context) error {
		_ = t.session.RecordProven(ctx, map[string]string{a.Member.Slot: revision})
		return nil
	}})
}
