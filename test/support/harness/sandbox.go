package harness

import (
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/clouds"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// Sandbox starts a sandbox of "hetzner" or "digitalocean", which is closed when the test ends.
// Give its Env to [New].
func Sandbox(t testing.TB, cloud string, opts core.Options) core.Cloud {
	t.Helper()
	sim, err := clouds.Start(cloud, opts)
	closeLater(t, sim, err)
	return sim
}

// OpenStack is [Sandbox] for OpenStack, whose sandbox has options and controls of its own.
func OpenStack(t testing.TB, opts sandbox.Options) *sandbox.Sandbox {
	t.Helper()
	sim, err := sandbox.Start(opts)
	closeLater(t, sim, err)
	return sim
}

func closeLater(t testing.TB, sim core.Simulator, startErr error) {
	t.Helper()
	if startErr != nil {
		t.Fatal(startErr)
	}
	t.Cleanup(sim.Close)
}
