// Package rest reads and writes a JSON API whose replies hold each object or list under a key, and whose pages have numbers.
package rest

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// API is a cloud's way to make one request.
type API interface {
	// Send makes one attempt. A refusal and a lost reply give a [cloud.RequestError].
	Send(ctx context.Context, method, path string, body any) (Reply, error)
	// PageSize is the most items that a page may have.
	PageSize() int
	// IsLastPage takes the reply for a page, and the page's number.
	IsLastPage(answer Reply, page int) bool
}

// Reply is a JSON object whose parts are decoded only when asked for. Nothing asks for a new server's root password.
type Reply map[string]json.RawMessage

// Decode takes a reply that lacks the key for a proxy's, and never for an empty list (P9).
func Decode[T any](r Reply, key string) (decoded T, err error) {
	if err := json.Unmarshal(r[key], &decoded); err != nil {
		return decoded, &cloud.RequestError{Request: "reading " + key, Message: "the reply has nothing readable under that key", Unanswered: true}
	}
	return decoded, nil
}

// Call repeats a request that is safe to repeat, while its error may pass.
func Call(ctx context.Context, api API, method, path string, body any) (answer Reply, err error) {
	err = cloud.Persist(ctx, cloud.IsPassing, func() error {
		answer, err = api.Send(ctx, method, path, body)
		return err
	})
	return answer, err
}

// Delete succeeds for an object that is gone.
func Delete(ctx context.Context, api API, path string, body any) error {
	if _, err := Call(ctx, api, http.MethodDelete, path, body); !cloud.IsNotFound(err) {
		return err
	}
	return nil
}

// read also repeats a request whose reply cannot be decoded.
func read[T any](ctx context.Context, api API, path, key string) (decoded T, answer Reply, err error) {
	err = cloud.Persist(ctx, cloud.IsPassing, func() error {
		if answer, err = api.Send(ctx, http.MethodGet, path, nil); err == nil {
			decoded, err = Decode[T](answer, key)
		}
		return err
	})
	return decoded, answer, err
}

// Get gives nil if there is no such object.
func Get[T any](ctx context.Context, api API, path, key string) (*T, error) {
	object, _, err := read[T](ctx, api, path, key)
	if cloud.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &object, nil
}

// List reads every page. The last part of the path is the key of the items. The filter has names and values in turn.
func List[T any](ctx context.Context, api API, path string, filter ...string) (all []T, err error) {
	query := url.Values{"per_page": {strconv.Itoa(api.PageSize())}}
	for pair := range slices.Chunk(filter, 2) {
		query.Add(pair[0], pair[1])
	}
	key := path[strings.LastIndex(path, "/")+1:]
	for page := 1; ; page++ {
		query.Set("page", strconv.Itoa(page))
		items, answer, err := read[[]T](ctx, api, path+"?"+query.Encode(), key)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if len(items) == 0 || api.IsLastPage(answer, page) {
			return all, nil
		}
	}
}
