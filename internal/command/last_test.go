//go:build unix

package command_test

import (
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func TestOnlyACommandThatRanToItsEndAnswersLast(t *testing.T) {
	leader := command.Target{Facts: command.Facts{Slot: "2"}}
	for run, want := range map[string]struct{ last, answers bool }{
		`test "$ROLLING_SLOT" = 2`: {last: true, answers: true},
		`test "$ROLLING_SLOT" = 1`: {answers: true},
		"exit 22":                  {answers: true},
		"exit 124":                 {},
		"./no-such-program":        {},
		"exit 255":                 {},
		"kill -9 $$":               {},
	} {
		last, err := leader.GoesLast(t.Context(), rolling.LastCommand{Run: run})
		if last != want.last || (err == nil) != want.answers {
			t.Errorf("%s gave %v and %v, want %+v", run, last, err, want)
		}
	}
}
