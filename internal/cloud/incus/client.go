package incus

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/record"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// operationLimit is how long an operation may take, such as a create that unpacks a large image.
const operationLimit = 15 * time.Minute

// client implements [cloud.Cloud].
type client struct {
	cloud.Directory
	cloud.ImageFinder
	record.Project
	base, project, server, userAgent string
	transport                        cloud.Transport
	consoles                         cloud.ConsoleLogs
}

func (*client) Wording() cloud.Wording { return Wording }

func (c *client) Location() cloud.Location {
	return cloud.Location{Project: c.project, Region: c.server}
}

// object is a JSON object in a request.
type object = map[string]any

// request is one call. With no method it is a GET.
type request struct {
	method string
	// path follows /1.0, and is escaped already.
	path  string
	query url.Values
	body  object
	// etag makes the request fail if the object has changed since it was read.
	etag string
	// secret is cut out of the server's messages.
	secret string
	// plain is set if a good reply has no envelope.
	plain bool
}

func (r request) String() string { return cmp.Or(r.method, http.MethodGet) + " /1.0" + r.path }

// recursive asks for objects in place of their addresses, and for the state of a single instance.
var recursive = url.Values{"recursion": {"1"}}

func pathOf(segments ...string) (path string) {
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

// reply is the envelope of every answer.
type reply struct {
	Type, Error, Operation string
	Metadata               json.RawMessage

	etag string
	raw  []byte
}

// refusal says what an error of Incus means. Incus gives most causes only in words, and most with status 500.
func (c *client) refusal(r request, status int, message string) error {
	e := &cloud.RequestError{Request: r.String(), Status: status, Message: cloud.Withhold(message, r.secret)}
	if e.Says("project not found") {
		// This 404 is about the login, and does not show that the object in the path is gone (P9).
		return c.unknownProject()
	}
	e.Passing = status == http.StatusServiceUnavailable || status == http.StatusPreconditionFailed ||
		e.Says("is busy running", "shutting down", "database is locked", "failed to begin transaction", "no available cowsql leader")
	// Only the create of an instance holds anything of the release, and Incus refuses a wrong config with 500 too.
	serverFailed := status >= http.StatusInternalServerError && e.Request != "POST /1.0/instances"
	if e.Says("reached maximum") {
		e.Cause = cloud.ErrQuota
	} else if serverFailed || e.Says("no space left on device", "not authorized") {
		e.Cause = rolling.ErrPlatform
	}
	return e
}

// send makes the request once.
func (c *client) send(ctx context.Context, r request) (answer reply, err error) {
	query := url.Values{"project": {c.project}}
	maps.Copy(query, r.query)
	var body []byte
	if r.body != nil {
		body, _ = json.Marshal(r.body) // plain data
	}
	call, err := http.NewRequestWithContext(ctx, r.method, c.base+"/1.0"+r.path+"?"+query.Encode(), bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	call.Header.Set("User-Agent", c.userAgent)
	call.Header.Set("Content-Type", "application/json")
	if r.etag != "" {
		call.Header.Set("If-Match", r.etag)
	}
	response, err := c.transport.RoundTrip(call)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	answer.raw, _ = io.ReadAll(response.Body) // The transport has read it into memory.
	answer.etag = response.Header.Get("ETag")
	switch {
	case r.plain && response.StatusCode == http.StatusOK:
	case json.Unmarshal(answer.raw, &answer) != nil || answer.Type == "":
		message := fmt.Sprintf("the reply, with status %d, is not from Incus; check the address", response.StatusCode)
		err = &cloud.RequestError{Request: r.String(), Message: message, Unanswered: true}
	case answer.Type == "error":
		err = c.refusal(r, response.StatusCode, answer.Error)
	}
	return answer, err
}

func (c *client) read(ctx context.Context, r request, result any) error {
	return cloud.Persist(ctx, cloud.IsPassing, func() error {
		answer, err := c.send(ctx, r)
		if err != nil {
			return err
		}
		return json.Unmarshal(answer.Metadata, result)
	})
}

// get reads one object, with all its details. The result is nil if there is no such object.
func get[T any](ctx context.Context, c *client, path string) (found *T, err error) {
	if err = c.read(ctx, request{path: path, query: recursive}, &found); cloud.IsNotFound(err) {
		return nil, nil
	}
	return found, err
}

// list reads a whole collection, as Incus has no pages.
func list[T any](ctx context.Context, c *client, path string) (items []T, err error) {
	err = c.read(ctx, request{path: path, query: recursive}, &items)
	return items, err
}

// converge is [cloud.Converge] for the object at the path. A request with no path goes to that object.
func converge[T any](ctx context.Context, c *client, path string, next func(*T) (*request, error)) (*T, error) {
	var etag string
	var unsettled bool
	read := func() (current *T, err error) {
		// After a lost reply, an instance shows its new state long before the operation has ended.
		if name, isInstance := strings.CutPrefix(path, "/instances/"); isInstance && unsettled {
			if err := c.settle(ctx, name); err != nil {
				return nil, err
			}
		}
		answer, err := c.send(ctx, request{path: path})
		etag = answer.etag
		if err == nil {
			err = json.Unmarshal(answer.Metadata, &current)
		} else if cloud.IsNotFound(err) {
			err = nil
		}
		return current, err
	}
	return cloud.Converge(ctx, read, func(current *T) (*cloud.Write, error) {
		r, err := next(current)
		if r == nil {
			return nil, err
		}
		r.path = cmp.Or(r.path, path)
		if r.method == http.MethodPatch {
			r.etag = etag
		}
		return &cloud.Write{Name: r.String(), Send: func() error {
			err := c.perform(ctx, *r)
			unsettled = cloud.IsPassing(err)
			return err
		}}, err
	})
}

// perform makes a write once, and waits for its operation.
func (c *client) perform(ctx context.Context, r request) error {
	answer, err := c.send(ctx, r)
	if err != nil || answer.Operation == "" {
		return err
	}
	var started operation
	if err := json.Unmarshal(answer.Metadata, &started); err != nil {
		return err
	}
	failure, err := c.await(ctx, started.ID)
	if failure != "" {
		return c.refusal(r, 0, failure)
	}
	return err
}

// operation is work that Incus does after it has answered the request.
type operation struct {
	ID, Description, Status, Err string
	Resources                    struct{ Instances []string }
}

// await waits until an operation has ended, and returns the message if the operation failed.
// Incus forgets an operation a few seconds after its end. The caller then learns the result from the object.
func (c *client) await(ctx context.Context, id string) (failure string, err error) {
	err = cloud.Poll(ctx, operationLimit, func(ctx context.Context) (bool, error) {
		var current operation
		err := c.read(ctx, request{path: pathOf("operations", id, "wait"), query: url.Values{"timeout": {"20"}}}, &current)
		if cloud.IsRefusal(err) {
			// The wait gives the operation's error, and its own timeout, as an error of its own. A plain read tells them apart.
			err = c.read(ctx, request{path: pathOf("operations", id)}, &current)
		}
		if cloud.IsNotFound(err) {
			return true, nil
		}
		failure = current.Err
		return current.Status != "Running" && current.Status != "Pending", err
	})
	return failure, cloud.IfTimedOut(err, cloud.BlamePlatform(fmt.Errorf("the operation %s has not ended: %w", id, err)))
}

// settle waits for the operations that build, start, stop or delete the instances, whichever run asked for them.
func (c *client) settle(ctx context.Context, names ...string) error {
	var byStatus map[string][]operation
	if err := c.read(ctx, request{path: "/operations", query: recursive}, &byStatus); err != nil {
		return err
	}
	isInstance := func(address string) bool { return slices.Contains(names, instanceAt(address)) }
	for _, o := range slices.Concat(byStatus["pending"], byStatus["running"]) {
		// Other operations, such as `incus exec`, can last for any time.
		ends := slices.Contains([]string{"Creating instance", "Starting instance", "Stopping instance", "Deleting instance"}, o.Description)
		if ends && slices.ContainsFunc(o.Resources.Instances, isInstance) {
			if _, err := c.await(ctx, o.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

// instanceAt gives "web" for "/1.0/instances/web?project=shop". It keeps the whole path of any other kind of object.
func instanceAt(address string) string {
	path, _, _ := strings.Cut(address, "?")
	return strings.TrimPrefix(path, "/1.0/instances/")
}
