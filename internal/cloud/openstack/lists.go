package openstack

import "slices"

func always[T any](T) bool { return true }

func sorted(words []string) []string { return slices.Sorted(slices.Values(words)) }
