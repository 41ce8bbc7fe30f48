package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// The services, by their type in the catalog. Request.Service holds one.
const (
	Identity     = "identity"
	Compute      = "compute"
	Network      = "network"
	Image        = "image"
	LoadBalancer = "load-balancer"
	BlockStorage = "volumev3"
)

// serviceAt maps the first segment of a path to its service.
var serviceAt = map[string]string{
	"identity":      Identity,
	"compute":       Compute,
	"network":       Network,
	"image":         Image,
	"load-balancer": LoadBalancer,
	"volume":        BlockStorage,
}

func serviceOf(path string) string {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return serviceAt[first]
}

// doc is a JSON object.
type doc = map[string]any

// call is one API request, as a handler sees it.
type call struct {
	*http.Request
	body    []byte
	query   url.Values
	project *project
	// microversion is the minor part of Nova's.
	microversion int
	// legacy is set on /compute/v2, which ignores microversions.
	legacy bool
}

// reply is a handler's answer. Helpers return one only to refuse a request.
type reply struct {
	status int
	body   any
	header http.Header
	// message makes it an error, in the dialect of the service that was asked.
	message string
	// kind is Neutron's error type.
	kind string
}

type handler func(*call) *reply

func respond(status int, body any) *reply { return &reply{status: status, body: body} }

func refuse(status int, format string, args ...any) *reply {
	return &reply{status: status, message: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) *reply {
	return refuse(http.StatusBadRequest, format, args...)
}

func notFound(format string, args ...any) *reply {
	return refuse(http.StatusNotFound, format, args...)
}

func conflict(format string, args ...any) *reply {
	return refuse(http.StatusConflict, format, args...)
}

func (r *reply) ofKind(kind string) *reply {
	r.kind = kind
	return r
}

// decode is strict, as the real services are.
func (c *call) decode(into any) *reply {
	if err := core.Decode(c.body, into); err != nil {
		return badRequest("Invalid input, or input that the sandbox does not simulate: %v", err)
	}
	return nil
}

// routeOpen registers a handler that needs no token.
func (s *Sandbox) routeOpen(pattern string, h handler) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		// serveAPI has buffered the body and w, so nothing here waits on a client.
		body, _ := io.ReadAll(r.Body)
		s.Mu.Lock()
		defer s.Mu.Unlock()
		answer := refuse(http.StatusServiceUnavailable, "The sandbox is closed.")
		if !s.Closed() {
			answer = h(&call{Request: r, body: body, query: r.URL.Query()})
		}
		if r.Method != http.MethodGet {
			s.recordHistory()
		}
		answer.write(w, serviceOf(r.URL.Path))
	})
}

// route registers a handler that needs a project's token.
func (s *Sandbox) route(method, path string, h handler) {
	s.routeOpen(method+" "+path, func(c *call) *reply {
		t := s.validToken(c.Header.Get("X-Auth-Token"))
		if t == nil || !t.scoped {
			return unauthorized()
		}
		c.project = t.project
		return h(c)
	})
}

// routeVersions registers a version document, with and without a final slash.
func (s *Sandbox) routeVersions(path string, status int, document func() doc) {
	for _, pattern := range []string{path, path + "/{$}"} {
		s.routeOpen("GET "+pattern, func(*call) *reply { return respond(status, document()) })
	}
}

func (s *Sandbox) version(id, path string) doc {
	return doc{"id": id, "status": "CURRENT", "links": []doc{{"rel": "self", "href": s.URL() + path + "/"}}}
}

func (r *reply) write(w http.ResponseWriter, service string) {
	maps.Copy(w.Header(), r.header)
	body := r.body
	if r.message != "" {
		if service == Image && r.status != http.StatusUnauthorized {
			w.Header().Set("Content-Type", "text/html; charset=UTF-8")
			w.WriteHeader(r.status)
			_, _ = fmt.Fprintf(w, "<html><body><h1>%d %s</h1>%s</body></html>",
				r.status, http.StatusText(r.status), html.EscapeString(r.message))
			return
		}
		body = r.errorBody(service)
	}
	if body == nil {
		w.WriteHeader(r.status)
		return
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	_, _ = w.Write(encoded)
}

// faultNames are the keys under which Nova and Cinder put an error.
var faultNames = map[int]string{
	http.StatusBadRequest:            "badRequest",
	http.StatusForbidden:             "forbidden",
	http.StatusNotFound:              "itemNotFound",
	http.StatusConflict:              "conflictingRequest",
	http.StatusRequestEntityTooLarge: "overLimit",
	http.StatusTooManyRequests:       "overLimit",
	http.StatusServiceUnavailable:    "serviceUnavailable",
}

func (r *reply) errorBody(service string) doc {
	switch {
	// Keystone's middleware answers a bad token on every service's behalf.
	case service == Identity || r.status == http.StatusUnauthorized:
		return doc{"error": doc{"code": r.status, "title": http.StatusText(r.status), "message": r.message}}
	case service == Network:
		kind := cmp.Or(r.kind, "HTTP"+strings.ReplaceAll(http.StatusText(r.status), " ", ""))
		return doc{"NeutronError": doc{"type": kind, "message": r.message, "detail": ""}}
	case service == LoadBalancer:
		code := "Client"
		if r.status >= http.StatusInternalServerError {
			code = "Server"
		}
		return doc{"faultcode": code, "faultstring": r.message, "debuginfo": nil}
	default:
		return doc{cmp.Or(faultNames[r.status], "computeFault"): doc{"code": r.status, "message": r.message}}
	}
}
