package group_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/cloudtest"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// applied is a group on the memory cloud, with the state that Terraform would keep.
type applied struct {
	t      *testing.T
	cloud  *cloudtest.Memory
	id     string
	spec   group.Spec
	record group.Record
	steps  []string
}

func memorySpec(image string, size int) group.Spec {
	shape := cloudtest.NewMemory().Rig().Shape
	shape.Name, shape.ImageName = "web", image
	return group.Spec{
		Size:      size,
		Shape:     shape,
		Unchecked: true,
		Policy:    rolling.Policy{MaxSurge: 1, Canary: 1, UpdateLimit: size, Interval: 10 * time.Millisecond, Timeout: time.Minute},
	}
}

// run is one apply. It saves the state as Terraform does.
func (a *applied) run(spec group.Spec, method func(*group.Operation, context.Context) error) error {
	a.t.Helper()
	op := &group.Operation{Change: group.Change{Prior: a.spec, Spec: spec, Record: a.record}, Clients: group.Clients{Cloud: a.cloud}, ID: a.id}
	op.Workspace = group.CurrentWorkspace()
	var mu sync.Mutex
	op.Events = func(e rolling.Event) {
		mu.Lock()
		defer mu.Unlock()
		if e.Type == rolling.StepStarted {
			a.steps = append(a.steps, e.Message)
		}
	}
	err := method(op, a.t.Context())
	if err == nil {
		a.spec = spec
	}
	record, unreadable := group.DecodeRecord(op.Record.Encode())
	if unreadable != nil {
		a.t.Fatal(unreadable)
	}
	a.id, a.record = op.ID, record
	return err
}

func create(op *group.Operation, ctx context.Context) error { //nolint:revive // It has the signature of a method expression.
	if err := op.FindMembers(ctx); err != nil {
		return err
	}
	return op.Create(ctx)
}

// expect checks the images of the servers in the cloud, and that a new plan is empty. It returns the servers' ids.
func (a *applied) expect(err error, images ...string) (ids []string) {
	a.t.Helper()
	servers, listErr := a.cloud.ServersNamed(a.t.Context(), a.spec.Shape.Name)
	if err = errors.Join(err, listErr); err != nil {
		a.t.Fatal(err)
	}
	var got []string
	for _, s := range servers {
		got = append(got, s.Image)
		ids = append(ids, s.ID)
	}
	if !slices.Equal(got, images) {
		a.t.Fatalf("the servers run %q, want %q", got, images)
	}
	if a.record, err = group.Refresh(a.t.Context(), group.Clients{Cloud: a.cloud}, a.id, a.spec, a.record); err != nil {
		a.t.Fatal(err)
	}
	if plan := (group.Change{Prior: a.spec, Spec: a.spec, Record: a.record}).Preview(); plan.CloudWork && len(images) > 0 {
		a.t.Fatalf("the plan is not empty: %s", plan.Summary)
	}
	return ids
}

