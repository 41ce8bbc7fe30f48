package openstack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file describes Octavia's pools, and changes the members' entries in them.

// amphoraHeartbeat is Octavia's default pause between two reports of an amphora's verdicts. The API does not tell the real one.
const amphoraHeartbeat = 10 * time.Second

func (c *client) describePool(ctx context.Context, id string) (cloud.PoolFacts, error) {
	pool, err := fetchIfExists[struct {
		Monitor       string `json:"healthmonitor_id"`
		Persistence   object `json:"session_persistence"`
		LoadBalancers []struct{ ID string }
	}](ctx, c, octavia.get("pools", id), "pool")
	if pool == nil {
		return cloud.PoolFacts{Gone: err == nil}, err
	}
	facts := cloud.PoolFacts{Sticky: len(pool.Persistence) > 0}
	var oneCheck time.Duration
	if pool.Monitor != "" {
		monitor, err := fetchIfExists[struct {
			Delay, Timeout int
			Retries        int   `json:"max_retries_down"`
			Enabled        *bool `json:"admin_state_up"`
		}](ctx, c, octavia.get("healthmonitors", pool.Monitor), "healthmonitor")
		if err != nil {
			return facts, err
		}
		if monitor != nil && (monitor.Enabled == nil || *monitor.Enabled) {
			facts.Monitored = true
			oneCheck = time.Duration(monitor.Delay+monitor.Timeout) * time.Second
			facts.MonitorLag = oneCheck * time.Duration(max(1, monitor.Retries))
		}
	}
	for _, ref := range pool.LoadBalancers {
		balancer, err := fetchIfExists[struct {
			Provider     string
			Provisioning string `json:"provisioning_status"`
		}](ctx, c, octavia.get("loadbalancers", ref.ID), "loadbalancer")
		if err != nil || balancer == nil {
			return facts, err
		}
		isAmphora := slices.Contains([]string{"amphora", "amphorav1", "amphorav2", "octavia"}, balancer.Provider)
		// Other providers, such as OVN, may ignore weights.
		facts.HonoursWeights = isAmphora
		if isAmphora && facts.Monitored {
			// haproxy calls a new entry up until its first check fails. If a heartbeat
			// comes just before that check, the API shows a pass until the next heartbeat.
			facts.MonitorLag = max(facts.MonitorLag, oneCheck+amphoraHeartbeat)
		}
		if balancer.Provisioning == statusError {
			facts.Failure = fmt.Errorf(
				"%w: %s is in ERROR, and takes no changes; repair it, as with `openstack loadbalancer failover %[2]s`",
				cloud.ErrBalancerFailed, ref.ID)
		}
	}
	return facts, nil
}

// Pool describes each pool only once.
func (g *group) Pool(ctx context.Context, id string) (cloud.PoolFacts, error) {
	if facts, known := g.pools.Load(id); known {
		return facts.(cloud.PoolFacts), nil
	}
	facts, err := g.api.describePool(ctx, id)
	if err == nil {
		g.pools.Store(id, facts)
	}
	return facts, err
}

// entries lists a pool's entries. A pool that is gone gives an empty list.
func (c *client) entries(ctx context.Context, poolID string) ([]poolEntry, error) {
	listed, err := list[poolEntry](ctx, c, octavia.get("pools", poolID, "members"), "members")
	for i := range listed {
		listed[i].PoolID = poolID
	}
	return listed, ignoreNotFound(err)
}

// entryTags mark a pool's entry as the member's.
func entryTags(owner, slot, member string) []string {
	return []string{ownerTag(owner), slotTag(slot), memberTag(member)}
}

