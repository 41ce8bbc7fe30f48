package e2e

import (
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

func (f *fleet) rollingctl(args ...string) harness.Result {
	f.t.Helper()
	return ctl.Run(f.t, f.Environ(), args...)
}

// The group has no self_heal: a store is all that the commands need.
func TestAnOperatorPausesResumesAndAbortsAnApply(t *testing.T) {
	t.Parallel()
	f := newFleet(t, sandbox.Options{})
	f.Setenv("ROLLING_STORE_URL=file://" + t.TempDir())
	f.apply(set{"size": 3})
	operator := store.Self("").Person()
	f.Fixture.MustFail(f.rollingctl("pause", "web"), `no apply of "web" is running`, "nothing to pause")

	stalled := f.stallBuild(1)
	f.edit(set{image: "app-v2"})
	apply := f.Start("apply", "-auto-approve")
	inFlight := f.during(apply, stalled)
	f.MustSucceed(f.rollingctl("pause", "web"), "It is paused")
	f.MustSucceed(f.rollingctl("status", "web"), ": pausing", "Paused by: "+operator, "0 of 3 replaced", "SLOT MEMBER ACTION STEP")
	f.cloud.SetSick(inFlight, false)
	watch := ctl.Start(t, f.Environ(), "status", "--watch", "--json")
	watch.Await(t, 1, `"stage":"paused","summary"`)
	watch.Await(t, 1, `"done":1`)
	equal(t, "the servers during the pause", pluck(f.cloud.Servers(), func(s sandbox.Server) string { return s.Image }),
		[]string{"app-v1", "app-v1", "app-v2"})
	f.MustSucceed(f.rollingctl("history", "web"), operator+" has run rollingctl pause", "1 of 3 replaced")

	stalled = f.stallBuild(1)
	f.MustSucceed(f.rollingctl("resume", f.State().ID), "It goes on")
	f.during(apply, stalled)
	// The abort does not wait for that sick member. The rollback's own member keeps the apply running.
	stalled = f.stallBuild(1)
	f.MustSucceed(f.rollingctl("abort", "--rollback", "web"), "It rolls back")
	inFlight = f.during(apply, stalled)
	f.Fixture.MustFail(f.rollingctl("pause", "web"), operator+" has aborted it already")
	f.cloud.SetSick(inFlight, false)

	result := f.MustFail(f.Wait(apply), "The rollout was aborted", "aborted by "+operator, "3 of 3 members ready")
	for _, line := range []string{"holding: paused by " + operator, operator + " has run rollingctl resume", "aborted by " + operator} {
		if !strings.Contains(result.Progress, line) {
			t.Errorf("the apply's log lacks %q:\n%s", line, result.Progress)
		}
	}
	f.wantAll("app-v1")
	f.wantWithin(3, 4)
	f.Fixture.MustFail(f.rollingctl("abort", "web"), "nothing to abort")
}

func TestAnOldMemberMovesToAZoneWithRoomAndBack(t *testing.T) {
	t.Parallel()
	f := newFleet(t, sandbox.Options{})
	f.Setenv("ROLLING_STORE_URL=file://" + t.TempDir())
	f.apply(set{"self_heal": true, "openstack.availability_zones": []string{"az1", "az2"}})
	before := f.ids()

	f.cloud.Backdate(before[0], 31*24*time.Hour)
	f.cloud.SetFullZones("az1")
	f.edit(set{"max_member_age": "720h"})
	plan := f.SavePlan()
	equal(t, "the plan", plan.Planned(address), "replace=0 because=max_member_age")
	f.MustSucceed(f.Apply(plan.Path), "A zone has no room")
	f.wantReplaced(before, 0)
	f.wantAll("app-v1")
	f.wantWithin(2, 3)
	equal(t, "the zone", f.State().Members["0"].Zone, "az2")
	f.MustPlanNothing()

	f.cloud.SetFullZones()
	before = f.ids()
	f.Fixture.MustFail(f.rollingctl("replace", "web", "2"), "no such slot")
	f.MustSucceed(f.rollingctl("replace", "web", "0"), "will replace "+f.member(0).Name, "No controller is running")
	f.MustSucceed(f.rollingctl("status"), "To be replaced: slot 0")
	ctl.Controller(t, f.Environ(), "--interval", "1s").Await(t, 1, `"msg":"repaired"`)
	f.MustApply("-refresh-only")
	f.wantReplaced(before, 0)
	f.wantAll("app-v1")
	equal(t, "the zone after the next replacement", f.State().Members["0"].Zone, "az1")

	f.refuse(set{"health.http": nil}, "max_member_age could replace every member")
}

func TestAMemberMovesToALocationThatHasStock(t *testing.T) {
	t.Parallel()
	sim, err := hetznersim.Start(core.Options{NoRateLimit: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sim.Close)
	sim.SetStock("cx23", "fsn1", false)
	tf := harness.New(t, harness.CLIs(t)[0], sim.Env()...)
	tf.Write(set{
		"name": "web", "size": 2, "health.unchecked": true, "health.min_healthy_time": "0s",
		"hetzner.image": "app-v1", "hetzner.server_type": "cx23", "hetzner.locations": []string{"fsn1", "nbg1"},
	}.Resource("rolling_group", "web"))
	tf.MustSucceed(tf.Apply(), "Members that belong in fsn1")
	equal(t, "the locations", pluck(sim.Servers(), func(s core.Server) string { return s.Location }), []string{"nbg1", "nbg1"})
	tf.MustPlanNothing()
}
