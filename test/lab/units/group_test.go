//go:build lab

package units

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

const (
	content = "unit[0].content"
	pool    = "openstack.load_balancer[0]"
)

// group is a root module with a group of two, whose servers are lab hosts.
type group struct {
	*fleet
	cloud *metal
}

func newGroup(f *fleet, hostKeys string) *group {
	g := &group{fleet: f, cloud: newMetal(f)}
	f.Setenv(g.cloud.Env()...)
	f.provider = fmt.Sprintf("provider \"rolling\" {\n ssh {\n user = %q\n private_key = file(%q)\n port = %d\n host_keys = %q\n }\n}\n",
		f.lab.User, f.lab.KeyPath, guestSSHPort, hostKeys)
	f.config = defaults.With(set{
		"name": "web", "size": 2, "content": nil, "unit[0].name": name, content: web("v1"),
		"openstack.image_name": "app-v1", "openstack.flavor_name": "small", "openstack.network[0].name": "private",
	})
	return g
}

func (g *group) edit(changes ...set) {
	g.t.Helper()
	g.config = g.config.With(changes...)
	g.Write(g.provider + g.config.Resource("rolling_group", "web"))
}

func (g *group) apply(changes ...set) harness.Result {
	g.t.Helper()
	g.edit(changes...)
	return g.MustApply()
}

func (g *group) ids() []string {
	members := g.State().Members
	ids := make([]string, len(members))
	for i := range ids {
		ids[i] = members[strconv.Itoa(i)].ID
	}
	return ids
}

// inEach runs a script in each member, by slot.
func (g *group) inEach(script string) (outputs []string) {
	g.t.Helper()
	for _, id := range g.ids() {
		outputs = append(outputs, g.lab.Sh(g.t, g.cloud.hostOf(id), script))
	}
	return outputs
}

// wantAll checks that the cloud has two servers, and that both answer with the version.
func (g *group) wantAll(version string) {
	g.t.Helper()
	var got []string
	for _, s := range g.cloud.Servers() {
		body, _ := harness.Get(g.t.Context(), fmt.Sprintf("http://%s:%d/", s.Addresses[0], port), 10*time.Second)
		got = append(got, body)
	}
	equal(g.t, "what the servers answer", got, []string{version, version})
}

// within checks the floor and the ceiling from outside, for as long as do runs.
func (g *group) within(floor, ceiling int, do func()) {
	g.t.Helper()
	stop := harness.Prober{Port: port, Timeout: 10 * time.Second, Interval: 50 * time.Millisecond, List: func(context.Context) ([]harness.Server, error) {
		var servers []harness.Server
		for _, s := range g.cloud.Servers() {
			servers = append(servers, harness.Server{ID: s.ID, Address: append(s.Addresses, "")[0]})
		}
		return servers, nil
	}}.Start(g.t.Context())
	do()
	if report, err := stop(); err != nil || report.FewestServing < floor || report.MostServers > ceiling {
		g.t.Errorf("want at least %d serving and at most %d servers: %+v, %v", floor, ceiling, report, err)
	}
}

func TestLabGroupNeverDropsBelowItsSize(t *testing.T) {
	eachLab(t, 4, func(t *testing.T, f *fleet) {
		g := newGroup(f, "console")
		g.apply()
		g.wantAll("v1")
		g.MustPlanNothing()
		for _, s := range g.cloud.Servers() {
			equal(t, "the pinned key", s.Metadata["rolling:host_key"], strings.TrimSpace(g.cloud.hostOf(s.ID).HostKey))
		}

		g.within(2, 3, func() {
			// With no budget for a restart, a change of the unit replaces the servers.
			before := g.ids()
			g.MustSucceed(g.apply(set{content: web("v2")}), "replace 2 of 2")
			g.wantAll("v2")
			if after := g.ids(); after[0] == before[0] || after[1] == before[1] {
				t.Errorf("the servers were %v, and are %v", before, after)
			}

			g.apply(set{"openstack.image_name": "app-v2"})
			g.wantAll("v2")

			before = g.ids()
			g.edit(set{content: service("echo no such table; exit 1")})
			g.MustFail(g.Apply(), "The end of the journal of "+name, "2 of 2 members ready")
			g.wantAll("v2")
			g.edit(set{content: web("v2")})
			g.MustPlanNothing()
			equal(t, "servers", g.ids(), before)
		})
		g.MustDestroy()
		equal(t, "servers", g.cloud.Servers(), nil)
	})
}

