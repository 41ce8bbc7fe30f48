package core

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Rule gives a fault to the requests that it matches. It is safe for concurrent use.
type Rule struct {
	dialect           *Dialect
	method, service   string
	path              *regexp.Regexp
	mutating, listing bool
	// The rule lets skip matches through. It then fires at most times times,
	// and for at most lasts. Zero is no limit.
	skip, times int
	lasts       time.Duration
	fault       Fault

	mu         sync.Mutex
	matched    int
	firstFired time.Time
}

// FirstFault returns the fault of the first rule that fires for the request.
func FirstFault(rules []*Rule, request Request) (fault Fault, fired bool) {
	for _, rule := range rules {
		if rule.matches(request) && rule.fires() {
			return rule.fault, true
		}
	}
	return Fault{}, false
}

func (r *Rule) matches(request Request) bool {
	switch {
	case r.method != "" && r.method != request.Method,
		r.service != "" && r.service != request.Service,
		r.path != nil && !r.path.MatchString(request.Path),
		r.mutating && !request.Mutating,
		(r.listing || r.fault.Empty) && !r.dialect.lists(request),
		r.fault.ServerStatus != "" && (request.Mutating || !r.dialect.ServerRead.MatchString(request.Path)):
		return false
	}
	return true
}

func (r *Rule) fires() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.matched++
	if r.matched <= r.skip || (r.times > 0 && r.matched-r.skip > r.times) {
		return false
	}
	if r.firstFired.IsZero() {
		r.firstFired = time.Now()
		return true
	}
	return r.lasts == 0 || time.Since(r.firstFired) < r.lasts
}

// ruleWord matches one word of a rule, or a message in double quotes.
var ruleWord = regexp.MustCompile(`message="(?:[^"\\]|\\.)*"|\S+`)

// ParseRule reads a rule such as "service=network status=503 for=30s".
func (d *Dialect) ParseRule(text string) (*Rule, error) {
	rule := &Rule{dialect: d}
	for _, word := range ruleWord.FindAllString(text, -1) {
		if err := rule.parseWord(word); err != nil {
			return nil, fmt.Errorf("%s: %w", word, err)
		}
	}
	if err := rule.check(); err != nil {
		return nil, err
	}
	return rule, nil
}

func (r *Rule) check() error {
	f := r.fault
	fails := f.Status != 0 || f.Drop
	lies := f.Empty || f.ServerStatus != ""
	aboutServers := f.ServerStatus != "" || (f.Accident != "" && f.Accident != BalancerError)
	switch {
	case f.Status != 0 && f.Drop:
		return errors.New("give status or drop, not both")
	case f.AfterEffect && !fails:
		return errors.New("after-effect needs status or drop")
	case f.Message != "" && f.Status == 0:
		return errors.New("message needs status")
	case fails && lies:
		return errors.New("empty and server-status change a successful reply, so they cannot go with status or drop")
	case f.Empty && f.ServerStatus != "":
		return errors.New("give empty or server-status, not both")
	case lies && (r.mutating || (r.method != "" && r.method != http.MethodGet)):
		return errors.New("empty and server-status apply only to GET requests")
	case f.Servers != nil && !aboutServers:
		return errors.New("server needs server-status, kill-guest, kill-hypervisor or stick-delete")
	case !fails && !lies && f.Delay == 0 && f.Accident == "":
		return errors.New("it does nothing; add status, drop or delay, or another word that says what happens")
	}
	return nil
}

