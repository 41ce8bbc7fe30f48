package hosts

import (
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/hosttest"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// applyAsPlanned checks the planned attribute and the message of a saved plan, and applies that plan.
func (f *fleet) applyAsPlanned(planned, message string, says ...string) harness.Result {
	f.t.Helper()
	plan := f.SavePlan()
	f.MustSucceed(plan.Result, says...)
	if got := plan.Planned(f.kind + ".test"); got != planned || plan.PlanMessages() != message {
		f.t.Fatalf("planned is %q, want %q and the message %q, but %s", got, planned, message, plan.Result)
	}
	applied := f.MustApply(plan.Path)
	if applied.PlanMessages() != "" {
		f.t.Errorf("the apply repeats the message: %s", applied)
	}
	return applied
}

func TestAUnitsPlanAgreesWithItsApply(t *testing.T) {
	onFleet(t, "rolling_unit", func(_ *testing.T, f *fleet) {
		f.WriteFile("web.conf", "1")
		f.apply(f.hostsAndHealth(""), set{"name": web, "content": service("A=1"), "file.path": "/etc/web.conf", "file.source": "web.conf"})

		f.hosts[1].Kill(web)
		f.applyAsPlanned("update=1 because=repair", "web.service on 1: this plan updates 1 of 2 hosts", "fewer than 1 host serving",
			"Update: host 1.", "a repair is needed for 1 broken unit")
		f.wantCounts("restart "+web, 1, 2)

		f.WriteFile("web.conf", "planned")
		stale := f.SavePlan()
		f.WriteFile("web.conf", "2")
		f.MustFail(f.Apply(stale.Path), `"web.conf" has changed since the plan was made`)

		f.edit(set{"hosts": harness.Expr(hosttest.HostsArgument(f.hosts[0]))})
		f.applyAsPlanned("update=0 remove=1 because=file[0].source,hosts",
			"web.service on 0 and 1: this plan updates 1 and removes 1 of 2 hosts", "Floor: none.")
		f.wantCounts("restart "+web, 2, 2)
		f.wantCounts("stop "+web, 0, 1)

		f.WriteFile("later.tf", `resource "terraform_data" "later" {}`)
		f.edit(set{"triggers": harness.Expr("{ id = terraform_data.later.id }")})
		f.applyAsPlanned("update=? because=?", "web.service on 0: this plan may update up to 1 of 1 host", "triggers will be known")
		f.wantCounts("restart "+web, 3, 2)

		f.MustSucceed(f.Run("taint", "rolling_unit.test"))
		f.MustSucceed(f.Plan(), "web.service on 0: this plan may update up to 1 of 1 host", "as after a taint")
		f.MustSucceed(f.Plan("-destroy"), "web.service on 0: this plan removes 1 of 1 host")
	})
}
