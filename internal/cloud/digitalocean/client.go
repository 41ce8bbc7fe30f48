// Package digitalocean holds a rolling_group on DigitalOcean. A droplet's marks are records in its tags: see records.go.
//
// The package uses godo's requests and types, and none of its services. Those would link
// the whole API into the provider, and godo's default client repeats a create whose reply was lost.
package digitalocean

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Wording is what shared messages say of DigitalOcean.
var Wording = cloud.Wording{
	Name:               "DigitalOcean",
	Block:              "digitalocean",
	Login:              "the token, which belongs to one team",
	ImageArgument:      "image",
	NoRoom:             "DigitalOcean has no such droplet to give just now. Apply again later, or change size or region.",
	OwnerMark:          "tags, as rolling:ID",
	LabelsSteerTraffic: true,
}

const defaultEndpoint = "https://api.digitalocean.com"

// Config is the provider's digitalocean block. An empty field comes from the official provider's variable.
type Config struct{ Token, Endpoint string }

// client implements [cloud.Cloud] and [rest.API].
type client struct {
	cloud.Directory
	godo        *godo.Client
	token, team string
	lastImage   atomic.Pointer[imageReading]
	// awaited holds the members, by owner and id, whose droplets this process has asked for or waited for.
	awaited sync.Map
}

// Connect checks the token, and finds its team.
func Connect(ctx context.Context, config Config, userAgent string) (cloud.Cloud, error) {
	token := strings.TrimSpace(cmp.Or(config.Token, os.Getenv("DIGITALOCEAN_TOKEN"), os.Getenv("DIGITALOCEAN_ACCESS_TOKEN")))
	if token == "" {
		return nil, errors.New("there is no token; set DIGITALOCEAN_TOKEN, or token in the provider's digitalocean block")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the token has a space or a character that no token has; copy it again")
	}
	endpoint := strings.TrimSpace(cmp.Or(config.Endpoint, os.Getenv("DIGITALOCEAN_API_URL"), defaultEndpoint))
	base, err := url.Parse(strings.TrimSuffix(strings.TrimRight(endpoint, "/"), "/v2") + "/v2/")
	if err != nil || base.Host == "" || (base.Scheme != "https" && base.Scheme != "http") {
		return nil, errors.New("api_endpoint or DIGITALOCEAN_API_URL is not a URL; write it as https://api.digitalocean.com")
	}
	const requestsPerHour, reserve = 5000, 50
	c := &client{token: token, godo: &godo.Client{BaseURL: base, UserAgent: userAgent, HTTPClient: &http.Client{
		Transport:     &cloud.Transport{Refill: time.Hour / requestsPerHour, Reserve: reserve},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}}
	c.Directory = cloud.NewDirectory(func(ctx context.Context) ([]droplet, error) { return c.droplets(ctx) }, c.droplet)
	account, err := rest.Get[godo.Account](ctx, c, "account", "account")
	if account == nil {
		return nil, cmp.Or(err, errors.New("the endpoint has no /v2/account; check api_endpoint and DIGITALOCEAN_API_URL"))
	}
	c.team = cmp.Or(cmp.Or(account.Team, &godo.TeamInfo{}).UUID, account.UUID)
	return c, nil
}

func (*client) Wording() cloud.Wording { return Wording }

// Location has no region, as a token sees the droplets of all regions.
func (c *client) Location() cloud.Location { return cloud.Location{Project: c.team} }

func (*client) PageSize() int { return 200 }

func (*client) IsLastPage(answer rest.Reply, _ int) bool {
	links, _ := rest.Decode[godo.Links](answer, "links") // The only page may have no links.
	return links.IsLastPage()
}

// Send gives an error that quotes neither the token nor the user data.
func (c *client) Send(ctx context.Context, method, path string, body any) (answer rest.Reply, err error) {
	request, err := c.godo.NewRequest(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	if _, err = c.godo.Do(ctx, request, &answer); err == nil {
		return answer, nil
	}
	failure := &cloud.RequestError{Request: method + " " + request.URL.Path, Message: "the reply is not JSON", Unanswered: true}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapped.Err
	}
	if refusal, ok := errors.AsType[*godo.ErrorResponse](err); ok {
		create, _ := body.(godo.DropletCreateRequest)
		failure.Status = refusal.Response.StatusCode
		failure.Message = fmt.Sprintf("%d %s", failure.Status, cloud.Withhold(cloud.WithholdToken(refusal.Message, c.token), create.UserData))
		failure.Unanswered = failure.Status >= 500 || !strings.Contains(refusal.Response.Header.Get("Content-Type"), "json")
		classify(failure)
	}
	return nil, failure
}

// busy is the [cloud.RequestError.Code] of a request that must wait for another action.
const busy = "busy"

// classify goes by the text, as the API has one status and one id for most refusals.
func classify(e *cloud.RequestError) {
	switch {
	case e.Status == http.StatusTooManyRequests:
		e.Passing, e.Unanswered = true, false
	case e.Unanswered:
		// A text such as "Service Unavailable" says nothing of quota or stock.
	case e.Says("pending event", "previous actions", "at a time", "at the same time", "at once"):
		// A busy load balancer answers with 403, so this comes before the case for the token.
		e.Code, e.Cause = busy, rolling.ErrPlatform
	case e.Status == http.StatusUnauthorized, e.Status == http.StatusForbidden:
		e.Cause = rolling.ErrPlatform
		e.Message += " (check that the token is valid, and has the scopes that the guide lists)"
	case e.Says("limit"):
		e.Cause = cloud.ErrQuota
	case e.Says("not available in", "unavailable", "capacity"):
		e.Cause = cloud.ErrNoHost
	}
}

// pathOf keeps each part one segment of the path.
func pathOf(parts ...string) string { return strings.Join(cloud.Convert(parts, url.PathEscape), "/") }
