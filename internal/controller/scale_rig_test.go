package controller

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/cloudtest"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

const (
	v1, v2 = cloudtest.ImageV1, cloudtest.ImageV2

	// These times are a fifth of the usual ones, as each simulated second costs a look at the leases.
	tierInterval = 6 * time.Second
	tierDelay    = time.Minute
	// bootTime is how long a new member takes to become ready.
	bootTime = 18 * time.Second
	// drainTime is how long a member takes to leave.
	drainTime = 9 * time.Second
	perMember = 100
)

// slowCloud takes its time for each build, and drains before each deletion as a cloud with a load balancer does.
type slowCloud struct {
	cloud.Cloud
	build, drain time.Duration
}

type slowServers struct {
	cloud.Servers
	build, drain time.Duration
}

func (c slowCloud) Open(g *cloud.Group) cloud.Servers {
	return slowServers{c.Cloud.Open(g), c.build, c.drain}
}

func (s slowServers) AwaitBoot(ctx context.Context, spec cloud.MemberSpec) error {
	return cmp.Or(rolling.Sleep(ctx, s.build), s.Servers.AwaitBoot(ctx, spec))
}

func (s slowServers) Delete(ctx context.Context, spec cloud.MemberSpec) error {
	if err := rolling.Sleep(ctx, s.drain); err != nil {
		return err
	}
	return s.Servers.Delete(ctx, spec)
}

// throttledFleet is examined as slowly as under a cloud's rate limit. It gives the members as they were at the start.
type throttledFleet struct {
	published.Fleet
	wait time.Duration
}

func (f throttledFleet) Examine(ctx context.Context) (published.Finding, error) {
	found, err := f.Fleet.Examine(ctx)
	return found, cmp.Or(err, rolling.Sleep(ctx, f.wait))
}

// noBastion is all that a local command needs of SSH.
type noBastion struct{ host.Dialer }

func (noBastion) HasBastion() bool { return false }

func (noBastion) Bastion(ssh.Target) func(context.Context, string, string) (net.Conn, error) {
	return nil
}

// tier is a group with scaling on the cloud in memory. The controller, the applies and the store are the real ones.
type tier struct {
	actors
	t     *testing.T
	cloud slowCloud
	store *store.Store
	id    string
	// spec and record are what Terraform's state holds.
	spec   group.Spec
	record group.Record
	// log, interval and examinationTime are the next controller's.
	log             io.Writer
	interval        time.Duration
	examinationTime time.Duration
	// stopLeader ends the running controller, and waits for that.
	stopLeader func()

	mu   sync.Mutex
	load func() (float64, error)
}

func tierSpec(image string, least, most int) group.Spec {
	shape := cloudtest.NewMemory().Rig().Shape
	shape.Name, shape.ImageName = "web", image
	one := rolling.Amount{Value: 1}
	return group.Spec{
		Shape: shape, Unchecked: true, Healing: published.Healing{Enabled: true},
		Policy:  rolling.Policy{Interval: tierInterval, MinHealthy: bootTime, Timeout: 10 * time.Minute},
		Amounts: group.Amounts{MaxSurge: one, Canary: one, UpdateLimit: rolling.Amount{Value: 100, Percent: true}},
		Scaling: &scaling.Policy{
			Min: least, Max: most, Delay: tierDelay,
			Metrics: []scaling.Metric{{Source: metric.Source{Query: "load"}, PerMember: perMember}},
		},
	}
}

// withTier calls test on a fake clock, with the group created, no load, and a controller running.
func withTier(t *testing.T, spec group.Spec, test func(*tier)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, err := store.Open(t.Context(), store.Config{URL: "file://" + t.TempDir()})
		if err != nil {
			t.Fatal(err)
		}
		w := &tier{
			t: t, cloud: slowCloud{Cloud: cloudtest.NewMemory(), drain: drainTime}, store: s, id: rolling.NewOwner(),
			log: t.Output(), interval: tierInterval, stopLeader: func() {},
		}
		defer func() {
			w.stopLeader()
			w.must(s.Close())
		}()
		w.setLoad(0)
		w.must(w.operate(t.Context(), group.Change{Spec: spec}.Sized(), (*group.Operation).Create))
		w.changeLeader()
		time.Sleep(tierInterval / 2)
		test(w)
	})
}

