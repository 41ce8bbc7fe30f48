//go:build lab

package healing

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate/fleetlock"
	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/etcdlab"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/promlab"
)

func fetch(t *testing.T, url string) string {
	t.Helper()
	body, err := harness.Get(t.Context(), url, time.Minute)
	must(t, err)
	return body
}

func TestLabFiftyFleetLockClients(t *testing.T) {
	t.Parallel()
	const clients, rounds, slots = 50, 2, 3
	for name, url := range map[string]string{"etcd": etcdlab.Start(t).URL(), "files": "file://" + t.TempDir()} {
		t.Run(name, func(t *testing.T) {
			env := []string{"ROLLING_STORE_URL=" + url}
			var servers []*fleetlock.Client
			for range 2 {
				c := ctl.Controller(t, env, "--listen", "127.0.0.1:0", "--fleet-lock", fmt.Sprint("workers=", slots))
				client, err := fleetlock.NewClient(c.URL(t), "workers", "")
				must(t, err)
				servers = append(servers, client)
			}
			var (
				all                sync.WaitGroup
				mu                 sync.Mutex
				held, most, grants int
				// The first holders stay until every client has asked, so that the slots fill.
				asked sync.WaitGroup
			)
			count := func(change int) {
				mu.Lock()
				defer mu.Unlock()
				held, grants = held+change, grants+max(0, change)
				most = max(most, held)
			}
			asked.Add(clients)
			for i := range clients {
				id, hasAsked := fmt.Sprint("host-", i), sync.OnceFunc(asked.Done)
				all.Go(func() {
					for round := 0; round < rounds; time.Sleep(100 * time.Millisecond) {
						err := servers[i%2].Lock(t.Context(), id)
						hasAsked()
						if err == nil {
							count(1)
							asked.Wait()
							time.Sleep(10 * time.Millisecond)
							count(-1)
							round, err = round+1, servers[round%2].Unlock(t.Context(), id)
						}
						if refusal, _ := errors.AsType[*fleetlock.Error](err); err != nil && !refusal.Busy() {
							t.Error(err)
							return
						}
					}
				})
			}
			all.Wait()
			equal(t, "the most holders, and the grants", []int{most, grants}, []int{slots, clients * rounds})

			must(t, servers[0].Lock(t.Context(), "gone"))
			for _, step := range [][2]string{
				{"status", "FleetLock group workers: 1 of 3 slots held HOLDER SINCE gone 20"},
				{"unlock --id gone", "holds no slot in the group default"},
				{"unlock --group workers --id gone", "Freed the slot that gone had held"},
				{"status --json", `"fleet_lock":[]`},
			} {
				if result := ctl.Run(t, env, strings.Fields(step[0])...); !result.Says(step[1]) {
					t.Errorf("want %q from %s", step[1], result)
				}
			}
		})
	}
}

// listens reports whether the process has a listening TCP socket.
func listens(t *testing.T, p *ctl.Process) bool {
	t.Helper()
	dir := fmt.Sprint("/proc/", p.PID())
	descriptors, err := filepath.Glob(dir + "/fd/*")
	must(t, err)
	for _, table := range []string{"/net/tcp", "/net/tcp6"} {
		sockets, _ := os.ReadFile(dir + table)
		for line := range strings.Lines(string(sockets)) {
			const listening = "0A"
			if fields := strings.Fields(line); fields[3] == listening && slices.ContainsFunc(descriptors, func(fd string) bool {
				target, _ := os.Readlink(fd)
				return target == "socket:["+fields[9]+"]"
			}) {
				return true
			}
		}
	}
	return false
}

func TestLabOneControllerActsAndStopsCleanly(t *testing.T) {
	t.Parallel()
	s := newSite(t, etcdlab.Start(t))
	r := s.create(web(2))
	env := s.env()
	first := ctl.Controller(t, env, "--interval", "100ms", "--log-format", "text")
	first.Await(t, 1, "msg=leading")
	second := ctl.Controller(t, env, "--interval", "100ms", "--listen", "127.0.0.1:0")
	second.Await(t, 1, "standing by")
	url := second.URL(t)
	equal(t, "who listens", []bool{listens(t, first), listens(t, second)}, []bool{false, true})
	equal(t, "/healthz", fetch(t, url+"/healthz"), "ok")
	equal(t, "the standby's metric", strings.Contains(fetch(t, url+"/metrics"), "\nrolling_leader 0\n"), true)

	// The first stops while its new member starts, and the second finishes that member.
	s.SetLatencies(sandbox.Latencies{BuildTime: 300 * time.Millisecond})
	s.Intercept(func(sandbox.Request) sandbox.Fault {
		return sandbox.Fault{Then: func() {
			for _, server := range s.in("0") {
				s.SetSick(server.ID, true)
			}
		}}
	})
	s.ResetRequests()
	s.DeleteServer(s.member("0").ID)
	first.Await(t, 1, "wait until healthy")
	equal(t, "the standby's repairs", second.Count("repair"), 0)
	must(t, first.Stop(syscall.SIGTERM))
	first.Await(t, 1, "msg=stopped")
	s.Intercept(nil)
	second.Await(t, 1, "prove: it is not marked ready")
	s.SetSick(s.member("0").ID, false)
	second.Await(t, 1, `"msg":"repaired"`)
	ctl.Eventually(t, "the metrics have both members", func() bool { return strings.Contains(fetch(t, url+"/metrics"), `status="ready"} 2`) })
	equal(t, "servers made", s.count(createsServer), 1)
	r.mustPlanNothing()
	metrics := fetch(t, url+"/metrics")
	for _, line := range []string{
		"rolling_leader 1", `rolling_repairs_total{result="succeeded"} 1`,
		`rolling_members{id="` + r.id + `",kind="group",name="web",status="ready"} 2`,
	} {
		if !slices.Contains(strings.Split(metrics, "\n"), line) {
			t.Errorf("the metrics lack %s", line)
		}
	}

	// One that loses the lead stands for it again.
	must(t, ctl.Run(t, env, "unlock", "--controller").Err())
	second.Await(t, 1, "no longer leading")
	second.Await(t, 2, `"msg":"leading"`)
}

