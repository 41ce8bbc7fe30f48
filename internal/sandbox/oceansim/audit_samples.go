//go:build samples

package oceansim

import "terraform.local/rolling/terraform-provider-rolling/test/support/oceanspec"

func init() {
	newAuditor = func() (auditor, error) { return oceanspec.New() }
}