func (w *tier) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *tier) setMetric(read func() (float64, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.load = read
}

func (w *tier) setLoad(load float64) { w.setMetric(func() (float64, error) { return load, nil }) }

// changeLeader interrupts the controller, and starts another that remembers nothing.
func (w *tier) changeLeader() {
	w.stopLeader()
	c := New(Config{
		Store: w.store, SSH: noBastion{}, Interval: w.interval, Log: slog.New(slog.NewTextHandler(w.log, nil)),
		Cloud: func(context.Context, cloud.Kind) (cloud.Cloud, error) { return w.cloud, nil },
	})
	if wait := w.examinationTime; wait > 0 {
		c.open = func(ctx context.Context, id string, entry *published.Entry) (published.Fleet, error) {
			fleet, err := c.openByKind(ctx, id, entry)
			return throttledFleet{fleet, wait}, err
		}
	}
	c.readMetric = func(source metric.Source, ctx context.Context, env ...string) (float64, error) {
		if source.Run != "" {
			return source.Read(ctx, env...)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.load()
	}
	w.stopLeader = w.startController(w.t.Context(), c)
}

// plan refreshes, and gives the change that a saved plan holds.
func (w *tier) plan(spec group.Spec) group.Change {
	w.t.Helper()
	record, err := group.Refresh(w.t.Context(), group.Clients{Cloud: w.cloud}, w.id, w.spec, w.record)
	w.must(err)
	record, err = record.Relink(w.t.Context(), published.Access{Store: w.store}, w.id)
	w.must(err)
	return group.Change{Prior: w.spec, Spec: spec, Record: record}.Sized()
}

// operate saves the state as Terraform does, unless ctx has ended, which stands for a kill.
func (w *tier) operate(ctx context.Context, change group.Change, method func(*group.Operation, context.Context) error) error {
	clients := group.Clients{Cloud: w.cloud, SSH: noBastion{}}
	op := &group.Operation{Change: change, Clients: clients, Access: published.Access{Store: w.store}, ID: w.id}
	op.Events = func(rolling.Event) {}
	err := method(op, ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err == nil {
		w.spec = change.Spec
	}
	w.record, _ = group.DecodeRecord(op.Record.Encode())
	return err
}

func (w *tier) apply(plan group.Change) error {
	return w.operate(w.t.Context(), plan, (*group.Operation).Update)
}

// applyInBackground returns a function that waits for the apply.
func (w *tier) applyInBackground(spec group.Spec) (wait func() error) {
	plan := w.plan(spec)
	return w.inBackground(func() error { return w.apply(plan) })
}

func (w *tier) inBackground(work func() error) (wait func() error) {
	var err error
	awaitEnd := w.start(func() { err = work() })
	return func() error {
		awaitEnd()
		return err
	}
}

func (w *tier) wantEmptyPlan() {
	w.t.Helper()
	if p := w.plan(w.spec).Preview(); p.CloudWork || p.StoreWork {
		w.t.Fatalf("the plan is not empty: %s", p.Summary)
	}
}

// servers are in the order of their slots.
func (w *tier) servers() []cloud.Server {
	servers, _ := w.cloud.ServersNamed(w.t.Context(), "web")
	slices.SortStableFunc(servers, func(a, b cloud.Server) int { return scaling.SizeWith(a.Marks.Slot) - scaling.SizeWith(b.Marks.Slot) })
	return servers
}

// wantServers takes the servers' images, such as "v2 v1 (v1)". Brackets stand for a server that is not ready.
func (w *tier) wantServers(want string) {
	w.t.Helper()
	var images []string
	for _, s := range w.servers() {
		if s.Marks.State == cloud.Ready {
			images = append(images, s.Image)
		} else {
			images = append(images, "("+s.Image+")")
		}
	}
	if got := strings.Join(images, " "); got != want {
		w.t.Fatalf("the servers are %q, want %q", got, want)
	}
}

func (w *tier) scale() store.Record[published.Scale] {
	w.t.Helper()
	record, err := published.Scales.Get(w.t.Context(), w.store, w.id)
	w.must(err)
	return record
}

func (w *tier) wantHistory(message string) {
	w.t.Helper()
	history, err := published.Histories.Get(w.t.Context(), w.store, w.id)
	w.must(err)
	if !slices.ContainsFunc(*history.Value, func(e published.Event) bool { return strings.Contains(e.Message, message) }) {
		w.t.Errorf("the history lacks %q: %+v", message, *history.Value)
	}
}

// growTo sets the load that needs the size, and waits until the members are ready.
func (w *tier) growTo(size float64) {
	w.setLoad(size * perMember)
	time.Sleep(bootTime + 2*tierInterval)
}

func membersFor(load float64) int { return int(math.Ceil(load / perMember)) }
