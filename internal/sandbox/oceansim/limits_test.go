package oceansim

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

func TestRateLimits(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, path string
		left       int
		// admitted requests pass at once. The next passes after wait.
		admitted   int
		wait       time.Duration
		retryAfter string
	}{
		{"a minute", "/v2/droplets", 5000, 250, time.Minute, "60"},
		{"an hour, nearly spent", "/v2/droplets", 3, 3, 720 * time.Millisecond, ""},
		{"listings of keys", "/v2/account/keys", 5000, 10, time.Minute, ""},
	} {
		l, now, header := newLimits(), seeded, http.Header{}
		l.hour.leave(c.left, now)
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, c.path, nil)
		admitted := 0
		for l.admit(r, header, now, false) {
			admitted++
		}
		if admitted != c.admitted || header.Get("Retry-After") != c.retryAfter || header.Get("Ratelimit-Remaining") != strconv.Itoa(c.left-admitted) {
			t.Errorf("%s: admitted %d, and then answered %v", c.name, admitted, header)
		}
		if l.admit(r, header, now.Add(c.wait-1), false) || !l.admit(r, header, now.Add(c.wait), false) {
			t.Errorf("%s: the wait is not %s", c.name, c.wait)
		}
	}
}

func TestTheClientSeesTheRateLimit(t *testing.T) {
	t.Parallel()
	f := start(t, core.Options{RequestsLeft: 1})
	_, response, err := f.do.Account.Get(t.Context())
	must(err)
	f.expect(response.Limit == 5000 && response.Remaining < 1000 && time.Until(response.Reset.Time) < time.Second, "the rate is %v", response.Rate)
	for err == nil {
		_, _, err = f.do.Account.Get(t.Context())
	}
	f.refused(err, http.StatusTooManyRequests, "rate limit")
}
