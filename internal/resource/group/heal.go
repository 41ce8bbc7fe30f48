package group

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// storedGroup is a group as a controller knows it, from its entry alone.
type storedGroup struct {
	entry  *published.Entry
	config driverConfig
	// unsealErrors holds, by a slot's revision, why the write-only values could not be unsealed.
	unsealErrors map[string]error
	// token is the digest of the token with which the group was applied, if the cloud names no project.
	token string
}

// Open returns the group that an entry describes. It makes no request.
func Open(clients Clients, s *store.Store, id string, entry *published.Entry) (published.Fleet, error) {
	content, err := resource.DecodeContent[entryContent](id, entry)
	err = cmp.Or(err, cloud.CheckReach(clients.Cloud, cloud.Location{Project: entry.Project, Region: entry.Region}))
	if err != nil {
		return nil, err
	}
	if entry.Scaling != nil && entry.Scaling.Max > MaxSize {
		return nil, published.Entries.Damaged(id, fmt.Errorf("it may grow to %d members", entry.Scaling.Max))
	}
	content.Identities.Triggers = content.Triggers
	spec := Spec{
		Size:              content.Size,
		Shape:             cloud.Shape{Name: entry.Name},
		Settings:          content.Settings,
		Identities:        content.Identities,
		Hooks:             entry.Rules.Hooks,
		Policy:            rolling.Policy{Timeout: entry.Rules.Timeout, Interval: entry.Rules.Interval, Last: entry.Rules.Last},
		StopBeforeDestroy: content.StopBeforeDestroy,
		NeverStop:         content.NeverStop,
	}
	record := Record{Templates: content.Templates, Inherited: content.Inherited, Volumes: content.Volumes}
	config := newDriverConfig(clients, id, spec, record)
	config.Templates = withSlots(content.Templates, content.LastGood)
	config.Configuration = nil
	config.NeedsRemains = config.NeedsRemains || entry.Rules.Kubernetes != nil
	config.Store = s.ID()
	config.IdentitiesBefore = content.Identities
	unsealErrors := map[string]error{}
	for revision, template := range content.Templates {
		// A controller builds only revisions that have been proven.
		config.ProvenUnits = append(config.ProvenUnits, template.Units...)
		if !template.WriteOnly() {
			continue
		}
		if err := config.unseal(entry, s, revision); err != nil {
			for ofSlot := range template.withSlots(revision) {
				unsealErrors[ofSlot] = err
			}
		}
	}
	return &storedGroup{entry: entry, config: config, unsealErrors: unsealErrors, token: content.Token}, nil
}

func (g *storedGroup) buildable(revision string) error {
	if len(g.config.Templates[revision].Resolved.NetworkIDs) == 0 {
		return fmt.Errorf("no template of revision %s is stored", revision)
	}
	// Several revisions of the group can share a slot's revision, and it is enough that one of them could be unsealed.
	if _, unsealed := g.config.Scripts[revision]; unsealed || !g.config.Templates[revision].WriteOnly() {
		return nil
	}
	return g.unsealErrors[revision]
}

// Examine costs a fixed number of listings, however long the probes take. It waits out no outage, as the next pass asks again.
func (g *storedGroup) Examine(ctx context.Context) (published.Finding, error) {
	config := g.config
	// The driver lists the pools again once its listing is older than the interval. A long interval prevents that.
	config.Interval = time.Hour
	return g.examine(ctx, config.open(nil))
}

func (g *storedGroup) examine(ctx context.Context, driver *driver) (published.Finding, error) {
	snapshot, err := driver.Snapshot(ctx)
	if err == nil && driver.Size > 0 {
		err = cloud.CheckToken(driver.Cloud, g.token, len(snapshot.Members) > 0)
	}
	if err != nil {
		return published.Finding{}, err
	}
	f := finding(snapshot, compareSettings(snapshot.Members, driver.Settings, driver.Identities, driver.Templates), driver.Size)
	f.Revisions = maps.Clone(g.entry.Slots)
	f.Buildable = g.buildable
	f.Leftovers = snapshot.Loose > 0
	f.Disowned = snapshot.Disowns(driver.Store)
	f.LockInDoubt = g.entry.Rules.Lock != nil && len(driver.emptiedSlots(g.entry)) > 0
	for _, o := range snapshot.Members {
		if o.Kept() && g.entry.Rules.KeepFailed {
			f.Spared[o.Slot] = o.Name + " is kept for keep_failed until the next apply"
		}
		f.Holding = f.Holding || (o.Held && o.State == rolling.Ready)
	}
	return f, f.Probe(ctx, driver)
}

func finding(snapshot cloud.Snapshot, members []rolling.Member, size int) published.Finding {
	f := published.Finding{Want: rolling.Desired{Slots: Slots(size)}, Members: members, Spared: map[string]string{}}
	f.Addresses, f.FixedAddresses = map[string]string{}, map[string]string{}
	for _, o := range snapshot.Members {
		f.Addresses[o.ID] = cmp.Or(o.FloatingIP, o.Address)
		f.FixedAddresses[o.ID] = o.Address
	}
	return f
}

// Repair implements [published.Fleet].
func (g *storedGroup) Repair(
	ctx context.Context, session *published.Session, events func(rolling.Event), decide func(published.Finding) *published.Repair,
) error {
	log := &report.Log{Events: events}
	ctx = cloud.WaitOutOutages(ctx, func(message string) { log.Emit(rolling.Blocked, message) })
	driver := g.config.open(log)
	onlyUnlocks := false
	decideAndResize := func(found published.Finding) *published.Repair {
		repair := decide(found)
		if repair != nil {
			driver.Size = repair.Size
			onlyUnlocks = len(repair.Goals) == 0
		}
		return repair
	}
	return resource.Repair(ctx, session, g.entry, log, decideAndResize, resource.RepairSteps{
		Examine: func(ctx context.Context) (published.Finding, error) { return g.examine(ctx, driver) },
		Prepare: func(ctx context.Context, gates gate.Config, _ map[string]rolling.Goal) (rolling.Driver, error) {
			if err := driver.openGates(ctx, gates, driver.Size); err != nil {
				return nil, err
			}
			// The work may need the lock. If the lock server does not answer, the step that needs it reports that.
			_ = driver.unlockEmptiedSlots(ctx, session)
			return driver, recordVolumes(ctx, session, driver)
		},
		Conclude: func(ctx context.Context, err error) error {
			err = cmp.Or(err, recordVolumes(ctx, session, driver))
			if err == nil {
				// After other work, a lock that cannot be freed is left to a repair of its own, so that no slot backs off for it.
				if unlockErr := driver.unlockEmptiedSlots(ctx, session); onlyUnlocks {
					err = unlockErr
				}
			}
			if err != nil || g.entry.Phase != published.Settled {
				return err
			}
			return driver.Tidy(ctx)
		},
		Unlock: func(context.Context) { driver.Gates.Close() },
	})
}

// recordVolumes stores the slots' volumes as the driver knows them, so that they outlive the servers that show them (P10).
func recordVolumes(ctx context.Context, session *published.Session, driver *driver) error {
	ctx, cancel := report.CleanUp(ctx)
	defer cancel()
	return resource.EditEntry(ctx, session, func(_ *published.Entry, content *entryContent) { content.Volumes = driver.SlotVolumes() })
}
