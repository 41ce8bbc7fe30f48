//go:build lab

package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/promlab"
)

// customers send requests through the load balancer, and export how many they were unhappy with.
type customers struct {
	// dislikeV2 makes each answer of app-v2 an error, although its status is 200.
	dislikeV2          atomic.Bool
	sent, errors, lost atomic.Int64
}

func (c *customers) visit(ctx context.Context, url string) {
	for rolling.Sleep(ctx, 20*time.Millisecond) == nil {
		body, err := harness.Get(context.WithoutCancel(ctx), url, patience)
		c.sent.Add(1)
		if err != nil {
			c.lost.Add(1)
		}
		if err != nil || (c.dislikeV2.Load() && strings.HasPrefix(body, "v2 ")) {
			c.errors.Add(1)
		}
	}
}

func (c *customers) metrics() string {
	return fmt.Sprintf("requests_total %d\nerrors_total %d\n", c.sent.Load(), c.errors.Load())
}

func TestLabPrometheusRollsBackAReleaseThatPassesItsProbe(t *testing.T) {
	t.Parallel()
	const errorRate = "sum(rate(errors_total[2s])) / sum(rate(requests_total[2s]))"
	visitors := &customers{}
	prometheus := promlab.Start(t, promlab.Exporter(t, visitors.metrics))
	awaitQuiet := func() { prometheus.Await(t, errorRate, func(rate float64) bool { return rate == 0 }) }

	// There are no requests yet, so the query gives NaN. A first create does not wait for the alarm.
	f := running(t, inPool(sandbox.WebPoolID), set{
		"size": 4, pool + ".drain_time": "500ms", "rollout.on_failure": "rollback",
		"alarm.name": "error rate", "alarm.prometheus_url": prometheus.URL, "alarm.query": errorRate, "alarm.above": 0.05,
		"alarm.interval": "500ms", "alarm.unreadable_timeout": "1m",
	})
	ctx, stop := context.WithCancel(t.Context())
	var visits sync.WaitGroup
	visits.Go(func() { visitors.visit(ctx, f.cloud.PoolURL("web")) })
	defer visits.Wait()
	defer stop()
	awaitQuiet()
	f.refuse(set{"alarm.query": "sum(rate(errors_total))"}, "rejects the query", "expected type range vector")
	f.refuse(set{"alarm.query": `{job="lab"}`}, "series, and must give one")
	f.Setenv("ROLLING_STORE_URL=file://" + t.TempDir())
	f.refuse(scaled.And(set{load + ".per_member": 100, load + ".prometheus_url": prometheus.URL, load + ".query": "sum(rate(requests_total))"}),
		"scaling.metric[0].query", "rejects the query")
	f.Setenv("ROLLING_STORE_URL=")

	// During the roll. The pause outlasts the test, so only the alarm can end it.
	visitors.dislikeV2.Store(true)
	before := f.ids()
	f.edit(set{image: "app-v2", "rollout.pause": "5m"})
	result := f.MustFail(f.Apply(), `alarm "error rate" fires`, "is above 0.05")
	f.wantAll("app-v1")
	f.wantWithin(4, 5)
	equal(t, "the members after the canary", f.ids()[1:], before[1:])
	t.Logf("during the roll, %d of %d requests were errors:\n%s", visitors.errors.Load(), visitors.sent.Load(), result.Progress)

	// During the bake.
	visitors.dislikeV2.Store(false)
	awaitQuiet()
	apply := f.startBake(set{"rollout.pause": nil, "rollout.bake_time": "5m"})
	visitors.dislikeV2.Store(true)
	result = f.MustFail(f.Wait(apply), `alarm "error rate" fires`)
	f.wantAll("app-v1")
	f.wantWithin(4, 5)
	t.Logf("during the bake:\n%s", result.Progress)

	// Without Prometheus the bake is held, and then halts. The revert does not need Prometheus.
	visitors.dislikeV2.Store(false)
	awaitQuiet()
	apply = f.startBake(set{"alarm.unreadable_timeout": "5s"})
	prometheus.Kill()
	f.MustFail(f.Wait(apply), "could not be read for 5s", "cannot reach")
	f.wantAll("app-v2")
	f.apply(set{image: "app-v1"})
	f.wantAll("app-v1")
	f.MustPlanNothing()
	equal(t, "lost requests", visitors.lost.Load(), 0)
	t.Logf("%d requests were sent", visitors.sent.Load())
}
