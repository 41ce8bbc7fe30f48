//go:build lab

package acceptance

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// group is a rolling_group's configuration. Only size and release are required.
type group struct {
	name string // also the resource's name; default "web"
	size int
	// release is what members answer on port 8080, unless it is broken.
	release string
	// timeout is health.timeout.
	timeout time.Duration

	// These replace a default.
	image, flavor, networks, check, userData string
	// These are added to the openstack block, the rollout block and the resource.
	openstack, rollout, extra string
}

const (
	// broken is a release that boots, prints lastWords and never serves.
	broken    = "broken"
	lastWords = "fatal: the database schema is too old"

	deleteFirst = "max_surge = 0\nmax_unavailable = 1"

	// dataVolume is for the openstack block of a stable group.
	dataVolume = "data_volume {\nsize = 1\ndelete_on_destroy = true\n}\n"
)

// script starts to serve only after a while, so that a rollout which took
// ACTIVE for healthy would break the floor. After a request for
// /cgi-bin/sicken, the member answers 404.
func script(release string) string {
	if release == broken {
		return "#!/bin/sh\necho '" + lastWords + "'\nexit 1\n"
	}
	return fmt.Sprintf(`#!/bin/sh
sleep 1
echo %[1]s >index.html
mkdir cgi-bin
printf '#!/bin/sh\nrm /tmp/index.html\necho\n' >cgi-bin/sicken
chmod +x cgi-bin/sicken
echo serving %[1]s
exec busybox httpd -f -p 8080
`, release)
}

func (g group) hcl() string {
	return fmt.Sprintf(`
resource "rolling_group" %[1]q {
  name      = %[1]q
  size      = %d
  user_data = %q
  openstack {
    %s
    %s
    %s
    %s
  }
  rollout {
    %s
  }
  health {
    min_healthy_time = "1s"
    timeout          = %q
    %s
  }
  %s
}
`, cmp.Or(g.name, "web"), g.size, cmp.Or(g.userData, script(g.release)),
		cmp.Or(g.image, `image_name = "lab"`), cmp.Or(g.flavor, `flavor_name = "small"`),
		cmp.Or(g.networks, `network { name = "net" }`), g.openstack, g.rollout,
		cmp.Or(g.timeout, patience), cmp.Or(g.check, "http {\nport = 8080\ntimeout = \"20s\"\n}"), g.extra)
}

// with returns the group at another release.
func (g group) with(release string) group {
	g.release = release
	return g
}

// field returns one fact of each member, sorted.
func field(state harness.Group, of func(harness.Member) string) []string {
	var texts []string
	for _, m := range state.Members {
		texts = append(texts, of(m))
	}
	return sorted(texts...)
}

func ids(state harness.Group) []string {
	return field(state, func(m harness.Member) string { return m.ID })
}

func addresses(state harness.Group) []string {
	return field(state, func(m harness.Member) string { return m.Address })
}

// mustBeNew checks which slots have another server than before.
func mustBeNew(t *testing.T, before, after harness.Group, slots ...string) {
	t.Helper()
	var replaced []string
	for slot, m := range after.Members {
		if m.ID != before.Members[slot].ID {
			replaced = append(replaced, slot)
		}
	}
	equal(t, "slots with a new server", sorted(replaced...), sorted(slots...))
}

// answer returns the release that serves at an address, or else the error.
func answer(ctx context.Context, address string) string { return fetch(ctx, address, "/") }

func fetch(ctx context.Context, address, path string) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+":8080"+path, nil)
	if err != nil {
		return err.Error()
	}
	reply, err := (&http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(body))
}

// mustServe checks that the state has size ready members, which all answer with the release.
func (p *project) mustServe(state harness.Group, size int, release string) {
	p.t.Helper()
	equal(p.t, "members", len(state.Members), size)
	for slot, m := range state.Members {
		if m.Status != "ready" {
			p.t.Errorf("slot %s is %s", slot, m.Status)
			continue
		}
		equal(p.t, "the answer of slot "+slot, answer(p.t.Context(), cmp.Or(m.FloatingIP, m.Address)), release)
	}
}

// mustBe is mustServe for a group that is alone in its project: Nova has its
// members, and no other server.
func (p *project) mustBe(tf *harness.Fixture, size int, release string) harness.Group {
	p.t.Helper()
	state := tf.State()
	p.mustServe(state, size, release)
	equal(p.t, "Nova's servers", p.serverIDs(), ids(state))
	return state
}

// converge applies a group that is alone in its project.
func (p *project) converge(tf *harness.Fixture, g group) harness.Group {
	p.t.Helper()
	tf.Write(g.hcl())
	tf.MustApply()
	return p.mustBe(tf, g.size, g.release)
}

// applyBroken applies the broken release, along with more configuration. That
// takes all of health.timeout, which limits a server's build too. So it starts
// short, and is raised if the lab is too busy to boot a server in that time.
func applyBroken(tf *harness.Fixture, g group, more string) {
	g.release = broken
	for g.timeout = 20 * time.Second; ; g.timeout *= 3 {
		tf.Write(g.hcl() + more)
		result := tf.Apply()
		tooShort := result.Says("still in BUILD") || result.Says("While undoing")
		if !tooShort || g.timeout > patience {
			tf.MustFail(result, lastWords)
			return
		}
	}
}

// destroy checks that nothing is left.
func (p *project) destroy(tf *harness.Fixture) {
	p.t.Helper()
	tf.MustDestroy()
	p.mustHold("after the destroy", holdings{})
}

// within watches all the project's servers while run runs.
func (p *project) within(what string, floor, ceiling int, run func()) {
	p.t.Helper()
	began := time.Now()
	stop := harness.Prober{List: p.lister(), Interval: 500 * time.Millisecond, Timeout: 5 * time.Second}.Start(p.t.Context())
	defer stop() //nolint:errcheck // Only for when run ends the test.
	requests := len(p.api.during(run))
	report, err := stop()
	succeeds(p.t, err)
	p.t.Logf("%s: fewest serving %d, most servers %d (%d samples), %d requests, %s",
		what, report.FewestServing, report.MostServers, report.Samples, requests, time.Since(began).Round(time.Second))
	if report.FewestServing < floor || report.MostServers > ceiling {
		p.t.Errorf("%s: want at least %d serving and at most %d servers", what, floor, ceiling)
	}
}

// lister spares the lab. It asks for a server's details only until it has an address. It repeats its last
// listing for a few seconds, unless the provider has asked for a server since: only that can add one.
func (p *project) lister() func(context.Context) ([]harness.Server, error) {
	known := map[string]string{}
	var listing object
	var listedAt time.Time
	listedBoots := 0
	return func(ctx context.Context) ([]harness.Server, error) {
		if boots := p.api.count(bootRequest); boots != listedBoots || time.Since(listedAt) > 3*time.Second {
			var err error
			if listing, err = p.try(ctx, http.MethodGet, nova+"/servers", nil); err != nil {
				return nil, err
			}
			listedBoots, listedAt = boots, time.Now()
		}
		var servers []harness.Server
		for _, id := range column(listing.children("servers"), "id") {
			if known[id] == "" {
				// This fails for a server that has just gone, and is tried again otherwise.
				reply, _ := p.try(ctx, http.MethodGet, nova+"/servers/"+id+"/ips", nil)
				if ips := reply.child("addresses").children("net"); len(ips) > 0 {
					known[id] = ips[0].text("addr")
				}
			}
			servers = append(servers, harness.Server{ID: id, Address: known[id]})
		}
		return servers, nil
	}
}
