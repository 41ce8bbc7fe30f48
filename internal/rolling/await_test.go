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

func TestAStartingServiceIsProbedSooner(t *testing.T) {
	for name, c := range map[string]struct {
		reading            Reading
		tries              int
		interval, up, want time.Duration
	}{
		"a quick start":             {Reading{Health: Down, Starting: true}, 0, time.Second, 1100 * time.Millisecond, 1250 * time.Millisecond},
		"a shorter interval stands": {Reading{Health: Down, Starting: true}, 0, 100 * time.Millisecond, 150 * time.Millisecond, 200 * time.Millisecond},
		"another failure":           {Reading{Health: Down}, 0, time.Second, 1100 * time.Millisecond, 2 * time.Second},
		"tries keep their time":     {Reading{Health: Down, Starting: true}, 3, time.Second, 1100 * time.Millisecond, 2 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			started := time.Now()
			step := Step{Tries: c.tries, Await: func(context.Context) (Reading, error) {
				if time.Since(started) < c.up {
					return c.reading, nil
				}
				return Reading{Health: Up}, nil
			}}
			r := &run{Runner: &Runner{Policy: Policy{Timeout: time.Minute, Interval: c.interval}}}
			if err := r.await(t.Context(), step, new(time.Minute)); err != nil || time.Since(started) != c.want {
				t.Errorf("%s: got %v after %s, want a pass after %s", name, err, time.Since(started), c.want)
			}
		})
	}
}
