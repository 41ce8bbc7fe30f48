package main

import (
	"slices"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

func TestFaultRuleCountsOnlyWhatItMatches(t *testing.T) {
	injector, err := faultFlags{rules: []string{"method=post path=/servers$ skip=1 times=2 status=504 after-effect"}}.injector(sandbox.Dialect)
	if err != nil {
		t.Fatal(err)
	}
	var statuses []int
	for range 4 {
		if fault := injector(sandbox.Request{Method: "GET", Path: "/compute/v2.1/servers"}); fault.Status != 0 {
			t.Errorf("a GET got %+v", fault)
		}
		fault := injector(sandbox.Request{Method: "POST", Path: "/compute/v2.1/servers"})
		if fault.AfterEffect != (fault.Status != 0) {
			t.Errorf("after-effect was lost in %+v", fault)
		}
		statuses = append(statuses, fault.Status)
	}
	if want := []int{0, 504, 504, 0}; !slices.Equal(statuses, want) {
		t.Errorf("statuses = %v, want %v", statuses, want)
	}
}

func TestFaultRateIsRepeatable(t *testing.T) {
	failures := func(seed uint64) (at []int) {
		injector, err := faultFlags{rate: 0.2, seed: seed}.injector(sandbox.Dialect)
		if err != nil {
			t.Fatal(err)
		}
		for i := range 1000 {
			if fault := injector(sandbox.Request{}); fault.Status != 0 || fault.Drop {
				at = append(at, i)
			}
		}
		return at
	}
	first := failures(1)
	if len(first) < 150 || len(first) > 250 {
		t.Errorf("%d of 1000 requests failed at a rate of 0.2", len(first))
	}
	if !slices.Equal(first, failures(1)) || slices.Equal(first, failures(2)) {
		t.Error("the seed does not decide which requests fail")
	}
}
