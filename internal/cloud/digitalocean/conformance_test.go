package digitalocean

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/cloudtest"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/oceansim"
)

func TestDigitalOceanConforms(t *testing.T) {
	t.Parallel()
	cloudtest.Run(t, simulatorRig)
}

func simulatorRig(t *testing.T) cloudtest.Rig {
	const pageSize = 2
	sim := start(t, core.Options{PageSize: pageSize, NoRateLimit: true})
	faults := map[cloudtest.Fate]core.Fault{
		cloudtest.LoseReply: {Drop: true, AfterEffect: true},
		cloudtest.Refuse:    {Status: http.StatusForbidden},
	}
	return cloudtest.Rig{
		Cloud:      logIn(t, sim),
		Shape:      smallDroplet("app-v1"),
		PageSize:   pageSize,
		NoMetadata: true,
		OnWrite: func(decide func() cloudtest.Fate) {
			sim.Intercept(func(r core.Request) core.Fault {
				if decide == nil || !r.Mutating {
					return core.Fault{}
				}
				return faults[decide()]
			})
		},
	}
}

func account(t *testing.T, endpoint, token string) cloudtest.Account {
	connect := func(endpoint, token string) (cloud.Cloud, error) {
		return Connect(t.Context(), Config{Token: token, Endpoint: endpoint}, "test")
	}
	rig := cloudtest.Rig{Shape: smallDroplet("debian-13-x64"), NoMetadata: true, BootTimeout: 5 * time.Minute}
	return cloudtest.Account{Endpoint: endpoint, Token: token, Connect: connect, Rig: rig}
}

func TestARunOnAnAccountLeavesNothing(t *testing.T) {
	t.Parallel()
	sim := start(t, core.Options{NoRateLimit: true})
	before := sim.Objects()
	account(t, sim.Endpoint(), oceansim.Token).Run(t, "a killed create can be taken over", "every group's servers are found")
	if after := sim.Objects(); !slices.Equal(after, before) {
		t.Errorf("the team has %q, want %q", after, before)
	}
}
