package report

import (
	"context"
	"sync"
	"time"
)

// timeLimit is the clock of one operation's limit in the timeouts block.
type timeLimit struct {
	mu    sync.Mutex
	timer *time.Timer
	// left is the time that remained when the clock last started or stopped.
	left      time.Duration
	startedAt time.Time
	stopped   bool
}

type timeLimitKey struct{}

// WithTimeLimit returns a context that ends with [ErrTimeout] once its clock has run for the limit.
func WithTimeLimit(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	clock := &timeLimit{left: limit, startedAt: time.Now()}
	clock.timer = time.AfterFunc(limit, func() { cancel(ErrTimeout) })
	return context.WithValue(ctx, timeLimitKey{}, clock), func() {
		cancel(nil)
		clock.timer.Stop()
	}
}

// SetClockStopped stops or restarts the clock of the context's time limit, if the context has a limit.
func SetClockStopped(ctx context.Context, stopped bool) {
	clock, limited := ctx.Value(timeLimitKey{}).(*timeLimit)
	if !limited {
		return
	}
	clock.mu.Lock()
	defer clock.mu.Unlock()
	switch {
	case stopped == clock.stopped:
	case stopped:
		clock.timer.Stop()
		clock.left -= time.Since(clock.startedAt)
	default:
		clock.startedAt = time.Now()
		clock.timer.Reset(clock.left)
	}
	clock.stopped = stopped
}
