package openstack

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// table holds objects of one kind, as last listed or written.
type table[T interface{ id() string }] struct {
	items map[string]T
	// written holds the number of the last listing that had started when we
	// changed an object. That listing and earlier ones are stale for it.
	written map[string]int
	started int
	// touched holds each object that we changed since the index was last brought up to date, as it was and as it is.
	touched []T
}

func (t *table[T]) put(item T) {
	t.drop(item.id())
	t.items[item.id()], t.touched = item, append(t.touched, item)
}

func (t *table[T]) drop(id string) {
	if t.items == nil {
		t.items, t.written = map[string]T{}, map[string]int{}
	}
	if was, ok := t.items[id]; ok {
		t.touched = append(t.touched, was)
	}
	delete(t.items, id)
	t.written[id] = t.started
}

func (t *table[T]) begin() { t.started++ }

// merge takes in the listing that began last.
func (t *table[T]) merge(listing []T) {
	fresh := make(map[string]T, len(listing))
	for _, item := range listing {
		fresh[item.id()] = item
	}
	for id, during := range t.written {
		if during < t.started {
			continue
		}
		delete(fresh, id)
		if item, ok := t.items[id]; ok {
			fresh[id] = item
		}
	}
	t.items, t.written = fresh, map[string]int{}
}

// inventory is the cloud's record of one group. All waiters share its listings.
type inventory struct {
	cloud *Cloud
	owner string
	// pools are listed besides those that the servers' marks name.
	pools []Pool

	// listing is held for the length of a listing. It is a channel so that waiting can be cancelled.
	listing chan struct{}

	mu        sync.Mutex
	servers   table[server]
	ports     table[port]
	floating  table[floatingIP] // the whole project's
	entries   table[entry]
	expected  map[string]bool // servers to ask for by id if a listing omits them
	strangers map[string]bool // servers that exist and are not ours
	index     *index          // nil after a listing

	stale     bool // a write's effect is in doubt, so everything must be listed again
	listedAt  time.Time
	listTime  time.Duration
	changedAt time.Time
	poolsAt   time.Time
}

func newInventory(cloud *Cloud, owner string, pools []Pool, serverIDs []string) *inventory {
	v := &inventory{
		cloud: cloud, owner: owner, pools: pools, stale: true, listing: make(chan struct{}, 1),
		expected: map[string]bool{}, strangers: map[string]bool{},
	}
	for _, id := range serverIDs {
		v.expected[id] = true
	}
	return v
}

// edit changes the tables.
func (v *inventory) edit(change func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change()
}

func (v *inventory) doubt() { v.edit(func() { v.stale = true }) }

