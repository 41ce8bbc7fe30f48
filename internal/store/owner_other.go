//go:build !unix

package store

// checkOwner leaves it to the directory's access list.
func checkOwner(string) error { return nil }
