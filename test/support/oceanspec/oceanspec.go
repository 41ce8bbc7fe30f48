//go:build samples

package oceanspec

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
)

// wrongOnPurpose is the header of a request that tests a refusal. Such a request may break the specification if it is refused.
const wrongOnPurpose = "X-Wrong-On-Purpose"

var loadRouter = sync.OnceValues(func() (routers.Router, error) {
	_, here, _, _ := runtime.Caller(0)
	path := filepath.Join(filepath.Dir(here), "../../../../shared/data/clouds/digitalocean-openapi.json")
	spec, err := openapi3.NewLoader().LoadFromFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading DigitalOcean's specification: %w", err)
	}
	// Without servers, any host matches.
	spec.Servers = nil
	for _, waive := range waivers {
		waive(spec.Components.Schemas)
	}
	return legacy.NewRouter(spec, openapi3.DisableExamplesValidation())
})

// Auditor collects the breaches of one sandbox.
type Auditor struct {
	router routers.Router

	mu        sync.Mutex
	exchanges int
	breaches  []error
}

// New returns an auditor that has seen nothing.
func New() (*Auditor, error) {
	router, err := loadRouter()
	return &Auditor{router: router}, err
}

// Wrap returns a handler that checks each request to api, and its reply.
func (a *Auditor) Wrap(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		reply := httptest.NewRecorder()
		api.ServeHTTP(reply, r)
		// The client may have hung up.
		err := a.check(context.WithoutCancel(r.Context()), r, body, reply)

		a.mu.Lock()
		defer a.mu.Unlock()
		a.exchanges++
		if err != nil {
			a.breaches = append(a.breaches, fmt.Errorf("%s %s: %w", r.Method, r.URL, err))
		}
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	})
}

// Finish panics if there was a breach. A sandbox knows no test that it could
// fail, and a test that expects an error would swallow a refusal.
func (a *Auditor) Finish() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := errors.Join(a.breaches...); err != nil {
		panic("this traffic breaks DigitalOcean's specification:\n" + err.Error())
	}
	if a.exchanges > 0 {
		fmt.Fprintf(os.Stderr, "%d exchanges agree with DigitalOcean's specification\n", a.exchanges)
	}
	a.exchanges = 0
}

// check judges one request, whose body is given, and its reply.
func (a *Auditor) check(ctx context.Context, r *http.Request, body []byte, reply *httptest.ResponseRecorder) error {
	excused := r.Header.Get(wrongOnPurpose) != "" && reply.Code >= http.StatusBadRequest
	r = r.Clone(ctx)
	r.Body = io.NopCloser(bytes.NewReader(body))
	route, parameters, err := a.router.FindRoute(r)
	if err != nil && excused {
		return nil
	}
	if err != nil {
		return err
	}
	options := &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true}
	request := &openapi3filter.RequestValidationInput{Request: r, PathParams: parameters, Route: route, Options: options}
	if excused {
		return checkReply(ctx, request, reply)
	}
	return errors.Join(checkRequest(ctx, request, body), checkReply(ctx, request, reply))
}

func checkRequest(ctx context.Context, request *openapi3filter.RequestValidationInput, body []byte) error {
	operation := request.Route.Operation
	problems := []error{openapi3filter.ValidateRequest(ctx, request)}
	for name := range request.Request.URL.Query() {
		if operation.Parameters.GetByInAndName(openapi3.ParameterInQuery, name) == nil {
			problems = append(problems, fmt.Errorf("the query parameter %s is not in the specification", name))
		}
	}
	if operation.RequestBody != nil {
		problems = append(problems, checkFields(body, operation.RequestBody.Value.Content))
	}
	return errors.Join(problems...)
}

func checkReply(ctx context.Context, request *openapi3filter.RequestValidationInput, reply *httptest.ResponseRecorder) error {
	responses := request.Route.Operation.Responses
	listed := responses.Status(reply.Code)
	if listed == nil && reply.Code < http.StatusBadRequest {
		return fmt.Errorf("the status %d is not in the specification", reply.Code)
	}
	if listed == nil {
		listed = responses.Default()
	}
	response := &openapi3filter.ResponseValidationInput{
		RequestValidationInput: request, Status: reply.Code, Header: reply.Header(), Options: request.Options,
	}
	return errors.Join(
		openapi3filter.ValidateResponse(ctx, response.SetBodyBytes(reply.Body.Bytes())),
		checkFields(reply.Body.Bytes(), listed.Value.Content),
	)
}

// checkFields finds misspelt fields, which the specification itself lets pass.
func checkFields(body []byte, content openapi3.Content) error {
	var value any
	media := content.Get("application/json")
	if media == nil || json.Unmarshal(body, &value) != nil {
		return nil //nolint:nilerr // The validation reports a body that is not JSON.
	}
	if unknown := unknownFields("", value, openapi3.SchemaRefs{media.Schema}); len(unknown) > 0 {
		slices.Sort(unknown)
		return fmt.Errorf("these fields are not in the specification: %s", strings.Join(slices.Compact(unknown), ", "))
	}
	return nil
}

// unknownFields returns the paths in a value that none of the schemas describes.
func unknownFields(path string, value any, schemas openapi3.SchemaRefs) (unknown []string) {
	if len(schemas) == 0 {
		return []string{path}
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			unknown = append(unknown, unknownFields(path, item, inside(schemas, func(s *openapi3.Schema) *openapi3.SchemaRef { return s.Items }))...)
		}
	case map[string]any:
		for name, field := range value {
			described := inside(schemas, func(s *openapi3.Schema) *openapi3.SchemaRef { return s.Properties[name] })
			unknown = append(unknown, unknownFields(path+"/"+name, field, described)...)
		}
	}
	return unknown
}

// inside picks a part from each schema, and from each of those that it combines.
func inside(schemas openapi3.SchemaRefs, pick func(*openapi3.Schema) *openapi3.SchemaRef) (parts openapi3.SchemaRefs) {
	for _, ref := range schemas {
		if part := pick(ref.Value); part != nil {
			parts = append(parts, part)
		}
		parts = append(parts, inside(slices.Concat(ref.Value.AllOf, ref.Value.AnyOf, ref.Value.OneOf), pick)...)
	}
	return parts
}
