package cloud_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

type answer struct {
	status                int
	remaining, retryAfter string
}

// script is an API that gives its answers in order, and records when each request came. Status 0 drops the connection.
type script struct {
	answers []answer
	began   time.Time
	seconds []int
	bodies  []string
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	a := s.answers[len(s.seconds)]
	s.seconds = append(s.seconds, int(time.Since(s.began).Seconds()))
	s.bodies = append(s.bodies, string(body))
	if a.status == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	header := http.Header{"Ratelimit-Remaining": {a.remaining}, "Retry-After": {a.retryAfter}}
	return &http.Response{StatusCode: a.status, Header: header, Body: http.NoBody}, nil
}

func post(ctx context.Context, transport *cloud.Transport) error {
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://127.0.0.1/servers", strings.NewReader("web"))
	response, err := transport.RoundTrip(r)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestTransportKeepsUnderTheRateLimit(t *testing.T) {
	t.Parallel()
	plenty, few := answer{status: 200, remaining: "99"}, answer{status: 200, remaining: "5"}
	for name, c := range map[string]struct {
		answers []answer
		posts   int
		seconds []int
	}{
		"plenty left":             {[]answer{plenty, plenty, plenty}, 3, []int{0, 0, 0}},
		"nearly spent, then back": {[]answer{few, few, few, plenty, plenty}, 5, []int{0, 0, 1, 2, 2}},
		"refused":                 {[]answer{{status: 429}, {status: 429, retryAfter: "7"}, plenty}, 1, []int{0, 1, 8}},
		"a failure is not resent": {[]answer{{status: 502}}, 1, []int{0}},
	} {
		synctest.Test(t, func(t *testing.T) {
			api := &script{answers: c.answers, began: time.Now()}
			transport := &cloud.Transport{Base: api, Refill: time.Second, Reserve: 10}
			for range c.posts {
				if err := post(t.Context(), transport); err != nil {
					t.Fatal(err)
				}
			}
			if !slices.Equal(api.seconds, c.seconds) || slices.Contains(api.bodies, "") {
				t.Errorf("%s: got requests at %v with %q, want them at %v", name, api.seconds, api.bodies, c.seconds)
			}
		})
	}
}

func TestTransportReportsALostReply(t *testing.T) {
	t.Parallel()
	err := post(t.Context(), &cloud.Transport{Base: &script{answers: []answer{{}}}})
	if !cloud.IsPassing(err) || !errors.Is(err, rolling.ErrPlatform) {
		t.Errorf("got %v, want the platform's passing trouble", err)
	}
}

func TestCreateOnceLooksBeforeItAsksAgain(t *testing.T) {
	t.Parallel()
	lost := &cloud.RequestError{Unanswered: true}
	for name, c := range map[string]struct {
		first error
		// The lookups fail at first, then show nothing, and show the object from the lookup shownAt on.
		failures, shownAt, creates int
	}{
		"shown late":          {first: lost, shownAt: 4, creates: 1},
		"never made":          {first: lost, shownAt: 1000, creates: 2},
		"the lookup fails":    {first: lost, failures: 2, creates: 1},
		"refused, being busy": {first: &cloud.RequestError{Passing: true}, creates: 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			var creates, lookups int
			create := func() error {
				creates++
				return cloud.ItemAt([]error{c.first}, creates-1)
			}
			err := cloud.CreateOnce(t.Context(), cloud.ListingLag, create, func(context.Context) (bool, error) {
				lookups++
				if lookups <= c.failures {
					return false, lost
				}
				return lookups >= c.shownAt, nil
			})
			if err != nil || creates != c.creates {
				t.Errorf("%s: got %d creates (%v), want %d", name, creates, err, c.creates)
			}
		})
	}
}
