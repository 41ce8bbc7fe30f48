package clouds

import (
	"flag"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so one for each core is too few. -parallel still wins.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

// fleet is a root module with the group "web", and the sandbox that it runs in.
type fleet struct {
	*harness.Fixture
	cloud
	t      *testing.T
	sim    core.Cloud
	config set
	// extra is the rest of the module.
	extra string
}

// onEachCloud runs a test in parallel on each cloud, with a group of two that is not yet applied.
// The clouds take turns with the CLIs.
func onEachCloud(t *testing.T, opts core.Options, test func(t *testing.T, f *fleet)) {
	t.Helper()
	t.Parallel()
	clis := harness.CLIs(t)
	for i, c := range clouds {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			sim := harness.Sandbox(t, c.name, opts)
			config := set{
				"name": "web", "size": 2, "health.http.port": 8080, "health.http.timeout": "1m",
				"health.interval": "200ms", "health.min_healthy_time": "0s",
			}.With(c.block(c.required), c.image("app-v1"))
			cli := clis[(i+len(t.Name())-len(c.name))%len(clis)]
			test(t, &fleet{Fixture: harness.New(t, cli, sim.Env()...), cloud: c, t: t, sim: sim, config: config})
		})
	}
}

// balanced puts the members behind one of the sandbox's load balancers. On DigitalOcean, web selects by tag and web-next by id.
func (f *fleet) balanced(balancer, drain string) set {
	return f.block(set{"load_balancer.id": f.sim.PoolID(balancer), "load_balancer.drain_time": drain})
}

// edit changes the configuration, and starts the sandbox's request log and extremes over.
func (f *fleet) edit(changes ...set) {
	f.t.Helper()
	f.config = f.config.With(changes...)
	f.Write(f.config.Resource("rolling_group", "web") + f.extra)
	f.sim.ResetRequests()
	f.sim.ResetExtremes()
}

func (f *fleet) apply(changes ...set) harness.Result {
	f.t.Helper()
	f.edit(changes...)
	return f.MustApply()
}

// wantAll checks that the cloud has the state's members and no other server, and that all of them serve the image.
func (f *fleet) wantAll(image string) {
	f.t.Helper()
	servers := f.sim.Servers()
	members := slices.Collect(maps.Values(f.State().Members))
	if size := f.config["size"]; len(servers) != size || len(members) != size {
		f.t.Fatalf("the cloud has %d servers and the state %d members, want %d", len(servers), len(members), size)
	}
	for _, s := range servers {
		inState := slices.ContainsFunc(members, func(m harness.Member) bool { return m.ID == s.ID })
		if s.Image != image || !s.Serving || !inState {
			f.t.Errorf("%s has the image %s, serves: %v, is in the state: %v; want a member that serves %s", s.Name, s.Image, s.Serving, inState, image)
		}
	}
}

// wantWithin checks the floor and the ceiling, at every moment since the last edit.
func (f *fleet) wantWithin(floor, ceiling int) {
	f.t.Helper()
	if fewest, most := f.sim.Extremes(); fewest < floor || most > ceiling {
		f.t.Errorf("as few as %d served and as many as %d existed; want at least %d and at most %d", fewest, most, floor, ceiling)
	}
}

// count returns how many requests since the last edit are of a kind.
func (f *fleet) count(counts func(core.Request) bool) int {
	return len(slices.DeleteFunc(f.sim.Requests(), func(r core.Request) bool { return !counts(r) }))
}

// wantBuilt checks how many servers have been created since the last edit.
func (f *fleet) wantBuilt(want int) {
	f.t.Helper()
	got := f.count(func(r core.Request) bool {
		return r.Method == http.MethodPost && strings.HasSuffix(r.Path, f.create[0]) && !strings.Contains(r.Path, "load_balancers")
	})
	if got != want {
		f.t.Errorf("%d servers were created, want %d", got, want)
	}
}

// wantQuietPlan checks that a plan is empty, and cheap.
func (f *fleet) wantQuietPlan() {
	f.t.Helper()
	const mostRequests = 6
	f.edit()
	f.MustPlanNothing()
	counts := f.sim.Counts()
	f.t.Logf("a plan with no change made %d requests", counts.Requests)
	if counts.Requests > mostRequests || counts.Mutating > 0 {
		f.t.Errorf("a plan with no change made these requests, want at most %d reads: %+v", mostRequests, f.sim.Requests())
	}
}

// destroy checks that a destroy leaves the objects that were there before the group.
func (f *fleet) destroy(before []string) {
	f.t.Helper()
	f.MustDestroy()
	if after := f.sim.Objects(); !slices.Equal(after, before) {
		f.t.Errorf("after the destroy the cloud has %q, want %q", after, before)
	}
}

// underTraffic sends requests through the load balancer during a change, and checks that none is lost.
func (f *fleet) underTraffic(change func()) harness.TrafficReport {
	f.t.Helper()
	traffic := harness.Traffic{
		URL: f.sim.PoolURL("web"), Interval: 40 * time.Millisecond, SlowEvery: 5, Slow: 300 * time.Millisecond, Timeout: time.Minute,
	}
	stop := traffic.Start(f.t.Context())
	defer stop()
	change()
	report := stop()
	f.t.Logf("%d of %d requests failed, and %d were slow", report.Failed, report.Total, report.Slow)
	if report.Failed > 0 || report.Slow == 0 {
		f.t.Errorf("%d of %d requests failed, the first with: %v", report.Failed, report.Total, report.FirstFailure)
	}
	return report
}
