//go:build lab

package e2e

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/kubelab"
	"terraform.local/rolling/terraform-provider-rolling/test/support/lockserver"
)

// workers is a group whose servers join the Kubernetes lab.
type workers struct {
	*fleet
	lab *kubelab.Lab
}

// newWorkers has applied nothing. Join says which node a new server registers, if any.
func newWorkers(t *testing.T, join func(sandbox.Server) kubelab.Node) workers {
	t.Helper()
	w := workers{takingTurns(t), kubelab.Open(t)}
	w.extra = "provider \"rolling\" {\n" + w.lab.Block() + "}\n"
	w.config = w.config.With(set{"name": w.lab.Name("web"), "kubernetes.drain_timeout": "2m", "health.interval": "200ms"})
	w.onBuild(func(_ int, s sandbox.Server) {
		if node := join(s); node.Name != "" {
			w.lab.AddNode(node)
		}
	})
	return w
}

// byID is how a cloud's kubelets register.
func byID(s sandbox.Server) kubelab.Node {
	return kubelab.Node{Name: s.Name, ProviderID: "openstack:///" + s.ID}
}

// protect puts a pod on a slot's node, under a budget that lets it go nowhere. It returns the node.
func (w workers) protect(slot int) string {
	node := w.member(slot).Name
	w.lab.AddPod(kubelab.Pod{Name: "db", Node: node, App: "db"})
	w.lab.AddBudget("db", "db", 1)
	w.lab.RunKubelet()
	return node
}

const heldByBudget = "/db is held"

func TestLabDrainWaitsForADisruptionBudget(t *testing.T) {
	w := newWorkers(t, byID)
	w.apply(set{"size": 1})
	node, before := w.protect(0), w.ids()
	w.edit(deleteFirst, set{image: "app-v2", "kubernetes.drain_timeout": "8s"})
	w.MustFail(w.Apply(), "timed out after 8s", "held by the PodDisruptionBudget "+w.lab.Namespace+"/db", "raise drain_timeout")
	equal(t, "cordoned after a time-out", w.lab.Cordoned(node), false)
	w.wantReplaced(before)
	w.wantBuilt(0)

	w.edit(set{"rollout": nil, "kubernetes.drain_timeout": "2m"})
	apply := w.startUntil(heldByBudget)
	equal(t, "cordoned", w.lab.Cordoned(node), true)
	equal(t, "servers deleted", w.requests(deletesServer), nil)
	w.lab.SetBudget("db", 0)
	w.MustSucceed(w.Wait(apply))
	w.wantAll("app-v2")
	equal(t, "pods", w.lab.Pods(node), nil)
	equal(t, "the old node is kept, cordoned", w.lab.Cordoned(node), true)
	w.MustPlanNothing()
}

func TestLabRollWaitsForEachNewNode(t *testing.T) {
	joined := make(chan string, 8)
	w := newWorkers(t, func(s sandbox.Server) kubelab.Node {
		if s.Image == "app-v2" {
			joined <- s.Name + ".cluster"
		}
		// Its ids say that it is another machine, as on bare metal.
		return kubelab.Node{Name: s.Name + ".cluster", SystemUUID: "0" + s.ID, NotReady: s.Image == "app-v2"}
	})
	w.apply(set{"kubernetes.node_name": "{name}.cluster", "kubernetes.delete_node": true})
	old := []string{w.member(0).Name + ".cluster", w.member(1).Name + ".cluster"}
	for slot, node := range old {
		w.lab.AddPod(kubelab.Pod{Name: fmt.Sprint("app", slot), Node: node})
	}
	w.lab.RunKubelet()
	from := len(w.Events())
	w.edit(set{image: "app-v2"})
	apply := w.Start("apply", "-auto-approve")
	for slot, node := range old {
		next := w.during(apply, joined)
		w.await(apply, func() bool { return len(w.said(from, "wait until healthy")) > slot })
		// Time for a roll that ignored the node to go wrong.
		time.Sleep(time.Second)
		equal(t, "pods while the new node is not Ready", w.lab.Pods(node), []string{fmt.Sprint("app", slot)})
		equal(t, "cordoned", w.lab.Cordoned(node), false)
		w.lab.SetReady(next, true)
	}
	w.MustSucceed(w.Wait(apply))
	w.wantAll("app-v2")
	for _, node := range old {
		equal(t, "drains of "+node, len(w.said(from, "draining "+node)), 1)
		equal(t, "whether "+node+" exists", w.lab.Exists(node), false)
	}
	last := w.member(0).Name + ".cluster"
	w.destroy()
	equal(t, "whether a node outlasts the destroy", w.lab.Exists(last), false)
}