// inEntryTurn makes one change of an entry at a time, which spares Octavia a storm of refused requests.
func (g *group) inEntryTurn(ctx context.Context, change func() error) error {
	select {
	case g.entryTurn <- struct{}{}:
		defer func() { <-g.entryTurn }()
		return change()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

var errEntryGone = rolling.Classify(
	errors.New("it was deleted as it joined; find what else changes the pool's members, and apply again"), rolling.ErrPlatform)

func ignoreEntryGone(err error) error {
	if errors.Is(err, errEntryGone) {
		return nil
	}
	return err
}

// awaitApplied waits until the balancer has applied a change of the entry. It returns errEntryGone if the entry has gone.
func (g *group) awaitApplied(ctx context.Context, changed poolEntry, afterDelete bool) error {
	read := octavia.get("pools", changed.PoolID, "members", changed.ID)
	read.trusts404 = afterDelete
	err := cloud.Poll(ctx, housekeepingLimit, func(ctx context.Context) (bool, error) {
		e, err := fetchIfExists[poolEntry](ctx, g.api, read, "member")
		switch {
		case err != nil:
			return false, err
		case e == nil || e.Provisioning == statusDeleted:
			g.inventory.locked(func() { g.inventory.entries.Drop(changed.ID) })
			return false, errEntryGone
		case e.Provisioning == statusError:
			return false, fmt.Errorf("its provisioning status is ERROR: %w", cloud.ErrBalancerFailed)
		}
		e.PoolID = changed.PoolID
		g.inventory.locked(func() { g.inventory.entries.Put(*e) })
		return e.Provisioning == statusActive, nil
	})
	if errors.Is(err, cloud.ErrTimedOut) {
		err = rolling.Classify(err, rolling.ErrPlatform)
	}
	return wrapIf(err, "member %s of pool %s", changed.ID, changed.PoolID)
}

func (g *group) updateEntry(ctx context.Context, e poolEntry, fields object) error {
	return g.api.do(ctx, octavia.put("pools", e.PoolID, "members", e.ID).with("member", fields))
}

// updateEntryIfExists also waits until the change is applied.
func (g *group) updateEntryIfExists(ctx context.Context, e poolEntry, fields object) error {
	if err := ignoreNotFound(g.updateEntry(ctx, e, fields)); err != nil {
		return err
	}
	return ignoreEntryGone(g.awaitApplied(ctx, e, false))
}

// poolAddress is the member's address on the pool's subnet, or else the access port's address.
func (p parts) poolAddress(pool cloud.Pool) string {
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

func (g *group) Join(ctx context.Context, m cloud.MemberSpec, pool cloud.Pool, weight int) (appliedAt time.Time, err error) {
	err = g.inEntryTurn(ctx, func() error {
		if cause, blocked := g.blockedPools.Load(pool.ID); blocked {
			return cause.(error)
		}
		changed, err := g.job(m).writeEntry(ctx, pool, weight)
		if err != nil || changed == nil {
			return err
		}
		return g.awaitApplied(ctx, *changed, false)
	})
	return time.Now(), err
}

// writeEntry updates or creates the member's entry. It never lowers a weight, as that would take traffic away.
func (j *job) writeEntry(ctx context.Context, pool cloud.Pool, minWeight int) (changed *poolEntry, err error) {
	p := j.parts()
	tags := entryTags(j.Owner, j.member.Slot, j.member.ID)
	fields := object{"name": j.member.Name, "tags": tags, "weight": minWeight, "admin_state_up": true}
	setIf(fields, "monitor_port", pool.MonitorPort)
	update := func(e poolEntry) (*poolEntry, error) {
		if e.MonitorPort != pool.MonitorPort && pool.MonitorPort == 0 {
			fields["monitor_port"] = nil // A JSON null clears the port.
		}
		fields["weight"] = max(minWeight, e.Weight)
		fields["tags"] = append(slices.DeleteFunc(slices.Clone(e.Tags), isMark), tags...)
		err := j.updateEntry(ctx, e, fields)
		if hasStatus(err, http.StatusNotFound) {
			return nil, errEntryGone
		}
		return &e, err
	}
	if e := cloud.First(p.entries, func(e poolEntry) bool { return pool.SameAs(e.pool()) }); e != nil {
		asWanted := e.Weight >= minWeight && e.Enabled && e.MonitorPort == pool.MonitorPort && e.Provisioning == statusActive
		if asWanted {
			return nil, nil
		}
		return update(*e)
	}

	address := p.poolAddress(pool)
	find := func(ctx context.Context) (*poolEntry, error) {
		listed, err := j.api.entries(ctx, pool.ID)
		return cloud.First(listed, func(e poolEntry) bool { return e.Address == address && e.Port == pool.Port }), err
	}
	body := object{"address": address, "protocol_port": pool.Port}
	setIf(body, "subnet_id", pool.SubnetID)
	maps.Copy(body, fields)
	entry, err := create(ctx, j.api, octavia.post("pools", pool.ID, "members").with("member", body), "member", find)
	if hasStatus(err, http.StatusConflict) {
		// An entry for this address sends its traffic to our server, whoever made the entry.
		if found, findErr := find(ctx); found != nil || findErr != nil {
			entry, err = found, findErr
		}
	}
	if err != nil {
		return nil, err
	}
	entry.PoolID = pool.ID
	if !slices.Contains(entry.Tags, memberTag(j.member.ID)) {
		return update(*entry)
	}
	return entry, nil
}

// StopTraffic also disables the entry where weight 0 is not enough: the load balancer
// may ignore weights, and a sticky pool goes on sending an entry the clients that it has.
func (g *group) StopTraffic(ctx context.Context, m cloud.MemberSpec, entryID string) error {
	return g.changeOwnEntry(ctx, m.ID, entryID, func(e poolEntry) error {
		pool, err := g.Pool(ctx, e.PoolID)
		if err != nil {
			return err
		}
		fields := object{"weight": 0}
		if !pool.HonoursWeights || pool.Sticky {
			fields["admin_state_up"] = false
		}
		return g.updateEntryIfExists(ctx, e, fields)
	})
}

func (g *group) DeleteEntry(ctx context.Context, m cloud.MemberSpec, entryID string) error {
	return g.changeOwnEntry(ctx, m.ID, entryID, func(e poolEntry) error {
		if err := g.api.remove(ctx, octavia.delete("pools", e.PoolID, "members", e.ID)); err != nil {
			return err
		}
		return ignoreEntryGone(g.awaitApplied(ctx, e, true))
	})
}

// ForgetEntry also blocks the entry's whole pool.
func (g *group) ForgetEntry(e cloud.PoolEntry, cause error) {
	g.blockedPools.Store(e.Pool.ID, cause)
	g.inventory.locked(func() { g.inventory.entries.Drop(e.ID) })
}

// changeOwnEntry changes an entry, unless the entry has gone, or has passed to another member that now has its address.
func (g *group) changeOwnEntry(ctx context.Context, memberID, entryID string, change func(poolEntry) error) error {
	return g.inEntryTurn(ctx, func() error {
		e := cloud.First(g.inventory.partsOf(memberID).entries, func(e poolEntry) bool { return e.ID == entryID })
		if e == nil {
			return nil
		}
		if cause, blocked := g.blockedPools.Load(e.PoolID); blocked {
			return cause.(error)
		}
		return change(*e)
	})
}
