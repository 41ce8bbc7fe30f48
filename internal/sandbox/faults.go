package sandbox

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"
)

// Request describes one API request.
type Request struct {
	Method string
	// Path is the URL's whole path, such as /compute/v2.1/servers.
	Path string
	// Query is the URL's raw query.
	Query string
	// Service is the catalog type, such as Compute.
	Service string
	// Mutating is whether the request asks for a change. Getting a token and
	// reading a console do not, although they are POSTs.
	Mutating bool
	// Status is what the client was told. It is 0 for a dropped reply, and in
	// an interceptor.
	Status int
}

// Fault is what goes wrong with one request. The zero Fault is nothing.
type Fault struct {
	// Status answers with this error instead of the real reply.
	Status int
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
func (s *Sandbox) Intercept(decide func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = decide
}

// Requests returns the API requests handled since Start or ResetRequests.
func (s *Sandbox) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// ResetRequests empties the request log.
func (s *Sandbox) ResetRequests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
}

// maxRequestBody is oslo.middleware's default limit.
const maxRequestBody = 114688

// serveAPI wraps the services in latency, faults and the request log. It runs
// without the lock.
func (s *Sandbox) serveAPI(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == countsPath {
		s.serveCounts(w, r)
		return
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxRequestBody+1))
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := describe(r, body)
	fault := s.faultFor(request)
	if !s.sleep(fault.Delay) {
		hangUp(w)
		return
	}

	answer := s.answer(r, len(body), fault)
	if !fault.Drop {
		request.Status = answer.Code
	}
	s.mu.Lock()
	s.requests = append(s.requests, request)
	s.mu.Unlock()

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

func describe(r *http.Request, body []byte) Request {
	service := serviceOf(r.URL.Path)
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead || service == Identity ||
		strings.HasSuffix(r.URL.Path, "/action") && bytes.Contains(body, []byte(`"os-getConsoleOutput"`))
	return Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.RawQuery, Service: service, Mutating: !reads}
}

// faultFor asks the interceptor, and adds the API's own latency.
func (s *Sandbox) faultFor(request Request) Fault {
	s.mu.Lock()
	decide, latency := s.intercept, s.opts.APILatency
	s.mu.Unlock()
	var fault Fault
	if decide != nil {
		fault = decide(request)
	}
	fault.Delay += latency
	return fault
}

// answer carries out the request as far as the fault allows.
func (s *Sandbox) answer(r *http.Request, size int, fault Fault) *httptest.ResponseRecorder {
	service := serviceOf(r.URL.Path)
	answer := httptest.NewRecorder()
	switch {
	case size > maxRequestBody:
		refuse(http.StatusRequestEntityTooLarge, "Request is too large. Larger than %d.", maxRequestBody).write(answer, service)
	case fault.AfterEffect || fault.Status == 0 && !fault.Drop:
		s.mux.ServeHTTP(answer, r)
	}
	if fault.Status != 0 {
		answer = httptest.NewRecorder()
		refuse(fault.Status, "The sandbox injected this fault.").write(answer, service)
	}
	return answer
}

// sleep reports whether the sandbox is still open after d.
func (s *Sandbox) sleep(d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-s.done:
		return false
	}
}

func hangUp(w http.ResponseWriter) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_ = conn.Close()
	}
}

const countsPath = "/sandbox/counts"

// Counts sums up the request log and the extremes.
type Counts struct {
	Requests      int            `json:"requests"`
	Mutating      int            `json:"mutating"`
	ByService     map[string]int `json:"by_service"`
	Servers       int            `json:"servers"`
	Serving       int            `json:"serving"`
	FewestServing int            `json:"fewest_serving"`
	MostServers   int            `json:"most_servers"`
}

// Counts returns the present counts.
func (s *Sandbox) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := Counts{
		Requests: len(s.requests), ByService: map[string]int{},
		Servers: len(s.servers), Serving: s.serving,
		FewestServing: s.fewestServing, MostServers: s.mostServers,
	}
	for _, request := range s.requests {
		if request.Service != "" {
			counts.ByService[request.Service]++
		}
		if request.Mutating {
			counts.Mutating++
		}
	}
	return counts
}

// CountsURL is where another process can GET the Counts as JSON, or DELETE
// them to reset the request log and the extremes.
func (s *Sandbox) CountsURL() string { return s.url + countsPath }

func (s *Sandbox) serveCounts(w http.ResponseWriter, r *http.Request) {
	switch r.Method {
	case http.MethodGet:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s.Counts())
	case http.MethodDelete:
		s.ResetRequests()
		s.ResetExtremes()
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Allow", "GET, DELETE")
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}
