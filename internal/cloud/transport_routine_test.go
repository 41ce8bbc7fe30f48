package cloud_test

import (
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// bucket is an API that allows 3,600 requests, of which one comes back each second.
type bucket struct {
	left, least float64
	at          time.Time
}

func (b *bucket) RoundTrip(*http.Request) (*http.Response, error) {
	b.left = min(3600, b.left+time.Since(b.at).Seconds()) - 1
	b.least = min(b.least, b.left)
	b.at = time.Now()
	header := http.Header{"Ratelimit-Remaining": {strconv.Itoa(int(b.left))}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: http.NoBody}, nil
}

func TestRoutineRequestsLeaveHalfOfTheRateLimit(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const groups, requestsPerGroup, interval = 20, 4, 30 * time.Second
		api := &bucket{left: 3600, least: 3600, at: time.Now()}
		transport := &cloud.Transport{Base: api, Refill: time.Second, Reserve: 50}
		for end := time.Now().Add(3 * time.Hour); time.Now().Before(end); {
			next := time.Now().Add(interval)
			for range groups * requestsPerGroup {
				if err := post(cloud.Routine(t.Context()), transport); err != nil {
					t.Fatal(err)
				}
			}
			time.Sleep(time.Until(next))
		}
		if api.least < 1790 {
			t.Errorf("only %.0f requests were left", api.least)
		}
		began := time.Now()
		for range 1000 {
			if err := post(t.Context(), transport); err != nil {
				t.Fatal(err)
			}
		}
		if waited := time.Since(began); waited > 0 {
			t.Errorf("other requests waited for %s", waited)
		}
	})
}
