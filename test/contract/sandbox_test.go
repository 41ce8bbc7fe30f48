package contract

import (
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

func TestSandbox(t *testing.T) {
	// Long enough for a test on a busy machine to act within each passing state.
	simulated, err := sandbox.Start(sandbox.Options{BuildTime: 3 * time.Second, DeleteTime: 400 * time.Millisecond, LoadBalancerBusy: 500 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(simulated.Close)
	runContract(t, target{env: simulated.Env(), image: "app-v1", failingImage: "no-boot", poll: 20 * time.Millisecond})
}
