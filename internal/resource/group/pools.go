package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// joinPools gives the member traffic from its pools.
func (j *job) joinPools(ctx context.Context) error {
	for _, pool := range slices.Concat(j.settings.Pools, j.temporaryPools) {
		if err := j.join(ctx, pool, 1); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) joinAndWarmUp(ctx context.Context) error {
	if err := j.joinPools(ctx); err != nil {
		return err
	}
	return rolling.UntilGivenUp(ctx, j.awaitWarmUp)
}

// join adds the member to the pool. With a weight of 0 the member is monitored, and gets no traffic.
func (j *job) join(ctx context.Context, pool cloud.Pool, weight int) error {
	appliedAt, err := j.balancers.Join(ctx, j.spec(), pool, weight)
	if j.joinedAt[pool.ID].IsZero() {
		j.joinedAt[pool.ID] = appliedAt
	}
	return err
}

// keepOwnPools lets an old member return to the pools and ports that it had, and to no others.
func (j *job) keepOwnPools() {
	marked := j.current().Marks().Pools
	all := cloud.MergePools(j.settings.Pools, j.Before.Pools)
	j.settings.Pools = slices.DeleteFunc(all, func(pool cloud.Pool) bool { return !slices.ContainsFunc(marked, pool.SameAs) })
	j.temporaryPools = nil
}

// leaveAllPools gives no step for a member that is in no pool, and has no drain to finish.
func (j *job) leaveAllPools() []rolling.Step {
	current := j.current()
	leaveAll := func(ctx context.Context) error { return j.leavePools(ctx, j.current().Entries) }
	mayBeDraining := current.Leaving && len(current.Marks().Pools) > len(current.Entries)
	return slices.Concat(
		when(len(current.Entries) > 0, j.step("drain and leave the load balancer", leaveAll)),
		when(mayBeDraining && !j.knownNotToServe(), j.step("finish the drain", j.finishDrain)),
	)
}

// finishDrain is for a member whose removal was interrupted. A pool without weights drains a member
// after the entry is deleted, so nothing shows how much of that time has passed.
func (j *job) finishDrain(ctx context.Context) error {
	var longest time.Duration
	for _, pool := range j.current().Marks().Pools {
		facts, err := j.balancers.Pool(ctx, pool.ID)
		if err != nil {
			return err
		}
		if !facts.Gone && !facts.HonoursWeights {
			longest = max(longest, j.drainTime(cloud.PoolEntry{Pool: pool}))
		}
	}
	return rolling.Sleep(ctx, longest)
}

// leaveOtherPools leaves the pools that the settings do not name, and removes them from the marks.
func (j *job) leaveOtherPools(ctx context.Context) error {
	wanted := j.settings.Pools
	isWanted := func(e cloud.PoolEntry) bool { return slices.ContainsFunc(wanted, e.Pool.SameAs) }
	if err := j.leavePools(ctx, slices.DeleteFunc(slices.Clone(j.current().Entries), isWanted)); err != nil {
		return err
	}
	s := j.current().Server
	marksOtherPools := s != nil && len(cloud.MergePools(wanted, s.Marks.Pools)) != len(wanted)
	if !marksOtherPools || !s.Running {
		return nil
	}
	return j.setMarks(ctx, func(m *cloud.Marks) { m.Pools = wanted })
}

// leavePools stops new requests, lets the requests in flight finish, and deletes the pool entries.
func (j *job) leavePools(ctx context.Context, entries []cloud.PoolEntry) error {
	if !j.knownNotToServe() {
		var longest time.Duration
		for _, e := range entries {
			err := j.balancers.StopTraffic(ctx, j.spec(), e.ID)
			if err == nil {
				longest = max(longest, j.drainTime(e))
			}
			if err := j.skipFailedBalancer(e, err); err != nil {
				return err
			}
		}
		if err := rolling.Sleep(ctx, longest); err != nil {
			return err
		}
	}
	for _, e := range entries {
		if err := j.skipFailedBalancer(e, j.balancers.DeleteEntry(ctx, j.spec(), e.ID)); err != nil {
			return err
		}
	}
	return nil
}

// skipFailedBalancer lets a destroy go on without a load balancer that takes no changes (P8). It returns any other error.
func (j *job) skipFailedBalancer(e cloud.PoolEntry, err error) error {
	if !j.Destroying || !errors.Is(err, cloud.ErrBalancerFailed) {
		return err
	}
	j.balancers.ForgetEntry(e, err)
	j.Warn("Entries are left in a pool", fmt.Sprintf(
		"The load balancer of pool %s is in ERROR and takes no changes, so the group's members could not be drained or taken out. "+
			"Delete their entries once it is repaired.", e.Pool.ID))
	return nil
}

// drainTime comes from the wanted settings, or else the earlier settings, or else the marks.
func (j *job) drainTime(e cloud.PoolEntry) time.Duration {
	for _, pool := range slices.Concat(j.Settings.Pools, j.Before.Pools, j.current().Marks().Pools) {
		if pool.SameAs(e.Pool) {
			return pool.Drain
		}
	}
	return 0
}

// CheckBalancers makes sure that the members can be drained, before any member is touched.
func (d *driver) CheckBalancers(ctx context.Context) error {
	for _, pool := range d.Settings.Pools {
		facts, err := d.balancers.Pool(ctx, pool.ID)
		if err = cmp.Or(err, facts.Failure); err != nil {
			return err
		}
	}
	return nil
}

// SwitchPools prepares an apply that moves the group to another pool and also replaces members. In any other apply it does nothing.
//
// A listener may use either pool meanwhile, so every member is in both until [driver.Tidy]: here the members that are
// to be replaced join the new pools. If an old pool is gone, the new pools replace it in the settings that an undo restores.
func (d *driver) SwitchPools(ctx context.Context, replaced []rolling.Member) error {
	leaving := poolsOnSamePort(d.Settings.Pools, d.Before.Pools)
	coming := poolsOnSamePort(d.Before.Pools, d.Settings.Pools)
	var remaining []cloud.Pool
	for _, pool := range d.Before.Pools {
		facts, err := d.balancers.Pool(ctx, pool.ID)
		if err != nil {
			return err
		}
		if !facts.Gone {
			remaining = append(remaining, pool)
		}
	}
	if len(remaining) < len(d.Before.Pools) {
		d.Before.Pools = cloud.MergePools(remaining, coming)
	}
	if len(leaving) == 0 {
		return nil
	}
	d.leavingPools = poolsOnSamePort(d.Settings.Pools, remaining)
	d.comingPools = coming
	return parallel.All(replaced, func(m rolling.Member) error {
		j := d.job(m, false)
		if reading, _ := j.probeOwn(ctx); len(coming) == 0 || reading.Health != rolling.Up {
			return nil
		}
		// The mark comes first, so that a later run looks in these pools even if this run saves no state.
		err := j.setMarks(ctx, func(m *cloud.Marks) { m.Pools = cloud.MergePools(m.Pools, coming) })
		if err != nil && !errors.Is(err, cloud.ErrReadOnly) {
			return err
		}
		j.settings.Pools = coming
		return j.withMemberName(j.joinAndWarmUp(ctx))
	})
}

// poolsOnSamePort returns each pool of other that is not in own, and has the port of a pool in own.
// For own A:80 and other A:80, B:80 and C:443, that is B:80.
func poolsOnSamePort(own, other []cloud.Pool) []cloud.Pool {
	return slices.DeleteFunc(slices.Clone(other), func(pool cloud.Pool) bool {
		return hasPoolID(own, pool.ID) || !slices.ContainsFunc(own, func(p cloud.Pool) bool { return p.Port == pool.Port })
	})
}

func hasPoolID(pools []cloud.Pool, id string) bool {
	return slices.ContainsFunc(pools, func(p cloud.Pool) bool { return p.ID == id })
}
