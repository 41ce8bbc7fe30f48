//go:build lab

package units

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/etcdlab"
	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

const storeSecret = "ROLLING_STORE_SECRET=c2VjcmV0LWtleS1vZi10aGUtaGVhbGluZy10ZXN0cyE="

func (f *fleet) controller(args ...string) *ctl.Process {
	return ctl.Controller(f.t, f.Environ(), append(args, "--interval", "1s", "--ssh-user", f.lab.User, "--ssh-key", f.lab.KeyPath, "--ssh-known-hosts", f.lab.KnownHostsPath)...)
}

const repaired = `"msg":"repaired"`

func TestLabControllerGivesANewHostItsUnit(t *testing.T) {
	const token = "a-token-that-only-hosts-may-see"
	f, etcd := oneLab(t, hostlab.Trixie, 2), etcdlab.Start(t)
	cloud, err := sandbox.Start(sandbox.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cloud.Close)
	servers, sshPort := f.neighbour(), 0
	f.Setenv(append(cloud.Env(), "ROLLING_STORE_URL="+etcd.URL(), storeSecret)...)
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
	f.apply(noProbe, set{
		"hosts": nil, "openstack_hosts.tags": []string{"web"}, "self_heal": true,
		"file.path": "/etc/t-token", "file.content_wo": token, "file.content_wo_version": 1,
	})
	c := f.controller("--ssh-port", fmt.Sprint(sshPort), "--ssh-host-keys", "accept_new")

	resize(2, "web")
	connect(1)
	c.Await(t, 1, repaired)
	f.wantServing("v1")
	f.wantOutput(1, "cat /etc/t-token", token)
	f.MustPlanNothing()
	for key, value := range etcd.Dump(t) {
		if strings.Contains(value+c.String(), token) {
			t.Errorf("%s or the log holds the write-only content", key)
		}
	}

	// No saved state knows of that host, and it matches no more. A destroy finds it all the same.
	resize(2, "db")
	c.AwaitPasses(t, 1)
	f.wantServing("v1")
	f.MustDestroy("-refresh=false")
	c.AwaitPasses(t, 1)
	f.wantClean(0, 1)
}

func TestLabControllerRepairsAUnitAndAdvancesNothing(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 3)
	f.Setenv("ROLLING_STORE_URL=file://" + t.TempDir())
	f.apply(set{"self_heal": true})
	f.apply(set{"content": web("v2"), "rollout.update_limit": 1})
	c := f.controller()
	before := f.runs()
	for i, harm := range []struct {
		host   int
		script string
	}{
		{0, "systemctl stop " + name},
		{1, "echo '# by hand' >>/etc/systemd/system/" + name},
		{2, "systemctl disable --quiet " + name},
	} {
		f.sh(harm.host, harm.script)
		c.Await(t, i+1, repaired)
	}
	f.wantRestarted(before, 0, 1)
	f.wantServing("v2", "v1", "v1")
	f.wantOutput(2, "systemctl is-enabled "+name, "enabled")
	f.MustPlanNothing()

	// An upgrade's marker, and then the lock that a release holds, keep it off a stopped unit.
	const state = host.StateDirectory
	f.sh(1, "mkdir -p "+state+"/upgrade && echo 9999999999 an upgrade >"+state+"/upgrade/marker && systemctl stop "+name)
	c.Await(t, 1, "it is locked by an upgrade")
	f.sh(1, "systemd-run --quiet --collect --unit t-release flock "+state+"/lock sh -c 'echo a release >"+state+"/holder; rm -r "+state+"/upgrade; sleep 60'")
	c.Await(t, 1, "it is locked by a release")
	f.wantServing("v2", "", "v1")
	f.sh(1, "systemctl stop t-release")
	c.Await(t, 4, repaired)
	equal(t, "repairs that failed", c.Count("the repair failed"), 0)

	// A killed apply leaves one host on each of two revisions, and one between them.
	f.edit(set{"rollout.update_limit": nil})
	apply := f.startUntil(atStep("1", "wait until healthy"))
	if err := apply.SignalGroup(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	<-apply.Gone()
	f.sh(2, "systemctl stop "+name)
	c.Await(t, 5, repaired)
	// That repair may have been of the host that the apply had left unproven.
	f.awaitServing("v2", "v2", "v1")
	c.AwaitPasses(t, 1)
	f.wantServing("v2", "v2", "v1")
	f.apply(set{"self_heal": false})
	f.wantServing("v2")
	f.MustSucceed(ctl.Run(t, f.Environ(), "status"), "No resource has self_heal")
}

func TestLabControllerRebuildsAMemberWithItsUnits(t *testing.T) {
	const token = "a-token-that-only-members-may-see"
	g := newGroup(oneLab(t, hostlab.Bookworm, 3), "console")
	g.Setenv("ROLLING_STORE_URL=file://"+t.TempDir(), storeSecret)
	g.apply(set{"self_heal": true, "unit[0].file.path": "/etc/t-token", "unit[0].file.content_wo": token, "unit[0].file.content_wo_version": 1})
	c := g.controller("--ssh-port", fmt.Sprint(guestSSHPort), "--ssh-host-keys", "console")
	g.cloud.DeleteServer(g.ids()[0])
	c.Await(t, 1, repaired)
	g.wantAll("v1")
	g.MustPlanNothing()
	g.MustApply("-refresh-only")
	equal(t, "the write-only files", g.inEach("cat /etc/t-token"), []string{token, token})
}
