//go:build lab

package healing

import (
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/controller"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate/fleetlock"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/etcdlab"
)

// each runs the tests in parallel, on a site apiece and one etcd.
func each(t *testing.T, tests map[string]func(*testing.T, *site)) {
	t.Parallel()
	etcd := etcdlab.Start(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, etcd))
		})
	}
}

// impatient gives a member that fails its probes only a moment, and so suits a group that exists already.
func (r *resource) impatient(changes ...func(*group.Spec)) *resource {
	spec := r.spec
	spec.Policy.Timeout = 2 * time.Second
	for _, change := range changes {
		change(&spec)
	}
	must(r.t, r.apply(r.t.Context(), spec))
	r.ResetRequests()
	r.ResetExtremes()
	return r
}

func TestLabRepairs(t *testing.T) {
	each(t, map[string]func(*testing.T, *site){
		"a dead server and a lost one": func(t *testing.T, s *site) {
			spec := web(4)
			spec.Settings = cloud.Settings{Tags: []string{"web"}, SecurityGroups: []string{"web"}, Pools: []cloud.Pool{{ID: sandbox.WebPoolID, Port: 8080}}}
			spec.Shape.FloatingIP, spec.Identities.Triggers = &cloud.FloatingIP{Pool: "public"}, map[string]string{"1": "INC-42"}
			r := s.create(spec)
			dead, lost := s.member("0").ID, s.member("1").ID
			s.crash(dead)
			s.DeleteServer(lost)
			s.control().Await(t, 1, "msg=repaired")
			s.awaitWhole(4, dead, lost)
			equal(t, "pool members and floating IPs", []int{len(s.PoolMembers("web")), len(s.FloatingIPs())}, []int{4, 4})
			r.mustPlanNothing()
		},
		"a stable slot keeps what is its own": func(t *testing.T, s *site) {
			spec := web(2)
			spec.Shape.Stable, spec.Shape.DataVolumes, spec.Identities.VolumeIDs = true, []cloud.DataVolume{{Size: 1}}, make([][]string, 1)
			spec.Policy.StableSlots, spec.Policy.MaxSurge, spec.Policy.MaxUnavailable = true, 0, 1
			r := s.create(spec)
			old := s.member("1")
			s.DeleteServer(old.ID)
			s.control().Await(t, 1, "msg=repaired")
			heir := s.member("1")
			equal(t, "its identity", []any{heir.Name, heir.Addresses, heir.Volumes}, []any{old.Name, old.Addresses, old.Volumes})
			r.mustPlanNothing()
		},
		"unhealthy members go within the budget, after their hooks": func(t *testing.T, s *site) {
			r := s.create(web(5)).impatient(func(spec *group.Spec) {
				spec.Hooks = []hook.Hook{{When: hook.BeforeStop, Run: "exit 7", Timeout: time.Minute}}
			})
			a, b := s.member("1").ID, s.member("3").ID
			s.SetSick(a, true)
			s.SetSick(b, true)
			c := s.control()
			s.awaitWhole(5, a, b)
			fewest, most := s.Extremes()
			equal(t, "the fewest serving and the most servers", []int{fewest, most}, []int{3, 6})
			c.Await(t, 2, "exit status 7; carrying on")
			r.mustPlanNothing()
		},
		"members that all fail go in exchange for proven ones": func(t *testing.T, s *site) {
			r := s.create(web(2)).impatient()
			a, b := s.member("0").ID, s.member("1").ID
			s.SetSick(a, true)
			s.SetSick(b, true)
			s.control().Await(t, 1, "most members look sick")
			s.awaitWhole(2, a, b)
			r.mustPlanNothing()
		},
		"a group that a failed repair has emptied is refilled by the next leader": func(t *testing.T, s *site) {
			s.create(web(1))
			s.DeleteServer(s.member("0").ID)
			mend := s.Inject("method=POST path=/servers$ status=403")
			first := s.control()
			first.Await(t, 1, "the repair failed")
			first.stop()
			equal(t, "servers and ports", len(s.Servers())+len(s.Ports()), 0)
			mend()
			s.control()
			s.awaitWhole(1)
		},
		"a member that recovers in time stays": func(t *testing.T, s *site) {
			s.create(web(3))
			s.ResetRequests()
			s.SetSick(s.member("0").ID, true)
			c := s.control()
			c.Await(t, 1, "a member fails its check")
			c.AwaitPasses(t, 10)
			equal(t, "changes", s.count(mutates), 0)
		},
		"an unhealthy member waits for a window, and an empty slot does not": func(t *testing.T, s *site) {
			later := rolling.Window{Days: []time.Weekday{time.Now().UTC().AddDate(0, 0, 3).Weekday()}, Length: time.Hour, Zone: time.UTC}
			s.create(web(4)).impatient(func(spec *group.Spec) {
				// A run probes a ready member only once.
				spec.Policy.Windows, spec.Policy.WatchInterval = rolling.Windows{later}, time.Hour
			})
			s.SetSick(s.member("0").ID, true)
			c := s.control()
			c.Await(t, 1, "no maintenance window is open")
			s.DeleteServer(s.member("1").ID)
			ctl.Eventually(t, "the slot is refilled", func() bool { return slices.ContainsFunc(s.in("1"), isReady) })
			c.AwaitPasses(t, 5)
			equal(t, "servers made and deleted", []int{s.count(createsServer), s.count(deletesServer)}, []int{1, 0})

			// Nor does a server of which both the cloud and the check say that it is down.
			dead := s.member("2").ID
			s.crash(dead)
			ctl.Eventually(t, "the dead server is replaced", func() bool {
				return slices.ContainsFunc(s.in("2"), func(server sandbox.Server) bool { return server.ID != dead && isReady(server) })
			})
		},
		"an unhealthy member waits for the fleet lock": func(t *testing.T, s *site) {
			c := s.control()
			server := httptest.NewServer(c.Handler(fleetlock.Server{Slots: map[string]int{"web": 1}, User: "ops", Password: "hunter2"}))
			t.Cleanup(server.Close)
			url := strings.Replace(server.URL, "://", "://ops:hunter2@", 1)
			client, err := fleetlock.NewClient(url, "web", "")
			must(t, err)
			r := s.create(web(3)).impatient(func(spec *group.Spec) {
				spec.Gates.Lock, spec.Healing.LockURL = &gate.Lock{Client: client, Timeout: time.Minute}, url
			})
			must(t, client.Lock(t.Context(), "zincati"))
			sick := s.member("2").ID
			s.SetSick(sick, true)
			c.Await(t, 1, "waiting for the fleet lock")
			equal(t, "servers deleted", s.count(deletesServer), 0)
			must(t, client.Unlock(t.Context(), "zincati"))
			c.Await(t, 1, "msg=repaired")
			s.awaitWhole(3, sick)
			must(t, client.Lock(t.Context(), "zincati"))
			r.mustPlanNothing()
			s.wantNowhere("hunter2", c.String())
		},
		"a failure is tried again, ever more slowly": func(t *testing.T, s *site) {
			r := s.create(web(3))
			s.DeleteServer(s.member("0").ID)
			s.SetQuota(sandbox.Quota{Instances: 2})
			c := s.control()
			for _, wait := range []string{"failures=1 retry_in=40ms", "failures=2 retry_in=80ms", "failures=5 retry_in=640ms"} {
				c.Await(t, 1, wait)
			}
			equal(t, "the metric", strings.Contains(get(c, "/metrics").Body.String(), `rolling_needs_attention{id="`+r.id+`",kind="group",name="web"} 1`), true)
			s.SetQuota(sandbox.Quota{})
			s.awaitWhole(3)
		},
		"an apply that is the cure does not wait for the repair": func(t *testing.T, s *site) {
			r := s.create(web(2))
			s.SetLatencies(sandbox.Latencies{StartTime: time.Hour})
			s.DeleteServer(s.member("0").ID)
			c := s.control()
			c.Await(t, 1, "wait until healthy")
			s.SetLatencies(sandbox.Latencies{})
			cure := r.spec
			cure.Shape.ImageName = v2
			must(t, r.apply(t.Context(), cure))
			equal(t, "yields", c.Count("interrupted: another run wants the lease"), 1)
			equal(t, "the image", s.member("0").Image, v2)
			r.mustPlanNothing()
		},
		"a store that has started again under another id": func(t *testing.T, s *site) {
			c := s.control()
			s.etcd.Put(t, s.prefix+"store/identity", `{"version":1,"value":{"id":"anew"}}`)
			r := s.create(web(2))
			s.DeleteServer(s.member("0").ID)
			c.Await(t, 1, "msg=repaired")
			equal(t, "the new member's store", s.member("0").Metadata["rolling:store"], "anew")
			r.mustPlanNothing()
		},
		"a member that keep_failed has kept stays": func(t *testing.T, s *site) {
			r := s.create(web(3)).impatient()
			bad := r.spec
			bad.Shape.ImageName, bad.Policy.KeepFailed = "broken", true
			wantError(t, r.apply(t.Context(), bad), "not healthy")
			s.DeleteServer(s.in("0")[0].ID)
			s.DeleteServer(s.member("1").ID)
			c := s.control()
			c.Await(t, 1, "msg=repaired")
			c.AwaitPasses(t, 5)
			equal(t, "the images", []string{s.member("0").Image, s.member("1").Image}, []string{"broken", v1})
		},
	})
}

