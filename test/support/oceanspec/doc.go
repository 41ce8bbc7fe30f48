// Package oceanspec checks the traffic of DigitalOcean's simulator against the
// official OpenAPI specification, which is not in this repository.
//
// With the build tag samples, every sandbox of oceansim has an Auditor, in any
// package's tests. No release is built with that tag.
package oceanspec
