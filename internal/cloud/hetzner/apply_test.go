package hetzner

import (
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	resource "terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// created returns the create of a group of one member, whose old server goes before its new server comes.
func created(t *testing.T, login cloud.Cloud, edit func(*resource.Spec)) *resource.Operation {
	spec := resource.Spec{Cloud: Wording, Size: 1, Shape: plainShape(), Unchecked: true}
	spec.Shape.Name = "web"
	spec.Policy = rolling.Policy{MaxUnavailable: 1, UpdateLimit: 1, Interval: 10 * time.Millisecond, Timeout: time.Minute}
	edit(&spec)
	op := &resource.Operation{Change: resource.Change{Spec: spec}, Clients: resource.Clients{Cloud: login}, ID: owner}
	op.Events = func(rolling.Event) {}
	must(t, op.FindMembers(t.Context()))
	must(t, op.Create(t.Context()))
	return op
}

// after returns the next operation, which has the state that an earlier operation saved.
func after(saved *resource.Operation) *resource.Operation {
	op := &resource.Operation{Change: resource.Change{Prior: saved.Spec, Spec: saved.Spec, Record: saved.Record}, Clients: saved.Clients, ID: saved.ID}
	op.Events = saved.Events
	return op
}

func TestASoldOutTypeKeepsTheOldServer(t *testing.T) {
	t.Chdir(t.TempDir())
	sim, login := simulate(t, core.Options{NoRateLimit: true})
	saved := created(t, login, func(spec *resource.Spec) { spec.Shape.Zones = []string{"fsn1", "nbg1"} })
	old := sim.Servers()[0].ID
	roll := func() error {
		op := after(saved)
		op.Spec.Shape.Triggers = map[string]string{"release": "2"}
		return op.Update(t.Context())
	}
	sim.SetStock("cx23", "fsn1", false)
	sim.SetStock("cx23", "nbg1", false)
	wantError(t, roll(), "no cx23 left in fsn1 or nbg1")
	wantError(t, login.(cloud.StockChecker).CheckStock(t.Context(), saved.Record.Templates[saved.Spec.Revision()].Resolved.FlavorID, []string{"fsn1"}),
		"no cx23 left in fsn1,")
	if left := sim.Servers(); len(left) != 1 || left[0].ID != old {
		t.Fatalf("the servers are %v, want only %v", left, old)
	}
	sim.SetStock("cx23", "nbg1", true)
	must(t, roll())
	if now := sim.Servers(); len(now) != 1 || now[0].ID == old {
		t.Errorf("with stock in the second location, the servers are %v", now)
	}
}
