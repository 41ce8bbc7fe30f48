//go:build race

package rolling_test

// The race detector makes a seed cost ten times as much.
func init() { *seeds = 45 }
