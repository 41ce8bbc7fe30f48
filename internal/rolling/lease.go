package rolling

import "context"

type leaseKey struct{}

// WithLease returns a context for work that may change things only while a lease is held.
// The check returns an error once the lease's deadline has passed.
func WithLease(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, leaseKey{}, check)
}

// CheckLease must pass immediately before each write. A process that was suspended
// past its lease resumes before any timer has cancelled its context.
func CheckLease(ctx context.Context) error {
	if check, leased := ctx.Value(leaseKey{}).(func() error); leased {
		return Classify(check(), errLeaseLost)
	}
	return nil
}
