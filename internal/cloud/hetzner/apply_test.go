package hetzner

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	resource "terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
)

// noBastion is all that a local hook needs of SSH.
type noBastion struct{ host.Dialer }

func (noBastion) HasBastion() bool { return false }

func (noBastion) Bastion(ssh.Target) func(context.Context, string, string) (net.Conn, error) {
	return nil
}

// created returns the create of a group of one member, whose old server goes before its new server comes.
func created(t *testing.T, login cloud.Cloud, edit func(*resource.Spec)) *resource.Operation {
	spec := resource.Spec{Cloud: Wording, Size: 1, Shape: plainShape(), Unchecked: true}
	spec.Shape.Name = "web"
	spec.Policy = rolling.Policy{MaxUnavailable: 1, UpdateLimit: 1, Interval: 10 * time.Millisecond, Timeout: time.Minute}
	edit(&spec)
	op := &resource.Operation{Change: resource.Change{Spec: spec}, Clients: resource.Clients{Cloud: login, SSH: noBastion{}}, ID: owner}
	op.Events = func(rolling.Event) {}
	must(t, op.FindMembers(t.Context()))
	must(t, op.Create(t.Context()))
	return op
}

// after returns the next operation, which has the state that an earlier operation saved.
func after(saved *resource.Operation) *resource.Operation {
	op := &resource.Operation{Change: resource.Change{Prior: saved.Spec, Spec: saved.Spec, Record: saved.Record}, Clients: saved.Clients, ID: saved.ID}
	op.Events = saved.Events
	return op
}

func TestASoldOutTypeKeepsTheOldServer(t *testing.T) {
	t.Chdir(t.TempDir())
	sim, login := simulate(t, core.Options{NoRateLimit: true})
	saved := created(t, login, func(spec *resource.Spec) { spec.Shape.Zones = []string{"fsn1", "nbg1"} })
	old := sim.Servers()[0].ID
	roll := func() error {
		op := after(saved)
		op.Spec.Shape.Triggers = map[string]string{"release": "2"}
		return op.Update(t.Context())
	}
	sim.SetStock("cx23", "fsn1", false)
	sim.SetStock("cx23", "nbg1", false)
	wantError(t, roll(), "no cx23 left in fsn1 or nbg1")
	wantError(t, login.(cloud.StockChecker).CheckStock(t.Context(), saved.Record.Templates[saved.Spec.Revision()].Resolved.FlavorID, []string{"fsn1"}),
		"no cx23 left in fsn1,")
	if left := sim.Servers(); len(left) != 1 || left[0].ID != old {
		t.Fatalf("the servers are %v, want only %v", left, old)
	}
	sim.SetStock("cx23", "nbg1", true)
	must(t, roll())
	if now := sim.Servers(); len(now) != 1 || now[0].ID == old {
		t.Errorf("with stock in the second location, the servers are %v", now)
	}
}

func TestAfterDeleteHooksOutliveAKill(t *testing.T) {
	for name, c := range map[string]struct {
		keepsHook bool
		want      string
	}{
		"the next run has the hook": {true, "0\n"},
		"the hook has been removed": {false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, os.WriteFile("ran", nil, 0o600))
			sim, login := simulate(t, core.Options{NoRateLimit: true})
			before := sim.Objects()
			saved := created(t, login, func(spec *resource.Spec) {
				spec.Hooks = []hook.Hook{{When: hook.AfterDelete, Run: `echo "$ROLLING_SLOT" >>ran`, Timeout: time.Minute}}
			})

			// The killed run gets as far as the deletion, and saves nothing.
			killed := login.Open(&cloud.Group{Owner: saved.ID, Name: "web", NeedsRemains: true, BootTimeout: time.Minute})
			must(t, killed.Listing().Reload(t.Context()))
			member := cloud.MemberSpec{ID: killed.Members()[0].ID, Slot: "0"}
			must(t, errors.Join(killed.Delete(t.Context(), member), killed.AwaitDeletion(t.Context(), member)))

			next := after(saved)
			if !c.keepsHook {
				next.Spec.Hooks = nil
			}
			must(t, next.Destroy(t.Context()))
			if ran, err := os.ReadFile("ran"); string(ran) != c.want {
				t.Errorf("the hook wrote %q (%v), want %q", ran, err, c.want)
			}
			if left := sim.Objects(); !slices.Equal(left, before) {
				t.Errorf("the project has %q, want %q", left, before)
			}
		})
	}
}

func TestAProjectWithNoRoomForARecordCanStillBeDestroyed(t *testing.T) {
	t.Chdir(t.TempDir())
	sim, _ := simulate(t, core.Options{NoRateLimit: true})
	endpoint, err := url.Parse(sim.Endpoint())
	must(t, err)
	forward := httputil.NewSingleHostReverseProxy(endpoint)
	full := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || r.URL.Path != "/placement_groups" {
			forward.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, `{"error": {"code": "resource_limit_exceeded", "message": "placement group limit reached"}}`)
	}))
	defer full.Close()
	login, err := connect(full.URL, hetznersim.Token)
	must(t, err)
	destroy := after(created(t, login, func(spec *resource.Spec) {
		spec.Hooks = []hook.Hook{{When: hook.AfterDelete, Run: `echo "$ROLLING_SLOT" >>ran`, Timeout: time.Minute}}
	}))
	must(t, destroy.Destroy(t.Context()))
	if ran, err := os.ReadFile("ran"); string(ran) != "0\n" {
		t.Errorf("the hook wrote %q (%v), want the slot", ran, err)
	}
	if notices := destroy.Notices(); len(notices) != 1 || notices[0].Summary != "A deletion was not recorded" {
		t.Errorf("the destroy warns of %v", notices)
	}
}

func TestAMemberThatIsPutBackKeepsNoRecordOfItsDeletion(t *testing.T) {
	r := start(t, core.Options{}, nil)
	r.NeedsRemains = true
	m := r.spec("a")
	must(t, r.build(m))
	must(t, r.SetMarks(t.Context(), m, setReady))
	before := r.sim.Objects()
	allow := r.sim.Inject("method=DELETE status=403")
	if err := r.Delete(t.Context(), m); err == nil || len(r.sim.Objects()) != len(before)+1 {
		t.Fatalf("the refused deletion gives %v, and leaves %q", err, r.sim.Objects())
	}
	allow()
	must(t, r.RestorePorts(t.Context(), m))
	if left := r.sim.Objects(); !slices.Equal(left, before) {
		t.Errorf("the project has %q, want %q", left, before)
	}
}
