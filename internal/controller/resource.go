package controller

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/unit"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// minFailedPasses is how many passes in a row a member must fail, however short its timeout.
const minFailedPasses = 3

// resourceState is one resource, and what the leader remembers of it. One worker at a time uses it.
type resourceState struct {
	*term
	id   string
	busy atomic.Bool // set while a worker has the resource

	log    *slog.Logger
	status published.Status // as last reported
	scaler scaler

	// mu guards the rest, which the worker shares with its repair.
	mu sync.Mutex
	// serial is that of the entry for which failing and backOffs hold.
	serial string
	// failing holds the members that fail their probes, by id.
	failing  map[string]streak
	backOffs backOffs
	// obstacle is why the repair that is due did not begin.
	obstacle string
	// requests are those of `rollingctl replace` that the latest examination has found open.
	requests []published.Replacement
	// scaled is the latest decision for a group with scaling.
	scaled published.Scale
}

// streak is a member's failed probes in a row, one for each examination.
type streak struct {
	since  time.Time
	probes int
}

// reconcile examines the resource, and repairs it if a repair is due.
// Stored is the status that the store has, or nil. Examined is called before any repair begins.
func (r *resourceState) reconcile(
	ctx context.Context, record store.Record[published.Entry], stored *published.Status, examined func(),
) {
	entry := record.Value
	r.log = r.Log.With("id", r.id)
	if entry != nil {
		r.log = r.log.With("kind", entry.Kind, "name", entry.Name)
	}
	var plan repairPlan
	err := record.Err
	if err == nil {
		plan, err = r.examine(ctx, entry)
	}
	// Whatever is out of order may be the work of an apply that is running.
	if err == nil && (plan.hasWork || plan.needsOperator || entry.Phase != published.Settled) {
		if holder, _ := r.Store.HolderOf(ctx, r.id); holder != nil && holder.Role == published.RoleApply {
			plan = repairPlan{Finding: plan.Finding, backingOff: plan.backingOff, scale: plan.scale, notes: []string{"an apply is running"}}
		}
	}
	r.report(ctx, entry, plan, err, stored)
	examined()
	if err != nil || (!plan.hasWork && len(plan.unrecorded) == 0) {
		return
	}
	if r.supervise(ctx, entry, plan) == nil {
		r.reexamine(ctx, entry.Serial, false)
	}
}

// reexamine examines the resource during or after a repair, and reports what it finds.
// It finds nothing due once an apply has replaced the entry with the given serial.
func (r *resourceState) reexamine(ctx context.Context, serial string, repairing bool) repairPlan {
	record, err := published.Entries.Get(ctx, r.Store, r.id)
	if err != nil || record.Value == nil || record.Value.Serial != serial {
		// The next pass reports that.
		return repairPlan{}
	}
	plan, err := r.examine(ctx, record.Value)
	plan.repairing = repairing
	r.report(ctx, record.Value, plan, err, nil)
	return plan
}

func (c *Controller) openByKind(ctx context.Context, id string, entry *published.Entry) (published.Fleet, error) {
	if entry.Kind == published.Unit {
		return unit.Open(unit.Clients{SSH: c.SSH, Cloud: c.cloud, Kubernetes: c.Kubernetes}, c.Store, id, entry)
	}
	session, err := c.cloud(ctx, cloud.KindNamed(entry.Cloud))
	if err != nil {
		return nil, err
	}
	return group.Open(group.Clients{Cloud: session, SSH: c.SSH, Kubernetes: c.Kubernetes}, c.Store, id, entry)
}

