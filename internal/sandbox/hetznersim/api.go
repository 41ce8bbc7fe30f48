package hetznersim

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// doc is a JSON object.
type doc = map[string]any

// call is one API request, as a handler sees it.
type call struct {
	*http.Request
	body []byte
}

// reply is a handler's answer. Helpers return one only to refuse a request.
type reply struct {
	status int
	body   any
}

type handler func(*call) *reply

func ok(body any) *reply      { return &reply{http.StatusOK, body} }
func created(body any) *reply { return &reply{http.StatusCreated, body} }
func noContent() *reply       { return &reply{status: http.StatusNoContent} }

func refuse(status int, code, format string, args ...any) *reply {
	return &reply{status, schema.ErrorResponse{Error: schema.Error{Code: code, Message: fmt.Sprintf(format, args...)}}}
}

// unprocessable refuses a request that the present state does not allow.
func unprocessable(code, format string, args ...any) *reply {
	return refuse(http.StatusUnprocessableEntity, code, format, args...)
}

// invalid refuses one field. As on Hetzner, only the details give the reason.
func invalid(field, reason string) *reply {
	details, _ := json.Marshal(doc{"fields": []doc{{"name": field, "messages": []string{reason}}}})
	return &reply{http.StatusUnprocessableEntity, schema.ErrorResponse{Error: schema.Error{
		Code: "invalid_input", Message: fmt.Sprintf("invalid input in field '%s'", field), DetailsRaw: details,
	}}}
}

func notSimulated(c *call) *reply {
	return refuse(http.StatusBadRequest, "unsupported_error", "the sandbox does not simulate %s %s", c.Method, c.URL.Path)
}

// overQuota refuses one more object if the project has as many as the limit allows. A limit of 0 is no limit.
func overQuota(kind string, count, limit int) *reply {
	if limit == 0 || count < limit {
		return nil
	}
	return refuse(http.StatusForbidden, "resource_limit_exceeded", "%s limit reached", kind)
}

// usualCodes are the codes of injected errors.
var usualCodes = map[int]string{
	http.StatusBadRequest:          "json_error",
	http.StatusUnauthorized:        "unauthorized",
	http.StatusForbidden:           "forbidden",
	http.StatusNotFound:            "not_found",
	http.StatusConflict:            "conflict",
	http.StatusPreconditionFailed:  "resource_unavailable",
	http.StatusUnprocessableEntity: "service_error",
	http.StatusLocked:              "locked",
	http.StatusTooManyRequests:     "rate_limit_exceeded",
	http.StatusBadGateway:          "bad_gateway",
	http.StatusServiceUnavailable:  "unavailable",
	http.StatusGatewayTimeout:      "timeout",
}

func (r *reply) write(w http.ResponseWriter) {
	if r.body == nil {
		w.WriteHeader(r.status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	_ = json.NewEncoder(w).Encode(r.body)
}

func (c *call) decode(into any) *reply {
	if err := core.Decode(c.body, into); err != nil {
		return refuse(http.StatusBadRequest, "json_error", "invalid JSON, or a field that the sandbox does not simulate: %v", err)
	}
	return nil
}

// route registers a handler for a method and a path below /v1.
func (s *Sandbox) route(method, path string, h handler) {
	s.mux.Handle(method+" /v1/"+path, s.handle(h))
}

// handle puts the lock, the token's check and the rate limit in front of a handler.
func (s *Sandbox) handle(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.Mu.Lock()
		defer s.Mu.Unlock()
		var answer *reply
		switch {
		case s.Closed():
			answer = refuse(http.StatusServiceUnavailable, "unavailable", "the sandbox is closed")
		case r.Header.Get("Authorization") != "Bearer "+Token:
			answer = refuse(http.StatusUnauthorized, "unauthorized", "unable to authenticate")
		case !s.Opts.NoRateLimit && !s.limit.spend(w.Header(), time.Now()):
			// The real message has quoted the first half of the token.
			answer = refuse(http.StatusTooManyRequests, "rate_limit_exceeded",
				"limit of %d requests per hour for %s reached", requestsPerHour, Token[:len(Token)/2])
		default:
			answer = h(&call{Request: r, body: body})
		}
		answer.write(w)
	}
}

const requestsPerHour = 3600

// rateLimit is the project's allowance of requests. One request comes back each second.
type rateLimit struct {
	// fullAt is when all requests will be back.
	fullAt time.Time
}

func (l *rateLimit) set(left int, now time.Time) {
	l.fullAt = now.Add(time.Duration(requestsPerHour-left) * time.Second)
}

// spend takes one request from the allowance, if any is left, and writes the limit's headers.
func (l *rateLimit) spend(header http.Header, now time.Time) bool {
	if l.fullAt.Before(now) {
		l.fullAt = now
	}
	left := int((time.Hour - l.fullAt.Sub(now)) / time.Second)
	allowed := left > 0
	if allowed {
		l.fullAt = l.fullAt.Add(time.Second)
	}
	header.Set("RateLimit-Limit", strconv.Itoa(requestsPerHour))
	header.Set("RateLimit-Remaining", strconv.Itoa(max(0, left-1)))
	header.Set("RateLimit-Reset", strconv.FormatInt(l.fullAt.Unix(), 10))
	return allowed
}

// valueOr returns an optional field of a request, or its default.
func valueOr[T any](field *T, fallback T) T {
	if field == nil {
		return fallback
	}
	return *field
}
