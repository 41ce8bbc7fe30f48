package group

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// list reads the group's objects, and refuses a login to another project or region.
func (r *Record) list(ctx context.Context, driver *driver) (cloud.Snapshot, error) {
	snapshot, err := driver.Snapshot(ctx)
	if r.Location.Token != "" && len(r.Snapshot.Members) == 0 {
		// A group that had no server loses nothing by a new token.
		r.Location.Token = driver.Cloud.Location().Token
	}
	if err == nil {
		r.Location, err = cloud.Locate(driver.Cloud, r.Location, len(snapshot.Members) > 0)
	}
	return snapshot, err
}

// Refresh reads the group. It changes nothing, and never waits for health (P8).
func Refresh(ctx context.Context, clients Clients, id string, spec Spec, record Record) (Record, error) {
	driver := newDriverConfig(clients, id, spec, record).open(nil)
	snapshot, err := record.list(ctx, driver)
	if err != nil {
		return record, err
	}
	// Without the services for volumes or images a plan says less, but a destroy or a scale-in must still work (P8).
	if driver.volumes != nil {
		_ = driver.volumes.LearnVolumes(ctx)
	}
	record.Volumes = driver.SlotVolumes()
	if record.Failing, err = record.probe(ctx, driver, spec, snapshot); err != nil {
		return record, err
	}
	record = record.withSnapshot(snapshot).refreshedAt(time.Now(), spec).withMarkedStore().withLastGood(ctx, clients.Cloud, spec)
	return record.withImages(ctx, clients.Cloud, spec), context.Cause(ctx)
}

// probe returns what is seen of the members that fail.
// Without health.repair, only the members that failed last time are probed.
func (r Record) probe(ctx context.Context, driver *driver, spec Spec, snapshot cloud.Snapshot) (map[string]string, error) {
	const maxProbes = 256
	var (
		probes errgroup.Group
		mu     sync.Mutex
	)
	probes.SetLimit(maxProbes)
	failing := map[string]string{}
	for _, m := range compareSettings(snapshot.Members, spec.Settings, spec.Identities, nil) {
		wanted := spec.Repair || r.Failing[m.ID] != ""
		if !wanted || m.State != rolling.Ready || m.Claim != rolling.Running {
			continue
		}
		probes.Go(func() error {
			if detail := rolling.KeepsFailing(ctx, driver, m, spec.Policy.Interval); detail != "" {
				mu.Lock()
				defer mu.Unlock()
				failing[m.ID] = detail
			}
			return context.Cause(ctx)
		})
	}
	return failing, probes.Wait()
}

// withImages records which templates' images are gone, and sets Newer, so that a plan and its apply go by one reading.
func (r Record) withImages(ctx context.Context, login cloud.Cloud, spec Spec) Record {
	templates := maps.Clone(r.Templates)
	for revision, template := range templates {
		var err error
		if template.Resolved, err = login.Review(ctx, template.server()); err != nil {
			return r
		}
		templates[revision] = template
	}
	r.Templates = templates
	r.Newer = NamedImage{}
	running := templates[spec.Revision()].Resolved.ImageID
	if name := spec.Shape.ImageName; name != "" && running != "" {
		if ids, _ := login.ImagesNamed(ctx, name); len(ids) == 1 && ids[0] != running {
			r.Newer = NamedImage{Name: name, ID: ids[0]}
		}
	}
	return r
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
		size = max(size, slotIndex(o.Slot)+1)
		revision = o.Revision
		revisions[o.Revision] = true
	}
	if len(revisions) > 1 {
		revision = ""
	}
	return name, min(size, MaxSize), revision
}
