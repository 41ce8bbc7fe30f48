package provider

import (
	"testing"
	"time"
)

func TestAPlanSaysWhatAClosedWindowDoes(t *testing.T) {
	t.Parallel()
	const closed = " None is open until Saturday 2026-06-06 at 23:00 UTC."
	noon := time.Date(2026, time.June, 1, 12, 0, 0, 0, time.UTC)
	saturday := []arguments{{"days": []string{"sat"}, "start": "23:00", "duration": "3h"}}
	daily := []arguments{{"start": "11:00", "duration": "3h"}}
	whenClosed := func(choice string) arguments { return arguments{"when_closed": choice} }
	for want, args := range map[string]arguments{
		"": {"rollout": whenClosed("wait")},

		"work that needs a window fails the apply if none is open." + closed:             {"window": saturday},
		"work that needs a window waits for one, within the limit in timeouts." + closed: {"window": saturday, "rollout": whenClosed("wait")},
		"work that needs a window is deferred if none is open.":                          {"window": daily, "rollout": whenClosed("defer")},
	} {
		config, said := configOf(t, groupSchema(t.Context()), args)
		if got := windowSentences(config, noon); got != want || said() != "" {
			t.Errorf("got %q and the errors %q, want %q", got, said(), want)
		}
	}
}
