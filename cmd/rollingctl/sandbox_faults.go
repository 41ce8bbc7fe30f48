package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

type faultFlags struct {
	rules []string
	rate  float64
	seed  uint64
}

// faultInjector turns the fault flags into the sandbox's interceptor.
type faultInjector struct {
	mu     sync.Mutex
	rules  []*sandbox.Rule
	rate   float64
	random *rand.Rand
}

// randomFaults are the ways in which a real cloud's front end fails: before the
// request gets through, or after.
var randomFaults = []sandbox.Fault{
	{Status: http.StatusServiceUnavailable},
	{Status: http.StatusGatewayTimeout, AfterEffect: true},
	{Drop: true, AfterEffect: true},
}

func (f faultFlags) injector() (*faultInjector, error) {
	// Written this way round so that NaN fails too.
	if inRange := f.rate >= 0 && f.rate <= 1; !inRange {
		return nil, fmt.Errorf("--fault-rate must be between 0 and 1, not %v", f.rate)
	}
	injector := &faultInjector{rate: f.rate, random: rand.New(rand.NewPCG(f.seed, 0))} //nolint:gosec // Faults must be repeatable.
	for _, text := range f.rules {
		rule, err := sandbox.ParseRule(text)
		if err != nil {
			return nil, fmt.Errorf("--fault %q: %w", text, err)
		}
		injector.rules = append(injector.rules, rule)
	}
	return injector, nil
}

func (f *faultInjector) decide(request sandbox.Request) sandbox.Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	if fault, fired := sandbox.FirstFault(f.rules, request); fired {
		return fault
	}
	if f.random.Float64() < f.rate {
		return randomFaults[f.random.IntN(len(randomFaults))]
	}
	return sandbox.Fault{}
}
