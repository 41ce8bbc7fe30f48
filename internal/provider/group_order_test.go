package provider

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/hosttest"
)

func TestAGroupAsksItsMembersWhichGoesLast(t *testing.T) {
	p := newProject(t)
	ordered := func(release string) arguments {
		return merged(stableGroup(2), arguments{
			"triggers": map[string]string{"release": release},
			"rollout":  arguments{"last": "test -e /etc/leader", "last_on": "member"},
			"hook":     []arguments{{"when": "before_stop", "run": `echo "$ROLLING_SLOT" >>stopped`}},
		})
	}
	created := p.create(merged(ordered("1"), arguments{"rollout": nil}))

	// A stable slot keeps its address, so one fake host stands for each server of the slot.
	leader := hosttest.StartAt(t, p.slots()["0"].Addresses[0], 0)
	follower := hosttest.StartAt(t, p.slots()["1"].Addresses[0], leader.Port)
	leader.Sh("touch /etc/leader")
	var keys []byte
	for _, host := range []*hosttest.Host{leader, follower} {
		keys = fmt.Appendf(keys, "[%s]:%d %s\n", host.Address, host.Port, host.HostKey)
	}
	noError(t, os.WriteFile("known_hosts", keys, 0o600))
	c := newProtocolClient(t, "rolling_group", arguments{
		"openstack": p.login(),
		"ssh":       arguments{"user": hosttest.User, "private_key": hosttest.PrivateKey(), "port": leader.Port, "known_hosts": "known_hosts"},
	})
	c.state, c.private, c.identity = created.state, created.private, created.identity
	c.settle(ordered("2"))
	if got := wordsIn(t, "stopped"); !slices.Equal(got, []string{"1", "0"}) {
		t.Errorf("the slots were stopped in the order %q, want the leader in slot 0 last", got)
	}
}
