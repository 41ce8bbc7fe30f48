//go:build lab

package units

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

// fleet is a root module with the unit "web", and the hosts that it may use.
type fleet struct {
	*harness.Fixture
	t      *testing.T
	lab    *hostlab.Lab
	hosts  []hostlab.Host
	config set
	// provider and extra are the rest of the module.
	provider, extra string
}

// eachLab runs test in parallel on n hosts of each Debian, one with each CLI.
func eachLab(t *testing.T, n int, test func(t *testing.T, f *fleet)) {
	t.Helper()
	t.Parallel()
	for _, suite := range harness.Variants(t, []string{hostlab.Bookworm, hostlab.Trixie}) {
		t.Run(suite, func(t *testing.T) {
			t.Parallel()
			test(t, newFleet(t, suite, n))
		})
	}
}

// newFleet has applied nothing. Its hosts have the keys "0", "1" and so on.
func newFleet(t *testing.T, suite string, n int) *fleet {
	t.Helper()
	clis, lab := harness.CLIs(t), hostlab.Get(t, suite)
	cli := clis[0]
	if suite == hostlab.Trixie {
		cli = clis[len(clis)-1]
	}
	f := &fleet{t: t, lab: lab, hosts: lab.Lease(t, n), provider: lab.ProviderBlock()}
	f.Fixture, f.config = harness.New(t, cli), defaults.With(f.on(upTo(n)...))
	return f
}

func upTo(n int) []int {
	indexes := make([]int, n)
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

// on is the change that lists these hosts, and no others.
func (f *fleet) on(indexes ...int) set {
	hosts := map[string]any{}
	for _, i := range indexes {
		hosts[fmt.Sprint(i)] = dict{"address": f.hosts[i].Address}
	}
	return set{"hosts": hosts}
}

// neighbour is a second root module, with the same configuration and hosts and a state of its own.
func (f *fleet) neighbour() *fleet {
	other := *f
	other.Fixture = harness.New(f.t, f.CLI)
	return &other
}

func (f *fleet) edit(changes ...set) {
	f.t.Helper()
	f.config = f.config.With(changes...)
	f.Write(f.provider + f.config.Resource("rolling_unit", "web") + f.extra)
}

func (f *fleet) apply(changes ...set) harness.Result {
	f.t.Helper()
	f.edit(changes...)
	return f.MustApply()
}

// fail edits, and expects the apply to fail with these words. They are looked
// for in the errors alone, as the plan repeats the configuration.
// The change's health.timeout and health.min_healthy_time last until the next edit.
func (f *fleet) fail(change set, says ...string) harness.Result {
	f.t.Helper()
	usual := set{"health.timeout": f.config["health.timeout"], "health.min_healthy_time": f.config["health.min_healthy_time"]}
	f.edit(change)
	f.config = f.config.With(usual)
	result := f.Apply()
	if result.ExitCode != 0 {
		result.Output = strings.TrimPrefix(result.Output, result.Stdout)
	}
	return f.MustFail(result, says...)
}

func (f *fleet) sh(host int, script string) string {
	f.t.Helper()
	return f.lab.Sh(f.t, f.hosts[host], script)
}

func (f *fleet) shAll(script string) []string {
	f.t.Helper()
	return f.lab.ShAll(f.t, f.hosts, script)
}

// start runs a script that starts a server by hand. systemd returns before that listens.
func (f *fleet) start(script string, ports ...int) {
	f.t.Helper()
	for _, port := range ports {
		script += fmt.Sprintf("\ntimeout 60 sh -c 'until ss -Hltn sport = %d | grep -q .; do sleep 0.05; done'", port)
	}
	f.shAll(script)
}

// wantServing checks what each host answers, "" for nothing. One version stands for all hosts.
func (f *fleet) wantServing(versions ...string) {
	f.t.Helper()
	f.wantServingWithin(0, versions)
}

// awaitServing is [fleet.wantServing] for answers that no probe has waited for, such as those of a unit that was given back.
func (f *fleet) awaitServing(versions ...string) {
	f.t.Helper()
	f.wantServingWithin(time.Minute, versions)
}

func (f *fleet) wantServingWithin(limit time.Duration, versions []string) {
	f.t.Helper()
	if len(versions) == 1 {
		versions = slices.Repeat(versions, len(f.hosts))
	}
	got := make([]string, len(f.hosts))
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		for i, host := range f.hosts {
			got[i], _ = harness.Get(f.t.Context(), fmt.Sprintf("http://%s:%d/", host.Address, port), 10*time.Second)
		}
		if slices.Equal(got, versions) || time.Since(began) >= limit {
			break
		}
	}
	equal(f.t, "what the hosts answer", got, versions)
}

// runs identifies each host's present run of the unit.
func (f *fleet) runs() []string {
	f.t.Helper()
	return f.shAll("systemctl show --property=InvocationID --value " + name)
}

// wantRestarted checks which hosts have another run than before.
func (f *fleet) wantRestarted(before []string, hosts ...int) {
	f.t.Helper()
	var restarted []int
	for i, run := range f.runs() {
		if run != before[i] {
			restarted = append(restarted, i)
		}
	}
	equal(f.t, "restarted hosts", restarted, hosts)
}

// wantClean checks that nothing of a test's units or of their records is on a host.
func (f *fleet) wantClean(hosts ...int) {
	f.t.Helper()
	for _, i := range hosts {
		left := f.sh(i, `find /etc/systemd/system /etc/containers/systemd -name 't-*' 2>/dev/null
find /var/lib/rolling/units /var/lib/rolling/handovers -mindepth 1 2>/dev/null
systemctl list-units --plain --no-legend 't-*'`)
		equal(f.t, fmt.Sprint("what is left on host ", i), left, "")
	}
}

// probe watches the hosts from outside. The function that it returns gives the fewest that served.
func (f *fleet) probe() func() int { return f.probePort(port) }

func (f *fleet) probePort(port int) func() int { return f.probePath(port, "") }

func (f *fleet) probePath(port int, path string) func() int {
	stop := harness.Prober{Port: port, Path: path, Timeout: 10 * time.Second, Interval: 50 * time.Millisecond, List: func(context.Context) ([]harness.Server, error) {
		var servers []harness.Server
		for _, host := range f.hosts {
			servers = append(servers, harness.Server{Address: host.Address})
		}
		return servers, nil
	}}.Start(f.t.Context())
	return func() int {
		f.t.Helper()
		report, err := stop()
		if err != nil {
			f.t.Fatal(err)
		}
		f.t.Logf("%d samples: at least %d of %d hosts served", report.Samples, report.FewestServing, len(f.hosts))
		return report.FewestServing
	}
}

func (f *fleet) wantWork(args ...string) {
	f.t.Helper()
	if f.PlanIsEmpty(args...) {
		f.t.Errorf("the plan %v is empty", args)
	}
}

// await waits until a running apply has emitted an event that matches, counting from the given one.
func (f *fleet) await(apply *harness.Process, from int, match func(event map[string]any) bool) {
	f.t.Helper()
	// Some steps last milliseconds, so it looks often, and parses only a file that has grown.
	for size, ended := int64(-1), false; ; {
		if info, err := os.Stat(f.EventsPath()); err == nil && info.Size() != size {
			if size = info.Size(); slices.ContainsFunc(f.Events()[from:], match) {
				return
			}
		}
		if ended {
			f.t.Fatalf("the apply ended early: %s", f.Wait(apply))
		}
		select {
		case <-apply.Exited():
			ended = true
		case <-time.After(2 * time.Millisecond):
		}
	}
}
