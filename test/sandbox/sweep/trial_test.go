package sweep

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// trial is a scenario in a cloud and a workspace of its own.
type trial struct {
	scenario
	t     *testing.T
	cloud cloud
	tf    *harness.Fixture
	// transcript tells a failed trial's story.
	transcript strings.Builder
}

// begin brings a new cloud to where the scenario starts.
func begin(t *testing.T, cli harness.CLI, on platform, s scenario) *trial {
	cloud := on.start(t, s)
	// The commands are too short to gain from collecting garbage, or from more threads.
	tf := harness.New(t, cli, append(cloud.Env(), "GOGC=off", "GOMEMLIMIT=256MiB", "GOMAXPROCS=1")...)
	tr := &trial{scenario: s, t: t, cloud: cloud, tf: tf}
	switch {
	case s.abandoned:
		// A create first updates a port to clear its mark, once all objects exist.
		tr.run(s.to, injection{at: point{"PUT-ports", 1}, fault: killBefore})
	case !s.creates():
		tr.mustSucceed(tr.run(s.from, injection{}))
	}
	return tr
}

func (tr *trial) check(p problems) {
	tr.t.Helper()
	if len(p) > 0 {
		tr.t.Fatalf("%s\n%s", strings.Join(p, "\n"), &tr.transcript)
	}
}

func (tr *trial) require(ok bool, format string, args ...any) {
	tr.t.Helper()
	var p problems
	p.require(ok, format, args...)
	tr.check(p)
}

// state is empty if the state holds no group.
func (tr *trial) state() harness.Group { return tr.tf.Groups()[address] }

// outcome is how one run of the CLI went.
type outcome struct {
	harness.Result
	goal   goal
	points []point
}

// run applies or destroys, and checks what must hold of any run, however it ends.
func (tr *trial) run(g goal, in injection, arguments ...string) outcome {
	tr.t.Helper()
	before := tr.cloud.look()
	tr.cloud.ResetExtremes()
	result, seen := tr.execute(g, in, arguments)
	after := tr.cloud.look()
	fewestServing, mostServers := tr.cloud.Extremes()
	_, output, _ := strings.Cut(result.Output, "\nPlan: ")
	if output == "" {
		output = result.Output
	}
	fmt.Fprintf(&tr.transcript, "\n--- towards %+v, fault %q: exit code %d\nrequests: %v\n%s\nleaving:\n%s", g, in.name, result.ExitCode, seen.points, output, after)
	missed := in.name != "" && !slices.Contains(seen.points, in.at)
	tr.require(!missed || in.optional, "the run never sent %s, so its fault was not injected", in.at)

	// A run that starts beyond a limit must only not make it worse.
	surge, unavailable := tr.budget()
	floor, ceiling := min(g.size-unavailable, len(before.finished())), max(g.size+surge, len(before.servers))
	var p problems
	p.require(mostServers <= ceiling, "there were %d servers, above the ceiling of %d", mostServers, ceiling)
	p.require(fewestServing >= floor, "%d servers were serving, below the floor of %d", fewestServing, floor)
	p.require(seen.fewestInPool >= floor, "%d servers were taking the pool's traffic, below the floor of %d", seen.fewestInPool, floor)
	p.require(len(after.finished()) >= floor, "%d members are left ready, below the floor of %d", len(after.finished()), floor)
	for _, s := range before.servers {
		delete(seen.servers, s.id)
	}
	// A run that halts refills the slot that it had emptied, from the old image. So each image has its own count.
	made := map[string]int{}
	for _, image := range seen.servers {
		made[image]++
	}
	for image, count := range made {
		p.require(count <= g.size, "the run made %d servers of %s for %d slots", count, image, g.size)
	}
	p = append(p, after.lostSince(before, g, tr.stable)...)
	if result.ExitCode == 0 {
		p = append(p, after.differsFrom(g, tr.stable, tr.state())...)
	}
	tr.check(p)
	if missed {
		tr.t.Skipf("this run needed no %s", in.at)
	}
	return outcome{result, g, seen.points}
}

func (tr *trial) execute(g goal, in injection, arguments []string) (harness.Result, sightings) {
	verb, written := "apply", g
	if g.isDestroy() {
		verb, written = "destroy", tr.from
	}
	tr.tf.Write(tr.config(tr.cloud, written, in.retried))

	started := make(chan *harness.Process, 1)
	tap := &tap{injection: in, cloud: tr.cloud, counts: map[string]int{}}
	tap.sightings = sightings{fewestInPool: len(tr.cloud.look().inPool()), servers: map[string]string{}}
	tap.kill = func() {
		process := <-started
		_ = process.SignalGroup(syscall.SIGKILL) // The exit code is checked below.
		<-process.Exited()
	}
	tr.cloud.Intercept(tap.intercept)
	process := tr.tf.Start(append([]string{verb, "-auto-approve"}, arguments...)...)
	started <- process
	result := tr.tf.Wait(process)
	seen := tap.seen()
	tr.require(!in.kills || !slices.Contains(seen.points, in.at) || result.ExitCode == -1, "expected a kill, but %s", result)
	return result, seen
}

func (tr *trial) mustSucceed(o outcome) {
	tr.t.Helper()
	tr.require(o.ExitCode == 0, "the run towards %+v failed", o.goal)
}

// mustBeDone checks that the run succeeded, and left nothing to do.
func (tr *trial) mustBeDone(o outcome) {
	tr.t.Helper()
	tr.mustSucceed(o)
	if o.goal.isDestroy() {
		tr.require(len(tr.tf.Groups()) == 0, "the state still has the group")
		return
	}
	tr.require(!tr.cloud.look().creating, "a mark still invites a takeover")
	plan := tr.tf.Plan("-detailed-exitcode")
	tr.require(plan.ExitCode == 0, "expected an empty plan, but %s", plan)
}

var importCommand = regexp.MustCompile(`terraform import \S+ ((?:[a-z]+:)?[0-9a-f]+)\b`)

// resume does what an operator would after a fault: run again, and follow any advice.
func (tr *trial) resume(g goal) outcome {
	tr.t.Helper()
	before, saved := tr.cloud.look(), tr.state().ID != ""
	rerun := tr.run(g, injection{})
	advice := importCommand.FindStringSubmatch(rerun.Output)
	if advice == nil {
		return rerun
	}
	// A kill after a create's last write leaves a group that looks like one whose state was lost.
	tr.require(!saved && !before.creating, "the rerun demands an import")
	tr.require(len(rerun.points) == 0, "the refused run changed something")
	imported := tr.tf.Import(address, advice[1])
	tr.require(imported.ExitCode == 0, "%s", imported)
	return tr.run(g, injection{})
}
