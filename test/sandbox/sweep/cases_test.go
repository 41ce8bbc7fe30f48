package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// sweepCase is a fault, and the rerun that follows unless the fault is retried.
type sweepCase struct {
	injection
	rerun rerun
}

func (c sweepCase) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s/%s/%s", c.at, c.name, c.rerun), "/")
}

func (c sweepCase) run(t *testing.T, cli harness.CLI, on platform, s scenario) {
	tr := begin(t, cli, on, s)
	last := tr.run(s.to, c.injection, s.arguments()...)
	if !c.retried {
		last = tr.resume(s.goalOf(c.rerun))
	}
	tr.mustBeDone(last)
}

// casesOf learns the scenario's requests from a clean run.
func casesOf(t *testing.T, cli harness.CLI, on platform, s scenario) []sweepCase {
	tr := begin(t, cli, on, s)
	clean := tr.run(s.to, injection{}, s.arguments()...)
	tr.mustBeDone(clean)
	tr.require(len(clean.points) > 0, "the clean run changed nothing")

	// The order of requests varies, and a seed must always draw the same cases.
	slices.SortFunc(clean.points, func(a, b point) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.nth, b.nth)) })
	return on.cases(clean.points)
}

var reruns = []rerun{same, old, third}

// everyCase gives each write every fault, with every rerun.
func everyCase(writes []point) (cases []sweepCase) {
	for _, at := range writes {
		for _, f := range []fault{failBefore, failAfter, kill} {
			for _, r := range reruns {
				cases = append(cases, sweepCase{injection{at: at, fault: f}, r})
			}
		}
		for _, f := range []fault{timeout, drop} {
			cases = append(cases, sweepCase{injection: injection{at: at, fault: f}})
		}
	}
	return cases
}

// casesByKind gives every fault to the first write of each kind, and a kill to the first few and the last. The reruns take turns.
// It is for a cloud where the provider always retries a 500, so that only a refusal fails a run.
func casesByKind(writes []point) (cases []sweepCase) {
	const firstFew = 4
	for i, at := range writes {
		isLast := !slices.Contains(writes, point{at.kind, at.nth + 1})
		if at.nth <= firstFew || isLast {
			cases = append(cases, sweepCase{injection{at, kill, at.nth > 1}, reruns[i%len(reruns)]})
		}
		if at.nth > 1 {
			continue
		}
		cases = append(cases, sweepCase{injection{at: at, fault: refuse}, reruns[(i+1)%len(reruns)]})
		for _, f := range []fault{failBefore.withRetries(), failAfter.withRetries(), timeout, drop} {
			cases = append(cases, sweepCase{injection: injection{at: at, fault: f}})
		}
	}
	return cases
}
