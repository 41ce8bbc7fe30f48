//go:build lab

package units

import (
	"fmt"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

// ansible/ansible#7686: an unreachable host uses up budget.
// rancher/terraform-provider-rke#11: a vanished host blocks neither a refresh nor the destroy on other hosts.
func TestLabAnUnreachableHost(t *testing.T) {
	eachLab(t, 3, func(t *testing.T, f *fleet) {
		door, hosts := f.behindDoor(0)
		f.apply(hosts)
		door.lead("")
		before := f.runs()
		f.MustSucceed(f.Apply("-refresh-only"), "could not be read")
		f.wantStatus("unreachable", "ready", "ready")
		f.fail(set{"content": web("v2")}, "Cannot reach every host", "Nothing was changed")
		f.fail(set{"unreachable": "skip", "health.timeout": "1s"}, "the rollout was blocked", "use up the budget")
		f.wantRestarted(before)

		f.MustSucceed(f.apply(set{"rollout.max_unavailable": 2, "health.timeout": "1m"}), "were skipped")
		f.wantServing("v1", "v2", "v2")
		equal(t, "pending", f.State().Pending, 1)
		door.lead(f.hosts[0].Address)
		before = f.runs()
		f.apply(set{"unreachable": nil})
		f.wantRestarted(before, 0)
		f.wantServing("v2")

		door.lead("")
		f.MustFail(f.Destroy(), "cannot take the unit off every host", "terraform state rm")
		f.wantServing("v2", "", "")
		door.lead(f.hosts[0].Address)
		f.MustDestroy()
		f.wantClean(0, 1, 2)
	})
}

func TestLabAHostThatComesAndGoes(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 2)
	door, hosts := f.behindDoor(1)
	door.lead("")
	f.MustSucceed(f.apply(hosts, set{"unreachable": "skip"}), "were skipped")
	f.wantStatus("ready", "unreachable")

	// A host that has never been seen may be booting.
	f.edit(set{"unreachable": nil})
	waiting := f.startUntil(func(event map[string]any) bool { return event["type"] == "blocked" })
	door.lead(f.hosts[1].Address)
	f.MustSucceed(f.Wait(waiting))
	f.wantServing("v1")

	// The hook holds the update while the connection breaks.
	breakIn := func(version, then string) harness.Result {
		f.edit(set{"content": web(version), "hook.when": "before_stop", "hook.run": `[ "$ROLLING_SLOT" = 0 ] || until rm go; do sleep 0.1; done`})
		apply := f.startUntil(atStep("1", "hook[0] (before_stop)"))
		door.lead(then)
		door.cut()
		f.WriteFile("go", "")
		return f.Wait(apply)
	}
	f.MustSucceed(breakIn("v2", f.hosts[1].Address))
	f.wantServing("v2")
	f.MustFail(breakIn("v3", ""), "1 of 2 hosts ready")
	f.wantServing("v3", "v2")
	door.lead(f.hosts[1].Address)
	f.apply(set{"hook": nil})
	f.wantServing("v3")
}

func TestLabHostsAreKnownByMachineID(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 2)
	f.apply(noProbe)
	before := f.runs()
	door, moved := f.behindDoor(0)
	plain := func(i int) dict { return dict{"address": f.hosts[i].Address} }
	for _, change := range []set{{"hosts": map[string]dict{"1": plain(0), "b": plain(1)}}, moved} {
		f.apply(change)
		f.wantRestarted(before)
		f.MustPlanNothing()
	}
	f.fail(set{"hosts": map[string]any{"0": moved["hosts"].(map[string]any)["0"], "1": plain(1), "twin": plain(0)}}, "0 and twin have the same /etc/machine-id")

	door.lead("")
	f.MustSucceed(f.apply(f.on(1)), "is left on hosts that could not be reached")
	f.MustPlanNothing()
	f.wantRestarted(before)
}

func TestLabMatch(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 3)
	hosts := map[string]any{}
	for i, metadata := range []dict{{"role": "web", "disk": "ssd"}, {"role": "edge", "disk": "hdd"}, {"role": "db", "disk": "ssd"}} {
		hosts[fmt.Sprint(i)] = map[string]any{"address": f.hosts[i].Address, "metadata": metadata}
	}
	f.apply(set{"hosts": hosts, "match": map[string][]string{"role": {"web", "edge"}}})
	f.wantServing("v1", "v1", "")
	f.apply(set{"match": map[string][]string{"role": {"edge", "db"}}, "content": web("v2") + "[X-Fleet]\nGlobal=true\nMachineMetadata=disk=ssd\n"})
	f.wantServing("", "", "v2")
	f.MustPlanNothing()
	f.edit(set{"match": map[string][]string{"role": {"DB"}}})
	f.MustFail(f.Plan(), "No host matches", "would be taken off all 1 hosts")
	f.apply(f.on())
	f.wantClean(0, 1, 2)
	f.MustPlanNothing()
}

