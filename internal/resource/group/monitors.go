package group

import (
	"context"
	"fmt"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// monitorCanJudge reports whether one of the pools can judge a new member before the member gets traffic.
func monitorCanJudge(ctx context.Context, login cloud.Cloud, pools []cloud.Pool) (bool, error) {
	d := driverConfig{Clients: Clients{Cloud: login}}.open(nil)
	for _, pool := range pools {
		facts, err := d.balancers.Pool(ctx, pool.ID)
		if err != nil {
			return false, err
		}
		if facts.Monitored && (facts.HonoursWeights || facts.ChecksFirst) {
			return true, nil
		}
	}
	return false, nil
}

// judgedByMonitors reports whether the pools' monitors judge the member: on request, or because there is no other check.
func (j *job) judgedByMonitors() bool {
	check := j.template.Check
	return check.LoadBalancer || (!check.NoMonitor && j.lacksOwnCheck())
}

func (j *job) lacksOwnCheck() bool { return !j.hasOwnProbe() && j.template.Check.Console == "" }

// isNewPort reports a port that the group did not have at its last apply. No check of
// the member itself shows that the member serves on that port, so the pool's monitor may object.
func (j *job) isNewPort(pool cloud.Pool) bool {
	samePorts := func(old cloud.Pool) bool { return old.Port == pool.Port && old.MonitorPort == pool.MonitorPort }
	hadPools := j.BeforeKnown && len(j.Before.Pools) > 0
	return hadPools && !slices.ContainsFunc(j.Before.Pools, samePorts) && !j.template.Check.NoMonitor
}

// awaitsVerdict reports a pool in which the member serves only once the monitor has passed it, whatever the member's own check says.
func (j *job) awaitsVerdict(facts cloud.PoolFacts) bool {
	return facts.ChecksFirst && facts.Monitored && !j.template.Check.NoMonitor
}

// awaitWarmUp waits until the pools whose verdicts are not asked for have had time to send the member traffic.
// An old member that left earlier could leave such a pool with too few members that it trusts (P1).
func (j *job) awaitWarmUp(ctx context.Context) error {
	for id, joinedAt := range j.joinedAt {
		facts, err := j.balancers.Pool(ctx, id)
		if err != nil {
			return err
		}
		left := time.Until(joinedAt.Add(facts.WarmUp))
		if left <= 0 || j.awaitsVerdict(facts) {
			continue
		}
		progress.Note(ctx, fmt.Sprintf("load balancer %s needs %s to check it", id, facts.WarmUp))
		if err := rolling.Sleep(ctx, left); err != nil {
			return err
		}
	}
	return nil
}

// judgingPools are the member's pools whose monitors judge the member.
func (j *job) judgingPools(ctx context.Context) (map[cloud.Pool]cloud.PoolFacts, error) {
	judging := map[cloud.Pool]cloud.PoolFacts{}
	for _, pool := range j.settings.Pools {
		facts, err := j.balancers.Pool(ctx, pool.ID)
		switch {
		case err != nil:
			return nil, err
		case !j.judgedByMonitors() && !j.isNewPort(pool) && !j.awaitsVerdict(facts):
			// The member's own check is enough for this pool.
		case facts.Monitored:
			judging[pool] = facts
		case j.template.Check.LoadBalancer:
			return nil, cloud.NoMonitorError(pool.ID)
		}
	}
	return judging, nil
}

// joinForMonitors lets the monitors see the member, with no traffic yet.
func (j *job) joinForMonitors(ctx context.Context) error {
	judging, err := j.judgingPools(ctx)
	for pool, facts := range judging {
		if err == nil && facts.HonoursWeights {
			err = j.join(ctx, pool, 0)
		}
	}
	return err
}

// verdictAge is how old the verdicts on a new member may be. Once pools that check first have passed
// a member that has a check of its own, their later verdicts are not worth a rate-limited request at each probe.
func (j *job) verdictAge(judging map[cloud.Pool]cloud.PoolFacts) time.Duration {
	const settledAge = 15 * time.Second
	for pool, facts := range judging {
		passed := func(e cloud.PoolEntry) bool { return pool.SameAs(e.Pool) && e.Verdict == cloud.Passing }
		awaited := !j.joinedAt[pool.ID].IsZero() && !slices.ContainsFunc(j.current().Entries, passed)
		if !facts.ChecksFirst || j.judgedByMonitors() || awaited {
			return j.Interval
		}
	}
	return max(j.Interval, settledAge)
}

// monitorsVerdict is the verdict of the pools that this job has joined. A new entry may
// start as passing, so a pass counts only once the monitor has had time to object.
func (j *job) monitorsVerdict(ctx context.Context) (rolling.Reading, error) {
	judging, err := j.judgingPools(ctx)
	if err != nil || len(judging) == 0 {
		return rolling.Reading{Health: rolling.Up}, err
	}
	if err := j.balancers.RefreshPoolEntries(ctx, time.Now().Add(-j.verdictAge(judging))); err != nil {
		return rolling.Reading{}, j.servers.Listing().Retrying(err, j.BootTimeout)
	}
	entries := j.current().Entries
	for pool, facts := range judging {
		joinedAt := j.joinedAt[pool.ID]
		i := slices.IndexFunc(entries, func(e cloud.PoolEntry) bool { return pool.SameAs(e.Pool) })
		switch {
		case joinedAt.IsZero():
			// The member has yet to join this pool.
		case i < 0:
			return rolling.Reading{}, rolling.Classify(fmt.Errorf("it was removed from pool %s", pool.ID), rolling.ErrPlatform)
		case entries[i].Verdict == cloud.Failing, j.judgedByMonitors() && entries[i].Verdict != cloud.Passing:
			// On a new port only a failure is an objection, as the entries of a pool that no listener uses yet stay offline.
			return entries[i].Down(), nil
		case facts.ChecksFirst && entries[i].Verdict == cloud.NoVerdict:
			return entries[i].Down(), nil
		case facts.ChecksFirst:
			// No entry of this pool starts as passing, so a pass counts at once.
		case time.Since(joinedAt) < facts.MonitorLag+j.Interval:
			detail := fmt.Sprintf("the monitor of pool %s needs %s to judge it", pool.ID, facts.MonitorLag)
			return rolling.Reading{TooEarly: true, Detail: detail}, nil
		}
	}
	return rolling.Reading{Health: rolling.Up}, nil
}
