package main

import (
	"context"
	"fmt"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/digitalocean"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/hetzner"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/incus"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack"
)

// logIn is the controller's [cloud.Logins].
func (f *controllerFlags) logIn(ctx context.Context, kind cloud.Kind) (cloud.Cloud, error) {
	userAgent := "rollingctl/" + version
	switch kind.Block() {
	case openstack.Wording.Block:
		return openstack.Connect(ctx, f.openstack, userAgent)
	case incus.Wording.Block:
		return incus.Connect(ctx, incus.Config{}, userAgent)
	case digitalocean.Wording.Block:
		return digitalocean.Connect(ctx, digitalocean.Config{}, userAgent)
	case hetzner.Wording.Block:
		return hetzner.Connect(hetzner.Config{}, userAgent)
	default:
		return nil, fmt.Errorf("it is on the cloud %q, which this release does not know; upgrade rollingctl", kind.Block())
	}
}
