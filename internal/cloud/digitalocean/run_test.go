package digitalocean

import (
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/oceansim"
)

const (
	ours   = "5f0c6a1e9b7d42c38a10"
	theirs = "bbbbbbbbbbbbbbbbbbbb"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectEqual(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\ngot  %+v\nwant %+v", what, got, want)
	}
}

func expectError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want an error with %q", err, says)
	}
}

func start(t *testing.T, options core.Options) *oceansim.Sandbox {
	t.Helper()
	sim, err := oceansim.Start(options)
	must(t, err)
	t.Cleanup(sim.Close)
	return sim
}

func logIn(t *testing.T, sim *oceansim.Sandbox) cloud.Cloud {
	t.Helper()
	login, err := Connect(t.Context(), Config{Token: oceansim.Token, Endpoint: sim.Endpoint()}, "test")
	must(t, err)
	return login
}

func smallDroplet(image string) (shape cloud.Shape) {
	Options{Image: image, Size: "s-1vcpu-1gb", Region: "fra1"}.Apply(&shape)
	return shape
}

// run is one process's access to a group. A new run has a new login, and knows nothing of earlier runs.
type run struct {
	*group
	t        *testing.T
	template cloud.Template
}

func open(t *testing.T, sim *oceansim.Sandbox, config cloud.Group) *run {
	t.Helper()
	config.Name, config.BootTimeout = "web", time.Minute
	config.ShapeOf = func(string) (cloud.Shape, bool) { return cloud.Shape{}, false }
	config.Warn = func(summary, detail string) { t.Errorf("unexpected notice: %s: %s", summary, detail) }
	login := logIn(t, sim)
	r := &run{group: login.Open(&config).(*group), t: t, template: cloud.Template{Shape: smallDroplet("app-v1")}}
	r.Listing().ShortestPause = 20 * time.Millisecond
	var err error
	r.template.Resolved, err = login.Resolve(t.Context(), r.template.Shape, "")
	must(t, err)
	must(t, r.Listing().Reload(t.Context()))
	return r
}

func (r *run) spec(id string) cloud.MemberSpec {
	return cloud.MemberSpec{
		ID: id, Name: "web-0", Slot: "0", Revision: "r1",
		Template: r.template, Settings: r.Settings, Identities: []cloud.Identities{r.Identities},
	}
}

// ask requests the member's droplet, and does not wait for it.
func (r *run) ask(m cloud.MemberSpec) (err error) {
	if err := r.CreatePorts(r.t.Context(), m); err != nil {
		return err
	}
	if m.VolumeIDs, err = r.PrepareVolumes(r.t.Context(), m); err != nil {
		return err
	}
	return r.Create(r.t.Context(), m, cloud.Marks{
		Owner: r.Owner, Group: "web", Slot: m.Slot, Member: m.ID, Revision: m.Revision, State: cloud.Starting,
		Pools: m.Settings.Pools, LabelFingerprints: m.Settings.Fingerprints(),
	})
}

func (r *run) build(id string) cloud.MemberSpec {
	r.t.Helper()
	m := r.spec(id)
	must(r.t, r.ask(m))
	must(r.t, r.AwaitBoot(r.t.Context(), m))
	must(r.t, r.SetMarks(r.t.Context(), m, func(marks *cloud.Marks) { marks.State, marks.ReadyAt = cloud.Ready, time.Now() }))
	return m
}

func (r *run) remove(id string) error {
	ctx, m := r.t.Context(), r.spec(id)
	return cloud.ForEach([]func() error{
		func() error { return r.SetMarks(ctx, m, func(marks *cloud.Marks) { marks.State = cloud.Leaving }) },
		func() error { return r.Delete(ctx, m) },
		func() error { return r.AwaitDeletion(ctx, m) },
		func() error { return r.Release(ctx, m, "") },
	}, func(step func() error) error { return step() })
}

// destroy removes the members, and then what is idle, as the group's driver does.
func (r *run) destroy() {
	r.t.Helper()
	for _, m := range r.Members() {
		must(r.t, r.remove(m.ID))
	}
	must(r.t, r.DeleteIdle(r.t.Context(), nil))
}

// killedAt refuses the nth write of the work, and every later one. It reports whether the work had an nth write.
func killedAt(sim *oceansim.Sandbox, nth int, work func()) bool {
	var writes atomic.Int64
	sim.Intercept(func(r core.Request) core.Fault {
		if r.Mutating && writes.Add(1) >= int64(nth) {
			return core.Fault{Status: http.StatusForbidden}
		}
		return core.Fault{}
	})
	defer sim.Intercept(nil)
	work()
	return writes.Load() >= int64(nth)
}
