// Package clouds starts the simulator of a public cloud by its name.
package clouds

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/oceansim"
)

// Kind is the simulator of one cloud.
type Kind struct {
	Dialect *core.Dialect
	Start   func(core.Options) (core.Cloud, error)
}

// Kinds holds the simulators by the names of their clouds' blocks.
var Kinds = map[string]Kind{
	"digitalocean": {oceansim.Dialect, asCloud(oceansim.Start)},
	"hetzner":      {hetznersim.Dialect, asCloud(hetznersim.Start)},
}

// Names returns the keys of Kinds, sorted.
func Names() []string { return slices.Sorted(maps.Keys(Kinds)) }

// Start brings up a sandbox of the named cloud. The caller must Close it.
func Start(name string, opts core.Options) (core.Cloud, error) {
	kind, known := Kinds[name]
	if !known {
		return nil, fmt.Errorf("no simulator is called %q; use one of %s", name, strings.Join(Names(), ", "))
	}
	return kind.Start(opts)
}

func asCloud[T core.Cloud](start func(core.Options) (T, error)) func(core.Options) (core.Cloud, error) {
	return func(opts core.Options) (core.Cloud, error) {
		cloud, err := start(opts)
		if err != nil {
			return nil, err
		}
		return cloud, nil
	}
}
