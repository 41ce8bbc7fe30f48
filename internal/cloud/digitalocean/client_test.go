package digitalocean

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/oceansim"
)

func TestRefusalsBlameTheRightThingAndQuoteNoSecret(t *testing.T) {
	t.Parallel()
	const script = "#!/bin/sh\nexport PASSWORD=correct-horse\n"
	sim := start(t, core.Options{NoRateLimit: true})
	r := open(t, sim, cloud.Group{Owner: ours})
	m := r.spec("a")
	m.UserData = []byte(script)
	for _, test := range []struct {
		status   int
		message  string
		cause    error
		platform bool
	}{
		{422, "creating this droplet will exceed your droplet limit", cloud.ErrQuota, true},
		{422, "Size is not available in this region.", cloud.ErrNoHost, true},
		{401, "Unable to authenticate " + oceansim.Token, rolling.ErrPlatform, true},
		{403, "The token " + oceansim.Token[:32] + " may only read", rolling.ErrPlatform, true},
		{422, "Invalid user data: " + script, nil, false},
	} {
		sim.Intercept(func(r core.Request) (fault core.Fault) {
			if isCreate(r) {
				fault = core.Fault{Status: test.status, Message: test.message}
			}
			return fault
		})
		err := r.ask(m)
		if err == nil || errors.Is(err, rolling.ErrPlatform) != test.platform || (test.cause != nil && !errors.Is(err, test.cause)) {
			t.Fatalf("%q gives %v", test.message, err)
		}
		if strings.Contains(err.Error(), oceansim.Token[:20]) || strings.Contains(err.Error(), "correct-horse") {
			t.Errorf("the error has a secret: %v", err)
		}
	}
}

func TestAnOutageIsNeitherQuotaNorStock(t *testing.T) {
	t.Parallel()
	for _, message := range []string{"503 Service Unavailable", "504 Time limit reached"} {
		failure := &cloud.RequestError{Message: message, Unanswered: true}
		classify(failure)
		expectEqual(t, "the cause of "+message, failure.Cause, nil)
	}
}

func TestAProxysAnswerIsNoVerdict(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/v2/account":
			fmt.Fprint(w, `{"account": {"uuid": "u", "team": {"uuid": "t"}}}`)
		case "/v2/droplets":
			fmt.Fprint(w, "{}")
		default:
			http.NotFound(w, r)
		}
	}))
	defer proxy.Close()
	login, err := Connect(t.Context(), Config{Token: "token\n", Endpoint: proxy.URL + "/v2/"}, "test")
	must(t, err)
	expectEqual(t, "the location", login.Location(), cloud.Location{Project: "t"})
	_, listErr := login.MarkedServers(t.Context())
	_, readErr := login.Exists(t.Context(), "1")
	if !errors.Is(listErr, rolling.ErrPlatform) || !errors.Is(readErr, rolling.ErrPlatform) {
		t.Errorf("the listing gives %v, and the read %v", listErr, readErr)
	}
}

func TestBothRateLimitsAreWaitedOut(t *testing.T) {
	t.Parallel()
	t.Run("the hour's", func(t *testing.T) {
		t.Parallel()
		sim := start(t, core.Options{})
		r := open(t, sim, cloud.Group{Owner: ours})
		sim.SetRequestsLeft(0)
		r.build("a")
		expectEqual(t, "the droplets", len(sim.Servers()), 1)
	})
	t.Run("the minute's", func(t *testing.T) {
		t.Parallel()
		var refusedAt atomic.Pointer[time.Time]
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if refusedAt.CompareAndSwap(nil, new(time.Now())) {
				w.Header().Set("Retry-After", "2")
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			if waited := time.Since(*refusedAt.Load()); waited < 2*time.Second {
				t.Errorf("the next request came after %s", waited)
			}
			fmt.Fprint(w, `{"account": {"uuid": "u"}}`)
		}))
		defer api.Close()
		_, err := Connect(t.Context(), Config{Token: "token", Endpoint: api.URL}, "test")
		must(t, err)
	})
}

func TestAtMostTenDropletsAreBuiltAtOnce(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true, BuildTime: 500 * time.Millisecond})
	r := open(t, sim, cloud.Group{Owner: ours})
	must(t, parallel.All(strings.Split("abcdefghijkl", ""), func(id string) error {
		return errors.Join(r.ask(r.spec(id)), r.AwaitBoot(t.Context(), r.spec(id)))
	}))
	expectEqual(t, "the creates", len(cloud.Filter(sim.Requests(), isCreate)), 12)
}
