package sweep

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// point is a mutating request, known as the nth of its kind. Members proceed
// side by side, so its place among all requests differs from run to run.
type point struct {
	kind string
	nth  int
}

func (p point) String() string { return fmt.Sprintf("%s-%d", p.kind, p.nth) }

var collection = regexp.MustCompile(`^[a-z_-]+$`)

// kindOf is the method and the path, less its first segment and its ids.
func kindOf(r core.Request) string {
	words := []string{r.Method}
	for _, segment := range strings.Split(r.Path, "/")[2:] {
		if collection.MatchString(segment) {
			words = append(words, segment)
		}
	}
	return strings.Join(words, "-")
}

// fault is what goes wrong at a point.
type fault struct {
	name  string
	reply core.Fault
	// kills sends SIGKILL to the process group in place of the reply.
	kills bool
	// retried leaves the provider its retries, with which it must get over the fault.
	retried bool
}

var (
	failBefore = fault{name: "fail-before", reply: core.Fault{Status: http.StatusInternalServerError}}
	failAfter  = fault{name: "fail-after", reply: core.Fault{Status: http.StatusInternalServerError, AfterEffect: true}}
	kill       = fault{name: "kill", reply: core.Fault{Drop: true, AfterEffect: true}, kills: true}
	killBefore = fault{name: "kill-before", reply: core.Fault{Drop: true}, kills: true}
	timeout    = fault{name: "timeout", reply: core.Fault{Status: http.StatusGatewayTimeout, AfterEffect: true}, retried: true}
	drop       = fault{name: "drop", reply: core.Fault{Drop: true, AfterEffect: true}, retried: true}
	refuse     = fault{name: "refuse", reply: core.Fault{Status: http.StatusForbidden}}
)

// withRetries is the fault on a cloud where the provider always retries.
func (f fault) withRetries() fault {
	f.retried = true
	return f
}

// injection is a fault at a point. The zero injection is a clean run.
type injection struct {
	at point
	fault
	// optional is set if a run may do without that request, as when two members happen to share a tag.
	optional bool
}

// tap sees the requests of one run of the CLI, and injects its fault.
//
// It lets mutating requests take effect one at a time. So a kill has an exact
// place among them, and the cloud holds still while it is inspected after each.
type tap struct {
	injection
	cloud cloud
	kill  func()

	mu     sync.Mutex // held from a request's arrival until after its effect
	begun  bool
	killed bool
	counts map[string]int
	sightings
}

// sightings are what a tap has seen of a run.
type sightings struct {
	points []point
	// fewestInPool is the fewest members that were taking the pool's traffic.
	fewestInPool int
	// servers holds the image of each server that existed after a write, by the server's id.
	servers map[string]string
}

func (t *tap) intercept(r core.Request) core.Fault {
	t.mu.Lock()
	t.begun = t.begun || t.cloud.beginsRun(r)
	if !r.Mutating || t.cloud.isHeartbeat(r) {
		t.mu.Unlock()
		return core.Fault{}
	}
	// What a killed provider had already sent can arrive late, even in the next run.
	if t.killed || !t.begun {
		t.mu.Unlock()
		return core.Fault{Drop: true}
	}
	kind := kindOf(r)
	t.counts[kind]++
	here := point{kind, t.counts[kind]}
	t.points = append(t.points, here)

	var reply core.Fault
	if here == t.at {
		reply, t.killed = t.reply, t.kills
	}
	reply.Then = func() {
		defer t.mu.Unlock()
		now := t.cloud.look()
		t.fewestInPool = min(t.fewestInPool, len(now.inPool()))
		for _, s := range now.servers {
			t.servers[s.id] = s.image
		}
		if t.killed {
			t.kill()
		}
	}
	return reply
}

func (t *tap) seen() sightings {
	t.mu.Lock()
	defer t.mu.Unlock()
	return sightings{t.points, t.fewestInPool, maps.Clone(t.servers)}
}
