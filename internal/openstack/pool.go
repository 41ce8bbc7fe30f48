package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// entryTags mark a pool's entry as the member's.
func entryTags(owner, slot, member string) []string {
	return []string{ownerTag(owner), slotTag(slot), memberTag(member)}
}

// changeEntry makes one change and waits until the balancer has applied it.
// Taking turns here spares Octavia a storm of refused requests.
func (d *Driver) changeEntry(ctx context.Context, change func() (entry, error)) error {
	select {
	case d.balancer <- struct{}{}:
		defer func() { <-d.balancer }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	changed, err := change()
	if err != nil || changed.ID == "" {
		return err
	}
	err = poll(ctx, patience, func(ctx context.Context) (bool, error) {
		e, err := get[entry](ctx, d.cloud, octavia(http.MethodGet, "pools", changed.PoolID, "members", changed.ID), "member")
		switch {
		case err != nil:
			return false, err
		case e == nil || e.Provisioning == "DELETED":
			d.fleet.edit(func() { d.fleet.entries.drop(changed.ID) })
			return true, nil
		case e.Provisioning == statusError:
			return false, errors.New("its provisioning status is ERROR; check the load balancer")
		}
		e.PoolID = changed.PoolID
		d.fleet.edit(func() { d.fleet.entries.put(*e) })
		return e.Provisioning == statusActive, nil
	})
	return wrapIf(err, "member %s of pool %s", changed.ID, changed.PoolID)
}

func (d *Driver) updateEntry(ctx context.Context, e entry, fields object) error {
	return d.cloud.do(ctx, octavia(http.MethodPut, "pools", e.PoolID, "members", e.ID).with(object{"member": fields}))
}

func (j *job) joinPools(ctx context.Context) error {
	for _, pool := range j.settings.Pools {
		if err := j.changeEntry(ctx, func() (entry, error) { return j.join(ctx, pool) }); err != nil {
			return err
		}
	}
	j.joinedAt = time.Now()
	return nil
}

// poolAddress is the member's address on the pool's subnet, or else its usual one.
func (p parts) poolAddress(pool Pool) string {
	for _, port := range p.ports {
		for _, ip := range port.FixedIPs {
			if pool.SubnetID != "" && ip.SubnetID == pool.SubnetID {
				return ip.Address
			}
		}
	}
	if access := p.accessPort(); access != nil {
		return access.address()
	}
	return ""
}

// join returns the entry that it changed, if any.
func (j *job) join(ctx context.Context, pool Pool) (entry, error) {
	p := j.parts()
	tags := entryTags(j.Owner, j.member.Slot, j.member.ID)
	fields := object{"name": j.member.Name, "tags": tags, "weight": 1, "admin_state_up": true}
	setIf(fields, "monitor_port", pool.MonitorPort)
	revive := func(e entry) (entry, error) {
		if e.MonitorPort != pool.MonitorPort && pool.MonitorPort == 0 {
			fields["monitor_port"] = nil
		}
		fields["weight"], fields["tags"] = max(1, e.Weight), append(slices.DeleteFunc(slices.Clone(e.Tags), isMark), tags...)
		return e, j.updateEntry(ctx, e, fields)
	}
	if i := slices.IndexFunc(p.entries, func(e entry) bool { return pool.SameAs(e.pool()) }); i >= 0 {
		if e := p.entries[i]; e.Weight == 0 || !e.Enabled || e.MonitorPort != pool.MonitorPort || e.Provisioning != statusActive {
			return revive(e)
		}
		return entry{}, nil
	}

	var reply struct{ Member entry }
	address := p.poolAddress(pool)
	find := func(ctx context.Context) (bool, error) {
		listed, err := j.cloud.entries(ctx, pool.ID)
		i := slices.IndexFunc(listed, func(e entry) bool { return e.Address == address && e.Port == pool.Port })
		if i >= 0 {
			reply.Member = listed[i]
		}
		return i >= 0, err
	}
	body := object{"address": address, "protocol_port": pool.Port}
	setIf(body, "subnet_id", pool.SubnetID)
	for name, value := range fields {
		body[name] = value
	}
	err := j.cloud.create(ctx, octavia(http.MethodPost, "pools", pool.ID, "members").with(object{"member": body}).into(&reply), find)
	if hasStatus(err, http.StatusConflict) {
		// An entry for this address sends its traffic to our server, whoever made it.
		if found, findErr := find(ctx); found || findErr != nil {
			err = findErr
		}
	}
	reply.Member.PoolID = pool.ID
	if err == nil && !slices.Contains(reply.Member.Tags, memberTag(j.member.ID)) {
		return revive(reply.Member)
	}
	return reply.Member, err
}

func (j *job) leaveAllPools(ctx context.Context) error { return j.leavePools(ctx, j.parts().entries) }

// leaveOtherPools leaves the pools that the settings do not name, and forgets them.
func (j *job) leaveOtherPools(ctx context.Context) error {
	others := slices.DeleteFunc(slices.Clone(j.parts().entries), func(e entry) bool {
		return slices.ContainsFunc(j.settings.Pools, e.pool().SameAs)
	})
	if err := j.leavePools(ctx, others); err != nil || len(others) == 0 {
		return err
	}
	marks := map[string]string{}
	setLong(marks, keyPools, encodePools(j.settings.Pools))
	return j.writeMetadata(ctx, marks)
}

// leavePools stops new requests, lets those in flight finish, and deletes the entries.
func (j *job) leavePools(ctx context.Context, entries []entry) error {
	if s := j.parts().server; s != nil && s.running() {
		var longest time.Duration
		for _, e := range entries {
			longest = max(longest, j.drainTime(e))
			if err := j.onOwnEntry(ctx, e, func() error { return j.updateEntry(ctx, e, object{"weight": 0}) }); err != nil {
				return err
			}
		}
		if err := rolling.Sleep(ctx, longest); err != nil {
			return err
		}
	}
	for _, e := range entries {
		request := octavia(http.MethodDelete, "pools", e.PoolID, "members", e.ID)
		if err := j.onOwnEntry(ctx, e, func() error { return j.cloud.do(ctx, request) }); err != nil {
			return err
		}
	}
	return nil
}

// onOwnEntry changes an entry, unless it has gone, or passed to a member that now has its address.
func (j *job) onOwnEntry(ctx context.Context, e entry, change func() error) error {
	return j.changeEntry(ctx, func() (entry, error) {
		if !slices.ContainsFunc(j.parts().entries, func(own entry) bool { return own.ID == e.ID }) {
			return entry{}, nil
		}
		return e, ignoreNotFound(change())
	})
}

// drainTime goes by the newest word on the entry's pool.
func (j *job) drainTime(e entry) time.Duration {
	for _, pool := range slices.Concat(j.Settings.Pools, j.Before.Pools, decodePools(j.parts().mark(keyPools))) {
		if pool.SameAs(e.pool()) {
			return pool.Drain
		}
	}
	return 0
}

// monitorLag is how long a pool's monitor takes to notice a dead entry. It is
// an error if the pool has no monitor.
func (c *Cloud) monitorLag(ctx context.Context, poolID string) (time.Duration, error) {
	pool, err := get[struct {
		Monitor string `json:"healthmonitor_id"`
	}](ctx, c, octavia(http.MethodGet, "pools", poolID), "pool")
	if err != nil {
		return 0, err
	}
	if pool == nil || pool.Monitor == "" {
		return 0, noMonitor(poolID)
	}
	monitor, err := get[struct {
		Delay, Timeout int
		Retries        int `json:"max_retries_down"`
	}](ctx, c, octavia(http.MethodGet, "healthmonitors", pool.Monitor), "healthmonitor")
	if err != nil {
		return 0, err
	}
	if monitor == nil {
		return 0, noMonitor(poolID)
	}
	return time.Duration((monitor.Delay+monitor.Timeout)*max(1, monitor.Retries)) * time.Second, nil
}

func noMonitor(poolID string) error {
	return report.At("health", "load_balancer").Errorf("Pool %s has no health monitor (NO_MONITOR), so it can say nothing of a member. "+
		"Give it one, named in this group's depends_on, or remove health.load_balancer.", poolID)
}

// askPools is the monitors' verdict on a member that has just joined. A new
// entry starts as ONLINE, so that counts only once a monitor could have objected.
func (j *job) askPools(ctx context.Context) (rolling.Reading, error) {
	if err := j.fleet.refreshEntries(ctx, time.Now().Add(-j.Interval)); err != nil {
		return rolling.Reading{Detail: err.Error()}, nil //nolint:nilerr // Not knowing is a reading, and the wait goes on.
	}
	entries := j.parts().entries
	for _, pool := range j.settings.Pools {
		lag, known := j.monitors.Load(pool.ID)
		if !known {
			var err error
			if lag, err = j.cloud.monitorLag(ctx, pool.ID); err != nil {
				return rolling.Reading{}, err
			}
			j.monitors.Store(pool.ID, lag)
		}
		i := slices.IndexFunc(entries, func(e entry) bool { return pool.SameAs(e.pool()) })
		switch {
		case i < 0:
			return rolling.Reading{}, fmt.Errorf("it was removed from pool %s", pool.ID)
		case entries[i].Operating != "ONLINE":
			return entries[i].down(), nil
		case time.Since(j.joinedAt) < lag.(time.Duration)+j.Interval:
			return rolling.Reading{Detail: fmt.Sprintf("the monitor of pool %s needs %s to judge it", pool.ID, lag)}, nil
		}
	}
	return rolling.Reading{Health: rolling.Up}, nil
}

func (e entry) down() rolling.Reading {
	return rolling.Reading{Health: rolling.Down, Detail: fmt.Sprintf("it is %s in pool %s", e.Operating, e.PoolID)}
}
