package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
)

const (
	load     = "scaling.metric[0]"
	schedule = "scaling.schedule[0]"
)

var scaled = set{"size": nil, "self_heal": true, "scaling.min": 2, "scaling.max": 6}

// awaitSize waits until the cloud has that many servers, all of them ready.
func (f *fleet) awaitSize(size int) {
	f.t.Helper()
	ctl.Eventually(f.t, fmt.Sprint("the group has ", size, " members"), func() bool {
		servers := f.cloud.Servers()
		unready := slices.ContainsFunc(servers, func(s sandbox.Server) bool { return s.Metadata["rolling:state"] != "ready" })
		return len(servers) == size && len(f.cloud.Ports()) == size && !unready
	})
}

func TestFromSizeToScalingAndBack(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, f *fleet) {
		f.Setenv("ROLLING_STORE_URL=file://" + t.TempDir())
		f.apply(set{"size": 3, "self_heal": true})
		f.MustFail(ctl.Run(t, f.Environ(), "scale", "web", "4"), "no scaling block")
		ctl.Controller(t, f.Environ(), "--interval", "200ms")
		before := f.ids()
		f.apply(scaled)
		equal(t, "the members with scaling", f.ids(), before)

		// The plan knows of three members, and its apply rolls four.
		f.edit(set{image: "app-v2"})
		saved := f.SavePlan()
		equal(t, "the plan", saved.Planned(address), "replace=0,1,2 because=openstack.image_name")
		f.MustFail(ctl.Run(t, f.Environ(), "scale", "web", "7"), "its max is 6")
		f.MustSucceed(ctl.Run(t, f.Environ(), "scale", "web", "4"))
		f.awaitSize(4)
		f.cloud.ResetExtremes()
		f.MustApply(saved.Path)
		f.wantServing(map[string]int{"app-v2": 4})
		f.wantWithin(4, 5)
		equal(t, "the size in the state", f.State().Attributes["size"], any(4.0))

		// A fixed size must not remove a member that its plan has not shown.
		withScaling := f.config
		f.edit(set{"scaling": nil, "size": 4})
		saved = f.SavePlan()
		f.MustSucceed(ctl.Run(t, f.Environ(), "scale", "web", "5"))
		f.awaitSize(5)
		f.MustFail(f.Apply(saved.Path), "The plan is stale")

		fixed := f.config
		f.config = withScaling
		f.edit()
		f.MustPlanNothing()
		f.config = fixed
		f.MustSucceed(f.apply(), "this plan removes 1 of 5 members")
		f.wantAll("app-v2")
	})
}

func TestAGroupFollowsAMetricAndKeepsItsSizeInAReplacement(t *testing.T) {
	t.Parallel()
	const token = "Bearer a-token-for-the-metrics" //nolint:gosec // It guards nothing.
	var value atomic.Int64
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		series := fmt.Sprintf(`{"value":[1,"%d"]}`, value.Load())
		switch {
		case r.Header.Get("Authorization") != token:
			w.WriteHeader(http.StatusUnauthorized)
		case r.FormValue("query") == "load":
			series += "," + series
		}
		fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[%s]}}`, series)
	}))
	t.Cleanup(prometheus.Close)
	eachCLI(t, func(t *testing.T, f *fleet) {
		f.Setenv("ROLLING_STORE_URL=file://" + t.TempDir())
		f.edit(scaled, set{
			"scaling.scale_in_delay": "1h", load + ".per_member": 100,
			load + ".prometheus_url": prometheus.URL, load + ".query": "sum(load)", load + ".headers": dict{"Authorization": token},
		})
		f.MustFail(f.Plan(), "scaling.metric[0]", "ROLLING_STORE_SECRET")
		f.Setenv("ROLLING_STORE_SECRET=c2VjcmV0LWtleS1vZi10aGUtaGVhbGluZy10ZXN0cyE=")
		f.refuse(set{load + ".query": "load"}, "scaling.metric[0].query", "2 series")
		f.apply()
		f.wantServing(map[string]int{"app-v1": 2})

		value.Store(250)
		ctl.Controller(t, f.Environ(), "--interval", "200ms")
		f.awaitSize(3)
		const numbers = "sum(load) gives 250, which at 100 a member needs 3"
		f.MustSucceed(ctl.Run(t, f.Environ(), "status"), "Size: 3 (min 2, max 6)", numbers)
		f.MustSucceed(ctl.Run(t, f.Environ(), "history"), "size 2 to 3: "+numbers)

		f.cloud.ResetExtremes()
		f.MustApply("-replace", address)
		f.wantServing(map[string]int{"app-v1": 3})
		f.wantWithin(3, 4)

		f.MustSucceed(f.apply(set{"scaling.max": 2}), "this plan removes 1 of 3 members", "scaling.max changed")
		f.wantServing(map[string]int{"app-v1": 2})
		f.destroy()
		f.wantNothingLeft(0, 0)
	})
}
