package clouds

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// slow gives each change of the cloud a little time, so that a step which does not wait for one fails.
var slow = core.Options{
	BuildTime: 500 * time.Millisecond, StartTime: 200 * time.Millisecond,
	DeleteTime: 400 * time.Millisecond, LoadBalancerBusy: 200 * time.Millisecond,
}

func TestReleasesUnderTraffic(t *testing.T) {
	onEachCloud(t, slow, func(t *testing.T, f *fleet) {
		before := f.sim.Objects()
		// With one member, traffic stops if the old member leaves before the load balancer trusts the new one.
		f.apply(f.balanced("web", "3s"), set{"size": 1})
		report := f.underTraffic(func() { f.apply(f.image("app-v2")) })
		if len(report.Bodies) != 2 {
			t.Errorf("want answers from the old member and the new one, got %v", report.Bodies)
		}
		f.wantAll("app-v2")
		f.wantWithin(1, 2)

		f.apply(set{"size": 3})
		f.wantQuietPlan()
		f.underTraffic(func() {
			f.edit(f.image("broken-500"), set{"health.timeout": "5s"})
			f.MustFail(f.Apply(), "status 500")
		})
		f.wantBuilt(1)
		f.wantAll("app-v2")
		f.wantWithin(3, 4)
		if behind := f.sim.PoolServers("web"); len(behind) != 3 {
			t.Errorf("the load balancer has the servers %v, want 3", behind)
		}
		f.destroy(before)
	})
}

func TestStableSlotsKeepTheirVolumesAndAddresses(t *testing.T) {
	onEachCloud(t, slow, func(t *testing.T, f *fleet) {
		addresses := []string{f.sim.AddFloatingIP(), f.sim.AddFloatingIP()}
		before := f.sim.Objects()
		// identities gives what each slot must keep, by its floating IP.
		identities := func() map[string]string {
			kept := map[string]string{}
			for _, s := range f.sim.Servers() {
				floating := s.Addresses[len(s.Addresses)-1]
				if len(s.Volumes) != 1 || !slices.Contains(addresses, floating) {
					t.Errorf("%s has the volumes %v and the addresses %v", s.Name, s.Volumes, s.Addresses)
				}
				kept[floating] = fmt.Sprint(s.Volumes)
				if f.keepsAddress {
					kept[floating] += s.Addresses[0]
				}
			}
			return kept
		}
		// On Hetzner, a floating IP answers only once the user data has configured it.
		f.apply(set{"stable_identity": true, "user_data": strings.Join(addresses, " ")},
			f.block(set{"floating_ip.addresses": addresses, "data_volume.size": 10, "data_volume.delete_on_destroy": true}))
		first := identities()
		f.apply(f.image("app-v2"), set{"member.slot": "1", "member.name": "db01.prod"})
		f.wantAll("app-v2")
		f.wantWithin(1, 2)
		f.apply(f.block(set{"data_volume.size": 20}))
		f.wantBuilt(0)
		if resized := f.count(func(r core.Request) bool { return r.Method == "POST" && strings.Contains(r.Path, "/volumes/") }); resized != 2 {
			t.Errorf("%d volumes were resized, want 2", resized)
		}
		if got := f.State().Members["1"].Name; got != "db01.prod" {
			t.Errorf("slot 1 has the name %s", got)
		}
		if second := identities(); !maps.Equal(first, second) || len(second) != 2 {
			t.Errorf("the slots had %v, and now have %v", first, second)
		}
		if got := f.State().Members["1"].FloatingIP; got != addresses[1] {
			t.Errorf("slot 1 has the floating IP %s, want %s", got, addresses[1])
		}
		f.wantQuietPlan()
		f.destroy(before)
	})
}

func TestARollOutlastsANearlySpentRateLimit(t *testing.T) {
	onEachCloud(t, core.Options{}, func(t *testing.T, f *fleet) {
		const left = 3
		f.apply(set{"size": 1})
		f.sim.SetRequestsLeft(left)
		f.apply(f.image("app-v2"))
		f.wantAll("app-v2")
		f.wantWithin(1, 2)
		all := f.sim.Counts().Requests
		refused := f.count(func(r core.Request) bool { return r.Status == http.StatusTooManyRequests })
		t.Logf("%d of %d requests were over the limit", refused, all)
		if all <= left || refused > all/4 {
			t.Errorf("%d of %d requests were over the limit; want a roll that needs more than %d, and slows down", refused, all, left)
		}
	})
}
