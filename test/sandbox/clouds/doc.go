// Package clouds tests what rolling_group does alike on Hetzner Cloud and on
// DigitalOcean. The real CLI runs the real provider against each cloud's
// sandbox, and the sandbox says what happened. No test asserts that something is fast.
package clouds
