package e2e

import (
	"errors"
	"flag"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so one for each core is too few. -parallel still wins.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

const (
	address = "rolling_group.web"
	// patience bounds a wait for something that must happen.
	patience = 2 * time.Minute
)

// fleet is a root module with the group "web", and the cloud that it runs in.
type fleet struct {
	*harness.Fixture
	t      *testing.T
	cloud  *sandbox.Sandbox
	config set
	// extra is the rest of the module.
	extra string
}

// newFleet has an empty cloud, and has applied nothing.
func newFleet(t *testing.T, opts sandbox.Options) *fleet {
	t.Helper()
	return newFleetWith(t, harness.CLIs(t)[0], opts)
}

func newFleetWith(t *testing.T, cli harness.CLI, opts sandbox.Options) *fleet {
	t.Helper()
	cloud := harness.OpenStack(t, opts)
	return &fleet{Fixture: harness.New(t, cli, cloud.Env()...), t: t, cloud: cloud, config: defaults}
}

// running returns a fleet whose group has been created.
func running(t *testing.T, changes ...set) *fleet {
	t.Helper()
	f := newFleet(t, sandbox.Options{})
	f.apply(changes...)
	return f
}

// eachCLI runs test in parallel for Terraform and OpenTofu, on a new fleet.
func eachCLI(t *testing.T, test func(t *testing.T, f *fleet)) {
	t.Helper()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		t.Parallel()
		test(t, newFleetWith(t, cli, sandbox.Options{}))
	})
}

// neighbour is a second root module, with the same configuration and cloud and a state of its own.
func (f *fleet) neighbour() *fleet {
	f.t.Helper()
	return &fleet{Fixture: harness.New(f.t, f.CLI, f.cloud.Env()...), t: f.t, cloud: f.cloud, config: f.config}
}

// edit changes the configuration, and starts the cloud's request log and extremes over.
func (f *fleet) edit(changes ...set) {
	f.t.Helper()
	f.config = f.config.With(changes...)
	f.Write(f.config.Resource("rolling_group", "web") + f.extra)
	f.cloud.ResetRequests()
	f.cloud.ResetExtremes()
}

// apply edits, and applies with success.
func (f *fleet) apply(changes ...set) harness.Result {
	f.t.Helper()
	f.edit(changes...)
	return f.MustApply()
}

// fail edits, and expects the apply to fail with these words. For that one
// apply, the wait for a member's health is short.
func (f *fleet) fail(change set, says ...string) harness.Result {
	f.t.Helper()
	usual := f.config[timeout]
	f.edit(change, set{timeout: "1s"})
	result := f.MustFail(f.Apply(), says...)
	f.config = f.config.With(set{timeout: usual})
	f.Write(f.config.Resource("rolling_group", "web") + f.extra)
	return result
}

// refuse expects the plan of a change to fail with these words, and forgets the change.
func (f *fleet) refuse(change set, says ...string) {
	f.t.Helper()
	before := f.config
	f.edit(change)
	f.MustFail(f.Plan(), says...)
	f.wantUntouched()
	f.config = before
	f.edit()
}

// killFirstCreate kills the create of a group of one while it waits for its server, which then becomes healthy.
func (f *fleet) killFirstCreate() {
	f.t.Helper()
	stalled := f.stallBuild(1)
	f.edit(set{"size": 1})
	apply := f.Start("apply", "-auto-approve")
	slow := f.during(apply, stalled)
	f.ok(apply.SignalGroup(syscall.SIGKILL))
	<-apply.Gone()
	f.cloud.SetSick(slow, false)
}

// MustFail looks for the words in the errors alone, as the plan above them
// repeats much of the configuration.
func (f *fleet) MustFail(result harness.Result, says ...string) harness.Result {
	f.t.Helper()
	errorsOnly := result
	if result.ExitCode != 0 {
		errorsOnly.Output = strings.TrimPrefix(result.Output, result.Stdout)
	}
	f.Fixture.MustFail(errorsOnly, says...)
	return result
}

func (f *fleet) destroy() harness.Result {
	f.t.Helper()
	f.edit()
	return f.MustDestroy()
}

func (f *fleet) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// equal counts a nil slice or map as an empty one.
func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	g, w := reflect.ValueOf(got), reflect.ValueOf(want)
	if (g.Kind() == reflect.Slice || g.Kind() == reflect.Map) && g.Kind() == w.Kind() && g.Len()+w.Len() == 0 {
		return
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func pluck[T, V any](items []T, field func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = field(item)
	}
	return values
}

func sorted(words []string) []string { return slices.Sorted(slices.Values(words)) }