// exclusively runs a listing while no other runs.
func (v *inventory) exclusively(ctx context.Context, list func() error) error {
	select {
	case v.listing <- struct{}{}:
		defer func() { <-v.listing }()
		return list()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// refresh lists what is in doubt, and the servers unless a listing of them began after since.
func (v *inventory) refresh(ctx context.Context, since time.Time) error {
	return v.exclusively(ctx, func() error {
		v.mu.Lock()
		stale, recent := v.stale, v.listedAt.After(since)
		v.stale = false
		v.mu.Unlock()
		if !stale && recent {
			return nil
		}
		if !stale {
			return v.listServers(ctx, func() error { return nil })
		}
		var all errgroup.Group
		ports := sync.OnceValue(func() error { return v.listPorts(ctx) })
		all.Go(ports)
		all.Go(func() error { return v.listFloatingIPs(ctx) })
		all.Go(func() error { return cmp.Or(v.listServers(ctx, ports), v.listEntries(ctx)) })
		err := all.Wait()
		if err != nil {
			v.doubt()
		}
		return err
	})
}

// pollDelay is short just after a change, and grows. It also keeps a slow
// cloud from being asked more than a quarter of the time.
func (v *inventory) pollDelay() time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	return max(min(max(time.Since(v.changedAt)/3, 40*time.Millisecond), time.Second), 3*v.listTime)
}

// await waits until the server, which is nil once it is gone, meets the
// condition. It rides out listings that fail.
func (v *inventory) await(ctx context.Context, id string, limit time.Duration, met func(*server) (bool, error)) error {
	deadline := time.Now().Add(limit)
	v.edit(func() { v.changedAt = time.Now() })
	for {
		since := time.Now()
		if err := rolling.Sleep(ctx, v.pollDelay()); err != nil {
			return err
		}
		listErr := v.refresh(ctx, since)
		if listErr == nil {
			if ok, err := met(v.server(id)); ok || err != nil {
				return err
			}
		}
		if time.Now().After(deadline) {
			return errors.Join(errTimedOut, listErr)
		}
	}
}

func (v *inventory) server(id string) *server {
	v.mu.Lock()
	defer v.mu.Unlock()
	if s, ok := v.servers.items[id]; ok {
		return &s
	}
	return nil
}

// listServers waits for the ports to be listed, as they name servers that Nova's listing may omit.
func (v *inventory) listServers(ctx context.Context, awaitPorts func() error) error {
	v.mu.Lock()
	v.servers.begin()
	missing := map[string]bool{}
	for id := range v.servers.items {
		missing[id] = true
	}
	v.mu.Unlock()

	started := time.Now()
	listed, err := list[server](ctx, v.cloud, nova(http.MethodGet, "servers", "detail").where("tags", ownerTag(v.owner)), "servers")
	took := time.Since(started)
	if err = cmp.Or(awaitPorts(), err); err != nil {
		return err
	}
	v.edit(func() { maps.Copy(missing, v.expected) })
	for _, s := range listed {
		delete(missing, s.ID)
	}
	// A listing silently omits the servers of a cell that is down.
	omitted, err := v.cloud.unlisted(ctx, slices.Collect(maps.Keys(missing)))
	if err != nil {
		return err
	}
	var ours, strangers []server
	for _, s := range append(listed, omitted...) {
		switch format := s.Metadata[keyFormat]; {
		case s.owner() != v.owner && s.Status == "DELETED":
		case s.owner() != v.owner: // Nova ignores filters that it does not accept.
			strangers = append(strangers, s)
		case format != marksFormat:
			return newerFormat("server", s.ID, format)
		default:
			ours = append(ours, s)
		}
	}
	v.edit(func() {
		v.servers.merge(ours)
		v.index = nil
		clear(v.expected)
		for _, s := range strangers {
			v.strangers[s.ID] = true
		}
		for _, s := range ours {
			delete(v.strangers, s.ID)
		}
		v.listedAt, v.listTime = started, took
	})
	return nil
}

// unlisted returns those of the servers that exist. After a wave of deletes they
// are many, and all waiters wait for them, so it asks for several at once. Unlike
// parallel.Each it stops at the first error, which a cell that is down gives for each.
func (c *Cloud) unlisted(ctx context.Context, ids []string) (found []server, err error) {
	var mu sync.Mutex
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(maxRequests)
	for _, id := range ids {
		all.Go(func() error {
			s, err := c.server(ctx, id)
			if s != nil {
				mu.Lock()
				defer mu.Unlock()
				found = append(found, *s)
			}
			return wrapIf(err, "server %s is not listed, and may still exist", id)
		})
	}
	err = all.Wait()
	return found, err
}

// server reads one server. It is nil if there is none.
func (c *Cloud) server(ctx context.Context, id string) (*server, error) {
	s, err := get[server](ctx, c, nova(http.MethodGet, "servers", id), "server")
	if s != nil && s.Status == "SOFT_DELETED" {
		return nil, nil
	}
	return s, err
}

func (v *inventory) listPorts(ctx context.Context) error {
	v.edit(v.ports.begin)
	listed, err := list[port](ctx, v.cloud, neutron(http.MethodGet, "ports").where("name", portName(v.owner)), "ports")
	if err != nil {
		return err
	}
	listed = slices.DeleteFunc(listed, func(p port) bool { return p.Mark.owner != v.owner })
	for _, p := range listed {
		if p.Mark.format != marksFormat {
			return newerFormat("port", p.ID, p.Mark.format)
		}
	}
	v.edit(func() {
		v.ports.merge(listed)
		v.index = nil
		for _, p := range listed {
			if p.DeviceID != "" {
				v.expected[p.DeviceID] = true
			}
		}
	})
	return nil
}

func (v *inventory) listFloatingIPs(ctx context.Context) error {
	v.edit(v.floating.begin)
	listed, err := v.cloud.floatingIPs(ctx)
	if err == nil {
		v.edit(func() { v.floating.merge(listed); v.index = nil })
	}
	return err
}

// floatingIPs lists the project's. A cloud with no routers has no such API, and so none.
func (c *Cloud) floatingIPs(ctx context.Context, filter ...string) ([]floatingIP, error) {
	request := neutron(http.MethodGet, "floatingips").where(append(filter, "project_id", c.session.ProjectID())...)
	listed, err := list[floatingIP](ctx, c, request, "floatingips")
	return listed, ignoreNotFound(err)
}

// poolIDs are all the pools in which the group may have entries.
func (v *inventory) poolIDs() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	ids := map[string]bool{}
	for _, p := range v.pools {
		ids[p.ID] = true
	}
	for _, e := range v.entries.items {
		ids[e.PoolID] = true
	}
	for _, s := range v.servers.items {
		for _, p := range decodePools(getLong(s.Metadata, keyPools)) {
			ids[p.ID] = true
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

func (v *inventory) listEntries(ctx context.Context) error {
	v.edit(v.entries.begin)
	started := time.Now()
	var ours []entry
	for _, id := range v.poolIDs() {
		listed, err := v.cloud.entries(ctx, id)
		if err != nil {
			return err
		}
		ours = append(ours, slices.DeleteFunc(listed, func(e entry) bool { return !slices.Contains(e.Tags, ownerTag(v.owner)) })...)
	}
	v.edit(func() { v.entries.merge(ours); v.poolsAt, v.index = started, nil })
	return nil
}

// refreshEntries lists the pools unless a listing of them began after since.
func (v *inventory) refreshEntries(ctx context.Context, since time.Time) error {
	return v.exclusively(ctx, func() error {
		v.mu.Lock()
		recent := v.poolsAt.After(since)
		v.mu.Unlock()
		if recent {
			return nil
		}
		return v.listEntries(ctx)
	})
}

// entries lists a pool's members. A pool that is gone has none.
func (c *Cloud) entries(ctx context.Context, poolID string) ([]entry, error) {
	listed, err := list[entry](ctx, c, octavia(http.MethodGet, "pools", poolID, "members"), "members")
	for i := range listed {
		listed[i].PoolID = poolID
	}
	return listed, ignoreNotFound(err)
}
