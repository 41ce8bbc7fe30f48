package cloud

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/retry"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// writeGrace lets a write finish after an interrupt, so that the saved state knows what the write made.
const writeGrace = 5 * time.Second

// BeginRequest gives the context for one request, and checks the lease before a write.
// When ctx ends, a read stops at once, and a write has a few seconds to finish.
func BeginRequest(ctx context.Context, write bool, timeout time.Duration) (context.Context, context.CancelFunc, error) {
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	if write {
		if err := rolling.CheckLease(ctx); err != nil {
			return nil, nil, err
		}
	}
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	stopWatching := context.AfterFunc(ctx, func() {
		if write {
			_ = rolling.Sleep(limited, writeGrace)
		}
		cancel()
	})
	return limited, func() {
		stopWatching()
		cancel()
	}, nil
}

// Withhold shortens a message from the cloud, and cuts the message off where
// a secret begins. The start of a secret is enough, as the cloud may echo only a part.
func Withhold(message string, secrets ...string) string {
	const enoughToMatch, longest = 16, 600
	for _, secret := range secrets {
		if i := strings.Index(message, secret[:min(len(secret), enoughToMatch)]); secret != "" && i >= 0 {
			message = message[:i] + "(user data withheld)"
		}
	}
	if len(message) > longest {
		message = strings.ToValidUTF8(message[:longest], "") + "..."
	}
	return strings.Join(strings.Fields(message), " ")
}

// WithholdToken cuts any start of the token out of a message. Hetzner's message about its rate limit quotes the token's first half.
func WithholdToken(message, token string) string {
	const enoughToMatch = 8
	for length := len(token); length >= min(len(token), enoughToMatch) && length > 0; length-- {
		message = strings.ReplaceAll(message, token[:length], "(token withheld)")
	}
	return message
}

// Persist repeats the attempt while its error may pass: a few times, or for as long as the context waits out outages (P11).
func Persist(ctx context.Context, mayPass func(error) bool, attempt func() error) error {
	const fewAttempts = 4
	outage := NewOutage(ctx)
	attempts := 0
	return retry.Policy{Pause: 100 * time.Millisecond, MaxPause: 5 * time.Second, Jitter: 0.5}.Do(ctx, func() error {
		err := attempt()
		attempts++
		if mayPass(err) && (outage.KeepWaiting(err) || attempts < fewAttempts) {
			return retry.Again(err)
		}
		return err
	})
}

// RepeatOn repeats a request while it is refused with one of the codes. After the limit, the last refusal is the result.
func RepeatOn(ctx context.Context, limit time.Duration, request func() error, codes ...string) (err error) {
	waitErr := Poll(ctx, limit, func(context.Context) (bool, error) {
		err = request()
		return !HasCode(err, codes...), nil
	})
	if errors.Is(waitErr, ErrTimedOut) {
		return err
	}
	return cmp.Or(waitErr, err)
}
