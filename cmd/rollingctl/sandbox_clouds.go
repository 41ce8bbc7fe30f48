package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/clouds"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const openStackCloud = "openstack"

func cloudNames() []string { return append([]string{openStackCloud}, clouds.Names()...) }

// cloudsOfFlags lists the sandbox's flags that mean something only on some clouds.
var cloudsOfFlags = map[string][]string{
	"clouds-yaml":            {openStackCloud},
	"tls-ca":                 {openStackCloud},
	"token-lifetime":         {openStackCloud},
	"hosts":                  {openStackCloud},
	"quota-ports":            {openStackCloud},
	"quota-after-accept":     {openStackCloud},
	"listing-lag":            {openStackCloud},
	"read-lag":               {openStackCloud},
	"lag-only":               {openStackCloud},
	"soft-delete":            {openStackCloud},
	"max-microversion":       {openStackCloud},
	"legacy-compute":         {openStackCloud},
	"load-balancer-provider": {openStackCloud},
	"requests-left":          {"digitalocean", "hetzner"},
	"tag-lag":                {"digitalocean"},
}

// checkCloud refuses an unknown cloud, and a flag that the cloud would ignore.
func (f *sandboxFlags) checkCloud(cmd *cobra.Command) error {
	if !slices.Contains(cloudNames(), f.cloud) {
		return fmt.Errorf("--cloud must be one of %s, not %q", strings.Join(cloudNames(), ", "), f.cloud)
	}
	for _, name := range slices.Sorted(maps.Keys(cloudsOfFlags)) {
		if only := cloudsOfFlags[name]; cmd.Flags().Changed(name) && !slices.Contains(only, f.cloud) {
			return fmt.Errorf("--%s means nothing on %s; remove it, or use --cloud %s", name, f.cloud, strings.Join(only, " or "))
		}
	}
	return nil
}

func (f *sandboxFlags) dialect() *core.Dialect {
	if f.cloud == openStackCloud {
		return sandbox.Dialect
	}
	return clouds.Kinds[f.cloud].Dialect
}

func (f *sandboxFlags) start() (core.Simulator, error) {
	if f.cloud == openStackCloud {
		return sandbox.Start(f.options)
	}
	opts := f.options.Shared()
	opts.RequestsLeft = f.requestsLeft
	opts.TagLag = f.tagLag
	return clouds.Start(f.cloud, opts)
}
