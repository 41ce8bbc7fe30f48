package openstack

import "slices"

// first returns the first item that matches, or nil.
func first[T any](items []T, match func(T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return &items[i]
	}
	return nil
}

func always[T any](T) bool { return true }

func sorted(words []string) []string { return slices.Sorted(slices.Values(words)) }
