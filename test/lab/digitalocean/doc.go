// Package digitalocean runs DigitalOcean's own Terraform provider against the
// simulator, as a client that this project did not write.
//
// Its tests have the build tag lab because they need that provider in
// ROLLING_TEST_MIRROR, which "scripts/tool digitalocean-mirror" prints. They start no lab.
package digitalocean
