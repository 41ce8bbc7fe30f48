// Package hetzner keeps a rolling_group on Hetzner Cloud.
//
// The marks are labels. A server is its own anchor, and so are a stable slot's primary IPs and volumes.
// A project may make one request a second, so every wait shares its polls, and has a budget.
package hetzner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// Wording is what shared messages say of Hetzner Cloud.
var Wording = cloud.Wording{
	Name:          "Hetzner Cloud",
	Block:         "hetzner",
	Login:         "hetzner.token or HCLOUD_TOKEN",
	ImageArgument: "image",
	ZonesArgument: "locations",
	NoRoom: "Hetzner has no such server to give just now, or the placement group is full. " +
		"Apply again later, or change server_type, locations or placement_group_id.",
	OwnerMark:          "labels, as " + markPrefix + "owner",
	NoRemains:          true,
	UniqueNames:        true,
	PublicNetwork:      true,
	LabelsSteerTraffic: true,
}

// Config is a login. An empty field falls back to its HCLOUD_* variable.
type Config struct{ Token, Endpoint string }

// client implements [cloud.Cloud] and [rest.API].
type client struct {
	cloud.Directory
	sdk   *hcloud.Client
	token string
	// recent holds the *recentList of each listing of images, SSH keys and locations, by its request.
	recent sync.Map
}

var tokenPattern = regexp.MustCompile(`^[!-~]{64}$`)

// Connect makes no request.
func Connect(config Config, userAgent string) (cloud.Cloud, error) {
	token := strings.TrimSpace(cmp.Or(config.Token, os.Getenv("HCLOUD_TOKEN")))
	endpoint := strings.TrimSpace(cmp.Or(config.Endpoint, os.Getenv("HCLOUD_ENDPOINT"), hcloud.Endpoint))
	switch parsed, err := url.Parse(endpoint); {
	case token == "":
		return nil, errors.New("there is no token; set " + Wording.Login + " to an API token of the project that may read and write")
	case !tokenPattern.MatchString(token):
		return nil, fmt.Errorf("a token has 64 letters and digits, and this one has %d characters; check %s", len(token), Wording.Login)
	case err != nil || parsed.Host == "" || (parsed.Scheme != "https" && parsed.Scheme != "http"):
		return nil, errors.New("the endpoint is not a URL; write hetzner.endpoint or HCLOUD_ENDPOINT with its scheme, and ending in /v1")
	}
	// The reserve leaves some requests to the project's other clients.
	transport := &cloud.Transport{Refill: time.Second, Reserve: 50}
	c := &client{token: token, sdk: hcloud.NewClient(
		hcloud.WithToken(token),
		hcloud.WithEndpoint(endpoint),
		hcloud.WithApplication(userAgent, ""),
		hcloud.WithHTTPClient(&http.Client{Transport: transport}),
		// By default the client repeats a create, without looking whether the first took effect (P4).
		hcloud.WithRetryOpts(hcloud.RetryOpts{MaxRetries: 0}),
	)}
	c.Directory = cloud.NewDirectory(c.markedServers, c.server)
	return c, nil
}

func (*client) Wording() cloud.Wording { return Wording }

// Location has no project's name, as the API does not say which project a token is for.
func (c *client) Location() cloud.Location {
	return cloud.Location{Project: "of the token", Token: revision.Digest("token/1", c.token, 12)}
}

// collection is the first part of a path. Its name is also the key of a listing's reply.
type collection string

const (
	servers         collection = "servers"
	serverTypes     collection = "server_types"
	primaryIPs      collection = "primary_ips"
	volumes         collection = "volumes"
	floatingIPs     collection = "floating_ips"
	loadBalancers   collection = "load_balancers"
	images          collection = "images"
	networks        collection = "networks"
	firewalls       collection = "firewalls"
	placementGroups collection = "placement_groups"
)

// item is the key of one object in a reply.
func (c collection) item() string { return strings.TrimSuffix(string(c), "s") }

// ref names one object.
type ref struct {
	in collection
	id string
}

func (c collection) ref(id string) ref { return ref{c, id} }
func (r ref) String() string           { return string(r.in) + "/" + url.PathEscape(r.id) }

func parseRef(text string) ref {
	in, id, _ := strings.Cut(text, "/")
	return ref{collection(in), id}
}

func idText(id int64) string { return strconv.FormatInt(id, 10) }

// idNumber is 0 for a text that is no id.
func idNumber(text string) int64 {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 0 || idText(id) != text {
		return 0
	}
	return id
}

// actionsIn gives all the actions that a write has started.
func actionsIn(r rest.Reply) []schema.Action {
	all, _ := rest.Decode[[]schema.Action](r, "actions")
	next, _ := rest.Decode[[]schema.Action](r, "next_actions")
	if first, _ := rest.Decode[*schema.Action](r, "action"); first != nil {
		all = append(all, *first)
	}
	return append(all, next...)
}

// Send takes a body that is nil or one of the client's request structs.
func (c *client) Send(ctx context.Context, method, path string, body any) (answer rest.Reply, err error) {
	var content io.Reader
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		content = bytes.NewReader(encoded)
	}
	request, err := c.sdk.NewRequest(ctx, method, "/"+path, content)
	if err != nil {
		return nil, err
	}
	var raw bytes.Buffer
	response, err := c.sdk.Do(request, &raw)
	if err == nil && raw.Len() > 0 {
		err = json.Unmarshal(raw.Bytes(), &answer)
	}
	if err != nil {
		create, _ := body.(schema.ServerCreateRequest)
		return nil, c.translate(method+" "+request.URL.Path, response, err, create.UserData)
	}
	return answer, nil
}

func (*client) PageSize() int { return 50 }

func (*client) IsLastPage(answer rest.Reply, page int) bool {
	meta, _ := rest.Decode[schema.Meta](answer, "meta")
	return meta.Pagination == nil || meta.Pagination.NextPage <= page
}

// get gives nil if there is no such object.
func get[T any](ctx context.Context, c *client, r ref) (*T, error) {
	if idNumber(r.id) == 0 {
		return nil, nil
	}
	return rest.Get[T](ctx, c, r.String(), r.in.item())
}

func list[T any](ctx context.Context, c *client, in collection, filter ...string) ([]T, error) {
	return rest.List[T](ctx, c, string(in), filter...)
}

type recentList[T any] struct {
	mu     sync.Mutex
	items  []T
	readAt time.Time
}

// listRecent is [list] for what several steps ask for at once. It asks again unless a recent listing found something that matches.
func listRecent[T any](ctx context.Context, c *client, match func(T) bool, in collection, filter ...string) (_ []T, err error) {
	maxAge := time.Minute
	if in == images {
		maxAge = 5 * time.Second
	}
	stored, _ := c.recent.LoadOrStore(fmt.Sprint(in, filter), &recentList[T]{})
	last := stored.(*recentList[T])
	last.mu.Lock()
	defer last.mu.Unlock()
	if time.Since(last.readAt) > maxAge || len(cloud.Filter(last.items, match)) == 0 {
		last.items, err = list[T](ctx, c, in, filter...)
		last.readAt = time.Now()
	}
	return cloud.Filter(last.items, match), err
}
