package hetzner

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
)

func TestAServerThatLacksItsVolumeIsNeverBroughtUp(t *testing.T) {
	for name, fault := range map[string]core.Fault{"answered": {}, "a lost reply": {Drop: true, AfterEffect: true}} {
		t.Run(name, func(t *testing.T) {
			r := start(t, core.Options{}, func(shape *cloud.Shape) {
				shape.Stable = true
				shape.DataVolumes = []cloud.DataVolume{{Size: 10}}
			})
			m := r.spec("a")
			var err error
			m.VolumeIDs, err = r.PrepareVolumes(t.Context(), m)
			must(t, err)
			r.sim.FailNextAction("attach_volume", "action_failed")
			r.sim.Intercept(func(request core.Request) core.Fault {
				if request.Method == http.MethodPost && request.Service == "servers" {
					return fault
				}
				return core.Fault{}
			})
			if err := r.build(m); !errors.Is(err, rolling.ErrPlatform) {
				t.Errorf("got %v, want the platform's error", err)
			}
			if state := r.again().Member("a").State; state != rolling.Broken {
				t.Errorf("the next run takes the server for %s", state)
			}
		})
	}
}

func TestACreateThatTakesEffectLateIsFoundAfterARefusal(t *testing.T) {
	r := start(t, core.Options{}, nil)
	var writes atomic.Int32
	r.sim.Intercept(func(request core.Request) core.Fault {
		switch {
		case !request.Mutating:
			return core.Fault{}
		case writes.Add(1) == 1:
			return core.Fault{Status: http.StatusGatewayTimeout}
		default:
			// The server appears only now, as if the first request had made it, and the second request is refused.
			return core.Fault{Status: http.StatusPreconditionFailed, AfterEffect: true}
		}
	})
	must(t, r.build(r.spec("a")))
	wantEqual(t, len(r.sim.Servers()), 1)
}

func TestARefusedAttachmentIsRepeated(t *testing.T) {
	r := start(t, core.Options{}, func(shape *cloud.Shape) {
		shape.NoIPv4, shape.NoIPv6 = true, true
		shape.Networks = append(shape.Networks, cloud.Network{ID: "1", Access: true})
	})
	r.sim.FailNextAction("attach_to_network", "service_error")
	must(t, r.build(r.spec("a")))
	if r.Member("a").Address == "" {
		t.Error("the server has no address")
	}
}

func TestTheTargetOfADeletedServerCountsAsRemoved(t *testing.T) {
	r := start(t, core.Options{}, nil)
	m := r.spec("a")
	must(t, r.build(m))
	_, err := r.Join(t.Context(), m, cloud.Pool{ID: hetznersim.WebPoolID}, 1)
	must(t, err)
	r.sim.DeleteServer(r.Member("a").ServerID)
	must(t, r.DeleteEntry(t.Context(), m, r.Member("a").EntryIDs[0]))
}

func TestAReadOnlyTokenIsNamed(t *testing.T) {
	r := start(t, core.Options{}, nil)
	r.sim.Intercept(func(core.Request) core.Fault { return core.Fault{Status: http.StatusForbidden} })
	wantError(t, r.build(r.spec("a")), "a token that may read and write")
}

func TestALoadBalancersPrimaryIPIsRefused(t *testing.T) {
	t.Parallel()
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"servers": [], "primary_ips": [{"id": 5, "ip": "192.0.2.7", "assignee_type": "load_balancer", "assignee_id": 9}]}`))
	}))
	defer api.Close()
	login, err := connect(api.URL, hetznersim.Token)
	must(t, err)
	m := cloud.MemberSpec{Slot: "0", Identities: []cloud.Identities{{FixedIPs: [][]string{{"192.0.2.7"}}}}}
	g := login.Open(&cloud.Group{Owner: owner}).(*group)
	wantError(t, g.checkFree(t.Context(), m), "The load balancer 9 has the primary IP 192.0.2.7")
}
