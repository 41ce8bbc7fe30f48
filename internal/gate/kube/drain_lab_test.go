//go:build lab

package kube

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/test/support/kubelab"
)

var usual = gate.Drain{Timeout: time.Minute, GracePeriod: -1}

// fixture is a Ready node with no pods, and a connection.
type fixture struct {
	*kubelab.Lab
	t       *testing.T
	cluster *Cluster
	node    Node
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{Lab: kubelab.Open(t), t: t}
	f.cluster = mustConnect(t, Config{ConfigPath: f.Kubeconfig})
	f.AddNode(kubelab.Node{Name: f.Name("node")})
	f.node = f.find(gate.Machine{NodeName: f.Name("node")})
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) find(m gate.Machine) Node {
	f.t.Helper()
	node, err := f.cluster.Find(f.t.Context(), m)
	f.must(err)
	return node
}

func (f *fixture) add(pod kubelab.Pod) {
	pod.Node = f.node.Name
	f.AddPod(pod)
}

func (f *fixture) drain(o gate.Drain) error {
	return f.cluster.Drain(f.t.Context(), f.node, "a", o, nil)
}

// drainUntil starts a drain, and returns once it has reported a line with these words.
func (f *fixture) drainUntil(ctx context.Context, o gate.Drain, words string) <-chan error {
	f.t.Helper()
	lines, done := make(chan string, 100), make(chan error, 1)
	go func() { done <- f.cluster.Drain(ctx, f.node, "a", o, func(line string) { lines <- line }) }()
	for {
		select {
		case line := <-lines:
			if strings.Contains(line, words) {
				return done
			}
		case err := <-done:
			f.t.Fatalf("the drain ended before it said %q: %v", words, err)
		}
	}
}

func (f *fixture) wantPods(want ...string) {
	f.t.Helper()
	if got := f.Pods(f.node.Name); !slices.Equal(got, want) {
		f.t.Errorf("the node has the pods %q, want %q", got, want)
	}
}

func (f *fixture) nodeObject() *nodeObject {
	f.t.Helper()
	object, err := f.cluster.api.getNode(f.t.Context(), f.node.Name)
	f.must(err)
	return object
}

// addController makes a DaemonSet or a ReplicaSet with one pod on the node, and returns the pod's name.
func (f *fixture) addController(resource, name string, spec kubelab.Object) string {
	labels := kubelab.Object{"app": name}
	f.must(f.Do(http.MethodPost, "/apis/apps/v1/namespaces/"+f.Namespace+"/"+resource, kubelab.Object{
		"metadata": kubelab.Object{"name": name},
		"spec": kubelab.Object{
			"selector": kubelab.Object{"matchLabels": labels},
			"template": kubelab.Object{"metadata": kubelab.Object{"labels": labels}, "spec": spec},
		},
	}, nil))
	return f.awaitPod(name + "-")
}

// addDaemonSet returns the name of its pod.
func (f *fixture) addDaemonSet() string {
	spec := kubelab.PodSpec(f.node.Name)
	spec["tolerations"] = []kubelab.Object{{"operator": "Exists"}}
	return f.addController("daemonsets", "agent", spec)
}

func (f *fixture) awaitPod(prefix string) (name string) {
	f.Await("a pod "+prefix, func() bool {
		return slices.ContainsFunc(f.Pods(f.node.Name), func(pod string) bool { name = pod; return strings.HasPrefix(pod, prefix) })
	})
	return name
}

func TestLabBudgetHoldsADrainUntilItAllowsIt(t *testing.T) {
	f := newFixture(t)
	f.RunKubelet()
	f.add(kubelab.Pod{Name: "db-0", App: "db"})
	f.add(kubelab.Pod{Name: "web-0", App: "web"})
	f.AddNode(kubelab.Node{Name: f.Name("other")})
	f.AddBudget("quorum", "db", 1)

	done := f.drainUntil(t.Context(), usual, "1 pod left; "+f.Namespace+"/db-0 is held (The disruption budget quorum")
	f.wantPods("db-0")
	if !f.Cordoned(f.node.Name) || f.Terminating("db-0") {
		t.Error("a held drain must keep the cordon and spare the pod")
	}
	f.AddPod(kubelab.Pod{Name: "db-1", App: "db", Node: f.Name("other")})
	f.must(<-done)
	f.wantPods()
	if !f.Cordoned(f.node.Name) || f.Terminating("db-1") || len(f.Pods(f.Name("other"))) != 1 {
		t.Error("a drain must end cordoned, and leave other nodes' pods alone")
	}
}

func TestLabTimeOutNamesThePodsAndTheirBudgets(t *testing.T) {
	f := newFixture(t)
	for _, app := range []string{"db", "twice", "slow"} {
		f.add(kubelab.Pod{Name: app + "-0", App: app})
	}
	f.AddBudget("quorum", "db", 1)
	f.AddBudget("first", "twice", 0)
	f.AddBudget("second", "twice", 0)

	err := f.drain(gate.Drain{Timeout: 8 * time.Second, GracePeriod: -1})
	ns := f.Namespace + "/"
	wantError(t, err, f.node.Name, "timed out after 8s", "drain_timeout",
		ns+"db-0 (held by the PodDisruptionBudget "+ns+"quorum: ",
		ns+"twice-0 (held by the PodDisruptionBudget "+ns+"first and "+ns+"second: ",
		ns+"slow-0 (still terminating)")
	if !errors.Is(err, ErrDrainTimeout) || !f.Cordoned(f.node.Name) {
		t.Error("want ErrDrainTimeout, and the cordon left to the caller")
	}
}

