package rolling

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWaitForAVerdictDoesNotUseUpTheTimeout(t *testing.T) {
	const timeout, verdictAfter = 10 * time.Second, time.Minute
	for _, verdict := range []Health{Up, Down} {
		synctest.Test(t, func(t *testing.T) {
			started := time.Now()
			step := Step{Await: func(context.Context) (Reading, error) {
				if time.Since(started) < verdictAfter {
					return Reading{TooEarly: true}, nil
				}
				return Reading{Health: verdict}, nil
			}}
			r := &run{Runner: &Runner{Policy: Policy{Timeout: timeout, Interval: time.Second}}}
			left := timeout
			err := r.await(t.Context(), step, &left)

			wantErr, wantTook := error(nil), verdictAfter
			if verdict == Down {
				wantErr, wantTook = ErrUnhealthy, verdictAfter+timeout
			}
			if took := time.Since(started); !errors.Is(err, wantErr) || took != wantTook {
				t.Errorf("verdict %v: got %v after %s, want %v after %s", verdict, err, took, wantErr, wantTook)
			}
		})
	}
}