// examine plans a repair from the members as they are now. It changes no member.
func (r *resourceState) examine(ctx context.Context, entry *published.Entry) (repairPlan, error) {
	if entry.Phase == published.Destroying {
		return repairPlan{notes: []string{"a destroy has begun, so nothing is repaired"}}, nil
	}
	found, readings, err := r.findAndRead(ctx, entry)
	var requests []published.Replacement
	if err == nil {
		requests = r.openRequests(ctx, entry, found)
	}
	var scaled published.Scale
	var unreadableScale error
	if err == nil && entry.Scaling != nil {
		scaled, err = r.scale(ctx, entry, found.Members, readings)
		if errors.Is(err, store.ErrUnreadable) {
			// The record stays as it is, and repairs go on at the size that the members show (P8).
			unreadableScale = err
			err = nil
			scaled = published.Scale{Size: entry.Scaling.Bound(scaling.Observed(found.Members, entry.Slots))}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if entry.Serial != r.serial {
		// An apply may have fixed what made repairs fail, or changed the check.
		r.serial = entry.Serial
		r.failing = nil
		r.backOffs = backOffs{}
	}
	if err != nil {
		r.failing = nil
		return repairPlan{}, err
	}
	r.scaled = scaled
	r.requests = requests
	r.updateStreaks(found)
	plan := r.plan(entry, found)
	if unreadableScale != nil {
		plan.needsOperator = true
		plan.notes = append(plan.notes, "it does not scale, as "+unreadableScale.Error())
	}
	return plan, nil
}

// find reads and probes the members, and spares the slots whose hosts are being upgraded.
func (r *resourceState) find(ctx context.Context, entry *published.Entry) (found published.Finding, err error) {
	if err := r.examinationLimit.Acquire(ctx, 1); err != nil {
		return found, err
	}
	defer r.examinationLimit.Release(1)
	ctx, cancel := context.WithTimeout(cloud.Routine(ctx), examinationTime)
	defer cancel()
	fleet, err := r.open(ctx, r.id, entry)
	if err != nil {
		return found, err
	}
	found, err = fleet.Examine(ctx)
	if err != nil {
		return found, err
	}
	return found, found.SpareHostsInDowntime(ctx, r.Store)
}

// updateStreaks counts each member's failed probes in a row. A probe that could not be made ends a streak.
// The caller holds the lock.
func (r *resourceState) updateStreaks(found published.Finding) {
	failing := map[string]streak{}
	for _, m := range found.Members {
		_, spared := found.Spared[m.Slot]
		if m.Health == rolling.Down && m.Claim != rolling.Suspended && !spared {
			s, continues := r.failing[m.ID]
			if !continues {
				s.since = time.Now()
				r.log.Warn("a member fails its check", "slot", m.Slot, "member", m.Name, "detail", m.Detail)
			}
			failing[m.ID] = streak{s.since, s.probes + 1}
		}
	}
	r.failing = failing
}

// plan is [planRepair] with what earlier passes have seen. It leaves out the slots that are backing off.
// The caller holds the lock.
func (r *resourceState) plan(entry *published.Entry, found published.Finding) repairPlan {
	for i, m := range found.Members {
		found.Members[i].Unconfirmed = m.Health == rolling.Down && r.failing[m.ID].probes < minFailedPasses
	}
	if entry.Scaling != nil {
		found = atSize(found, entry, r.scaled.Size)
	}
	found.Members = markDue(found.Members, r.requests, entry.Rules.MaxAge, time.Now())
	plan := planRepair(entry, found, time.Now(), func(m rolling.Member) bool {
		s := r.failing[m.ID]
		return m.Health == rolling.Down && s.probes >= minFailedPasses && time.Since(s.since) >= entry.Rules.Timeout
	})
	plan.requests = r.requests
	repairIsDue := plan.fillsOtherSlots()
	r.backOffs.postpone(&plan)
	plan.limitRenewals(repairIsDue)
	if !plan.hasWork {
		r.obstacle = ""
	}
	plan.obstacle = r.obstacle
	plan.scale = r.scaled
	return plan
}

// report tells the store, the metrics and the log. Stored is the status that the store is known to have, if any.
func (r *resourceState) report(ctx context.Context, entry *published.Entry, plan repairPlan, err error, stored *published.Status) {
	if ctx.Err() != nil {
		return
	}
	status := published.Status{Members: plan.Rows()}
	level := slog.LevelInfo
	switch {
	case err != nil:
		r.metrics.examinationErrors.Inc()
		plan.notes = []string{"it cannot be examined, so nothing is repaired: " + err.Error()}
		level = slog.LevelError
		status.Members = r.status.Members
		if stored != nil {
			status.Members = stored.Members
		}
	case plan.repairing:
		plan.notes = append(plan.notes, workName(plan.resizes)+" is running")
	case plan.hasWork:
		plan.notes = append(plan.notes, cmp.Or(plan.obstacle, workName(plan.resizes)+" is due"))
	}
	if plan.majorityUnhealthy || plan.needsOperator {
		level = slog.LevelWarn
	}
	status.Note = strings.Join(plan.notes, "; ")
	if status.Note != r.status.Note && status.Note != "" {
		r.log.Log(ctx, level, status.Note)
	}
	r.status = status
	lacksReading := plan.scale.State == scaling.Blind
	needsAttention := err != nil || plan.majorityUnhealthy || plan.needsOperator || plan.backingOff || lacksReading
	r.metrics.observe(r.id, entry, status, needsAttention)
	if status.Same(stored) {
		return
	}
	// A status that another key has sealed stays as it is, and the note has said why.
	err = published.Report(ctx, r.lease, r.id, status)
	if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrKey) {
		r.metrics.storeErrors.Inc()
		r.log.Error("cannot store its status", "error", err)
	}
}

// workName is what a status calls the controller's work.
func workName(resizes bool) string {
	if resizes {
		return "a change of size"
	}
	return "a repair"
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