func TestLabAcceptNewPinsTheKey(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 2)
	door := openDoor(t, "127.0.0.1:0", f.hosts[0])
	f.fail(noProbe.And(set{"hosts": map[string]any{"0": map[string]any{"address": "127.0.0.1", "port": door.port}}}), "known_hosts")
	f.sshSettings(`host_keys = "accept_new"`)
	f.apply()
	door.lead(f.hosts[1].Address)
	f.fail(set{"content": web("v2")}, "Cannot reach every host", "host key")
	f.MustFail(f.Destroy(), "cannot take the unit off every host")
	f.wantServing("v1", "")

	// Naming the new key is how a rebuilt host is accepted.
	f.apply(set{"hosts": map[string]any{"0": map[string]any{"address": "127.0.0.1", "port": door.port, "host_key": f.hosts[1].HostKey}}})
	f.wantServing("v1", "v2")
	f.MustPlanNothing()
}

func TestLabProbesThroughTheBastion(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 2)
	bastion := f.hosts[1].Address
	f.sshSettings(fmt.Sprintf("bastion {\naddress = %q\n}", bastion))
	f.apply(f.on(0).And(set{
		"content":   service(fmt.Sprintf("exec busybox httpd -f -p %d -h /etc/t-web -c /etc/t-web/index.html", port)),
		"file.path": "/etc/t-web/index.html", "file.content": "A:" + bastion + "\nD:*\n",
		"health.http.via_bastion": true, "health.tcp.port": port, "health.tcp.via_bastion": true,
	}))
	f.wantStatus("ready")
	if _, err := harness.Get(t.Context(), fmt.Sprintf("http://%s:%d/", f.hosts[0].Address, port), time.Minute); err == nil {
		t.Error("the service answers this machine too, so the probes need not have used the bastion")
	}
}

func TestLabOpenStackHosts(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 2)
	cloud, err := sandbox.Start(sandbox.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cloud.Close)
	servers, sshPort := f.neighbour(), 0
	f.Setenv(cloud.Env()...)
	servers.Setenv(cloud.Env()...)
	resize := func(size int, tag string) {
		servers.Write(set{
			"name": "app", "size": size, "health.min_healthy_time": "0s", "health.interval": "20ms",
			"openstack.image_name": "app-v1", "openstack.flavor_name": "small", "openstack.network.name": "private", "openstack.tags": []string{tag},
		}.Resource("rolling_group", "app"))
		servers.MustApply()
	}
	connect := func(slot int) {
		sshPort = openDoor(t, fmt.Sprintf("%s:%d", servers.State().Members[fmt.Sprint(slot)].Address, sshPort), f.hosts[slot]).port
	}
	resize(1, "web")
	connect(0)
	f.sshSettings(fmt.Sprintf("port = %d\nhost_keys = \"accept_new\"", sshPort))
	f.apply(noProbe, set{"hosts": nil, "openstack_hosts.tags": []string{"web"}})
	equal(t, "status", f.State().Members[servers.State().Members["0"].ID].Status, "ready")

	// From another project, the servers only seem to have gone.
	f.Setenv("OS_USERNAME=alt", "OS_PROJECT_NAME=alt")
	f.MustFail(f.Apply("-destroy", "-refresh=false"), "another project or region")
	f.Setenv(cloud.Env()...)

	// A server that came since the plan waits for the next one.
	f.edit(set{"content": web("v2")})
	plan := f.SavePlan()
	resize(2, "web")
	connect(1)
	f.MustApply(plan.Path)
	f.wantServing("v2", "")
	before := f.runs()
	f.MustApply()
	f.wantRestarted(before, 1)

	// One that has been deleted is forgotten, and the last one that loses its tag keeps the unit until the user confirms.
	f.edit(set{"content": web("v3")})
	plan = f.SavePlan()
	resize(1, "web")
	f.MustApply(plan.Path)
	f.wantServing("v3", "v2")
	f.MustPlanNothing()
	resize(1, "db")
	f.MustFail(f.Apply(), "No host matches")
	f.wantServing("v3", "v2")
	f.apply(set{"openstack_hosts.tags": nil, "hosts": dict{}})
	f.wantClean(0)
	f.MustPlanNothing()
}

func TestLabValuesThatOnlyTheApplyLearns(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 2)
	apply := func(round int, changes ...set) {
		f.extra = fmt.Sprintf("resource \"terraform_data\" \"later\" { triggers_replace = %d }\n", round)
		f.apply(changes...)
		f.MustPlanNothing()
	}
	oneUnknown := set{"hosts": expr(fmt.Sprintf(`{ 0 = { address = %q }, 1 = { address = %s } }`, f.hosts[0].Address, later(f.hosts[1].Address)))}
	apply(1, oneUnknown)
	before := f.runs()
	apply(2)
	apply(3, set{"hosts": later(f.on(0, 1)["hosts"]), "content": later(web("v1")), "name": later(name), "rollout.max_unavailable": later(1)})
	f.wantRestarted(before)
	f.sshSettings("port = " + string(later(22)))
	apply(4, oneUnknown, set{"name": name, "content": later(web("v2")), "health.http.port": later(port)})
	f.wantServing("v2")
}
