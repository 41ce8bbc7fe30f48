package controller

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate/fleetlock"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// oneLock is a FleetLock server with one slot.
type oneLock struct {
	mu     sync.Mutex
	holder string
}

func (l *oneLock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request fleetlock.Request
	_ = json.NewDecoder(r.Body).Decode(&request)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch id := request.ClientParams.ID; {
	case l.holder != "" && l.holder != id:
		w.WriteHeader(http.StatusLocked)
		_ = json.NewEncoder(w).Encode(fleetlock.Refusal{Kind: fleetlock.KindLockHeld})
	case r.URL.Path == fleetlock.LockPath:
		l.holder = id
	default:
		l.holder = ""
	}
}

func (l *oneLock) held() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holder != ""
}

func TestALockIsFreedAfterAnInterruptedScaleIn(t *testing.T) {
	t.Parallel()
	edit := func(w *tier, change func(*group.Spec)) {
		spec := w.spec
		spec.Scaling = new(*spec.Scaling)
		change(&spec)
		w.must(w.apply(w.plan(spec)))
	}
	for name, c := range map[string]struct {
		size      int
		meanwhile func(*tier)
		want      string
	}{
		"the last removal":   {2, func(*tier) {}, "v1"},
		"an earlier removal": {3, func(*tier) {}, "v1"},
		"a rollout first":    {2, func(w *tier) { edit(w, func(s *group.Spec) { s.Shape.ImageName = v2 }) }, "v2"},
		"a lower max first":  {2, func(w *tier) { edit(w, func(s *group.Spec) { s.Scaling.Max = 1 }) }, "v1"},
	} {
		t.Run(name, func(t *testing.T) {
			lock := &oneLock{}
			server := httptest.NewServer(lock)
			t.Cleanup(server.Close)
			client, err := fleetlock.NewClient(server.URL, "default", "")
			if err != nil {
				t.Fatal(err)
			}
			spec := tierSpec(v1, 1, 3)
			spec.Gates.Lock = &gate.Lock{Client: client, Timeout: time.Minute}
			spec.Healing.LockURL = server.URL
			withTier(t, spec, func(w *tier) {
				w.growTo(float64(c.size))
				w.setLoad(0)
				time.Sleep(tierDelay)
				for until := time.Now().Add(afterDelay); len(w.servers()) == c.size && time.Now().Before(until); {
					time.Sleep(10 * time.Millisecond)
				}
				w.stopLeader()
				if !lock.held() {
					w.t.Fatal("the controller was not stopped between a deletion and its unlock")
				}
				c.meanwhile(w)
				w.changeLeader()
				time.Sleep(4*tierInterval + drainTime)
				w.wantServers(c.want)
				if lock.held() {
					w.t.Error("the lock is still held")
				}
				if note := w.note(); note != "" {
					w.t.Errorf("the controller has not come to rest: %s", note)
				}
				w.wantEmptyPlan()
			})
		})
	}
}

func (w *tier) note() string {
	w.t.Helper()
	status, err := published.Statuses.Get(w.t.Context(), w.store, w.id)
	w.must(err)
	return status.Value.Note
}

// lose deletes a server as someone else would.
func (w *tier) lose(server cloud.Server) {
	servers := w.cloud.Cloud.Open(&cloud.Group{Owner: w.id})
	w.must(servers.Listing().Reload(w.t.Context()))
	var member cloud.MemberSpec
	member.ID = server.Marks.Member
	w.must(servers.Delete(w.t.Context(), member))
}

func TestAnUnreadableRecordStopsNoRepairAndNoApply(t *testing.T) {
	t.Parallel()
	for name, content := range map[string]string{"damaged": `{"version": 1, "val`, "of a later format": `{"version": 99, "value": 7}`} {
		t.Run(name, func(t *testing.T) {
			withTier(t, tierSpec(v1, 1, 3), func(w *tier) {
				w.growTo(2)
				var paths []string
				for _, dir := range []string{published.Scales.Dir, published.Replacements.Dir, published.Rollouts.Dir} {
					path := filepath.Join(strings.TrimPrefix(w.store.URL(), "file://"), dir, w.id+".json")
					w.must(os.MkdirAll(filepath.Dir(path), 0o700))
					w.must(os.WriteFile(path, []byte(content), 0o600))
					paths = append(paths, path)
				}
				w.setLoad(0)
				w.lose(w.servers()[1])
				time.Sleep(afterDelay)
				w.wantServers("v1 v1")
				if note := w.note(); !strings.Contains(note, "scale/"+w.id) {
					w.t.Errorf("the status does not name the record: %q", note)
				}

				w.must(w.apply(w.plan(tierSpec(v2, 1, 3))))
				w.wantServers("v2 v2")
				for _, path := range paths {
					if now, _ := os.ReadFile(path); string(now) != content {
						w.t.Errorf("%s has become %q", path, now)
					}
					w.must(os.Remove(path))
				}
				w.growTo(3)
				w.wantServers("v2 v2 v2")
			})
		})
	}
}
