//go:build lab

package clouds

import (
	"regexp"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// idInPath matches the parts of a path that differ between two requests of one kind.
var idInPath = regexp.MustCompile(`/[^/]*([0-9]{2}|:)[^/]*`)

func (f *fleet) requestsByKind() map[string]int {
	kinds := map[string]int{}
	for _, r := range f.sim.Requests() {
		kinds[r.Method+" "+idInPath.ReplaceAllString(r.Path, "/ID")]++
	}
	return kinds
}

// This test needs no lab. It has the tag because it waits for minutes.
func TestLabThirtyMembersRollWithinTheRateLimit(t *testing.T) {
	realistic := core.Options{BuildTime: 30 * time.Second, DeleteTime: 4 * time.Second, LoadBalancerBusy: time.Second}
	onEachCloud(t, realistic, func(t *testing.T, f *fleet) {
		const mostRequests = 600
		f.apply(set{"size": 30, "rollout.max_surge": 5}, f.balanced("web", "0s"))
		began := time.Now()
		defaults := set{"health.interval": nil, "health.min_healthy_time": nil, f.name + ".load_balancer.drain_time": nil}
		f.underTraffic(func() { f.apply(f.image("app-v2"), defaults) })
		counts := f.sim.Counts()
		t.Logf("the roll took %s and %d requests, %d of them changes: %v",
			time.Since(began).Round(time.Second), counts.Requests, counts.Mutating, f.requestsByKind())
		if counts.Requests > mostRequests {
			t.Errorf("the roll made %d requests, want at most %d", counts.Requests, mostRequests)
		}
		f.wantAll("app-v2")
		f.wantWithin(30, 35)
		f.wantQuietPlan()
	})
}
