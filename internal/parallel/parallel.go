// Package parallel works on many hosts or objects at once.
package parallel

import "golang.org/x/sync/errgroup"

// Each works on a bounded number of items at a time, and returns the first error once all are done.
func Each[T any](items []T, do func(T) error) error {
	const most = 64
	var all errgroup.Group
	all.SetLimit(most)
	for _, item := range items {
		all.Go(func() error { return do(item) })
	}
	return all.Wait()
}
