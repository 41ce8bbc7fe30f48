package cloud

import (
	"slices"
	"strings"
)

// SplitList splits a mark at its commas. It gives no items for "".
func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}

// JoinSet gives a mark that has each item once, in sorted order. [SplitList] reads the mark.
func JoinSet(items []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(items))), ",")
}

// ContainsAll reports whether every wanted item is in the list.
func ContainsAll(list, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(item string) bool { return !slices.Contains(list, item) })
}

// ItemAt returns the item at the index, or the zero value if there is none.
func ItemAt[T any](items []T, index int) (item T) {
	if index >= 0 && index < len(items) {
		item = items[index]
	}
	return item
}

// Filter returns the items that match, in a new list.
func Filter[T any](items []T, match func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !match(item) })
}

// First returns the first item that matches, or nil.
func First[T any](items []T, match func(T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return &items[i]
	}
	return nil
}

// Without returns the items that are not among the others, in a new list.
func Without(items, others []string) []string {
	return Filter(items, func(item string) bool { return !slices.Contains(others, item) })
}

// Convert returns the result of the function for each item. It gives nil for no items.
func Convert[T, U any](items []T, to func(T) U) (converted []U) {
	for _, item := range items {
		converted = append(converted, to(item))
	}
	return converted
}

// ConvertFound is [Convert] for an object that may not exist.
func ConvertFound[T, U any](found *T, to func(T) U) *U {
	if found == nil {
		return nil
	}
	return new(to(*found))
}

// ForEach calls do for one item after another, and stops at the first error.
func ForEach[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}

// ByID gives each item under its id.
func ByID[T any](items []T, idOf func(T) string) map[string]*T {
	byID := map[string]*T{}
	for i, item := range items {
		byID[idOf(item)] = &items[i]
	}
	return byID
}

// ReadEach reads the object of each id, and leaves out each id for which read gives nil.
func ReadEach[T any](ids []string, read func(id string) (*T, error)) (found []T, err error) {
	for _, id := range ids {
		item, err := read(id)
		if err != nil {
			return nil, err
		}
		if item != nil {
			found = append(found, *item)
		}
	}
	return found, nil
}