func TestAGroupLivesOnACloudWithNoOptionalInterface(t *testing.T) {
	const v1, v2 = cloudtest.ImageV1, cloudtest.ImageV2
	t.Chdir(t.TempDir())
	a := &applied{t: t, cloud: cloudtest.NewMemory(), id: rolling.NewOwner()}
	a.expect(a.run(memorySpec(v1, 3), create), v1, v1, v1)

	a.steps = nil
	rolled := a.expect(a.run(memorySpec(v2, 3), (*group.Operation).Update), v2, v2, v2)
	slot := []string{
		"create the server", "wait for the server", "wait until healthy", "mark ready",
		"unmark", "delete the server", "wait until the server is gone", "release its addresses",
	}
	// The next slot may begin as soon as the first old server is gone.
	if len(a.steps) != 3*len(slot) || !slices.Equal(a.steps[:6], slot[:6]) {
		t.Errorf("the roll took the steps %q, want three times %q", a.steps, slot)
	}

	if err := a.run(memorySpec(cloudtest.BrokenImage, 3), (*group.Operation).Update); err == nil {
		t.Error("a broken image was rolled out")
	}
	tagged := memorySpec(v2, 3)
	tagged.Settings.Tags = []string{"blue"}
	if ids := a.expect(a.run(tagged, (*group.Operation).Update), v2, v2, v2); !slices.Equal(ids, rolled) {
		t.Errorf("a failed roll and a new tag have replaced %q with %q", rolled, ids)
	}
	if hosts, err := a.cloud.Hosts(t.Context(), cloud.Selector{Tags: []string{"blue"}}); len(hosts) != 3 {
		t.Errorf("the tag is on %v (%v)", hosts, err)
	}

	handOver := func(op *group.Operation, ctx context.Context) error { return op.HandOver(ctx, "web", true) }
	if err := a.run(tagged, handOver); err != nil {
		t.Fatal(err)
	}
	a = &applied{t: t, cloud: a.cloud, id: rolling.NewOwner()}
	for _, id := range a.expect(a.run(tagged, create), v2, v2, v2) {
		if slices.Contains(rolled, id) {
			t.Errorf("a replacement of the resource has kept %s", id)
		}
	}

	a.expect(a.run(memorySpec(v2, 1), (*group.Operation).Update), v2)
	a.expect(a.run(a.spec, (*group.Operation).Destroy))
}

// Another process's create takes a group that was handed over at once, unless the group has a beat.
func TestTheCreateOfAReplacementBeatsBeforeItsFirstStep(t *testing.T) {
	t.Chdir(t.TempDir())
	spec := memorySpec(cloudtest.ImageV1, 1)
	a := &applied{t: t, cloud: cloudtest.NewMemory(), id: rolling.NewOwner()}
	a.expect(a.run(spec, create), cloudtest.ImageV1)
	if err := a.run(spec, func(op *group.Operation, ctx context.Context) error { return op.HandOver(ctx, "web", true) }); err != nil {
		t.Fatal(err)
	}
	var atFirstStep []cloud.Anchor
	var once sync.Once
	a = &applied{t: t, cloud: a.cloud, id: rolling.NewOwner()}
	a.expect(a.run(spec, func(op *group.Operation, ctx context.Context) error {
		op.Events = func(e rolling.Event) {
			if e.Type == rolling.StepStarted {
				once.Do(func() { atFirstStep, _ = a.cloud.Anchors(ctx) })
			}
		}
		return create(op, ctx)
	}), cloudtest.ImageV1)
	if len(atFirstStep) != 1 || atFirstStep[0].Beat == "" {
		t.Errorf("at the first step the anchors are %+v, want the old member's with a beat", atFirstStep)
	}
	if anchors, err := a.cloud.Anchors(t.Context()); len(anchors) != 1 || anchors[0].Beat != "" {
		t.Errorf("at the end the anchors are %+v (%v), want one with no beat", anchors, err)
	}
}

func TestLabelsThatSteerTrafficAreProvenOnATrialMemberFirst(t *testing.T) {
	t.Chdir(t.TempDir())
	const v1 = cloudtest.ImageV1
	spec := memorySpec(v1, 2)
	spec.Cloud.LabelsSteerTraffic = true
	spec.Settings.Metadata = map[string]string{"role": "web"}
	a := &applied{t: t, cloud: cloudtest.NewMemory(), id: rolling.NewOwner()}
	built := a.expect(a.run(spec, create), v1, v1)

	a.steps = nil
	spec.Settings.Metadata = map[string]string{"role": "app"}
	if ids := a.expect(a.run(spec, (*group.Operation).Update), v1, v1); !slices.Equal(ids, built) {
		t.Errorf("a new label has replaced %q with %q", built, ids)
	}
	trial := []string{"create the server", "wait for the server", "wait until healthy", "mark ready"}
	member := []string{"mark the settings unproven", "update settings", "wait until healthy", "mark the settings proven"}
	if want := slices.Concat(trial, member, member); !slices.Equal(a.steps[:min(len(a.steps), len(want))], want) {
		t.Errorf("a new label took the steps %q, which should begin with %q", a.steps, want)
	}
}