// member is the server that the state has in a slot.
func (f *fleet) member(slot int) sandbox.Server {
	f.t.Helper()
	m := f.State().Members[strconv.Itoa(slot)]
	for _, s := range f.cloud.Servers() {
		if s.ID == m.ID {
			return s
		}
	}
	f.t.Fatalf("the cloud has no server for slot %d: %+v", slot, m)
	return sandbox.Server{}
}

// ids are the members' server ids in the state, by slot.
func (f *fleet) ids() []string {
	f.t.Helper()
	members := f.State().Members
	ids := make([]string, len(members))
	for i := range ids {
		ids[i] = members[strconv.Itoa(i)].ID
	}
	return ids
}

// wantReplaced checks which slots have another server than before. Slots that came or went don't count.
func (f *fleet) wantReplaced(before []string, slots ...int) {
	f.t.Helper()
	var replaced []int
	for slot, id := range f.ids() {
		if slot < len(before) && id != before[slot] {
			replaced = append(replaced, slot)
		}
	}
	equal(f.t, "replaced slots", replaced, slots)
}

// wantServing checks that the cloud has these servers, by image, and no others;
// that all serve; that they are the state's members; and that no port is left over.
func (f *fleet) wantServing(images map[string]int) {
	f.t.Helper()
	got := map[string]int{}
	var ids []string
	for _, s := range f.cloud.Servers() {
		got[s.Image]++
		ids = append(ids, s.ID)
		if !s.Serving {
			f.t.Errorf("%s (%s, %s) does not serve", s.Name, s.Image, s.Status)
		}
	}
	equal(f.t, "servers by image", got, images)
	equal(f.t, "members in the state", sorted(f.ids()), sorted(ids))
	for _, p := range f.cloud.Ports() {
		if p.DeviceID == "" {
			f.t.Errorf("a port is left over: %+v", p)
		}
	}
}

// wantAll is wantServing for a whole group on one image.
func (f *fleet) wantAll(image string) {
	f.t.Helper()
	f.wantServing(map[string]int{image: f.config["size"].(int)})
}

// wantWithin checks the floor and the ceiling, at every moment since the last edit.
func (f *fleet) wantWithin(floor, ceiling int) {
	f.t.Helper()
	if fewest, most := f.cloud.Extremes(); fewest < floor || most > ceiling {
		f.t.Errorf("as few as %d served and as many as %d existed; want at least %d and at most %d", fewest, most, floor, ceiling)
	}
}

// wantUntouched checks that nothing has asked for a change since the last edit.
func (f *fleet) wantUntouched() {
	f.t.Helper()
	equal(f.t, "mutating requests", f.requests(func(r sandbox.Request) bool { return r.Mutating }), nil)
}

// wantNothingLeft checks that the cloud is empty but for what the user brought or kept.
func (f *fleet) wantNothingLeft(floatingIPs, volumes int) {
	f.t.Helper()
	equal(f.t, "servers", f.cloud.Servers(), nil)
	equal(f.t, "ports", f.cloud.Ports(), nil)
	equal(f.t, "floating IPs", len(f.cloud.FloatingIPs()), floatingIPs)
	equal(f.t, "volumes", len(f.cloud.Volumes()), volumes)
	for _, name := range sandbox.PoolNames() {
		equal(f.t, "members of pool "+name, f.cloud.PoolMembers(name), nil)
	}
}

func (f *fleet) wantWork(args ...string) {
	f.t.Helper()
	if f.PlanIsEmpty(args...) {
		f.t.Errorf("the plan %v is empty", args)
	}
}

func (f *fleet) wantSilent(result harness.Result, words ...string) {
	f.t.Helper()
	for _, word := range words {
		if result.Says(word) {
			f.t.Errorf("%q should not appear, but %s", word, result)
		}
	}
}

// unknownIDs lists the slots whose server a plan leaves open.
func unknownIDs(plan harness.SavedPlan) []string {
	unknown, _ := plan.Change(address).AfterUnknown.(map[string]any)
	members, _ := unknown["members"].(map[string]any)
	var slots []string
	for _, slot := range slices.Sorted(maps.Keys(members)) {
		if fields, _ := members[slot].(map[string]any); members[slot] == true || fields["id"] == true {
			slots = append(slots, slot)
		}
	}
	return slots
}

// lines reads a file that commands wrote in the module's directory, and removes it.
func (f *fleet) lines(name string) []string {
	f.t.Helper()
	path := filepath.Join(f.Dir, name)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	f.ok(errors.Join(err, os.Remove(path)))
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// modified is when a command last wrote a file in the module's directory.
func (f *fleet) modified(name string) time.Time {
	f.t.Helper()
	info, err := os.Stat(filepath.Join(f.Dir, name))
	f.ok(err)
	return info.ModTime()
}
