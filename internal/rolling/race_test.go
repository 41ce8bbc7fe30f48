//go:build race

package rolling_test

import "runtime"

func init() {
	// The race detector makes a seed cost ten times as much.
	*seeds = 45
	// It also crashes if two threads fire a synctest bubble's timers at once, as
	// they share one context (golang/go#78156). It needs no second thread to find races.
	runtime.GOMAXPROCS(1)
}
