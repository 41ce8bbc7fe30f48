package hetzner

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/cloudtest"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(endpoint, token string) (cloud.Cloud, error) {
	return Connect(Config{Token: token, Endpoint: endpoint}, "test")
}

func simulate(t *testing.T, options core.Options) (*hetznersim.Sandbox, cloud.Cloud) {
	t.Helper()
	sim, err := hetznersim.Start(options)
	must(t, err)
	t.Cleanup(sim.Close)
	login, err := connect(sim.Endpoint(), hetznersim.Token)
	must(t, err)
	return sim, login
}

func plainShape() cloud.Shape {
	return cloud.Shape{ImageName: "debian-13", FlavorName: "cx23", Zones: []string{"fsn1"}, Networks: []cloud.Network{{ID: Public}}}
}

func TestHetznerConforms(t *testing.T) {
	t.Parallel()
	cloudtest.Run(t, func(t *testing.T) cloudtest.Rig {
		const pageSize = 2
		sim, login := simulate(t, core.Options{
			PageSize: pageSize, NoRateLimit: true, BuildTime: 20 * time.Millisecond, DeleteTime: 20 * time.Millisecond,
		})
		faults := map[cloudtest.Fate]core.Fault{
			cloudtest.LoseReply: {Drop: true, AfterEffect: true},
			cloudtest.Refuse:    {Status: http.StatusForbidden},
		}
		shape := plainShape()
		shape.Networks = append(shape.Networks, cloud.Network{ID: "1"})
		return cloudtest.Rig{Cloud: login, Shape: shape, PageSize: pageSize, NoTags: true, OnWrite: func(decide func() cloudtest.Fate) {
			sim.Intercept(func(r core.Request) core.Fault {
				if decide == nil || !r.Mutating {
					return core.Fault{}
				}
				return faults[decide()]
			})
		}}
	})
}

func account(endpoint, token string) cloudtest.Account {
	rig := cloudtest.Rig{Shape: plainShape(), NoTags: true, BootTimeout: 5 * time.Minute}
	return cloudtest.Account{Endpoint: endpoint, Token: token, Connect: connect, Rig: rig}
}

func TestARunOnAnAccountLeavesNothing(t *testing.T) {
	t.Parallel()
	sim, _ := simulate(t, core.Options{NoRateLimit: true})
	before := sim.Objects()
	account(sim.Endpoint(), hetznersim.Token).Run(t,
		"a lost reply makes no duplicate", "a half-made member is listed", "every group's servers are found")
	if after := sim.Objects(); !slices.Equal(after, before) {
		t.Errorf("the project has %q, want %q", after, before)
	}
}
