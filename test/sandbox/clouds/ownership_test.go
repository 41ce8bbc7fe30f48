package clouds

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/hosttest"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// boot creates a server as another tool would, and returns its id.
func (f *fleet) boot(name string) string {
	f.t.Helper()
	body := strings.NewReader(fmt.Sprintf(f.create[1], name))
	request, err := http.NewRequestWithContext(f.t.Context(), http.MethodPost, f.sim.Endpoint()+f.create[0], body)
	if err != nil {
		f.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+f.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		f.t.Fatal(err)
	}
	defer response.Body.Close()
	servers := f.sim.Servers()
	if response.StatusCode >= http.StatusMultipleChoices {
		f.t.Fatalf("creating %s: %s", name, response.Status)
	}
	return servers[len(servers)-1].ID
}

func TestAdoptImportAndRoll(t *testing.T) {
	onEachCloud(t, core.Options{}, func(t *testing.T, f *fleet) {
		f.boot("stranger")
		before := f.sim.Objects()
		adopted := map[string]string{"0": f.boot("old-0"), "1": f.boot("old-1")}
		f.apply(set{"adopt": adopted})
		f.wantBuilt(0)
		group := f.State()
		for slot, id := range adopted {
			if got := group.Members[slot].ID; got != id {
				t.Errorf("slot %s has the server %s, want %s", slot, got, id)
			}
		}
		f.apply(set{"adopt": nil}, f.image("app-v2"))
		f.wantBuilt(2)
		f.wantWithin(3, 4)

		// The state is lost.
		if err := os.Remove(f.StatePath()); err != nil {
			t.Fatal(err)
		}
		f.edit(set{"deletion_protection": true})
		f.MustFail(f.Apply(), "terraform import ADDRESS "+group.ID)
		f.edit(set{"deletion_protection": nil})
		f.MustSucceed(f.Import("rolling_group.web", group.ID))
		f.MustApply()
		f.wantBuilt(0)
		f.wantQuietPlan()
		f.destroy(before)
	})
}

func TestCloudHostsFindMembersByGroupAndByLabel(t *testing.T) {
	onEachCloud(t, core.Options{}, func(t *testing.T, f *fleet) {
		f.boot("stranger")
		f.apply(set{"size": 1}, f.block(f.labelled))
		host := hosttest.StartAt(t, f.State().Members["0"].Address, 0)
		login := set{
			"ssh.user": hosttest.User, "ssh.private_key": hosttest.PrivateKey(), "ssh.port": host.Port,
			"ssh.known_hosts": os.DevNull, "ssh.host_keys": "accept_new",
		}
		const content = "[Install]\nWantedBy=multi-user.target\n[Service]\nExecStart=/bin/sleep infinity\n"
		unit := set{"content": content, "health.interval": "100ms", "health.min_healthy_time": "0s"}
		byGroup := set{"name": "first.service", "cloud_hosts.group": harness.Expr("rolling_group.web.id")}
		byLabel := set{"name": "second.service", "cloud_hosts.cloud": f.name, "depends_on": harness.Expr("[rolling_unit.first]")}
		f.extra = fmt.Sprintf("provider \"rolling\" {\n%s}\n", login.Body()) +
			unit.With(byGroup).Resource("rolling_unit", "first") + unit.With(byLabel, f.selector).Resource("rolling_unit", "second")
		f.apply()
		for _, name := range []string{"first", "second"} {
			members := f.Groups()["rolling_unit."+name].Members
			if host.Running(name+".service") == "" || len(members) != 1 {
				t.Errorf("%s.service has the hosts %v, want it to run on the member alone", name, members)
			}
		}
	})
}

func TestTheControllerRefillsASlot(t *testing.T) {
	onEachCloud(t, core.Options{}, func(t *testing.T, f *fleet) {
		f.Setenv("ROLLING_STORE_URL=file://" + t.TempDir())
		f.apply(f.balanced("web-next", "0s"), set{"self_heal": true})
		f.sim.DeleteServer(f.State().Members["1"].ID)
		f.edit()
		ctl.Controller(t, f.Environ(), "--interval", "1s").Await(t, 1, `"msg":"repaired"`)
		f.MustApply()
		f.wantBuilt(1)
		f.wantAll("app-v1")
		if behind := f.sim.PoolServers("web-next"); len(behind) != 2 {
			t.Errorf("the load balancer has the servers %v, want 2", behind)
		}
	})
}
