package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

type faultFlags struct {
	rules []string
	rate  float64
	seed  uint64
}

// randomFaults are the ways in which a real cloud's front end fails: before the
// request gets through, or after.
var randomFaults = []core.Fault{
	{Status: http.StatusServiceUnavailable},
	{Status: http.StatusGatewayTimeout, AfterEffect: true},
	{Drop: true, AfterEffect: true},
}

// injector returns the function that picks each request's fault. The first rule that fires wins over a random fault.
func (f faultFlags) injector(dialect *core.Dialect) (func(core.Request) core.Fault, error) {
	// Written this way round so that NaN fails too.
	if inRange := f.rate >= 0 && f.rate <= 1; !inRange {
		return nil, fmt.Errorf("--fault-rate must be between 0 and 1, not %v", f.rate)
	}
	var rules []*core.Rule
	for _, text := range f.rules {
		rule, err := dialect.ParseRule(text)
		if err != nil {
			return nil, fmt.Errorf("--fault %q: %w", text, err)
		}
		rules = append(rules, rule)
	}
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(f.seed, 0)) //nolint:gosec // Faults must be repeatable.
	return func(request core.Request) core.Fault {
		mu.Lock()
		defer mu.Unlock()
		if fault, fired := core.FirstFault(rules, request); fired {
			return fault
		}
		if random.Float64() < f.rate {
			return randomFaults[random.IntN(len(randomFaults))]
		}
		return core.Fault{}
	}, nil
}
