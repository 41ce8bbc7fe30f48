package group_test

import (
	"context"
	"errors"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/cloudtest"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var errOutOfReach = errors.New("out of reach")

// outOfReach is a cloud whose load balancers reach no zone.
type outOfReach struct{ cloud.Cloud }

func (outOfReach) CheckReach(context.Context, []string, []cloud.Pool) error { return errOutOfReach }

func TestANewPoolIsCheckedEvenIfNoMemberIsBuilt(t *testing.T) {
	t.Chdir(t.TempDir())
	spec := memorySpec(cloudtest.ImageV1, 1)
	a := &applied{t: t, cloud: cloudtest.NewMemory(), id: rolling.NewOwner()}
	a.expect(a.run(spec, create), cloudtest.ImageV1)
	resolve := func() error {
		change := group.Change{Prior: a.spec, Spec: spec, Record: a.record}
		_, err := change.Resolve(t.Context(), outOfReach{a.cloud}, change.Preview())
		return err
	}
	if err := resolve(); err != nil {
		t.Errorf("a plan with no change gave %v", err)
	}
	spec.Settings.Pools = []cloud.Pool{{ID: "1"}}
	if err := resolve(); !errors.Is(err, errOutOfReach) {
		t.Errorf("a plan that adds a pool gave %v", err)
	}
}
