package cloud

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Transport is an [http.RoundTripper] for any client of a cloud. It checks the lease before a write, limits the time
// of a request, and keeps under a rate limit. It repeats only a request that the rate limit has refused.
// A request that gets no whole reply gives a [RequestError] that is Unanswered.
type Transport struct {
	// Base defaults to [http.DefaultTransport].
	Base http.RoundTripper
	// Refill is how long the cloud takes to allow one more request. It is 0 if the cloud has no rate limit.
	// Once the header RateLimit-Remaining is down to Reserve, requests are that far apart.
	Refill  time.Duration
	Reserve int

	mu sync.Mutex
	// scarce is set while the rate limit is nearly spent. No paced request may begin before next.
	scarce bool
	next   time.Time
	// halfSpent is set while half of an hour's requests are spent. No [Routine] request may then begin before nextRoutine.
	halfSpent   bool
	nextRoutine time.Time
}

// RoundTrip returns a response whose body has been read already.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	if ctx.Value(routineKey{}) != nil {
		if err := rolling.Sleep(ctx, t.takeRoutineTurn()); err != nil {
			return nil, err
		}
	}
	deadline := time.Now().Add(OutageLimit)
	for {
		if err := rolling.Sleep(ctx, t.takeTurn(IsUrgent(ctx))); err != nil {
			return nil, err
		}
		response, err := t.send(r)
		if err != nil || t.Refill == 0 {
			return response, err
		}
		t.noteLimit(response)
		repeatable := r.Body == nil || r.Body == http.NoBody || r.GetBody != nil
		if response.StatusCode != http.StatusTooManyRequests || !repeatable || time.Now().After(deadline) {
			return response, nil
		}
		progress.Note(ctx, "waiting for the cloud's rate limit")
		if err := rolling.Sleep(ctx, max(retryAfter(response), t.Refill)); err != nil {
			return nil, err
		}
		if r.GetBody != nil {
			r = r.Clone(ctx)
			if r.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// takeTurn returns how long the request must wait. An urgent request does not wait, and delays the others.
func (t *Transport) takeTurn(urgent bool) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.scarce {
		return 0
	}
	wait := max(0, time.Until(t.next))
	t.next = time.Now().Add(wait + t.Refill)
	if urgent {
		return 0
	}
	return wait
}

// takeRoutineTurn returns how long a [Routine] request must wait. Once half of the limit is spent,
// such requests take only half of what comes back, which leaves the rest to applies and repairs.
func (t *Transport) takeRoutineTurn() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.halfSpent {
		return 0
	}
	wait := max(0, time.Until(t.nextRoutine))
	t.nextRoutine = time.Now().Add(wait + 2*t.Refill)
	return wait
}

func (t *Transport) noteLimit(response *http.Response) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if response.StatusCode == http.StatusTooManyRequests {
		t.scarce = true
		if until := time.Now().Add(retryAfter(response)); until.After(t.next) {
			t.next = until
		}
	} else if remaining, err := strconv.Atoi(response.Header.Get("RateLimit-Remaining")); err == nil {
		t.scarce = remaining <= t.Reserve
		t.halfSpent = remaining <= int(time.Hour/t.Refill)/2
	}
}

func retryAfter(response *http.Response) time.Duration {
	const mostSeconds = 60
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return time.Duration(min(seconds, mostSeconds)) * time.Second
}

func (t *Transport) send(r *http.Request) (*http.Response, error) {
	const timeout = 2 * time.Minute
	limited, cancel, err := BeginRequest(r.Context(), r.Method != http.MethodGet, timeout)
	if err != nil {
		return nil, err
	}
	defer cancel()
	var body []byte
	response, err := cmp.Or(t.Base, http.DefaultTransport).RoundTrip(r.WithContext(limited))
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	if err == nil {
		response.Body = io.NopCloser(bytes.NewReader(body))
		return response, nil
	}
	if cause := context.Cause(r.Context()); cause != nil {
		return nil, cause
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, rolling.ErrPlatform) {
		// Another attempt would meet the same certificate.
		return nil, rolling.Classify(err, rolling.ErrPlatform)
	}
	return nil, &RequestError{Request: r.Method + " " + r.URL.Path, Message: err.Error(), Unanswered: true}
}
