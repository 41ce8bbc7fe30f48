//go:build account

package hetzner

import (
	"cmp"
	"os"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/cloudtest"
)

func TestARealAccountConforms(t *testing.T) {
	token := cloudtest.RealToken(t, "HCLOUD_TOKEN")
	account(cmp.Or(os.Getenv("HCLOUD_ENDPOINT"), hcloud.Endpoint), token).Run(t)
}
