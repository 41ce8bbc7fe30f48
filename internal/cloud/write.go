package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// This file has two ways to write so that a lost reply repeats nothing (P4).

// Write is a request that changes an object. Name tells it from the other writes to that object.
type Write struct {
	Name string
	Send func() error
}

// Converge brings an object to a wanted state, and returns the object in that state. It needs reads that show each write at once.
// Read gives nil if there is no such object. Next gets the object as just read, and returns the write that is still needed, or nil.
// The object is read again after every write, so next can also refuse another object that has taken the name (P5).
func Converge[T any](ctx context.Context, read func() (*T, error), next func(*T) (*Write, error)) (current *T, err error) {
	const mostWrites = 4
	err = Persist(ctx, IsPassing, func() (err error) {
		var last string
		var refusal error
		for range mostWrites {
			if current, err = read(); err != nil {
				return err
			}
			write, err := next(current)
			if write == nil || err != nil {
				return err
			}
			if refusal != nil && write.Name == last {
				return refusal
			}
			last = write.Name
			if refusal = write.Send(); IsPassing(refusal) {
				return refusal
			}
		}
		return cmp.Or(refusal, fmt.Errorf("%s: the request succeeds, and has no lasting effect", last))
	})
	return current, err
}

// CreateOnce repeats create while its error may pass. After an unanswered create it first calls find,
// for as long as the cloud may take to show the object, and stops if the object is there.
func CreateOnce(ctx context.Context, lag time.Duration, create func() error, find func(context.Context) (bool, error)) error {
	var unanswered bool
	var lost error
	return Persist(ctx, IsPassing, func() error {
		if !unanswered {
			err := create()
			failure, failed := errors.AsType[*RequestError](err)
			unanswered = failed && failure.Unanswered
			if failed && !unanswered && lost != nil {
				// The lost request may have taken effect late, and with it the quota or the address that this request was refused.
				if found, _ := find(ctx); found {
					return nil
				}
			}
			if !unanswered {
				return err
			}
			lost = err
		}
		// If the search itself fails, the next attempt searches again, and creates nothing.
		err := Poll(ctx, lag, find)
		if errors.Is(err, ErrTimedOut) {
			unanswered = false
			return lost
		}
		return err
	})
}
