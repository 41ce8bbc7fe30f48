// Package controller keeps the resources in a store whole between applies. It owns when to examine
// a resource, and which slots to hand to the engine. The engine and the drivers are those of an apply.
// A controller never starts or advances a rollout.
//
// The leader makes a pass over the store at every interval (controller.go). A pass examines each resource
// (resource.go) and plans its repair (plan.go). A repair that is due runs under the resource's lease (repair.go),
// while the examinations go on (supervise.go). After a failed repair, a slot waits for a while (backoff.go).
// An examination of a group with scaling also decides the group's size (scale.go).
// A member that is too old, or whose replacement an operator has asked for, is due like a broken member (renew.go).
package controller

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/retry"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

const (
	// maxExaminations bounds memory and sockets. Repairs have a limit of their own, as they mostly wait.
	maxExaminations = 8
	maxRepairs      = 32
	// maxCommands bounds the commands of metrics that run at one time.
	maxCommands     = 16
	examinationTime = 5 * time.Minute
)

// Config is what a controller works with.
type Config struct {
	Store    *store.Store
	Interval time.Duration
	Log      *slog.Logger
	SSH      host.Dialer
	// Cloud logs in. It is called when a resource first needs that cloud, and again until a login succeeds.
	Cloud cloud.Logins
	// Kubernetes is asked only for a resource with that gate.
	Kubernetes func() (gate.Cluster, error)
}

// Controller repairs resources while it is the leader. Any number of controllers can share a store.
type Controller struct {
	Config
	metrics          *metrics
	examinationLimit *semaphore.Weighted
	repairLimit      *semaphore.Weighted
	commandLimit     *semaphore.Weighted
	// open gives access to the members of the resource with the given id.
	open func(ctx context.Context, id string, entry *published.Entry) (published.Fleet, error)
	// readMetric is [metric.Source.Read]. Tests replace it.
	readMetric func(metric.Source, context.Context, ...string) (float64, error)

	// logins holds a *login for each [cloud.Kind] that a resource has needed.
	logins sync.Map
}

// New returns a controller that does nothing until [Controller.Run].
func New(config Config) *Controller {
	c := &Controller{
		Config:           config,
		metrics:          newMetrics(),
		examinationLimit: semaphore.NewWeighted(maxExaminations),
		repairLimit:      semaphore.NewWeighted(maxRepairs),
		commandLimit:     semaphore.NewWeighted(maxCommands),
	}
	c.open = c.openByKind
	c.readMetric = metric.Source.Read
	return c
}

// Run stands by until it leads, and leads for as long as it can. It returns once
// ctx has ended and its repairs have stopped, and leaves what is half done for the next leader.
func (c *Controller) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if lease, err := c.campaign(ctx); err == nil {
			c.lead(ctx, lease)
		}
	}
}

// campaign waits for the leader's lease. It fails only when ctx ends.
func (c *Controller) campaign(ctx context.Context) (lease *store.Lease, err error) {
	failing := false // an outage of the store is logged once
	err = retry.Policy{Pause: time.Second}.Do(ctx, func() error {
		var leader store.Holder
		standBy := func(holder store.Holder) error {
			failing = false
			if holder != leader {
				leader = holder
				c.Log.Info("standing by", "leader", holder.String())
			}
			return nil
		}
		lease, err = c.Store.Acquire(ctx, published.LeaderLease, store.Self(published.RoleController), standBy)
		if err == nil || ctx.Err() != nil {
			return err
		}
		c.metrics.storeErrors.Inc()
		if !failing {
			c.Log.Error("cannot stand for election, and will keep trying", "error", err)
		}
		failing = true
		return retry.Again(err)
	})
	return lease, err
}

// term is one period as the leader. A term's memory only delays repairs, so the next leader needs none of it.
type term struct {
	*Controller
	lease     *store.Lease
	resources map[string]*resourceState
	workers   sync.WaitGroup
	// passed is closed once the latest pass has ended.
	passed chan struct{}
}

func (c *Controller) lead(parent context.Context, lease *store.Lease) {
	defer lease.Release(parent)
	ctx, cancel := lease.Bind(parent)
	defer cancel()
	c.Log.Info("leading")
	c.metrics.leader.Set(1)
	t := &term{Controller: c, lease: lease, resources: map[string]*resourceState{}, passed: make(chan struct{})}
	close(t.passed)
	for ctx.Err() == nil {
		next := time.Now().Add(c.Interval)
		if err := t.pass(ctx); err != nil && ctx.Err() == nil {
			c.metrics.storeErrors.Inc()
			c.Log.Error("cannot read the store, so nothing is repaired", "error", err)
		}
		_ = rolling.Sleep(ctx, time.Until(next))
	}
	t.workers.Wait()
	c.metrics.resign()
	if cause := context.Cause(ctx); errors.Is(cause, store.ErrLost) {
		c.Log.Warn("no longer leading", "error", cause)
	}
}

// pass reconciles each resource that no earlier pass is still working on. It waits for none of them, so
// that a long repair or a slow host holds up no other resource.
func (t *term) pass(ctx context.Context) error {
	// Statuses come first: an entry is written before its status, so a status with no entry is an orphan.
	statuses, err := published.Statuses.List(ctx, t.Store)
	if err != nil {
		return err
	}
	entries, err := published.Entries.List(ctx, t.Store)
	if err != nil {
		return err
	}
	if err := t.Store.Reidentify(ctx); err != nil {
		return err
	}
	if err := t.Store.RequireKeys(ctx); err != nil {
		return err
	}
	published.PruneDowntimes(ctx, t.Store)
	published.PruneRollouts(ctx, t.Store)
	examined := t.reconcileAll(ctx, entries, statuses)
	for _, status := range statuses {
		if t.resources[status.Name] == nil {
			// The next pass tries again.
			_ = published.Statuses.Swap(ctx, t.lease, status, nil)
		}
	}
	// A pass that skipped a resource is not over while an earlier pass still examines that resource.
	earlier := t.passed
	passed := make(chan struct{})
	t.passed = passed
	t.workers.Go(func() {
		defer close(passed)
		<-earlier
		examined.Wait()
		if ctx.Err() == nil {
			t.metrics.passes.Inc()
			t.metrics.lastPass.SetToCurrentTime()
			t.Log.Debug("finished a pass", "resources", len(entries))
		}
	})
	return nil
}

// reconcileAll starts a worker for each entry that has none, and forgets the resources that have left the store.
// The result waits for the workers' examinations, and not for their repairs.
func (t *term) reconcileAll(
	ctx context.Context, entries []store.Record[published.Entry], statuses []store.Record[published.Status],
) *sync.WaitGroup {
	stored := map[string]*published.Status{}
	for _, status := range statuses {
		stored[status.Name] = status.Value
	}
	listed := map[string]bool{}
	examined := &sync.WaitGroup{}
	for _, record := range entries {
		id := record.Name
		listed[id] = true
		if t.resources[id] == nil {
			t.resources[id] = &resourceState{term: t, id: id, backOffs: backOffs{}}
		}
		r := t.resources[id]
		if r.busy.CompareAndSwap(false, true) {
			examined.Add(1)
			t.workers.Go(func() {
				defer r.busy.Store(false)
				r.reconcile(ctx, record, stored[id], examined.Done)
			})
		}
	}
	for id, r := range t.resources {
		if !listed[id] && !r.busy.Load() {
			delete(t.resources, id)
			t.metrics.forget(id)
		}
	}
	return examined
}