func TestLabDrainOptions(t *testing.T) {
	w := newWorkers(t, byID)
	w.apply(deleteFirst, set{"size": 1})
	node := w.member(0).Name
	w.lab.AddPod(kubelab.Pod{Name: "bare", Node: node, Unmanaged: true})
	w.lab.AddPod(kubelab.Pod{Name: "cache", Node: node, EmptyDir: true})
	w.lab.AddPod(kubelab.Pod{Name: "spared", Node: node, App: "spared"})
	w.edit(set{image: "app-v2"})
	w.MustFail(w.Apply(), "/bare; move them, or set force = true", "/cache; move them, or set delete_emptydir_data = true")
	equal(t, "cordoned", w.lab.Cordoned(node), false)

	w.edit(set{
		"kubernetes.force": true, "kubernetes.delete_emptydir_data": true, "kubernetes.pod_selector": "app!=spared", "kubernetes.grace_period": "77s",
	})
	apply := w.startUntil("2 pods left")
	for _, name := range []string{"bare", "cache"} {
		equal(t, "the grace period of "+name, w.lab.Pod(name).DeletionGracePeriodSeconds, new(int64(77)))
	}
	equal(t, "whether the spared pod is evicted", w.lab.Terminating("spared"), false)
	w.lab.RunKubelet()
	w.MustSucceed(w.Wait(apply))
	w.wantAll("app-v2")
}

func TestLabStableMemberComesBackAsTheSameNode(t *testing.T) {
	var once sync.Once
	w := newWorkers(t, func(s sandbox.Server) (node kubelab.Node) {
		once.Do(func() { node = kubelab.Node{Name: s.Name, BootID: "first"} })
		return node
	})
	node := w.lab.Name("web-0")
	w.apply(set{"size": 1, "stable_identity": true, "kubernetes.node_name": w.lab.Name("web-{slot}")})
	w.edit(set{image: "app-v2"})
	apply := w.startUntil("wait until healthy")
	// The node is still Ready on the word of the server that is gone.
	time.Sleep(2 * time.Second)
	equal(t, "cordoned until the new kubelet reports", w.lab.Cordoned(node), true)
	w.lab.SetBootID(node, "second")
	w.MustSucceed(w.Wait(apply))
	equal(t, "cordoned", w.lab.Cordoned(node), false)
	w.wantAll("app-v2")
}

func TestLabNodeThatIsNotReadyUsesUpTheBudget(t *testing.T) {
	w := newWorkers(t, byID)
	w.apply(deleteFirst)
	w.apply(set{"member_triggers": dict{"0": "first"}})
	before := w.ids()
	w.lab.SetReady(w.member(1).Name, false)
	w.fail(set{"member_triggers": dict{"0": "again"}}, "blocked", w.member(1).Name, "KubeletNotReady")
	w.wantReplaced(before)
	equal(t, "cordoned", w.lab.Cordoned(w.member(0).Name), false)
}

func TestLabDrainAfterASignal(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		signal syscall.Signal
		next   set
	}{
		"kill, old":       {syscall.SIGKILL, set{image: "app-v1"}},
		"kill, third":     {syscall.SIGKILL, set{"user_data": "#!/bin/sh\n"}},
		"interrupt, same": {syscall.SIGINT, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkers(t, byID)
			lock := lockserver.Start(t, lockserver.Poseidon, 1)
			w.apply(deleteFirst, set{"size": 1, lockURL: lock.URL})
			node := w.protect(0)
			w.edit(set{image: "app-v2"})
			w.end(w.startUntil(heldByBudget), c.signal)
			equal(t, "cordoned", w.lab.Cordoned(node), c.signal == syscall.SIGKILL)
			equal(t, "locked", len(lock.Holders()) == 1, c.signal == syscall.SIGKILL)

			w.lab.SetBudget("db", 0)
			w.edit(c.next)
			w.wantWork()
			w.MustApply()
			equal(t, "the member's node is cordoned", w.lab.Cordoned(w.member(0).Name), false)
			equal(t, "holders", lock.Holders(), nil)
			w.MustPlanNothing()
		})
	}
}

func TestLabNodeIsDeletedAfterAKill(t *testing.T) {
	w := newWorkers(t, byID)
	w.apply(set{"size": 1, "kubernetes.delete_node": true})
	old := w.member(0)
	w.cloud.SetLatencies(sandbox.Latencies{DeleteTime: time.Hour})
	w.edit(set{image: "app-v2"})
	w.end(w.startUntil("delete the server"), syscall.SIGKILL)
	w.cloud.SetLatencies(sandbox.Latencies{})
	w.cloud.DeleteServer(old.ID)
	w.MustApply()
	w.wantAll("app-v2")
	equal(t, "whether the old node exists", w.lab.Exists(old.Name), false)
}

func TestLabDestroyWithTheClusterGone(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"no answer": `host = "URL"`, "no kubeconfig": `config_path = "gone"`} {
		t.Run(name, func(t *testing.T) {
			w := newWorkers(t, byID)
			w.apply()
			gone := httptest.NewServer(nil)
			gone.Close()
			w.extra = "provider \"rolling\" {\nkubernetes {\n" + strings.Replace(settings, "URL", gone.URL, 1) + "\n}\n}\n"
			w.MustSucceed(w.destroy(), "may be left")
			w.wantNothingLeft(0, 0)
		})
	}
}
