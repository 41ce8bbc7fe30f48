package group

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// driverConfig is what a driver needs to know of one group.
type driverConfig struct {
	cloud.Group
	Clients
	Size int
	// Workspace is a [Workspace.Digest], or "" for a controller.
	Workspace string
	// Store is the id of the store in which the group is published, if any.
	Store string
	// Templates holds the revisions that are known, by revision: those of the group, and those of its slots.
	Templates map[string]Template
	// TemplatesBefore are the templates of the last apply. An undo goes by their checks.
	TemplatesBefore map[string]Template
	// Scripts holds the write-only scripts of the wanted revision and those that came from a store, by a slot's revision.
	Scripts map[string][]byte
	// Configuration is nil for a controller.
	Configuration *configuration
	// IdentitiesBefore are the identities that an undo restores.
	IdentitiesBefore cloud.Identities
	Hooks            []hook.Hook
	// LastOnMember is set if the command of rollout.last runs on the members.
	LastOnMember bool
	// StopBeforeDestroy shuts every server down before its deletion, and NeverStop shuts none down.
	// For the default, see [job.shutsDown].
	StopBeforeDestroy, NeverStop bool
	// Interval is how old a pool's verdict may be.
	Interval time.Duration
	// ProvenUnits are the units of the revisions that have served.
	ProvenUnits []systemd.Unit
}

// newDriverConfig takes what is wanted from the spec, and what an undo restores from the record.
func newDriverConfig(clients Clients, id string, spec Spec, record Record) driverConfig {
	hasAfterDelete := slices.ContainsFunc(spec.Hooks, func(h hook.Hook) bool { return h.When == hook.AfterDelete })
	wanted := spec.Revision()
	return driverConfig{
		Group: cloud.Group{
			Owner:        id,
			Name:         spec.Shape.Name,
			Settings:     spec.Settings,
			Before:       *cmp.Or(record.Settings, &spec.Settings),
			BeforeKnown:  record.Settings != nil,
			Identities:   spec.Identities,
			Inherited:    record.Inherited,
			Volumes:      record.Volumes,
			Known:        record.Snapshot,
			BootTimeout:  spec.Policy.Timeout,
			NeedsRemains: hasAfterDelete || spec.Gates.Kubernetes != nil,
		},
		Clients:           clients,
		Size:              spec.Size,
		Templates:         withSlots(record.Templates, wanted),
		Scripts:           scriptsOf(spec.template().withSlots(wanted), spec.secrets()),
		Hooks:             spec.Hooks,
		LastOnMember:      spec.Policy.Last.OnMember,
		StopBeforeDestroy: spec.StopBeforeDestroy,
		NeverStop:         spec.NeverStop,
		Interval:          spec.Policy.Interval,
		Configuration:     record.configuration(spec),
	}
}

// driver is the [rolling.Driver] of a group of servers, on any cloud.
type driver struct {
	driverConfig
	// log is nil for a driver that only reads and probes.
	log *report.Log
	// Gates is nil until [driver.openGates].
	Gates *gate.Keeper
	// Destroying lets no gate hold a member back.
	Destroying bool

	servers cloud.Servers
	// Each of these three is nil on a cloud that lacks the feature. That cloud's block has no argument that needs the feature.
	addresses cloud.Addresses
	volumes   cloud.Volumes
	balancers cloud.Balancers

	// lastSeen holds the members that the record had when the driver was opened, by id.
	lastSeen map[string]*cloud.Observed
	// leavingPools and comingPools are set by [driver.SwitchPools].
	leavingPools, comingPools []cloud.Pool
	// guests holds a *guest by member id.
	guests sync.Map
}

// open makes no request. A driver that only reads and probes takes a nil log.
func (config driverConfig) open(log *report.Log) *driver {
	d := &driver{driverConfig: config, log: log, lastSeen: map[string]*cloud.Observed{}}
	d.Warn = log.Warn
	for i, o := range config.Known.Members {
		d.lastSeen[o.ID] = &config.Known.Members[i]
	}
	d.ShapeOf = func(revision string) (cloud.Shape, bool) {
		template, stored := d.Templates[revision]
		return template.Shape, stored
	}
	d.servers = d.Cloud.Open(&d.Group)
	d.addresses, _ = d.servers.(cloud.Addresses)
	d.volumes, _ = d.servers.(cloud.Volumes)
	d.balancers, _ = d.servers.(cloud.Balancers)
	return d
}

