package hetzner

import (
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

func TestALoadBalancerReachesOnlyItsNetworkZone(t *testing.T) {
	r := start(t, core.Options{}, nil)
	var checker cloud.ReachChecker = r.api
	web, unknown := cloud.Pool{ID: "1"}, cloud.Pool{}
	must(t, checker.CheckReach(t.Context(), []string{"fsn1", "hel1", ""}, []cloud.Pool{web}))
	must(t, checker.CheckReach(t.Context(), []string{"ash"}, []cloud.Pool{unknown}))
	wantError(t, checker.CheckReach(t.Context(), []string{"fsn1", "ash"}, []cloud.Pool{unknown, web}),
		"load balancer web is in the network zone eu-central, and cannot reach ash")
}
