// Package install tests what a user gets: the files of make package, and make
// install in a fresh clone. The tests link the provider again and replace dist/,
// so they have the build tag "install", which make testinstall sets.
package install