// Snapshot lists the group's objects afresh.
func (d *driver) Snapshot(ctx context.Context) (cloud.Snapshot, error) {
	err := d.servers.Listing().Reload(ctx)
	if err == nil && slices.ContainsFunc(d.observed(), cloud.Observed.Incomplete) {
		// A member seems to lack an object. After an import no id is known to ask for, so a second listing must confirm that (P9).
		err = d.servers.Listing().Reload(ctx)
	}
	return d.CachedSnapshot(), err
}

// AwaitListing waits a short while for the cloud's listings to show what the driver wrote.
// The writes have succeeded, so a failure here does not fail the run.
func (d *driver) AwaitListing(ctx context.Context) { _ = d.servers.Listing().AwaitWrites(ctx) }

// CachedSnapshot is the group as last listed and since changed. It makes no request.
func (d *driver) CachedSnapshot() cloud.Snapshot {
	snapshot := cloud.Snapshot{Members: d.observed()}
	if d.addresses != nil {
		snapshot.IdlePorts, snapshot.IdleFloatingIPs = d.addresses.Idle()
	}
	slices.Sort(snapshot.IdlePorts)
	slices.Sort(snapshot.IdleFloatingIPs)
	snapshot.Loose = len(snapshot.IdlePorts) + len(snapshot.IdleFloatingIPs) + len(d.creatingAnchors())
	return snapshot
}

// SlotVolumes returns the recorded data volumes, and those that the driver has found or made since.
func (d *driver) SlotVolumes() cloud.SlotVolumes {
	if d.volumes == nil {
		return nil
	}
	return d.volumes.SlotVolumes()
}

func (d *driver) observed() []cloud.Observed {
	var observed []cloud.Observed
	for _, m := range d.servers.Members() {
		observed = append(observed, d.observe(m))
	}
	return observed
}

// observe adds the name, the id and the zone that a deleted server had when it was last seen.
func (d *driver) observe(m *cloud.Member) cloud.Observed {
	o := m.Observed
	o.AllAddresses = cloud.Filter(o.AllAddresses, func(address string) bool { return address != "" })
	if slices.Equal(o.AllAddresses, cloud.SplitList(o.Address)) {
		// The snapshot is stored, and so repeats nothing.
		o.AllAddresses = nil
	}
	if m.Server != nil {
		return o
	}
	o.Name = d.Name(rolling.Member{ID: o.ID, Slot: o.Slot, Revision: o.Revision})
	if known := d.lastSeen[o.ID]; known != nil {
		o.Name, o.ServerID, o.Zone = known.Name, known.ServerID, known.Zone
	}
	return o
}

// members compares the last listing with the wanted settings and identities, and makes no request.
func (d *driver) members() []rolling.Member {
	return compareSettings(d.observed(), d.Settings, d.Identities, d.Templates)
}

// Observe implements [rolling.Driver].
func (d *driver) Observe(ctx context.Context) ([]rolling.Member, error) {
	if err := d.servers.Listing().Refresh(ctx, d.BootTimeout); err != nil {
		return nil, err
	}
	if d.Configuration != nil {
		return d.withZones(d.Configuration.compare(d.observed())), nil
	}
	return d.withZones(d.members()), nil
}

// withZones gives each member the zone in which its server runs, which need not be its slot's zone.
func (d *driver) withZones(members []rolling.Member) []rolling.Member {
	for i, m := range members {
		members[i].Zone = d.observe(d.servers.Member(m.ID)).Zone
	}
	return members
}

// Name implements [rolling.Driver].
func (d *driver) Name(m rolling.Member) string {
	shape := d.Templates[m.Revision].Shape
	shape.Name = cmp.Or(shape.Name, d.Group.Name)
	return shape.MemberName(m.Slot, m.ID)
}

// invalidateOnError is for the result of a write, as a failed write may have had an effect all the same.
func (d *driver) invalidateOnError(err error) error {
	if err != nil {
		d.servers.Listing().Invalidate()
	}
	return err
}