func TestLabHeldDrainEnds(t *testing.T) {
	for name, c := range map[string]struct {
		event func(f *fixture, cancel func())
		want  string
	}{
		"with its context":        {func(_ *fixture, cancel func()) { cancel() }, "context canceled"},
		"when someone uncordons":  {func(f *fixture, _ func()) { f.SetCordoned(f.node.Name, false) }, "someone uncordoned it"},
		"when the node is gone":   {func(f *fixture, _ func()) { f.RemoveNode(f.node.Name) }, ""},
		"when the budget loosens": {func(f *fixture, _ func()) { f.SetBudget("quorum", 0) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.RunKubelet()
			f.add(kubelab.Pod{Name: "db-0", App: "db"})
			f.AddBudget("quorum", "db", 1)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			done := f.drainUntil(ctx, usual, "is held")
			c.event(f, cancel)
			select {
			case err := <-done:
				if c.want == "" {
					f.must(err)
				} else {
					wantError(t, err, c.want)
				}
			case <-time.After(time.Minute):
				t.Error("the drain goes on")
			}
		})
	}
}

func TestLabLossesNeedConsent(t *testing.T) {
	f := newFixture(t)
	f.RunKubelet()
	f.add(kubelab.Pod{Name: "bare", Unmanaged: true})
	f.add(kubelab.Pod{Name: "cache", EmptyDir: true})
	f.add(kubelab.Pod{Name: "web"})
	agent := f.addDaemonSet()

	o := usual
	wantError(t, f.drain(o), "/bare; move them, or set force = true", "/cache; move them, or set delete_emptydir_data = true")
	o.Force = true
	wantError(t, f.drain(o), "delete_emptydir_data")
	o.Force, o.DeleteEmptyDirData = false, true
	wantError(t, f.drain(o), "force")
	if f.Terminating("web") {
		t.Error("a refused drain evicted a pod")
	}
	f.wantPods(agent, "bare", "cache", "web")
	o.Force = true
	f.must(f.drain(o))
	f.wantPods(agent)
}

func TestLabSelectorAndGracePeriod(t *testing.T) {
	f := newFixture(t)
	for app, c := range map[string]struct {
		grace time.Duration
		want  int64
	}{"own": {-1, 30}, "given": {6500 * time.Millisecond, 7}} {
		f.add(kubelab.Pod{Name: app, App: app})
		f.add(kubelab.Pod{Name: "not-" + app})
		done := f.drainUntil(t.Context(), gate.Drain{GracePeriod: c.grace, PodSelector: "app=" + app}, "1 pod left")
		if got := *f.Pod(app).DeletionGracePeriodSeconds; got != c.want {
			t.Errorf("%s: the pod got %d s, want %d", app, got, c.want)
		}
		stop := f.RunKubelet()
		f.must(<-done)
		stop()
	}
	f.wantPods("not-given", "not-own")
}

func TestLabOnlyALiveKubeletIsWaitedFor(t *testing.T) {
	f := newFixture(t)
	f.add(kubelab.Pod{Name: "web"})
	wantError(t, f.drain(gate.Drain{Timeout: 8 * time.Second, GracePeriod: time.Second}), "still terminating")
	f.SetReady(f.node.Name, false)
	f.must(f.drain(usual))
	f.wantPods("web")
}

func TestLabLatePodsGoUnlessTheyAreReplacements(t *testing.T) {
	f := newFixture(t)
	first := f.addController("replicasets", "pinned", kubelab.PodSpec(f.node.Name))

	done := f.drainUntil(t.Context(), usual, "1 pod left")
	f.Await("the replacement", func() bool { return len(f.Pods(f.node.Name)) == 2 })
	f.add(kubelab.Pod{Name: "late"})
	f.RunKubelet()
	f.must(<-done)
	if left := f.Pods(f.node.Name); len(left) != 1 || left[0] == first || left[0] == "late" {
		t.Errorf("the node has %q, want only the replacement of %s", left, first)
	}
}

func TestLabEvictionSparesANewPodOfTheSameName(t *testing.T) {
	f := newFixture(t)
	f.add(kubelab.Pod{Name: "db-0"})
	old := &podObject{ObjectMeta: f.Pod("db-0")}
	f.must(f.Do(http.MethodDelete, f.Path("pods/db-0"), kubelab.Object{"gracePeriodSeconds": 0}, nil))
	f.AddPod(kubelab.Pod{Name: "db-0", Node: f.Name("other")})

	f.must(f.cluster.newDrainer(f.node, usual, nil).evict(t.Context(), old))
	if f.Terminating("db-0") {
		t.Error("the new pod was evicted")
	}
}
