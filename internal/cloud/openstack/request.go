package openstack

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack/auth"
)

// This file builds requests, and decodes their replies.

// object is a JSON object in a request.
type object = map[string]any

// setIf sets a field, unless the value is zero.
func setIf[T comparable](fields object, name string, value T) {
	if value != *new(T) {
		fields[name] = value
	}
}

// request describes one call of an API, as in nova.put("servers", id, "tags").with("tags", tags).
type request struct {
	service auth.Service
	method  string
	path    []string
	query   url.Values
	body    any
	reply   any
	// microversion overrides novaVersion, or the first version of Cinder.
	microversion string
	// secrets are the texts in the body that an error must not echo.
	secrets []string
	// trusts404 is set when a 404 only confirms what another reading, or our own delete, has shown.
	trusts404 bool
	// versionDocument asks for the root of the API's version, in place of the path.
	versionDocument bool
	// tookEffect looks for the new object after a failure with an unknown effect. It is nil if a repeat makes no duplicate.
	tookEffect func(context.Context) (bool, error)
}

// The roots of the services' APIs.
var (
	nova    = request{service: auth.Compute}
	neutron = request{service: auth.Network}
	octavia = request{service: auth.LoadBalancer, path: []string{"lbaas"}}
	cinder  = request{service: auth.Volume}
	glance  = request{service: auth.Image}
)

func (r request) get(path ...string) request    { return r.at(http.MethodGet, path) }
func (r request) post(path ...string) request   { return r.at(http.MethodPost, path) }
func (r request) put(path ...string) request    { return r.at(http.MethodPut, path) }
func (r request) delete(path ...string) request { return r.at(http.MethodDelete, path) }

func (r request) at(method string, path []string) request {
	return request{service: r.service, method: method, path: slices.Concat(r.path, path)}
}

func (r request) trusting404() request {
	r.trusts404 = true
	return r
}

// with sets the body to {key: value}.
func (r request) with(key string, value any) request {
	r.body = object{key: value}
	return r
}

func (r request) into(reply any) request {
	r.reply = reply
	return r
}

// where sets the filters, given as name and value in turn.
func (r request) where(pairs ...string) request {
	r.query = url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		r.query.Add(pair[0], pair[1])
	}
	return r
}

func (r request) String() string {
	return fmt.Sprintf("%s %s /%s", r.service, r.method, strings.Join(r.path, "/"))
}

// remove deletes an object, which may be gone already.
func (c *client) remove(ctx context.Context, r request) error { return ignoreNotFound(c.do(ctx, r)) }

// fetch makes a request, and returns the object that the reply has under key.
func fetch[T any](ctx context.Context, c *client, r request, key string) (*T, error) {
	var reply map[string]*T
	if err := c.do(ctx, r.into(&reply)); err != nil {
		return nil, err
	}
	if reply[key] == nil {
		return nil, fmt.Errorf("%s: the reply has no %s; check the endpoint", r, key)
	}
	return reply[key], nil
}

// fetchIfExists returns nil for an object that does not exist.
func fetchIfExists[T any](ctx context.Context, c *client, r request, key string) (*T, error) {
	found, err := fetch[T](ctx, c, r, key)
	return found, ignoreNotFound(err)
}

// create is [fetch] for a request that makes an object. After a lost reply, the request is repeated only if find returns nil.
func create[T any](ctx context.Context, c *client, r request, key string, find func(context.Context) (*T, error)) (*T, error) {
	var found *T
	r.tookEffect = func(ctx context.Context) (_ bool, err error) {
		found, err = find(ctx)
		return found != nil, err
	}
	created, err := fetch[T](ctx, c, r, key)
	if found != nil {
		return found, nil
	}
	return created, err
}

// list reads every page of the collection under key.
func list[T any](ctx context.Context, c *client, r request, key string) ([]T, error) {
	const maxRestarts = 5
	var all []T
	page := r
	restarts := 0
	for {
		var reply map[string]json.RawMessage
		err := c.do(ctx, page.into(&reply))
		if page.query.Has("marker") && restarts < maxRestarts && hasStatus(err, http.StatusNotFound, http.StatusBadRequest) {
			// The page's marker was deleted meanwhile.
			all = nil
			page = r
			restarts++
			continue
		}
		if err != nil {
			return nil, err
		}
		var items []T
		if err := json.Unmarshal(reply[key], &items); err != nil {
			return nil, fmt.Errorf("%s: the reply has no list of %s; check the endpoint: %w", r, key, err)
		}
		all = append(all, items...)
		marker := nextMarker(reply, key)
		if len(items) == 0 || marker == "" || marker == page.query.Get("marker") {
			return all, nil
		}
		page.query = url.Values{"marker": {marker}}
		maps.Copy(page.query, r.query)
	}
}

// nextMarker takes only the marker from the next link, whose host is often
// wrong behind a proxy.
func nextMarker(reply map[string]json.RawMessage, key string) string {
	var next string
	var links []struct{ Rel, Href string }
	_ = json.Unmarshal(reply["next"], &next) // Glance's form
	_ = json.Unmarshal(reply[key+"_links"], &links)
	for _, link := range links {
		if link.Rel == "next" {
			next = link.Href
		}
	}
	parsed, err := url.Parse(next)
	if err != nil {
		return ""
	}
	return parsed.Query().Get("marker")
}

// readUnlisted reads by id the objects that a listing has just omitted, so it trusts a 404, and leaves that object out.
// After a wave of deletes there are many ids, and all waiters wait for the answer, so it asks for several at once.
// It stops at the first error, because a Nova cell that is down gives the same error for every id.
func readUnlisted[T any](ctx context.Context, c *client, collection request, key string, ids []string) (found []T, err error) {
	var mu sync.Mutex
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(maxRequests)
	for _, id := range ids {
		all.Go(func() error {
			item, err := fetchIfExists[T](ctx, c, collection.get(id).trusting404(), key)
			if item != nil {
				mu.Lock()
				defer mu.Unlock()
				found = append(found, *item)
			}
			return wrapIf(err, "%s %s is not listed, and may still exist", key, id)
		})
	}
	err = all.Wait()
	return found, err
}