func (r *Rule) parseWord(word string) (err error) {
	switches := map[string]*bool{
		"mutating": &r.mutating, "listing": &r.listing,
		"drop": &r.fault.Drop, "after-effect": &r.fault.AfterEffect, "empty": &r.fault.Empty,
	}
	if on := switches[word]; on != nil {
		*on = true
		return nil
	}
	if slices.Contains(r.dialect.Accidents, Accident(word)) {
		if r.fault.Accident != "" {
			return fmt.Errorf("the rule already has %s; use a rule for each", r.fault.Accident)
		}
		r.fault.Accident = Accident(word)
		return nil
	}
	key, value, _ := strings.Cut(word, "=")
	switch key {
	case "method":
		r.method, err = oneOf(value, http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete)
	case "service":
		r.service, err = oneOf(value, r.dialect.Services...)
	case "path":
		r.path, err = pattern(value)
	case "server":
		r.fault.Servers, err = pattern(value)
	case "skip":
		r.skip, err = atLeast(value, 0)
	case "times":
		r.times, err = atLeast(value, 1)
	case "for":
		r.lasts, err = positiveDuration(value)
	case "status":
		if r.fault.Status, err = atLeast(value, http.StatusBadRequest); err != nil || r.fault.Status > 599 {
			err = errors.New("must be an HTTP error, from 400 to 599")
		}
	case "message":
		if r.fault.Message, err = strconv.Unquote(value); err != nil || r.fault.Message == "" {
			err = errors.New(`must be text in double quotes, such as "no \x1b[31mhost"`)
		}
	case "server-status":
		r.fault.ServerStatus, err = oneOf(value, r.dialect.Statuses...)
	case "delay":
		r.fault.Delay, err = positiveDuration(value)
	default:
		err = fmt.Errorf("unknown word; use method=, service=, path=, mutating, listing, skip=, times=, for=, status=, message=, "+
			"drop, delay=, after-effect, empty, server=, server-status= or one of %v", r.dialect.Accidents)
	}
	return err
}

func pattern(value string) (*regexp.Regexp, error) {
	if value == "" {
		return nil, errors.New("must be a regular expression")
	}
	return regexp.Compile(value)
}

func positiveDuration(value string) (time.Duration, error) {
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 {
		return 0, errors.New("must be a positive duration, such as 2s")
	}
	return d, nil
}

func oneOf(value string, allowed ...string) (string, error) {
	for _, word := range allowed {
		if strings.EqualFold(word, value) {
			return word, nil
		}
	}
	return "", fmt.Errorf("must be one of %s", strings.Join(allowed, ", "))
}

func atLeast(value string, least int) (int, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < least {
		return 0, fmt.Errorf("must be a whole number, %d or more", least)
	}
	return n, nil
}

// ParseRule reads a rule in the words of this sandbox's cloud.
func (c *Core) ParseRule(text string) (*Rule, error) { return c.dialect.ParseRule(text) }

// Inject adds a rule until remove is called, and panics if the rule is invalid.
// The interceptor is not asked about a request for which a rule fires.
func (c *Core) Inject(text string) (remove func()) {
	rule, err := c.ParseRule(text)
	if err != nil {
		panic("sandbox: " + err.Error())
	}
	c.addRule(rule)
	return func() {
		c.Mu.Lock()
		defer c.Mu.Unlock()
		c.rules = slices.DeleteFunc(slices.Clone(c.rules), func(other *Rule) bool { return other == rule })
	}
}

// addRule takes the lock.
func (c *Core) addRule(rule *Rule) {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	c.rules = append(c.rules, rule)
}

const faultsPath = "/sandbox/faults"

// FaultsURL is where another process can POST a rule. A DELETE there removes
// those rules and undoes every accident.
func (c *Core) FaultsURL() string { return c.url + faultsPath }

// serveRules runs without the lock.
func (c *Core) serveRules(w http.ResponseWriter, r *http.Request) {
	switch r.Method {
	case http.MethodPost:
		text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(c.dialect.MaxBody)))
		var rule *Rule
		if err == nil {
			rule, err = c.ParseRule(string(text))
		}
		if err != nil {
			http.Error(w, "invalid rule: "+err.Error(), http.StatusBadRequest)
			return
		}
		c.addRule(rule)
	case http.MethodDelete:
		c.Mu.Lock()
		c.rules = nil
		c.Mu.Unlock()
		c.change(c.hooks.UndoAccidents)
	default:
		w.Header().Set("Allow", "POST, DELETE")
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
