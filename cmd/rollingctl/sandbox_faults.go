package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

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
	rules  []*faultRule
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
		rule, err := parseFaultRule(text)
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
	for _, rule := range f.rules {
		if rule.fires(request) {
			return rule.fault
		}
	}
	if f.random.Float64() < f.rate {
		return randomFaults[f.random.IntN(len(randomFaults))]
	}
	return sandbox.Fault{}
}

type faultRule struct {
	method, service string
	path            *regexp.Regexp
	mutating        bool
	// It lets skip matches through, then fails times of them, or all if that is 0.
	skip, times, matched int
	fault                sandbox.Fault
}

func (r *faultRule) fires(request sandbox.Request) bool {
	if r.method != "" && r.method != request.Method || r.service != "" && r.service != request.Service ||
		r.path != nil && !r.path.MatchString(request.Path) || r.mutating && !request.Mutating {
		return false
	}
	r.matched++
	return r.matched > r.skip && (r.times == 0 || r.matched-r.skip <= r.times)
}

func parseFaultRule(text string) (*faultRule, error) {
	rule := &faultRule{}
	for word := range strings.FieldsSeq(text) {
		if err := rule.parseWord(word); err != nil {
			return nil, fmt.Errorf("%s: %w", word, err)
		}
	}
	fails := rule.fault.Status != 0 || rule.fault.Drop
	switch {
	case rule.fault.Status != 0 && rule.fault.Drop:
		return nil, errors.New("give status or drop, not both")
	case rule.fault.AfterEffect && !fails:
		return nil, errors.New("after-effect needs status or drop")
	case !fails && rule.fault.Delay == 0:
		return nil, errors.New("it does nothing; add status, drop or delay")
	}
	return rule, nil
}

func (r *faultRule) parseWord(word string) (err error) {
	switches := map[string]*bool{"mutating": &r.mutating, "drop": &r.fault.Drop, "after-effect": &r.fault.AfterEffect}
	if on := switches[word]; on != nil {
		*on = true
		return nil
	}
	key, value, _ := strings.Cut(word, "=")
	switch key {
	case "method":
		r.method, err = oneOf(strings.ToUpper(value), http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete)
	case "service":
		r.service, err = oneOf(value,
			sandbox.Identity, sandbox.Compute, sandbox.Network, sandbox.Image, sandbox.LoadBalancer, sandbox.BlockStorage)
	case "path":
		if r.path, err = regexp.Compile(value); value == "" {
			err = errors.New("must be a regular expression")
		}
	case "skip":
		r.skip, err = atLeast(value, 0)
	case "times":
		r.times, err = atLeast(value, 1)
	case "status":
		if r.fault.Status, err = atLeast(value, http.StatusBadRequest); err != nil || r.fault.Status > 599 {
			err = errors.New("must be an HTTP error, from 400 to 599")
		}
	case "delay":
		if r.fault.Delay, err = time.ParseDuration(value); err != nil || r.fault.Delay <= 0 {
			err = errors.New("must be a positive duration, such as 2s")
		}
	default:
		err = errors.New("unknown word; use method=, service=, path=, mutating, skip=, times=, status=, drop, delay= or after-effect")
	}
	return err
}

func oneOf(value string, allowed ...string) (string, error) {
	if !slices.Contains(allowed, value) {
		return "", fmt.Errorf("must be one of %s", strings.Join(allowed, ", "))
	}
	return value, nil
}

func atLeast(value string, least int) (int, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < least {
		return 0, fmt.Errorf("must be a whole number, %d or more", least)
	}
	return n, nil
}