func TestLabGroupUpdatesUnitsInPlace(t *testing.T) {
	eachLab(t, 3, func(t *testing.T, f *fleet) {
		g := newGroup(f, "accept_new")
		const secret = "correct-horse-battery"
		g.apply(set{
			"rollout.max_unavailable": 1, pool + ".pool_id": sandbox.UnmonitoredPoolID, pool + ".protocol_port": port, pool + ".drain_time": "500ms",
			"unit[0].file[0].path": "/etc/t-secret", "unit[0].file[0].content_wo": secret + "1", "unit[0].file[0].content_wo_version": 1,
			"hook[0].when": "before_stop", "hook[0].on": "member", "hook[0].run": "echo $ROLLING_SLOT >>/run/t-stops",
			"health.command.on": "member", "health.command.run": "test -s /etc/t-secret",
		})
		servers := g.ids()
		stop := harness.Traffic{URL: g.cloud.PoolURL("unmonitored"), Interval: 50 * time.Millisecond, Timeout: time.Minute}.Start(t.Context())
		g.within(1, 2, func() {
			g.MustSucceed(g.apply(set{content: web("v2")}), "update 2 of 2")
			g.wantAll("v2")
			equal(t, "hooks run", g.inEach("cat /run/t-stops"), []string{"0", "1"})

			// The member's own copy brings back a file that is stored nowhere else.
			good := g.config
			g.edit(set{content: service("exit 7"), "unit[0].file[0].content_wo": secret + "2", "unit[0].file[0].content_wo_version": 2})
			g.MustFail(g.Apply(), "status 7", "2 of 2 members ready")
			g.wantAll("v2")
			equal(t, "secrets", g.inEach("cat /etc/t-secret"), []string{secret + "1", secret + "1"})

			runs := g.inEach("systemctl show --property=InvocationID " + name)
			g.config = good
			g.edit(set{content: "[Service]\nExecStart=/no/such/program\n"})
			g.MustFail(g.Apply(), "systemd-analyze verify refuses")
			g.config = good
			g.apply(set{"unit[0].enabled": false})
			equal(t, "enabled", g.inEach("systemctl is-enabled "+name+" || :"), []string{"disabled", "disabled"})
			equal(t, "runs", g.inEach("systemctl show --property=InvocationID "+name), runs)
		})
		if report := stop(); report.Failed > 0 || report.Bodies["v1"] == 0 || report.Bodies["v2"] == 0 {
			t.Errorf("want both versions, and no failed request: %+v", report)
		}
		equal(t, "servers", g.ids(), servers)
		g.MustPlanNothing()
		for _, file := range []string{g.StatePath(), g.EventsPath()} {
			if data, err := os.ReadFile(file); err != nil || strings.Contains(string(data), secret) {
				t.Errorf("%s shows the secret, or cannot be read: %v", file, err)
			}
		}
	})
}

func TestLabGroupUnitsComeAndGo(t *testing.T) {
	t.Parallel()
	g := newGroup(newFleet(t, "trixie", 2), "accept_new")
	g.apply(set{"rollout.max_unavailable": 1, "health.http": nil})
	servers, runs := g.ids(), g.inEach("systemctl show --property=InvocationID "+name)
	// The timer sorts after its service, and the socket's service needs the socket.
	more := set{
		"unit[1].name": "t-echo.service", "unit[1].content": service("exec sleep 600", "[Unit]", "Requires=t-echo.socket"),
		"unit[2].name": "t-echo.socket", "unit[2].content": "[Socket]\nListenStream=/run/t-echo.sock\n",
	}
	g.apply(more)
	g.apply(set{"unit[2].content": "[Socket]\nListenStream=/run/t-echo2.sock\n"})
	const active = "systemctl is-active t-echo.service t-echo.socket | xargs"
	equal(t, "states", g.inEach(active), []string{"active active", "active active"})
	g.apply(set{"unit[1]": nil, "unit[2]": nil})
	equal(t, "what is left", g.inEach("find /etc/systemd/system -name 't-echo*'; "+active), []string{"inactive inactive", "inactive inactive"})
	equal(t, "runs", g.inEach("systemctl show --property=InvocationID "+name), runs)

	g.apply(set{"unit[0]": nil, "health.unchecked": true})
	equal(t, "records", g.inEach("ls /var/lib/rolling/units"), []string{"", ""})
	equal(t, "servers", g.ids(), servers)
	g.MustPlanNothing()
}

