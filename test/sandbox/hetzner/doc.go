// Package hetzner tests, through a real CLI and the simulator, what only a group on Hetzner Cloud has.
// Package clouds has the tests that it shares with DigitalOcean.
package hetzner
