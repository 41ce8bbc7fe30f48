package hosts

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/hosttest"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// startNextServers starts a fake host at the address of each of the sandbox's next servers. All have one port.
func startNextServers(t *testing.T, cloud *sandbox.Sandbox, count int) (hosts []*hosttest.Host, port int) {
	t.Helper()
	address := netip.MustParseAddr(cloud.FreeAddress("private"))
	for range count {
		address = address.Next()
		host := hosttest.StartAt(t, address.String(), port)
		hosts, port = append(hosts, host), host.Port
	}
	return hosts, port
}

func TestCloudHostsFollowAGroup(t *testing.T) {
	t.Parallel()
	cloud := harness.OpenStack(t, sandbox.Options{})
	hosts, port := startNextServers(t, cloud, 5)
	for _, host := range hosts {
		host.AddService(api, service("API_IMAGE=example.test/api:1"))
		host.Sh("echo 1 >/etc/version")
	}
	f := &fleet{Fixture: harness.New(t, harness.CLIs(t)[0], cloud.Env()...), t: t, hosts: hosts[:2]}

	quick := func(prefix string) set {
		return set{prefix + "health.interval": "100ms", prefix + "health.min_healthy_time": "0s"}
	}
	groupID := harness.Expr("rolling_group.test.id")
	group := quick("").And(set{
		"name": "web", "size": 2, "health.http.port": 8080,
		"openstack.image_name": "app-v1", "openstack.flavor_name": "small", "openstack.network.name": "private",
	})
	unit := quick("").And(set{"name": web, "content": service("VERSION=1"), "cloud_hosts.group": groupID})
	release := quick("workload.").And(set{
		"workload.name": api, "workload.container.name": "api", "workload.container.target": "example.test/api:2",
		"workload.cloud_hosts.group": groupID, "depends_on": harness.Expr("[rolling_unit.test]"),
	})
	upgrade := quick("").And(set{
		"version": "2", "reboot": "never", "script.read_version": "cat /etc/version",
		"script.upgrade":    `echo "$ROLLING_VERSION" | tee -a /etc/upgrades >/etc/version`,
		"cloud_hosts.group": groupID, "depends_on": harness.Expr("[rolling_release.test]"),
	})
	write := func() {
		login := set{
			"ssh.user": hosttest.User, "ssh.private_key": hosttest.PrivateKey(), "ssh.port": port,
			"ssh.known_hosts": os.DevNull, "ssh.host_keys": "accept_new",
		}
		f.Write(fmt.Sprintf("provider \"rolling\" {\n%s}\n", login.Body()) +
			group.Resource("rolling_group", "test") + unit.Resource("rolling_unit", "test") +
			release.Resource("rolling_release", "test") + upgrade.Resource("rolling_host_upgrade", "test"))
	}
	wantAllDoneOnce := func() {
		t.Helper()
		f.wantRunning(web, "Environment=VERSION=1")
		f.wantRunning(api, "Environment=API_IMAGE=example.test/api:2")
		f.wantOutput("cat /etc/upgrades", "2")
		f.wantCounts("restart "+api, slices.Repeat([]int{1}, len(f.hosts))...)
	}

	// The first plan does not know the group's id.
	write()
	f.MustApply()
	wantAllDoneOnce()

	// The apply that replaces a member also brings the new member up to date, from a saved plan too.
	group["member_triggers"] = map[string]string{"1": "again"}
	write()
	plan := f.SavePlan()
	f.MustSucceed(plan.Result, "Why: cloud_hosts will be known only in the apply", "Why: workload[0].cloud_hosts will be known")
	f.MustApply(plan.Path)
	f.hosts = hosts[:3]
	wantAllDoneOnce()

	// A replaced group keeps its id, and has new members all the same.
	f.MustApply("-replace=rolling_group.test")
	f.hosts = hosts[3:]
	wantAllDoneOnce()
	f.MustPlanNothing()

	// A selector that picks nothing takes the unit off no host (P13).
	unit = unit.With(set{"cloud_hosts.group": nil, "cloud_hosts.cloud": "openstack", "cloud_hosts.metadata": map[string]string{"a": "b"}})
	write()
	f.MustFail(f.Apply(), "would be taken off all 2 hosts")
	wantAllDoneOnce()
}