func TestLabGroupOverlapNeedsNoBudget(t *testing.T) {
	t.Parallel()
	g := newGroup(newFleet(t, "bookworm", 2), "accept_new")
	slice := func(version string) string { return service("echo " + version + " >/run/t-%i; exec sleep 600") }
	g.apply(set{content: slice("v1"), "unit[0].on_change": "overlap", "health.http": nil,
		"hook.when": "before_stop", "hook.on": "member", "hook.run": "systemctl is-active t-web@1 t-web@2 | xargs >/run/t-both"})
	servers := g.ids()
	const running = "systemctl list-units --plain --no-legend 't-web@*' | cut -d' ' -f1"
	g.apply(set{content: slice("v2")})
	equal(t, "slices", g.inEach(running+"; cat /run/t-2"), slices.Repeat([]string{"t-web@2.service\nv2"}, 2))
	equal(t, "slices before the old one stopped", g.inEach("cat /run/t-both"), []string{"active active", "active active"})
	runs := g.inEach("systemctl show --property=InvocationID t-web@2.service")
	g.edit(set{content: service("exit 1")}, longHold)
	g.MustFail(g.Apply(), "2 of 2 members ready")
	equal(t, "slices", g.inEach(running), slices.Repeat([]string{"t-web@2.service"}, 2))
	equal(t, "runs", g.inEach("systemctl show --property=InvocationID t-web@2.service"), runs)
	equal(t, "servers", g.ids(), servers)
}

func TestLabGroupSurvivesAKillInAnUpdate(t *testing.T) {
	t.Parallel()
	g := newGroup(newFleet(t, "bookworm", 2), "accept_new")
	g.apply(set{"rollout.max_unavailable": 1})
	servers, now := g.ids(), 1
	// Each step is followed by a rerun of the same, the old or a third configuration.
	reruns := map[string]int{"record the units": 0, "install and start the units": 1, "retire what is left": 2, "mark ready": 1}
	for _, step := range slices.Sorted(maps.Keys(reruns)) {
		g.edit(set{content: web(fmt.Sprint("v", now+1))})
		from, apply := len(g.Events()), g.Start("apply", "-auto-approve")
		g.await(apply, from, func(e map[string]any) bool { return e["message"] == step })
		if err := apply.SignalGroup(syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		<-apply.Gone()
		now += reruns[step]
		g.within(1, 2, func() { g.apply(set{content: web(fmt.Sprint("v", now))}) })
		g.wantAll(fmt.Sprint("v", now))
		equal(t, "servers after a kill at "+step, g.ids(), servers)
	}
	g.MustPlanNothing()
}

func TestLabGroupRefusesAnUnknownHostKey(t *testing.T) {
	t.Parallel()
	g := newGroup(newFleet(t, "bookworm", 1), "strict")
	g.edit(set{"size": 1})
	g.MustFail(g.Apply(), "untrusted host key", `host_keys = "console"`)
	equal(t, "servers", g.cloud.Servers(), nil)
	g.wantClean(0)
}

func TestLabGroupUndoRevivesAUnitThatNeededTheFailedOne(t *testing.T) {
	g := newGroup(oneLab(t, "bookworm", 1), "accept_new")
	g.apply(set{
		"size": 1, "rollout.max_unavailable": 1, content: web("v1") + "[Unit]\nBindsTo=t-side.service\nAfter=t-side.service\n",
		"unit[0].file.path": "/etc/t-secret", "unit[0].file.content_wo": "hunter2", "unit[0].file.content_wo_version": 1,
		"unit[1].name": "t-side.service", "unit[1].content": service("exec sleep 600"),
	})
	g.edit(set{"unit[1].content": service("cat /etc/t-secret; exit 3")}, longHold)
	if result := g.MustFail(g.Apply(), "status=3", "1 of 1 members ready"); result.Says("hunter2") {
		t.Errorf("the secret is shown: %s", result)
	}
	equal(t, "states", g.inEach("systemctl is-active t-web t-side | xargs"), []string{"active active"})
}
