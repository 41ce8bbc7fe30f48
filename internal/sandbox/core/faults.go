package core

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"time"
)

// Request describes one API request.
type Request struct {
	Method string
	// Path is the URL's whole path, such as /compute/v2.1/servers.
	Path string
	// Query is the URL's raw query.
	Query string
	// Service is the part of the API that was asked, such as "compute".
	Service string
	// Mutating is whether the request asks for a change. Getting a token and
	// reading a console do not, although they are POSTs.
	Mutating bool
	// Body is what the request sent. Only rules and interceptors get it: the log keeps none.
	Body string
	// Status is what the client was told. It is 0 for a dropped reply, and in
	// an interceptor.
	Status int
}

// Accident is a lasting change that a Fault makes to the cloud.
type Accident string

// The accidents, by their words in a rule. All but BalancerError happen to the
// servers that the fault picks.
const (
	KillGuest      Accident = "kill-guest"
	KillHypervisor Accident = "kill-hypervisor"
	StickDelete    Accident = "stick-delete"
	BalancerError  Accident = "balancer-error"
)

// Fault is what goes wrong with one request. The zero Fault is nothing.
type Fault struct {
	// Status answers with this error instead of the real reply.
	Status int
	// Message is the text of that error, in place of the sandbox's own.
	Message string
	// Empty answers a listing with an empty collection.
	Empty bool
	// Servers picks by name the servers for ServerStatus and Accident. Nil picks all.
	Servers *regexp.Regexp
	// ServerStatus replaces the status of those servers in the reply, and nowhere else.
	ServerStatus string
	// Accident changes the cloud just before the request is carried out.
	Accident Accident
	// Drop closes the connection with no reply.
	Drop bool
	// AfterEffect lets a request take effect despite Status or Drop.
	AfterEffect bool
	// Delay holds the request before its effect. A client that gives up
	// meanwhile does not prevent the effect.
	Delay time.Duration
	// Then is called after the effect, if any, and before the reply.
	Then func()
}

// Intercept has decide choose a fault for every later API request; nil ends
// that. It is called concurrently and outside any lock, as is Fault.Then.
func (c *Core) Intercept(decide func(Request) Fault) {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	c.intercept = decide
}

// Requests returns the API requests handled since Start or ResetRequests.
func (c *Core) Requests() []Request {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	return slices.Clone(c.requests)
}

// ResetRequests empties the request log.
func (c *Core) ResetRequests() {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	c.requests = nil
}

// serveAPI wraps the services in latency, faults and the request log. It runs
// without the lock.
func (c *Core) serveAPI(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == countsPath {
		c.serveCounts(w, r)
		return
	}
	if r.URL.Path == faultsPath {
		c.serveRules(w, r)
		return
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, int64(c.dialect.MaxBody)+1))
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.RawQuery, Body: string(body)}
	request.Service, request.Mutating = c.dialect.Describe(r, body)
	fault := c.faultFor(request)
	if !c.sleep(fault.Delay) {
		hangUp(w)
		return
	}

	if fault.Accident != "" {
		c.change(func() { c.hooks.Accident(fault) })
	}
	answer := c.answer(r, len(body), fault)
	c.dialect.rewriteReply(answer, request, fault)
	if !fault.Drop {
		request.Status = answer.Code
	}
	request.Body = ""
	c.Mu.Lock()
	c.requests = append(c.requests, request)
	c.Mu.Unlock()

	if fault.Then != nil {
		fault.Then()
	}
	if fault.Drop {
		hangUp(w)
		return
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// faultFor asks the rules and then the interceptor, and adds the API's own latency.
func (c *Core) faultFor(request Request) Fault {
	c.Mu.Lock()
	decide := c.intercept
	latency := c.Opts.APILatency
	rules := c.rules
	c.Mu.Unlock()
	fault, fired := FirstFault(rules, request)
	if !fired && decide != nil {
		fault = decide(request)
	}
	fault.Delay += latency
	return fault
}

// answer carries out the request as far as the fault allows.
func (c *Core) answer(r *http.Request, size int, fault Fault) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	switch {
	case size > c.dialect.MaxBody:
		c.dialect.Refuse(answer, r, http.StatusRequestEntityTooLarge, fmt.Sprintf("Request is too large. Larger than %d.", c.dialect.MaxBody))
	case fault.AfterEffect || (fault.Status == 0 && !fault.Drop):
		c.hooks.API.ServeHTTP(answer, r)
	}
	if fault.Status != 0 {
		answer = httptest.NewRecorder()
		c.dialect.Refuse(answer, r, fault.Status, cmp.Or(fault.Message, "The sandbox injected this fault."))
	}
	return answer
}

// rewriteReply rewrites a successful reply as the fault's Empty and ServerStatus ask.
func (d *Dialect) rewriteReply(answer *httptest.ResponseRecorder, request Request, fault Fault) {
	empty := fault.Empty && d.lists(request)
	if answer.Code != http.StatusOK || (!empty && fault.ServerStatus == "") {
		return
	}
	var body map[string]any
	if err := json.Unmarshal(answer.Body.Bytes(), &body); err != nil {
		return
	}
	if empty {
		// Each cloud names its next page in one of these.
		delete(body, "next")
		delete(body, "links")
		if body["meta"] != nil {
			body["meta"] = d.EmptyMeta
		}
		for key, value := range body {
			if _, isList := value.([]any); isList {
				body[key] = []any{}
			}
		}
	}
	views, _ := body[d.ServerKeys[1]].([]any)
	for _, item := range append(views, body[d.ServerKeys[0]]) {
		view, _ := item.(map[string]any)
		name, _ := view["name"].(string)
		if fault.ServerStatus != "" && view["status"] != nil && fault.Picks(name) {
			view["status"] = fault.ServerStatus
			if d.SetStatus != nil {
				d.SetStatus(view, fault.ServerStatus)
			}
		}
	}
	answer.Body.Reset()
	_ = json.NewEncoder(answer.Body).Encode(body)
}

// Picks reports whether the fault applies to the server of that name.
func (f Fault) Picks(server string) bool { return f.Servers == nil || f.Servers.MatchString(server) }

// sleep reports whether the sandbox is still open after d.
func (c *Core) sleep(d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-c.done:
		return false
	}
}

func hangUp(w http.ResponseWriter) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_ = conn.Close()
	}
}
