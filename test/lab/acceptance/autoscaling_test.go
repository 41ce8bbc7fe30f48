//go:build lab

package acceptance

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
	"terraform.local/rolling/terraform-provider-rolling/test/support/etcdlab"
	"terraform.local/rolling/terraform-provider-rolling/test/support/promlab"
)

// scaledGroup has the default drain_time, and rolls all its members at once, to keep the test short.
func scaledGroup(release, prometheus string, l pool) string {
	g := group{
		release: release, userData: strings.Replace(service, "@RELEASE@", release, 1),
		openstack: fmt.Sprintf("load_balancer {\npool_id = %q\nprotocol_port = 8080\n}", l.id),
		rollout:   "max_surge = \"100%\"\ncanary = 0",
		extra: fmt.Sprintf(`self_heal = true
scaling {
  max            = 5
  scale_in_delay = "10s"
  metric {
    prometheus_url = %q
    query          = "sum(load)"
    per_member     = 100
  }
}`, prometheus),
	}
	return regexp.MustCompile(`size += 0`).ReplaceAllString(g.hcl(), "")
}

func TestLabAGroupFollowsItsLoad(t *testing.T) {
	const interval = 5 * time.Second
	p, tf := start(t)
	tf.Setenv("ROLLING_STORE_URL=" + etcdlab.Start(t).URL())
	var load atomic.Int64
	load.Store(90)
	prometheus := promlab.Start(t, promlab.Exporter(t, func() string { return fmt.Sprintln("load", load.Load()) }))
	lb, address := p.newServedBalancer()
	served := lb.newServedPool(80, nil)
	tf.Write(scaledGroup("v1", prometheus.URL, served))
	tf.MustApply()
	p.mustBe(tf, 1, "v1")
	controller := ctl.Controller(t, tf.Environ(), "--interval", interval.String())
	controller.Await(t, 1, "finished a pass")

	arrivals := newLedger(t, p.net.address(1))
	kinds := map[string]visitor{"new": {address: address + ":80"}, "slow": {address: address + ":80", slow: 3 * time.Second}}
	stop := startVisitors(t.Context(), kinds, arrivals)
	defer stop()

	// The load triples just after a pass, which is the worst moment.
	asked := make(chan time.Time, 1)
	p.api.on(bootRequest, 1, func(*http.Response) { asked <- time.Now() })
	tripled := time.Now()
	load.Store(270)
	ctl.Eventually(t, "a server is asked for", func() bool { return len(asked) > 0 })
	t.Logf("Nova accepted the first new server %s after the load tripled", (<-asked).Sub(tripled).Round(100*time.Millisecond))
	// A busy machine delays Nova and the log alike, so the passes are counted and not the seconds.
	untilCreate, _, _ := strings.Cut(controller.String(), "create: its slot is empty")
	if passes := strings.Count(untilCreate, "finished a pass") - 1; passes > 2 {
		t.Errorf("the first new server was begun after %d passes", passes)
	}
	tf.MustPlanNothing()
	controller.Await(t, 1, `"msg":"scaled"`)

	tf.Write(scaledGroup("v2", prometheus.URL, served))
	tf.MustApply()
	grown := p.mustBe(tf, 3, "v2")

	load.Store(90)
	controller.Await(t, 1, "size 3 to 1: sum(load) gives 90")
	tf.MustPlanNothing()
	controller.Await(t, 2, `"msg":"scaled"`)
	for kind, visits := range stop() {
		mustLoseNothing(t, kind, visits, arrivals, 0)
	}
	equal(t, "the servers after the scale-in", p.serverIDs(), []string{grown.Members["0"].ID})
	served.mustHave(8080, grown.Members["0"].Address)
}
