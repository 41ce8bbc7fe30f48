package core

import "slices"

// The functions in this file return a new list that is never nil, as JSON clients expect [] and not null.

// Each returns the result of the function for each item.
func Each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Filter returns the items to keep.
func Filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(append([]T{}, items...), func(item T) bool { return !keep(item) })
}

// Without returns the other items.
func Without[T comparable](items []T, unwanted T) []T {
	return Filter(items, func(item T) bool { return item != unwanted })
}
