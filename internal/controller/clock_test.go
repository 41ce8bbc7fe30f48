package controller

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// actors keeps a test and its controllers and applies from waking at the same instant of the fake clock, at which
// their order would be left to the scheduler. All of them wait for whole milliseconds, and each has its own offset from those.
type actors struct{ started atomic.Int64 }

// start runs an actor at the caller's offset, and moves the caller to a new offset, about 50ms later.
// So after a sleep of one interval, the caller sees the result of a new controller's second pass.
func (a *actors) start(actor func()) (wait func()) {
	var running sync.WaitGroup
	running.Go(actor)
	offset := time.Duration(a.started.Add(1))
	time.Sleep(time.Until(time.Now().Truncate(time.Millisecond).Add(50*time.Millisecond + offset)))
	return running.Wait
}

// startController returns a function that interrupts the controller, and waits for its end.
func (a *actors) startController(ctx context.Context, c *Controller) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	wait := a.start(func() { c.Run(ctx) })
	return func() {
		cancel()
		wait()
	}
}

// killedAfter is the context of an apply that is killed between two of its steps.
func killedAfter(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, d+time.Millisecond/2)
}
