package group

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform.local/rolling/terraform-provider-rolling/internal/openstack"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// newDriver goes by the spec for what is wanted, and by the record for what was.
func newDriver(reach Reach, id string, spec Spec, record Record) *openstack.Driver {
	group := openstack.Group{
		Owner: id, Name: spec.Shape.Name, Size: spec.Size, Templates: record.Templates, WriteOnlyUserData: spec.WriteOnlyUserData,
		Settings: spec.Settings, Before: spec.Settings, Identities: spec.Identities, Hooks: spec.Hooks, SSH: reach.SSH,
		Inherited: record.Inherited, Known: record.Snapshot.Members, StopBeforeDestroy: spec.StopBeforeDestroy,
		Interval: spec.Policy.Interval, BootTimeout: spec.Policy.Timeout,
	}
	if record.Settings != nil {
		group.Before = *record.Settings
	}
	return openstack.NewDriver(reach.Cloud, group)
}

// list reads the group's objects, unless the login cannot be one that sees them.
func (r *Record) list(ctx context.Context, cloud *openstack.Cloud, driver *openstack.Driver) (openstack.Snapshot, error) {
	snapshot, err := driver.Snapshot(ctx)
	if err == nil {
		r.Place, err = cloud.Place().Locate(r.Place, len(snapshot.Members) > 0)
	}
	return snapshot, err
}

// Refresh reads the group. It changes nothing, and never waits for health (P8).
func Refresh(ctx context.Context, reach Reach, id string, spec Spec, record Record) (Record, error) {
	driver := newDriver(reach, id, spec, record)
	snapshot, err := record.list(ctx, reach.Cloud, driver)
	if err != nil {
		return record, err
	}
	const maxProbes = 256
	var (
		probes errgroup.Group
		mu     sync.Mutex
	)
	probes.SetLimit(maxProbes)
	record.Failing = map[string]string{}
	for _, m := range openstack.Judge(snapshot.Members, spec.Settings, spec.Identities) {
		if m.State != rolling.Ready || !spec.Repair && !slices.Contains(record.Suspects, m.ID) {
			continue
		}
		probes.Go(func() error {
			if detail := rolling.KeepsFailing(ctx, driver, m, spec.Policy.Interval); detail != "" {
				mu.Lock()
				defer mu.Unlock()
				record.Failing[m.ID] = detail
			}
			return context.Cause(ctx)
		})
	}
	err = probes.Wait()
	return record.observed(snapshot).marked(), err
}

// Describe is what the marks say of a group for which there is no configuration:
// its name, size and revision. The revision is "" if the members differ.
func (r Record) Describe() (name string, size int, revision string) {
	var newest time.Time
	revisions := map[string]bool{}
	for _, o := range r.Snapshot.Members {
		if o.Group != "" && (name == "" || o.ReadyAt.After(newest)) {
			name, newest = o.Group, o.ReadyAt
		}
		size, revision, revisions[o.Revision] = max(size, slotIndex(o.Slot)+1), o.Revision, true
	}
	if len(revisions) > 1 {
		revision = ""
	}
	return name, min(size, MaxSize), revision
}
