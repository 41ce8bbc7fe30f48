package e2e

import (
	"fmt"
	"path"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

func TestLostMembersAreReplacedAndStoppedOnesStarted(t *testing.T) {
	t.Parallel()
	f := running(t, inPool(sandbox.WebPoolID), set{"size": 4, "openstack.floating_ip.pool": "public"})
	before := f.ids()
	f.cloud.HideServer(before[0], true)
	f.MustPlanNothing()

	f.cloud.DeleteServer(before[1])
	f.cloud.StopServer(before[3])
	f.edit()
	plan := f.SavePlan()
	f.MustSucceed(plan.Result, "repair 1", "start 1")
	equal(t, "slots that the plan replaces", unknownIDs(plan), []string{"1", "3"})
	f.MustApply(plan.Path)
	f.wantAll("app-v1")
	f.wantReplaced(before, 1)
	f.wantWithin(2, 5)
	f.wantPool("web", 8080)
	equal(t, "floating IPs", len(f.cloud.FloatingIPs()), 4)

	// The server that listings omit is rolled like any other.
	f.apply(set{image: "app-v2"})
	f.wantAll("app-v2")
	f.wantWithin(4, 5)
	f.cloud.HideServer(f.ids()[2], true)
	f.destroy()
	f.wantNothingLeft(0, 0)
}

func TestGroupThatLostEveryServer(t *testing.T) {
	t.Parallel()
	f := running(t)
	id := f.State().ID
	for _, server := range f.ids() {
		f.cloud.DeleteServer(server)
	}
	f.MustApply("-refresh-only")
	equal(t, "pending and status", []any{f.State().Pending, f.State().Members["0"].Status}, []any{2, "missing"})
	f.apply()
	f.wantAll("app-v1")
	equal(t, "id", f.State().ID, id)
}

func TestHealthRepair(t *testing.T) {
	t.Parallel()
	f := running(t, set{"size": 3})
	before := f.ids()
	f.cloud.SetSick(before[1], true)
	f.MustPlanNothing()
	f.apply(set{"health.repair": true})
	f.apply()
	f.wantAll("app-v1")
	f.wantReplaced(before, 1)
	f.wantWithin(2, 4)
}

// P9: when every probe fails, the runner may be what is cut off.
func TestFailingProbesDoNotEmptyTheGroup(t *testing.T) {
	t.Parallel()
	f := running(t, deleteFirst, set{"size": 4, "health.http": nil, "health.command.run": "test ! -e cut-off", "health.repair": true})
	before := f.ids()
	f.WriteFile("cut-off", "")
	for run := range 3 {
		f.fail(set{image: fmt.Sprint("app-v", run+1)})
		f.wantWithin(3, 4)
	}
	kept := 0
	for slot, id := range f.ids() {
		if id == before[slot] {
			kept++
		}
	}
	if kept < 3 {
		t.Errorf("%d of the first 4 servers are left, want 3", kept)
	}
}

// terraform-provider-google#10648, #6126: a wholly sick group takes a good template, and can be destroyed.
func TestWhollySickGroup(t *testing.T) {
	t.Parallel()
	for name, strategy := range map[string]set{"surge": {}, "delete first": deleteFirst, "stable identity": {"stable_identity": true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := running(t, strategy, set{"size": 3})
			sicken := func() {
				for _, id := range f.ids() {
					f.cloud.SetSick(id, true)
				}
			}
			sicken()
			f.apply(set{image: "app-v2"})
			f.wantAll("app-v2")
			sicken()
			f.destroy()
			f.wantNothingLeft(0, 0)
		})
	}
}

func TestSickMemberGoesFirst(t *testing.T) {
	t.Parallel()
	f := running(t, deleteFirst, set{"size": 3})
	f.cloud.SetSick(f.ids()[1], true)
	f.apply(set{image: "app-v2"})
	f.wantAll("app-v2")
	f.wantWithin(2, 3)
}

func TestSickMemberThatThePlanLeavesBlocksTheBudget(t *testing.T) {
	t.Parallel()
	f := running(t, deleteFirst, set{"size": 3})
	sick := f.member(2)
	f.cloud.SetSick(sick.ID, true)
	f.fail(set{"member_triggers": dict{"0": "again"}}, "blocked", sick.Name)
	f.wantWithin(2, 3)
	f.wantBuilt(0)
}

func TestStalePlanChangesNothing(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(_ *testing.T, f *fleet) {
		f.apply()
		f.edit(set{image: "app-v2"})
		plan := f.SavePlan()
		f.cloud.DeleteServer(f.ids()[1])
		f.MustFail(f.Apply(plan.Path), "The plan is stale", "slot 1", "Plan again")
		f.wantUntouched()
		f.apply()
		f.wantAll("app-v2")
	})
}

func TestMemberThatLostAPartIsRepaired(t *testing.T) {
	t.Parallel()
	f := running(t, set{"size": 3, "openstack.floating_ip.pool": "public"})
	before, members, neutron := f.ids(), f.State().Members, f.client(openstack.NewNetworkV2)
	for _, ip := range f.cloud.FloatingIPs() {
		if ip.Address == members["0"].FloatingIP {
			f.ok(floatingips.Delete(t.Context(), neutron, ip.ID).ExtractErr())
		}
	}
	f.ok(ports.Delete(t.Context(), neutron, f.portsOf(f.member(1))[0].ID).ExtractErr())
	f.apply()
	f.wantAll("app-v1")
	equal(t, "the whole member", f.ids()[2], before[2])
	equal(t, "floating IPs", len(f.cloud.FloatingIPs()), 3)
	for slot, id := range f.identities() {
		if id.FloatingIP == "" || id.FloatingIP != f.State().Members[fmt.Sprint(slot)].FloatingIP {
			t.Errorf("slot %d lacks the floating IP that the state gives it: %+v", slot, id)
		}
	}
	f.MustPlanNothing()
}

func TestRepairComesBeforeScaleIn(t *testing.T) {
	t.Parallel()
	f := running(t, set{"size": 3})
	f.cloud.SetLatencies(sandbox.Latencies{StartTime: 300 * time.Millisecond})
	f.cloud.StopServer(f.ids()[0])
	f.apply(set{"size": 2})
	f.wantAll("app-v1")
	f.wantWithin(2, 3)
}

func TestMemberThatFallsSickInMidRollUsesTheBudget(t *testing.T) {
	t.Parallel()
	// A probe must find the sick member while the first new member is proven.
	f := running(t, deleteFirst, set{"size": 4, "health.min_healthy_time": "1s"})
	old := f.ids()
	var sick string
	f.onBuild(func(n int, s sandbox.Server) {
		if n == 1 {
			// Whichever way the slots are taken, this one would not be next.
			sick = old[map[string]int{"0": 3, "3": 0}[s.Metadata["rolling:slot"]]]
			f.cloud.SetSick(sick, true)
		}
	})
	f.apply(set{image: "app-v2"})
	f.wantAll("app-v2")
	f.wantWithin(3, 4)
	f.cloud.Intercept(nil)
	equal(t, "the second to go", path.Base(f.requests(deletesServer)[1].Path), sick)
}
