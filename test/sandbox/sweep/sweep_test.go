package sweep

import (
	"cmp"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// sweep runs cases a few at a time. It does not use t.Parallel, whose limit of
// one test for each core would leave them idle while providers wait.
type sweep struct {
	platform
	clis   []harness.CLI
	all    bool
	places chan struct{}

	known, ran, skipped, failed atomic.Int64
}

func TestSweep(t *testing.T) {
	mode := os.Getenv("ROLLING_SWEEP")
	if mode != "" && mode != "all" {
		t.Fatalf(`ROLLING_SWEEP is %q; set it to "all", or leave it out for a sample`, mode)
	}
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("ROLLING_SWEEP_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatalf("ROLLING_SWEEP_SEED: %v", err)
	}
	t.Logf("ROLLING_SWEEP_SEED=%d", seed)

	var running sync.WaitGroup
	for _, on := range chosenPlatforms(t) {
		// Each sandbox takes one of the machine's few hundred address ranges.
		const mostAtOnce = 32
		places := make(chan struct{}, min(on.casesPerCore*runtime.GOMAXPROCS(0), mostAtOnce))
		w := &sweep{platform: on, clis: harness.CLIs(t), all: mode == "all", places: places}
		running.Go(func() { t.Run(on.name, func(t *testing.T) { w.run(t, seed) }) })
	}
	running.Wait()
}

func chosenPlatforms(t *testing.T) []platform {
	names := strings.FieldsFunc(os.Getenv("ROLLING_SWEEP_CLOUDS"), func(r rune) bool { return r == ',' || r == ' ' })
	chosen := filter(platforms, func(on platform) bool { return len(names) == 0 || slices.Contains(names, on.name) })
	if len(chosen) < len(names) {
		t.Fatalf("ROLLING_SWEEP_CLOUDS has %q; give some of openstack,hetzner,digitalocean, or leave it out for all", names)
	}
	return chosen
}

func (w *sweep) run(t *testing.T, seed uint64) {
	var running sync.WaitGroup
	for i, s := range w.scenarios {
		running.Go(func() {
			t.Run(s.name, func(t *testing.T) { w.runScenario(t, s, rand.New(rand.NewPCG(seed, uint64(i)))) }) //nolint:gosec // The sample must be repeatable.
		})
	}
	running.Wait()
	t.Logf("ran %d of %d cases; %d failed, and %d were skipped", w.ran.Load(), w.known.Load(), w.failed.Load(), w.skipped.Load())
}

func (w *sweep) runScenario(t *testing.T, s scenario, random *rand.Rand) {
	cases := func() []sweepCase {
		w.places <- struct{}{}
		defer func() { <-w.places }()
		return casesOf(t, w.clis[0], w.platform, s)
	}()
	t.Logf("%d cases", len(cases))
	w.known.Add(int64(len(cases)))
	random.Shuffle(len(cases), func(i, j int) { cases[i], cases[j] = cases[j], cases[i] })
	if !w.all {
		cases = cases[:min(len(cases), w.sample)]
	}

	var running sync.WaitGroup
	for i, c := range cases {
		w.places <- struct{}{}
		running.Go(func() {
			defer func() { <-w.places }()
			t.Run(c.String(), func(t *testing.T) {
				cli := w.clis[i%len(w.clis)]
				defer w.count(t, cli)
				c.run(t, cli, w.platform, s)
			})
		})
	}
	running.Wait()
}

func (w *sweep) count(t *testing.T, cli harness.CLI) {
	w.ran.Add(1)
	if t.Skipped() {
		w.skipped.Add(1)
	}
	if t.Failed() {
		w.failed.Add(1)
		t.Logf("to run it alone: ROLLING_SWEEP=all ROLLING_TEST_CLIS=%s go test -count=1 ./test/sandbox/sweep -run '^%s$'", cli.Path, strings.ReplaceAll(t.Name(), "/", "$/^"))
	}
}
