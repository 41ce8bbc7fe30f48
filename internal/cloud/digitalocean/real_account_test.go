//go:build account

package digitalocean

import (
	"cmp"
	"os"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/cloudtest"
)

func TestARealAccountConforms(t *testing.T) {
	token := cloudtest.RealToken(t, "DIGITALOCEAN_TOKEN")
	account(t, cmp.Or(os.Getenv("DIGITALOCEAN_API_URL"), defaultEndpoint), token).Run(t)
}
