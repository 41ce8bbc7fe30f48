package group

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// onePool is a cloud with one member and one pool, whose changes take no time.
type onePool struct {
	cloud.Servers
	cloud.Balancers
	member *cloud.Member
	facts  cloud.PoolFacts
}

func (p onePool) Member(string) *cloud.Member { return p.member }

func (p onePool) Pool(context.Context, string) (cloud.PoolFacts, error) { return p.facts, nil }

func (onePool) StopTraffic(context.Context, cloud.MemberSpec, string) error { return nil }

func (onePool) DeleteEntry(context.Context, cloud.MemberSpec, string) error { return nil }

func (onePool) Join(context.Context, cloud.MemberSpec, cloud.Pool, int) (time.Time, error) {
	return time.Now(), nil
}

func (p onePool) job(pools ...cloud.Pool) *job {
	d := &driver{servers: p, balancers: p}
	d.Settings.Pools = pools
	return d.job(rolling.Member{ID: p.member.ID}, false)
}

// timeOf runs the steps on a simulated clock.
func timeOf(t *testing.T, steps []rolling.Step) (took time.Duration) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		for _, step := range steps {
			if err := step.Do(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		took = time.Since(started)
	})
	return took
}

func TestAnInterruptedDrainIsWaitedOutWhereThePoolHasNoWeights(t *testing.T) {
	t.Parallel()
	pool := cloud.Pool{ID: "web", Drain: 30 * time.Second}
	for name, test := range map[string]struct {
		hasEntry, unmarked, stopped bool
		facts                       cloud.PoolFacts
		want                        time.Duration
	}{
		"killed before the drain": {unmarked: true, hasEntry: true, want: pool.Drain},
		"killed during the drain": {unmarked: true, want: pool.Drain},
		"drained by its weight":   {unmarked: true, facts: cloud.PoolFacts{HonoursWeights: true}},
		"the pool is gone":        {unmarked: true, facts: cloud.PoolFacts{Gone: true}},
		"stopped after the drain": {unmarked: true, stopped: true},
		"never joined":            {},
	} {
		server := cloud.Server{Marks: cloud.Marks{State: cloud.Starting, Pools: []cloud.Pool{pool}}}
		if test.unmarked {
			server.Marks.State = cloud.Leaving
		}
		if test.stopped {
			server.Claim = rolling.Stopped
		}
		member := cloud.NewMember("a")
		member.SetServer(server)
		if test.hasEntry {
			member.AddEntry(cloud.PoolEntry{ID: "entry", Pool: pool})
		}
		// The settings have no pool, so the time must come from the marks.
		j := onePool{member: member, facts: test.facts}.job()
		if took := timeOf(t, j.leaveAllPools()); took != test.want {
			t.Errorf("%s: leaving took %s, want %s", name, took, test.want)
		}
	}
}

func TestAWarmUpIsWaitedOutUnlessThePoolGivesAVerdict(t *testing.T) {
	t.Parallel()
	const warmUp = 40 * time.Second
	for facts, want := range map[cloud.PoolFacts]time.Duration{
		{}:                                  0,
		{WarmUp: warmUp}:                    warmUp,
		{WarmUp: warmUp, ChecksFirst: true}: warmUp,
		{WarmUp: warmUp, ChecksFirst: true, Monitored: true}: 0,
	} {
		j := onePool{member: cloud.NewMember("a"), facts: facts}.job(cloud.Pool{ID: "web"}, cloud.Pool{ID: "api"})
		if took := timeOf(t, j.step("join", j.joinAndWarmUp)); took != want {
			t.Errorf("joining two pools with %+v took %s, want %s", facts, took, want)
		}
	}
}