// It runs alone, as it would starve the others.
func TestLabAHundredGroupsOfTwenty(t *testing.T) {
	const groups, size, mostMegabytes = 100, 20, 200
	s := newSite(t, etcdlab.Start(t))
	spec := web(1)
	spec.Shape.UserData = []byte("#!/bin/sh\n" + strings.Repeat("# a script of a fair size\n", 400))
	spec.Settings.Pools = []cloud.Pool{{ID: sandbox.UnmonitoredPoolID, Port: 8080}}
	first := s.create(spec)
	// pass starts a controller for one pass, and returns its requests apart from the login.
	pass := func() int {
		s.ResetRequests()
		c := ctl.Controller(t, s.env(), "--interval", "1h")
		c.Await(t, 1, "finished a pass")
		must(t, c.Stop(syscall.SIGTERM))
		return s.count(func(r sandbox.Request) bool { return r.Service != sandbox.Identity })
	}
	forOneOfOne := pass()
	spec.Size, spec.Policy.UpdateLimit = size, size
	must(t, first.apply(t.Context(), spec))
	equal(t, "the requests for one group of 20, as for one of 1", pass(), forOneOfOne)

	// The others have no pool, which the sandbox would have to list whole for each.
	spec.Settings.Pools = nil
	// They scale by a metric, which needs the size that they have.
	var load atomic.Int64
	load.Store(size * 100)
	prometheus := promlab.Start(t, promlab.Exporter(t, func() string { return fmt.Sprintf("load{group=\"1\"} %d\nload 2000\n", load.Load()) }))
	spec.Amounts = group.Amounts{MaxSurge: rolling.Amount{Value: 1}, UpdateLimit: rolling.Amount{Value: 100, Percent: true}}
	for i := 1; i < groups; i++ {
		query := `load{group=""}`
		if i == 1 {
			query = `load{group="1"}`
		}
		source := metric.Source{URL: prometheus.URL, Query: query}
		spec.Scaling = &scaling.Policy{Min: 1, Max: 2 * size, Metrics: []scaling.Metric{{Source: source, PerMember: 100}}}
		spec.Shape.Name = fmt.Sprint("web", i)
		r := &resource{site: s, clients: first.clients, access: first.access, id: rolling.NewOwner()}
		must(t, r.operate(t.Context(), spec, (*group.Operation).Create))
	}
	requests := pass()
	equal(t, "the requests for all", requests, 1+groups*(forOneOfOne-1))

	c := ctl.Controller(t, s.env(), "--interval", "3s", "--listen", "127.0.0.1:0")
	c.Await(t, 1, "finished a pass")
	lost := s.Servers()[groups*size/2].ID
	s.DeleteServer(lost)
	c.Await(t, 1, `"msg":"repaired"`)
	load.Store((size + 5) * 100)
	c.Await(t, 1, `"msg":"scaled"`)
	equal(t, "the servers after a scale-out", len(s.Servers()), groups*size+5)
	load.Store(size * 100)
	c.Await(t, 2, `"msg":"scaled"`)
	c.AwaitPasses(t, 1)
	whole := regexp.MustCompile(`(?m)^rolling_members\{.*status="ready"\} 20$`)
	ctl.Eventually(t, "the metrics show every group whole", func() bool { return len(whole.FindAllString(fetch(t, c.URL(t)+"/metrics"), -1)) == groups })
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID()))
	must(t, err)
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1]))
	must(t, err)
	megabytes := kilobytes * 1024 / 1e6
	t.Logf("%d groups of %d: %d requests a pass, and at most %d MB resident", groups, size, requests, megabytes)
	if megabytes >= mostMegabytes {
		t.Errorf("the controller used %d MB", megabytes)
	}
}