func get(c *running, path string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	c.Handler(fleetlock.Server{}).ServeHTTP(reply, httptest.NewRequestWithContext(context.Background(), http.MethodGet, path, nil))
	return reply
}

// wantNowhere looks for a secret in etcd and in the texts, as it is and in base64 at any offset.
func (s *site) wantNowhere(secret string, texts ...string) {
	s.t.Helper()
	forms := []string{secret}
	for skip := range 3 {
		rest := secret[skip:]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
	}
	for _, text := range slices.AppendSeq(texts, maps.Values(s.etcd.Dump(s.t))) {
		if slices.ContainsFunc(forms, func(form string) bool { return strings.Contains(text, form) }) {
			s.t.Errorf("%q can be read in: %.2000s", secret, text)
		}
	}
}

func TestLabNothingIsDeleted(t *testing.T) {
	each(t, map[string]func(*testing.T, *site){
		"with every probe failing": func(t *testing.T, s *site) {
			s.create(web(3)).impatient()
			s.SetLatencies(sandbox.Latencies{StartTime: time.Hour})
			for _, server := range s.Servers() {
				s.SetSick(server.ID, true)
			}
			// One new member is tried, and stays although it cannot be proven.
			c := s.control()
			c.Await(t, 1, "most members look sick")
			c.Await(t, 2, "the repair failed")
			equal(t, "servers made and deleted", []int{s.count(createsServer), s.count(deletesServer)}, []int{1, 0})

			// A lost slot is refilled all the same.
			s.DeleteServer(s.member("2").ID)
			ctl.Eventually(t, "the slot is refilled", func() bool { return len(s.in("2")) == 1 })
			c.Await(t, c.Count("the repair failed")+2, "the repair failed")
			equal(t, "servers made and deleted", []int{s.count(createsServer), s.count(deletesServer)}, []int{2, 0})
		},
		"with every probe failing, and no room for a new member": func(t *testing.T, s *site) {
			s.create(web(3)).impatient(func(spec *group.Spec) { spec.Policy.MaxSurge, spec.Policy.MaxUnavailable = 0, 1 })
			for _, server := range s.Servers() {
				s.SetSick(server.ID, true)
			}
			c := s.control()
			c.Await(t, 1, "most members look sick")
			time.Sleep(2 * time.Second)
			c.AwaitPasses(t, 5)
			equal(t, "changes", s.count(mutates), 0)
		},
		"when every probe starts to fail in mid-repair": func(t *testing.T, s *site) {
			s.create(web(3)).impatient()
			s.Intercept(func(r sandbox.Request) sandbox.Fault {
				if createsServer(r) {
					s.SetLatencies(sandbox.Latencies{StartTime: time.Hour})
					for _, server := range s.Servers() {
						s.SetSick(server.ID, true)
					}
				}
				return sandbox.Fault{}
			})
			s.SetSick(s.member("0").ID, true)
			c := s.control()
			c.Await(t, 1, "the repair failed")
			c.AwaitPasses(t, 5)
			equal(t, "servers made and deleted", []int{s.count(createsServer), s.count(deletesServer)}, []int{1, 0})
		},
		"with the cloud's API unreachable": func(t *testing.T, s *site) {
			s.create(web(3)).impatient()
			c := s.control()
			c.AwaitPasses(t, 1)
			for _, service := range []string{"", sandbox.Compute, sandbox.Network} {
				s.Intercept(func(r sandbox.Request) sandbox.Fault {
					return sandbox.Fault{Drop: service == "" || service == r.Service}
				})
				c.AwaitPasses(t, 1)
				s.crash(s.member("0").ID)
				c.AwaitPasses(t, 10)
			}
			c.Await(t, 1, "it cannot be examined, so nothing is repaired")
			equal(t, "changes", s.count(mutates), 0)
			s.Intercept(nil)
			s.awaitWhole(3)
		},
		"with a server that the listing omits": func(t *testing.T, s *site) {
			s.create(web(3)).impatient()
			s.HideServer(s.member("0").ID, true)
			s.control().AwaitPasses(t, 5)
			equal(t, "changes", s.count(mutates), 0)
		},
		"with etcd unreachable": func(t *testing.T, s *site) {
			s.create(web(3)).impatient()
			link := s.etcd.Link(t)
			c := s.control(func(c *controller.Config) { c.Store = s.open(link.URL() + s.prefix) })
			c.AwaitPasses(t, 1)
			equal(t, "/healthz", get(c, "/healthz").Code, http.StatusOK)
			link.Cut()
			s.crash(s.member("0").ID)
			c.Await(t, 1, "no longer leading")
			equal(t, "/healthz", get(c, "/healthz").Code, http.StatusServiceUnavailable)
			equal(t, "changes", s.count(mutates), 0)
			link.Mend()
			s.awaitWhole(3)
		},
		"when etcd becomes unreachable in mid-repair": func(t *testing.T, s *site) {
			s.create(web(3)).impatient()
			link := s.etcd.Link(t)
			s.Intercept(func(r sandbox.Request) sandbox.Fault {
				if createsServer(r) {
					link.Cut()
				}
				return sandbox.Fault{}
			})
			s.SetSick(s.member("0").ID, true)
			c := s.control(func(c *controller.Config) { c.Store = s.open(link.URL() + s.prefix) })
			c.Await(t, 1, "no longer leading")
			equal(t, "servers made and deleted", []int{s.count(createsServer), s.count(deletesServer)}, []int{1, 0})
		},
		"or made, with another project's credentials": func(t *testing.T, s *site) {
			s.create(web(2)).impatient()
			c := s.control(func(c *controller.Config) { c.Cloud = s.login("alt") })
			c.Await(t, 1, "and the OpenStack login is to the project "+sandbox.ProjectID("alt"))
			c.AwaitPasses(t, 3)
			equal(t, "changes", s.count(mutates), 0)
		},
		"or made, in another region": func(t *testing.T, s *site) {
			s.key = ""
			r := s.create(web(2)).impatient()
			key := s.prefix + "resources/" + r.id
			s.etcd.Put(t, key, strings.Replace(s.etcd.Dump(t)[key], `"region":"`+sandbox.Region, `"region":"Elsewhere`, 1))
			s.DeleteServer(s.member("0").ID)
			c := s.control()
			c.Await(t, 1, "in Elsewhere, and the OpenStack login is to the project "+sandbox.ProjectID("demo")+" in "+sandbox.Region)
			c.AwaitPasses(t, 3)
			equal(t, "changes", s.count(mutates), 0)
		},
		"or undone, from a store that was restored": func(t *testing.T, s *site) {
			r := s.create(web(3))
			key := s.prefix + "resources/" + r.id
			for _, change := range []func(*group.Spec){
				func(spec *group.Spec) { spec.Shape.ImageName, spec.Settings.Tags = v2, []string{"new"} },
				func(spec *group.Spec) { spec.Healing.Enabled = false },
			} {
				backup := s.etcd.Dump(t)[key]
				r.impatient(change)
				s.etcd.Put(t, key, backup)
				s.crash(s.member("0").ID)
				c := s.control()
				c.Await(t, 1, "the store may be behind")
				c.AwaitPasses(t, 3)
				equal(t, "changes", s.count(mutates), 0)
				r.impatient(func(spec *group.Spec) { spec.Healing.Enabled = true })
				lost := s.member("1").ID
				s.DeleteServer(lost)
				s.awaitWhole(3, lost)
				c.Await(t, 1, "msg=repaired")
				c.stop()
				equal(t, "the image", s.member("1").Image, v2)
				r.mustPlanNothing()
			}
		},
		"or made, from a store that was given up": func(t *testing.T, s *site) {
			r := s.create(web(3))
			r.access = published.Access{Store: s.open("file://" + t.TempDir()), Abandoned: r.access.Store.ID()}
			r.impatient(func(spec *group.Spec) { spec.Size, spec.Policy.UpdateLimit = 2, 2 })
			c := s.control()
			c.Await(t, 1, "not marked with this store")
			c.AwaitPasses(t, 3)
			equal(t, "changes", s.count(mutates), 0)
			r.mustPlanNothing()
		},
		"or made, without the key of a write-only script": func(t *testing.T, s *site) {
			spec := web(3)
			spec.Shape.UserData, spec.Shape.UserDataVersion, spec.WriteOnlyUserData = nil, "1", []byte("#!/bin/sh\n")
			s.create(spec).impatient()
			s.crash(s.member("0").ID)
			keyless, err := store.Open(t.Context(), store.Config{URL: s.url()})
			must(t, err)
			t.Cleanup(func() { _ = keyless.Close() })
			c := s.control(func(c *controller.Config) { c.Store = keyless })
			c.Await(t, 1, "ROLLING_STORE_SECRET is not set")
			c.AwaitPasses(t, 3)
			equal(t, "changes", s.count(mutates), 0)
		},
		"or overwritten, with an unreadable entry": func(t *testing.T, s *site) {
			s.key = ""
			r := s.create(web(3)).impatient()
			key := s.prefix + "resources/" + r.id
			good := s.etcd.Dump(t)[key]
			s.etcd.Put(t, key, "{")
			s.crash(s.member("0").ID)
			c := s.control()
			for bad, says := range map[string]string{
				good[:len(good)/2]: "is damaged (unexpected end",
				strings.Replace(good, `"version":2`, `"version":99`, 1):                "has format 99",
				strings.Replace(good, `"flavor_name":"small"`, `"flavor_name":"x"`, 1): "is not as it was written",
			} {
				s.etcd.Put(t, key, bad)
				c.AwaitPasses(t, 2)
				c.Await(t, 1, says)
				wantError(t, r.operate(t.Context(), r.spec, (*group.Operation).Update), says)
				equal(t, "the record", s.etcd.Dump(t)[key], bad)
			}
			equal(t, "changes", s.count(mutates), 0)
		},
	})
}
