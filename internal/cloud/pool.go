package cloud

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Pool is a load balancer's pool, and the port on which each member joins it. Its JSON form is stored.
type Pool struct {
	ID          string        `json:"pool_id"`
	Port        int           `json:"protocol_port"`
	SubnetID    string        `json:"subnet_id,omitempty"`
	MonitorPort int           `json:"monitor_port,omitempty"`
	Drain       time.Duration `json:"drain_time,omitempty"`
}

// SameAs reports whether two values name the same pool and port.
func (p Pool) SameAs(other Pool) bool { return p.ID == other.ID && p.Port == other.Port }

// MergePools returns a copy of pools, followed by each of the others that is not yet among them.
func MergePools(pools, others []Pool) []Pool {
	merged := slices.Clone(pools)
	for _, p := range others {
		if !slices.ContainsFunc(merged, p.SameAs) {
			merged = append(merged, p)
		}
	}
	return merged
}

// PoolIDs are the pools that the group may have put its servers in: those of its settings, and those that the servers' marks name.
// An entry in any other pool is someone else's to manage (P5).
func (g *Group) PoolIDs(marked []Pool) []string {
	pools := MergePools(MergePools(g.Settings.Pools, g.Before.Pools), marked)
	return Convert(pools, func(p Pool) string { return p.ID })
}

// PoolFacts are what a cloud says of a pool and its load balancer.
type PoolFacts struct {
	Gone bool
	// Monitored is set if the pool has a health monitor that is enabled.
	Monitored bool
	// MonitorLag is how long the monitor takes to notice a dead entry, and to report that.
	MonitorLag time.Duration
	// HonoursWeights is set where an entry of weight 0 is known to get no new clients.
	HonoursWeights bool
	// ChecksFirst is set where a new entry gets no traffic until the monitor has passed it, and the cloud reports that verdict.
	ChecksFirst bool
	// WarmUp is how long a healthy new entry may get no traffic. The group waits that long where it does not go by a verdict.
	WarmUp time.Duration
	// Sticky is set if the pool sends a returning client to the same entry, whatever that entry's weight.
	Sticky bool
	// Failure is set if the load balancer takes no changes. The error matches [ErrBalancerFailed].
	Failure error
}

// ErrBalancerFailed means that a load balancer takes no changes until it is repaired.
var ErrBalancerFailed = rolling.Classify(errors.New("the load balancer has failed"), rolling.ErrPlatform)

// NoMonitorError refuses health.load_balancer for a pool that has no health monitor.
func NoMonitorError(poolID string) error {
	return report.At("health", "load_balancer").Errorf(
		"Pool %s has no health monitor (NO_MONITOR), so it can say nothing of a member. "+
			"Give it one, named in this group's depends_on, or remove health.load_balancer.", poolID)
}

// PoolEntry is a member's address in a pool.
type PoolEntry struct {
	ID      string
	Pool    Pool
	Verdict Verdict
	// Status is the cloud's own word for the verdict.
	Status string
}

// Verdict is what a pool's monitor says of an entry.
type Verdict int

// The verdicts.
const (
	NoVerdict Verdict = iota
	Passing
	Failing
	// Offline entries get no traffic, as when no listener uses their pool yet.
	Offline
)

// Down is the reading of an entry that does not pass.
func (e PoolEntry) Down() rolling.Reading {
	return rolling.Reading{Health: rolling.Down, Detail: fmt.Sprintf("it is %s in pool %s", e.Status, e.Pool.ID)}
}
