// Package sweep holds the fault sweep, which tests that a rolling_group is
// resumable (P4) through the real CLI and provider binary, against the sandbox of each cloud.
//
// Each scenario, such as a surge roll, is run once cleanly to learn its mutating
// requests. On OpenStack, every one of those then gets eleven cases, each in a new cloud:
//
//	fail-before, fail-after, kill   then a rerun with the same, the old or a third configuration
//	timeout, drop                   the reply is lost, and the run must succeed by its own retries
//
// Hetzner and DigitalOcean get five scenarios, and one of the three reruns for each case:
//
//	kill                                     at the first four and the last request of each kind, and then a rerun
//	refuse                                   a 403 at the first request of each kind, and then a rerun
//	fail-before, fail-after, timeout, drop   at the same requests, and the run must succeed by its own retries
//
// A case is named like openstack/surge/POST-servers-2/kill/old: the second request to
// create a server took effect, the process group was killed before the reply,
// and the old configuration was applied. It must end with an empty plan, every
// member serving the wanted image, and nothing else in the cloud. On the way,
// floor and ceiling must hold, no run may make a server twice, finished members must stay, and so must
// stable addresses and data volumes. A kill after a create's last write is followed by an import.
//
//	ROLLING_SWEEP=all                          run every case, as make sweep does; the default is a sample
//	ROLLING_SWEEP_CLOUDS=hetzner,digitalocean  run only on those clouds; the default adds openstack
//	ROLLING_SWEEP_SEED=N                       draw another sample
//
// With several CLIs, the cases are dealt out among them. A case that fails
// prints the command that runs it alone.
package sweep
