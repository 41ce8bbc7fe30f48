package oceansim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// Dialect is how DigitalOcean's requests and errors look.
var Dialect = &core.Dialect{
	Services: []string{
		"account", "actions", "droplets", "firewalls", "images", "load_balancers", "regions", "reserved_ips", "sizes", "tags", "volumes", "vpcs",
	},
	Statuses:   []string{statusNew, statusActive, statusOff, "archive"},
	Accidents:  []core.Accident{core.KillGuest, core.StickDelete},
	Listing:    regexp.MustCompile(`^/v2/([a-z_]+s|account/keys|[a-z_]+/[^/]+/(actions|firewalls))$`),
	ServerRead: regexp.MustCompile(`^/v2/droplets(/\d+)?$`),
	MaxBody:    1 << 20,
	Describe: func(r *http.Request, _ []byte) (string, bool) {
		service, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/")
		return service, r.Method != http.MethodGet && r.Method != http.MethodHead
	},
	Refuse: func(w http.ResponseWriter, _ *http.Request, status int, message string) {
		refuse(status, "%s", message).write(w)
	},
	ServerKeys: [2]string{"droplet", "droplets"},
	EmptyMeta:  doc{"total": 0},
}

// doc is a JSON object.
type doc = map[string]any

// call is one API request, as a handler sees it.
type call struct {
	*http.Request
	body  []byte
	query url.Values
}

// reply is a handler's answer. Helpers return one only to refuse a request, and otherwise nil.
type reply struct {
	status int
	body   doc
}

func respond(status int, body doc) *reply { return &reply{status, body} }

func noContent() *reply { return respond(http.StatusNoContent, nil) }

func refuse(status int, format string, args ...any) *reply {
	id := strings.ToLower(strings.ReplaceAll(http.StatusText(status), " ", "_"))
	if status >= http.StatusInternalServerError {
		id = "server_error"
	}
	return &reply{status, doc{"id": id, "message": fmt.Sprintf(format, args...), "request_id": uuid.NewString()}}
}

func notFound() *reply {
	return refuse(http.StatusNotFound, "The resource you requested could not be found.")
}

// unprocessable is the API's one answer to a bad value, a full quota and a busy droplet.
func unprocessable(format string, args ...any) *reply {
	return refuse(http.StatusUnprocessableEntity, format, args...)
}

// unsimulated is no 404, which a client would take for an object that is gone.
func unsimulated(what string) *reply {
	return refuse(http.StatusBadRequest, "The sandbox does not simulate %s.", what)
}

func (r *reply) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(r.status)
	if r.body != nil {
		_ = json.NewEncoder(w).Encode(r.body)
	}
}

// decode refuses unknown fields, so that the sandbox never seems to honour a field that it does not simulate.
func (c *call) decode(into any) *reply {
	if kind, _, _ := mime.ParseMediaType(c.Header.Get("Content-Type")); kind != "application/json" {
		return refuse(http.StatusBadRequest, "The Content-Type must be application/json.")
	}
	if err := core.Decode(c.body, into); err != nil {
		return refuse(http.StatusBadRequest, "Invalid input, or input that the sandbox does not simulate: %v", err)
	}
	return nil
}

// identifier is an id, a slug or a fingerprint, which a request may give as a number or as a string.
type identifier string

// UnmarshalJSON takes either form.
func (i *identifier) UnmarshalJSON(text []byte) error {
	if _, err := strconv.Atoi(string(text)); err == nil {
		*i = identifier(text)
		return nil
	}
	return json.Unmarshal(text, (*string)(i))
}

// serveAPI takes the lock. The core has buffered the body and w, so nothing here waits on a client.
func (s *Sandbox) serveAPI(w http.ResponseWriter, r *http.Request) {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	switch {
	case s.Closed():
		refuse(http.StatusServiceUnavailable, "The sandbox is closed.").write(w)
	case r.Header.Get("Authorization") != "Bearer "+Token:
		refuse(http.StatusUnauthorized, "Unable to authenticate you.").write(w)
	case !s.limits.admit(r, w.Header(), time.Now(), s.Opts.NoRateLimit):
		refuse(http.StatusTooManyRequests, "API rate limit exceeded.").write(w)
	default:
		s.mux.ServeHTTP(w, r)
		if r.Method != http.MethodGet {
			s.reconcile() //nolint:contextcheck // A guest outlives the request.
		}
	}
}

// route registers a handler, and the query parameters that it takes.
func (s *Sandbox) route(pattern string, handle func(*call) *reply, parameters ...string) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c := &call{Request: r, body: body, query: r.URL.Query()}
		for name := range c.query {
			if !slices.Contains(parameters, name) {
				unsimulated("the query parameter " + name + " of " + r.URL.Path).write(w)
				return
			}
		}
		handle(c).write(w)
	})
}

// routeListing registers a GET whose answer comes in pages.
func (s *Sandbox) routeListing(path string, handle func(*call) *reply, filters ...string) {
	s.route("GET "+path, handle, append(filters, "page", "per_page")...)
}

// on makes a handler for the object that the path's {id} names.
func on[T any](lookUp func(id string) *T, handle func(*call, *T) *reply) func(*call) *reply {
	return func(c *call) *reply {
		item := lookUp(c.PathValue("id"))
		if item == nil {
			return notFound()
		}
		return handle(c, item)
	}
}

// show makes the handler of a GET by id.
func show[T any](key string, lookUp func(id string) *T, view func(*T) doc) func(*call) *reply {
	return on(lookUp, func(_ *call, item *T) *reply { return respond(http.StatusOK, doc{key: view(item)}) })
}

const defaultPageSize, largestPageSize = 20, 200

// page answers with one numbered page, so a delete between two pages hides an item.
func page[T any](s *Sandbox, c *call, key string, items []T, view func(T) doc) *reply {
	number, numberErr := strconv.Atoi(cmp.Or(c.query.Get("page"), "1"))
	size, sizeErr := strconv.Atoi(cmp.Or(c.query.Get("per_page"), strconv.Itoa(defaultPageSize)))
	if numberErr != nil || sizeErr != nil || number < 1 || size < 1 {
		return refuse(http.StatusBadRequest, "page and per_page must be positive integers.")
	}
	part, last := core.Page(items, number, min(size, largestPageSize, cmp.Or(s.Opts.PageSize, largestPageSize)))
	link := func(number int) string {
		c.query.Set("page", strconv.Itoa(number))
		return s.URL() + c.URL.Path + "?" + c.query.Encode()
	}
	pages := doc{}
	if number > 1 {
		pages["first"] = link(1)
		pages["prev"] = link(number - 1)
	}
	if number < last {
		pages["next"] = link(number + 1)
		pages["last"] = link(last)
	}
	links := doc{}
	if len(pages) > 0 {
		links["pages"] = pages
	}
	return respond(http.StatusOK, doc{key: core.Each(part, view), "links": links, "meta": doc{"total": len(items)}})
}

// timestamp has whole seconds, as the API's have.
func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
