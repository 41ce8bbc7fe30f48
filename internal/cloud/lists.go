package cloud

import (
	"slices"
	"strings"
)

// SplitList splits a mark at its commas. It gives no items for "".
func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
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

// FindEach gives the object of each id, or nil if there is none. It reads each object that the listing omits (P9).
func FindEach[T any](ids []string, listed []T, idOf func(T) string, read func(id string) (*T, error)) (found map[string]*T, err error) {
	found = map[string]*T{}
	for _, id := range ids {
		if i := slices.IndexFunc(listed, func(item T) bool { return idOf(item) == id }); i >= 0 {
			found[id] = &listed[i]
		} else if found[id], err = read(id); err != nil {
			return nil, err
		}
	}
	return found, nil
}
