package release

import (
	"context"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Each workload's rollout heeds the alarms. The release has one bake, after its last workload.

// isWatched reports whether the apply heeds the alarms and bakes. A revert does not, and neither does the repair of a concluded release.
func (c Change) isWatched(p Preview, readings map[string]map[string]reading) bool {
	watches := len(c.Spec.Alarms) > 0 || c.Spec.BakeTime > 0
	isConcluded := c.Applied && !c.Staged
	if !watches || isConcluded {
		return false
	}
	// The hosts that an earlier apply has moved and then held have had their bake.
	bakeIsDue := p.HeldBack == 0 || c.NewStage
	for _, plan := range p.plans {
		for key, r := range readings[plan.Name] {
			concerned := plan.scope.Goals[key].Aim == rolling.Fill || (bakeIsDue && r.unfinished(c.Owner))
			if concerned && !r.returnsTo(plan.targets(), c.Owner) {
				return true
			}
		}
	}
	return false
}

// returnsTo reports whether the host served the images before the unfinished release, or before the last concluded release.
func (r reading) returnsTo(images systemd.Images, owner string) bool {
	return agree(r.Record.Before, images) || (r.unfinished(owner) && agree(r.Record.Origin.Images, images))
}

// concluded is the record of an unfinished host once the release is over.
func concluded(record systemd.ReleaseRecord) systemd.ReleaseRecord {
	switch {
	case agree(record.Before, record.To):
		// The release was a revert, so the images that it took away count as new again.
		record.Before = nil
	case !agree(record.Origin.Images, record.To):
		record.Before = record.Origin.Images
	}
	record.Origin = nil
	return record
}

// moved lists the workload's hosts that this release has moved, in this run or an earlier run.
func (o *Operation) moved(workload string) (hosts []*hostWorkload) {
	for _, hw := range o.fleet.of(workload) {
		if hw.reading().unfinished(o.Owner) {
			hosts = append(hosts, hw)
		}
	}
	return hosts
}

// watch has a workload's rollout heed the alarms.
func (o *Operation) watch(plan *workloadPlan) {
	if !o.Preview.watched {
		return
	}
	plan.Policy.Alarms = o.Spec.Alarms
	plan.scope.Watch = rolling.WatchRelease
	for _, other := range o.Preview.plans {
		plan.scope.Unbaked = plan.scope.Unbaked || len(o.moved(other.Name)) > 0
	}
}

// released is the revision, in the bake, of each host that runs its workload's targets.
const released = "released"

// bakedMember is a host of one workload, in a run over all workloads.
type bakedMember struct {
	host.Member
	id, targets string
}

func (b bakedMember) Observe() rolling.Member {
	m := b.Member.Observe()
	m.ID = b.id
	m.Slot = b.id
	if m.Revision == b.targets {
		m.Revision = released
	}
	return m
}

// bake runs the engine with no goals, so that it only watches the alarms and the hosts that the release has moved.
func (o *Operation) bake(ctx context.Context) error {
	want := rolling.Desired{Revision: released, Fixed: true}
	policy := rolling.Policy{
		Alarms: o.Spec.Alarms, BakeTime: o.Spec.BakeTime, Rollback: o.Spec.Rollback, CallerRollsBack: true, Interval: time.Hour,
	}
	members := map[string]host.Member{}
	hosts := map[string]*hostWorkload{}
	for _, plan := range o.Preview.plans {
		for _, hw := range o.moved(plan.Name) {
			id := plan.Name + "/" + hw.key
			want.Slots = append(want.Slots, id)
			hosts[id] = hw
			members[id] = bakedMember{Member: releaseMember{hostWorkload: hw, op: o}, id: id, targets: plan.want.Revision}
			// The workloads' health blocks may differ. The bake takes the shortest interval, and the longest of the other times.
			policy.Interval = min(policy.Interval, plan.Policy.Interval)
			policy.WatchInterval = max(policy.WatchInterval, plan.Policy.WatchInterval)
			policy.MinHealthy = max(policy.MinHealthy, plan.Policy.MinHealthy)
			policy.Timeout = max(policy.Timeout, plan.Policy.Timeout)
		}
	}
	if !o.Preview.watched || len(members) == 0 {
		return nil
	}
	progress.Workload(ctx, "", false)
	err := o.Roll(ctx, host.NewDriver(members), want, rolling.Scope{Watch: rolling.WatchRelease, Unbaked: true}, policy)
	if err == nil {
		return nil
	}
	firstLine, _, _ := strings.Cut(err.Error(), "\n")
	for id, hw := range hosts {
		hw.failing = o.Down[id]
		o.setResult(hw.workload.Name, Failed, "in the bake: "+firstLine)
	}
	return err
}
