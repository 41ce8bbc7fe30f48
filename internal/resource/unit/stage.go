package unit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// errStaging marks a failure that came before anything was stopped.
var errStaging = errors.New("stage and verify")

// stageAll copies and verifies the files on every host that is due, before any host is changed.
// The transfer of a large source may be left to [driver.deliverAhead].
func (d *driver) stageAll(ctx context.Context, goals map[string]rolling.Goal) error {
	var peers []*systemd.Deployment
	for _, m := range reached(d.machines) {
		peers = append(peers, m.unit)
	}
	for _, deployment := range peers {
		deployment.Peers = peers
	}
	return each(d.wanted(), func(m *machine) error {
		goal, member := goals[m.seen.Key], m.seen.judge(d.spec, m.seen.Key)
		u, buildable := d.change.unitAt(goal.Revision, m.seen.Key)
		upToDate := member.State == rolling.Ready && member.Revision == goal.Revision && !member.MustReplace
		if goal.Aim != rolling.Fill || !buildable || upToDate {
			return nil
		}
		if err := d.stageAhead(ctx, m, u); err != nil {
			return host.StagingFailure(member, fmt.Errorf("%w: %w", errStaging, err))
		}
		return nil
	})
}

// stageAhead does nothing for a revision that is staged already.
func (d *driver) stageAhead(ctx context.Context, m *machine, u systemd.Unit) error {
	if m.unit.Staged(u.Revision()) {
		return nil
	}
	return m.unit.StageAhead(ctx, u.WithOrigins(d.spec.Unit), d.log.Warn)
}

// stage completes the staging at the host's turn.
func (d *driver) stage(ctx context.Context, m *machine, u systemd.Unit) error {
	if err := d.stageAhead(ctx, m, u); err != nil {
		return err
	}
	// A transfer that fails says nothing about the release (P11).
	return rolling.Classify(m.unit.Deliver(ctx, u.Revision()), rolling.ErrPlatform)
}

// deliverAhead sends the large sources while the rollout runs, so that a host has them when its turn comes.
// It serves only a batch of hosts at a time, which gives the first batch all the bandwidth. stop waits for the transfers to end.
func (d *driver) deliverAhead(ctx context.Context, goals map[string]rolling.Goal, batch int) (stop func()) {
	const fewest, most = 2, 16
	ctx, cancel := context.WithCancel(ctx)
	var transfers errgroup.Group
	transfers.SetLimit(min(max(batch, fewest), most))
	hosts := reached(d.wanted())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for _, m := range hosts {
			// After a failure, the host's own turn tries again, and reports the error.
			transfers.Go(func() error { return m.unit.Deliver(ctx, goals[m.snapshot().Key].Revision) })
		}
		_ = transfers.Wait()
	}()
	return func() {
		cancel()
		<-done
	}
}

// checkSecrets refuses to give a host other write-only content than its peers have under the same version.
func (o *Operation) checkSecrets(ctx context.Context, goals map[string]rolling.Goal) error {
	u, revisions := o.Spec.Unit, o.Spec.revisions()
	wanted := func(m *machine) string { return revisions.Of(m.seen.Key) }
	hasCopy := func(m *machine) bool { return m.err == nil && m.unit.HasCopy(wanted(m)) }
	needsNew := slices.ContainsFunc(o.fleet.wanted(), func(m *machine) bool {
		goal := goals[m.seen.Key]
		return goal.Aim == rolling.Fill && goal.Revision == wanted(m) && !hasCopy(m)
	})
	peer := slices.IndexFunc(o.fleet.machines, func(m *machine) bool { return hasCopy(m) && m.seen.Status.Revision == wanted(m) })
	if !u.WriteOnly() || !needsNew || peer < 0 {
		return nil
	}
	m := o.fleet.machines[peer]
	if err := m.unit.CheckSecrets(ctx, u.WithoutSecretsByHost().For(m.seen.Key)); err != nil {
		return fmt.Errorf("%w: %w", errStaging, err)
	}
	return nil
}

// completeLastGood gives the last good revision the content of its source files, which the state
// does not hold. The content comes from the configuration, or else from a host, before any host has changed.
func (o *Operation) completeLastGood(ctx context.Context) {
	template := o.Record.Templates[o.Record.LastGood]
	if template.Unit.Withheld == "" {
		return
	}
	template.Unit = template.Unit.WithContent(o.Spec.Unit)
	lacksCopy := func(m *machine) bool { return m.err == nil && !m.unit.HasCopy(o.Record.lastGoodOn(m.seen)) }
	// A host keeps only one earlier revision, so a host that has moved on will lose its copy.
	movedOn := func(m *machine) bool { return m.seen.Status.Revision != o.Record.lastGoodOn(m.seen) }
	if slices.ContainsFunc(o.fleet.wanted(), lacksCopy) || slices.ContainsFunc(o.fleet.wanted(), movedOn) || o.Spec.Healing.Enabled {
		for _, m := range reached(o.fleet.machines) {
			if template.Unit.Withheld != "" {
				own, _ := templates{o.Record.LastGood: template}.find(o.Record.lastGoodOn(m.seen), m.seen.Key)
				template.Unit = template.Unit.WithContent(m.unit.FetchContent(ctx, own.Unit))
			}
		}
	}
	o.Record.Templates = maps.Clone(o.Record.Templates)
	o.Record.Templates[o.Record.LastGood] = template
}
