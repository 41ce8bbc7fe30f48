package controller

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/roster"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/unit"
)

const (
	// leastProbes is how many passes in a row a member must fail, however short its timeout.
	leastProbes    = 3
	longestBackOff = 30 * time.Minute
)

// patient is one resource, and what the leader remembers of it. Only its current visit touches that.
type patient struct {
	*term
	id   string
	busy atomic.Bool

	log    *slog.Logger
	serial string
	status roster.Status
	// failing holds the members that fail their probes, by id.
	failing map[string]streak
	// failures counts the repairs in a row that have failed.
	failures int
	retryAt  time.Time
	setback  string
	// obstacle is why the repair that is due did not begin.
	obstacle string
}

type streak struct {
	since  time.Time
	probes int
}

// visit examines the resource, and repairs it if that is called for.
func (p *patient) visit(ctx context.Context, record store.Record[roster.Entry], stored *roster.Status, examined func()) {
	entry := record.Value
	if p.log = p.Log.With("id", p.id); entry != nil {
		p.log = p.log.With("kind", entry.Kind, "name", entry.Name)
	}
	var course course
	err := record.Err
	if err == nil {
		course, err = p.examine(ctx, entry)
	}
	if err == nil && (course.due || course.stuck || entry.Phase != roster.Settled) {
		if holder, _ := p.Store.HolderOf(ctx, p.id); holder != nil && holder.Role == roster.RoleApply {
			course.due, course.wary, course.stuck, course.learnt, course.notes = false, false, false, nil, []string{"an apply is running"}
		}
	}
	due := err == nil && (course.due || len(course.learnt) > 0) && !time.Now().Before(p.retryAt)
	p.report(ctx, entry, course, err, stored)
	if examined(); !due {
		return
	}
	if within(ctx, p.mending, func() error { return p.repair(ctx) }) == nil {
		course, err = p.examine(ctx, entry)
		p.report(ctx, entry, course, err, nil)
	}
}

func (p *patient) open(ctx context.Context, entry *roster.Entry) (roster.Fleet, error) {
	if entry.Kind == roster.Unit {
		return unit.Open(unit.Reach{SSH: p.SSH, Cloud: p.cloud, Kubernetes: p.Kubernetes}, p.Store, p.id, entry)
	}
	cloud, err := p.cloud(ctx)
	if err != nil {
		return nil, err
	}
	return group.Open(group.Reach{Cloud: cloud, SSH: p.SSH, Kubernetes: p.Kubernetes}, p.Store, p.id, entry)
}

func (p *patient) examine(ctx context.Context, entry *roster.Entry) (c course, err error) {
	if entry.Serial != p.serial {
		// An apply may have mended what made repairs fail, or changed the check.
		p.serial, p.failing, p.failures, p.retryAt = entry.Serial, nil, 0, time.Time{}
	}
	if entry.Phase == roster.Destroying {
		return course{notes: []string{"a destroy has begun, so nothing is repaired"}}, nil
	}
	err = within(ctx, p.examining, func() error {
		ctx, cancel := context.WithTimeout(ctx, examinationTime)
		defer cancel()
		fleet, err := p.open(ctx, entry)
		if err != nil {
			return err
		}
		found, err := fleet.Examine(ctx)
		if err == nil {
			p.chart(found)
			c = p.triage(entry, found)
		}
		return err
	})
	if err != nil {
		p.failing = nil
	}
	return c, err
}

// chart keeps the streaks. Only a probe that failed counts: one that could not be made ends a streak.
func (p *patient) chart(found roster.Finding) {
	failing := map[string]streak{}
	for _, m := range found.Members {
		if _, spared := found.Spared[m.Slot]; m.Health == rolling.Down && !spared {
			s, continues := p.failing[m.ID]
			if !continues {
				s.since = time.Now()
				p.log.Warn("a member fails its check", "slot", m.Slot, "member", m.Name, "detail", m.Detail)
			}
			failing[m.ID] = streak{s.since, s.probes + 1}
		}
	}
	p.failing = failing
}

func (p *patient) triage(entry *roster.Entry, found roster.Finding) course {
	return triage(entry, found, time.Now(), func(m rolling.Member) bool {
		s := p.failing[m.ID]
		return m.Health == rolling.Down && s.probes >= leastProbes && time.Since(s.since) >= entry.Rules.Timeout
	})
}

// report tells the store, the metrics and the log. Stored is the status that the store is known to have, if any.
func (p *patient) report(ctx context.Context, entry *roster.Entry, c course, err error, stored *roster.Status) {
	if ctx.Err() != nil {
		return
	}
	status, level := roster.Status{Members: c.Rows()}, slog.LevelInfo
	switch {
	case err != nil:
		p.metrics.errors.WithLabelValues("examination").Inc()
		c.notes, level = []string{"it cannot be examined, so nothing is repaired: " + err.Error()}, slog.LevelError
		if status.Members = p.status.Members; stored != nil {
			status.Members = stored.Members
		}
	case !c.due:
		p.failures, p.retryAt, p.obstacle = 0, time.Time{}, ""
	case time.Now().Before(p.retryAt):
		c.notes = append(c.notes, p.setback)
	default:
		c.notes = append(c.notes, cmp.Or(p.obstacle, "a repair is due"))
	}
	if c.wary || c.stuck {
		level = slog.LevelWarn
	}
	if status.Note = strings.Join(c.notes, "; "); status.Note != p.status.Note && status.Note != "" {
		p.log.Log(ctx, level, status.Note)
	}
	p.status = status
	p.metrics.observe(p.id, entry, status, err != nil || c.wary || c.stuck || p.failures > 0)
	if !status.Same(stored) {
		if err := roster.Report(ctx, p.lease, p.id, status); err != nil && ctx.Err() == nil {
			p.metrics.errors.WithLabelValues("store").Inc()
			p.log.Error("cannot store its status", "error", err)
		}
	}
}

// backOff doubles the wait with each failure in a row, from two intervals.
func (p *patient) backOff(cause error) {
	p.failures++
	wait := max(p.Interval, min(p.Interval<<min(p.failures, 16), longestBackOff))
	p.retryAt = time.Now().Add(wait)
	p.setback = "the last repair failed, and the next waits until " + p.retryAt.UTC().Format(time.RFC3339) + ": " + firstLine(cause)
	p.log.Error("the repair failed", "error", cause, "failures", p.failures, "retry_in", wait.String())
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
